"""Newton's method, for the posterior mode and for the maximum-likelihood estimate alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srai_ppl.numerics.constants import LOG_2PI

type Derivatives = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Maximum:
    point: np.ndarray
    value: float
    root: np.ndarray  # root @ root.T inverts minus the Hessian
    converged: bool

    @property
    def covariance(self) -> np.ndarray:
        return self.root @ self.root.T

    @cached_property
    def log_mass(self) -> float:
        """Laplace's approximation of the integral: f(mode) (2π)^(p/2) |−H|^(−1/2)."""
        return self.value + len(self.point) * LOG_2PI / 2 + np.linalg.slogdet(self.root)[1]

    def squares(self, points: np.ndarray) -> np.ndarray:
        """The squared distance of a point, or of each row, in standard deviations."""
        return (np.linalg.solve(self.root, (points - self.point).T) ** 2).sum(axis=0)


def inverse_root(hessian: np.ndarray) -> tuple[np.ndarray, bool]:
    """A root of (−H)⁻¹, and whether −H is positive definite. If not, |eigenvalues| stand in."""
    scale = np.sqrt(np.abs(hessian.diagonal()))  # so that the units of the axes don't matter
    scale[scale == 0] = 1
    curvature, axes = np.linalg.eigh(-hessian / scale / scale[:, None])
    floor = 1e-14
    root = axes / np.sqrt(np.maximum(np.abs(curvature), floor)) / scale[:, None]
    return root, bool((curvature > floor).all())


def maximise(
    derivatives: Derivatives,
    start: np.ndarray,
    *,
    value: Callable[[np.ndarray], float] | None = None,
    tolerance: float = 1e-7,
    iterations: int = 200,
) -> Maximum:
    """Climb until the next step is under `tolerance` standard errors, and take that step too.

    `derivatives` returns the value, gradient and Hessian; `value`, if given, is a cheaper way to
    the value alone. A step that doesn't climb is shortened.
    """
    point = np.array(start, dtype=float)
    root = np.eye(len(point))
    with np.errstate(all="ignore"):
        current, gradient, hessian = derivatives(point)
        for _ in range(iterations):
            if not np.isfinite(current + gradient.sum() + hessian.sum()):
                break
            root, concave = inverse_root(hessian)
            whitened = gradient @ root
            step, distance = root @ whitened, float(np.sqrt(whitened @ whitened))
            if distance < tolerance:
                return Maximum(point + step, current + distance**2 / 2, root, concave)
            rounding = 1e-13 * abs(current)
            length, ahead = 1.0, derivatives(point + step)
            reached = ahead[0]
            # Where the curvature vanishes, a tiny share of a standard error still climbs far.
            while not reached >= current - rounding and length * max(distance, distance**2) > 1e-9:
                length *= 0.3
                trial = point + length * step
                reached = value(trial) if value else derivatives(trial)[0]
            if not reached > current and (length < 1 or distance < 1e-4):
                # Rounding, or a kink at the mode, hides what is left of the climb.
                if length == 1:
                    point, root = point + step, inverse_root(ahead[2])[0]
                return Maximum(point, current, root, concave and distance < 1)
            point = point + length * step
            current, gradient, hessian = ahead if length == 1 else derivatives(point)
    return Maximum(point, current, root, False)
