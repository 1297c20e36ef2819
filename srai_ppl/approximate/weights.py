"""Weighted draws, and whether their weights can be trusted."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.numerics.pareto import pareto_k

LEAST_ESS = 100
MOST_PARETO_K = 0.5
# The largest weight: in mean weights, as a share of the sum, and of the sum of squares.
MOST_WEIGHT, MOST_SHARE, MOST_VARIANCE_SHARE = 12, 0.005, 0.02


@dataclass(frozen=True, eq=False)
class Weighted:
    """Proposals θ with log w = log p(y, θ) − log q(θ). The mean of w is the evidence."""

    log_weights: np.ndarray
    rows: Values  # whatever the source needs to give the variables of each proposal

    @classmethod
    def join(cls, parts: list["Weighted"]) -> "Weighted":
        rows = {name: np.concatenate([part.rows[name] for part in parts]) for name in parts[0].rows}
        return cls(np.concatenate([part.log_weights for part in parts]), rows)

    def __len__(self) -> int:
        return len(self.log_weights)

    def take(self, index: np.ndarray) -> "Weighted":
        return Weighted(self.log_weights[index], {k: v[index] for k, v in self.rows.items()})

    @cached_property
    def weights(self) -> np.ndarray:
        """Scaled so that the largest is 1, unless all are 0."""
        return np.exp(self.log_weights - max(self.log_weights.max(), -1e300))

    @property
    def log_mean(self) -> float:
        return float(self.log_weights.max() + math.log(self.weights.mean() or 1))

    @cached_property
    def ess(self) -> float:
        """(Σw)²/Σw²: how many independent draws from the posterior these are worth."""
        return float(self.weights.sum() ** 2 / max(self.weights @ self.weights, 1))

    @property
    def se(self) -> float:
        """Of `log_mean`: sd(w)/(mean(w) √n)."""
        return math.sqrt(max(1 / self.ess - 1 / len(self), 0)) if self.ess else math.inf

    @cached_property
    def pareto_k(self) -> float:
        return pareto_k(self.log_weights)

    def problems(self) -> list[str]:
        if self.ess < min(LEAST_ESS, len(self) / 2):
            return [f"its {len(self):,} weighted draws are worth only {self.ess:.0f}"]
        # Bounded weights can have a large k too, but then no single one dominates the variance.
        dominant = self.weights @ self.weights < 1 / MOST_VARIANCE_SHARE
        matters = self.weights.sum() < min(1 / MOST_SHARE, len(self) / MOST_WEIGHT)
        if dominant and matters and self.pareto_k > MOST_PARETO_K:
            return [f"a few weights dominate (Pareto k is {self.pareto_k:.2f})"]
        return []

    def resample(self, rng: np.random.Generator, count: int) -> "Weighted":
        """Systematic resampling, in random order."""
        totals = np.cumsum(self.weights)
        index = np.searchsorted(totals, (np.arange(count) + rng.random()) / count * totals[-1])
        return self.take(rng.permutation(index))
