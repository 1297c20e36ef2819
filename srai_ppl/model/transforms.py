"""Maps from unconstrained numbers to a variable's support. All work on the last axis."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit


@dataclass(frozen=True)
class Interval:
    """The identity on the real line, exp above a lower bound, and the logistic between two."""

    lower: float = -np.inf
    upper: float = np.inf

    def constrain(self, u: np.ndarray) -> np.ndarray:
        if self.lower == -np.inf:
            return u
        if self.upper == np.inf:
            return self.lower + np.exp(u)
        return self.lower + (self.upper - self.lower) * expit(u)

    def unconstrain(self, x: np.ndarray) -> np.ndarray:
        if self.lower == -np.inf:
            return x
        if self.upper == np.inf:
            return np.log(x - self.lower)
        return logit((x - self.lower) / (self.upper - self.lower))

    def log_jacobian(self, u: np.ndarray) -> np.ndarray:
        """log dx/du, element by element."""
        if self.lower == -np.inf:
            return np.zeros_like(u)
        if self.upper == np.inf:
            return u
        return np.log(self.upper - self.lower) - np.logaddexp(0, u) - np.logaddexp(0, -u)

    def label(self, name: str) -> str:
        if self.lower == -np.inf:
            return name
        return f"log({name})" if self.upper == np.inf else f"logit({name})"
