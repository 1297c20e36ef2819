"""The marginal density of a model's scales, with all else integrated out by Laplace's method.

A hierarchy's joint density may have no mode, or one far from its mass. With the scales s held,
the rest x has one, and p(s) ≈ p(s, x̂) |−H / 2π|^(−1/2) however the model is parametrised.
"""

from dataclasses import dataclass

import numpy as np

from srai_ppl.density.base import Target
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import inverse_root

MOST_STEPS = 40
NUDGE = 1e-3  # a difference's step, in conditional standard deviations
SAFE_GAIN = 0.02  # a Newton step that promises less is taken unseen
MOST_INFLATION = 1e3  # of a width by correlations; beyond it, rounding decides the determinant
CALL_SECONDS = 5e-5  # what a batch of points costs in Python


@dataclass(frozen=True)
class Summit:
    """The highest point at some scales, and a Gaussian there: x̂ + columns z + own ∘ z′.

    Independent effects need no matrix, so only the other axes have columns.
    """

    point: np.ndarray
    log_mass: float
    columns: np.ndarray
    own: np.ndarray
    widths: np.ndarray  # of each axis, given all the others

    @property
    def sds(self) -> np.ndarray:
        return np.sqrt((self.columns**2).sum(axis=1) + self.own**2)

    @property
    def root(self) -> np.ndarray:
        return np.hstack([self.columns, np.diag(self.own)[:, self.own > 0]])


class Profile:
    """Newton's method on all axes but the `scales`. It counts what it spends, in rough seconds.

    The Hessian is diagonal on the axes `apart`, so they cost one gradient however many they are.
    """

    def __init__(self, target: Target, scales: np.ndarray, apart: np.ndarray, gradient: bool):
        self.target, self.scales, self.apart, self.gradient = target, scales, apart, gradient
        self.joint = np.setdiff1d(np.arange(target.size), np.concatenate([scales, apart]))
        self.spent = 0.0

    def heights(self, points: np.ndarray) -> np.ndarray:
        """The joint log density, from whichever function is compiled anyway."""
        self.spent += CALL_SECONDS + len(points) * self.target.cost
        if self.gradient:
            return self.target.gradients(points)[0]
        return self.target.log_density(points)

    def summit(
        self, start: np.ndarray, widths: np.ndarray | float = 0.01, *, tolerance: float
    ) -> Summit | None:
        """Climb from `start`, where `widths` are a guess. None if no maximum is found."""
        point, joint, apart = start, self.joint, self.apart
        widths = np.broadcast_to(widths, start.shape)
        for _ in range(MOST_STEPS):
            height, slope, bends, bend = self._derivatives(point, widths)
            if not np.isfinite(height + slope.sum() + bends.sum() + (1 / bend).sum()):
                return None
            # Eliminating the independent axes leaves a small Schur complement.
            follow = bends[apart] / np.abs(bend)[:, None]
            inner = bends[joint] + bends[apart].T @ follow
            root, concave = inverse_root((inner + inner.T) / 2)
            columns, own = np.zeros_like(bends), np.zeros_like(point)
            columns[joint], columns[apart], own[apart] = root, follow @ root, np.abs(bend) ** -0.5
            guessed, widths = widths, np.where(own > 0, own, widths)
            diagonal = np.abs(bends[joint].diagonal())
            widths[joint] = np.where(diagonal > 0, diagonal**-0.5, widths[joint])
            step = columns @ (slope @ columns) + own**2 * slope
            gain = step @ slope / 2
            if 2 * gain < tolerance**2 and (guessed < 30 * widths).all():
                inflated = np.linalg.norm(root, axis=1) > MOST_INFLATION * widths[joint]
                if not concave or (bend > 0).any() or inflated.any():
                    return None
                volume = np.linalg.slogdet(root)[1] + np.log(own[apart]).sum()
                volume += (len(joint) + len(apart)) * LOG_2PI / 2
                return Summit(point + step, height + gain + volume, columns, own, widths)
            point = point + step * (self._length(point, step, height) if gain > SAFE_GAIN else 1)
        return None

    def _length(self, point: np.ndarray, step: np.ndarray, height: float) -> float:
        """The first of some shrinking shares of the step that climbs."""
        for length in 0.3 ** np.arange(20):
            if self.heights(point[None] + length * step)[0] >= height - 1e-13 * abs(height):
                return length
        return np.nan

    def _derivatives(
        self, point: np.ndarray, widths: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        """Height, gradient, the Hessian's columns for the joint axes, and its diagonal apart."""
        joint, apart, count = self.joint, self.apart, len(self.joint)
        moves = np.zeros((count + 2, len(point)))
        moves[np.arange(count), joint], moves[count, apart] = widths[joint], widths[apart]
        if self.gradient:
            self.spent += CALL_SECONDS + len(moves) * self.target.cost
            values, slopes = self.target.gradients(point + NUDGE * moves)
            changes = (slopes[:-1] - slopes[-1]) / NUDGE
            bends, bend = changes[:-1].T / widths[joint], changes[-1, apart] / widths[apart]
            return values[-1], slopes[-1], bends, bend
        slope, bends = np.zeros(len(point)), np.zeros((len(point), count))
        height, first, second = finite_derivatives(
            lambda z: self.heights(point + z @ moves[:count]), np.zeros(count)
        )
        slope[joint] = first / widths[joint]
        bends[joint] = second / np.outer(widths[joint], widths[joint])
        return height, slope, bends, np.zeros(0)


def are_independent(target: Target, point: np.ndarray, axes: np.ndarray) -> bool:
    """Whether the Hessian is diagonal on these axes: then H u / u is the same for every u."""
    moves = np.zeros((3, target.size))
    moves[1:, axes] = 1e-5 * np.random.default_rng(0).uniform(0.5, 2, (2, len(axes)))
    slopes = target.gradients(point + moves)[1][:, axes]
    first, second = (slopes[1:] - slopes[0]) / moves[1:, axes]
    return bool((np.abs(first - second) <= 1e-3 * np.abs(first)).all())
