"""The marginal density of a model's scales, with all else integrated out by Laplace's method.

A hierarchy's joint density may have no mode, or one far from its mass. With the scales s held,
the rest x has one, and p(s) ≈ p(s, x̂) |−H / 2π|^(−1/2) however the model is parametrised.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from srai_ppl.densities.base import Target
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.differences import finite_derivatives
from srai_ppl.numerics.newton import inverse_root

MOST_STEPS = 40
NUDGE = 1e-3  # a difference's step, in conditional standard deviations
SAFE_GAIN = 0.02  # a Newton step that promises less is taken unseen
FIRST_WIDTH, MOST_MISFIT = 0.01, 30  # a guess, and the factor by which one may be off
MOST_INFLATION = 1e3  # of a width by the effects
CALL_SECONDS = 5e-5  # what a batch of points costs in Python


@dataclass(frozen=True)
class ConditionalMode:
    """The highest point at some scales, and a Gaussian there: x̂ + columns z + own ∘ z′.

    Independent effects need no matrix, so only the other axes have columns.
    """

    point: np.ndarray
    log_mass: float
    columns: np.ndarray
    own: np.ndarray
    widths: np.ndarray  # of each axis, given all the others
    basis: np.ndarray  # whitens the joint axes given the others, so that differences keep digits

    @property
    def sds(self) -> np.ndarray:
        return np.sqrt((self.columns**2).sum(axis=1) + self.own**2)

    def distance(self, point: np.ndarray) -> float:
        """In standard deviations, along the axis where that is greatest."""
        return float((np.abs(point - self.point) / self.sds).max())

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

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The joint log density, from whichever function is compiled anyway."""
        return self._evaluate(points)[0]

    def _evaluate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log densities and any gradients, which are NaN where the model raises."""
        self.spent += CALL_SECONDS + len(points) * self.target.cost
        # The search goes where no sampler would, and a user's own Op may raise anything there.
        with suppress(Exception):
            if self.gradient:
                return self.target.gradients(points)
            return self.target.log_density(points), points[:, :0]
        if len(points) == 1:
            return np.full(1, np.nan), np.full((1, self.target.size * self.gradient), np.nan)
        values, slopes = zip(*map(self._evaluate, np.array_split(points, 2)), strict=True)
        return np.concatenate(values), np.concatenate(slopes)

    def given_scales(
        self, start: np.ndarray, like: ConditionalMode | None, tolerance: float
    ) -> ConditionalMode | None:
        """Climb from `start`, guessing the widths from `like`. None if no maximum is found."""
        with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
            return self._newton(start, like, tolerance)
        return None

    def _newton(
        self, point: np.ndarray, like: ConditionalMode | None, tolerance: float
    ) -> ConditionalMode | None:
        joint, apart = self.joint, self.apart
        basis = like.basis if like else FIRST_WIDTH * np.eye(len(joint))
        spans = like.own[apart] if like else np.full(len(apart), FIRST_WIDTH)
        for _ in range(MOST_STEPS):
            log_p, slope, inner, cross, bend = self._derivatives(point, basis, spans)
            if not np.isfinite(log_p + slope.sum() + inner.sum() + cross.sum() + (1 / bend).sum()):
                return None
            # Eliminating the independent axes leaves a small Schur complement.
            follow = cross / np.abs(bend)[:, None]
            root, concave = inverse_root(inner + cross.T @ follow)
            given = inverse_root(inner)[0] if len(apart) else root
            columns, own = np.zeros((len(point), len(joint))), np.zeros(len(point))
            columns[joint], columns[apart] = basis @ root, follow @ root
            own[apart] = np.abs(bend) ** -0.5
            step = columns @ (slope @ columns) + own**2 * slope
            gain = step @ slope / 2
            misfits = np.append(np.linalg.norm(given, axis=0), own[apart] / spans)
            basis, spans = basis @ given, own[apart]
            if 2 * gain < tolerance**2 and (np.abs(np.log(misfits)) < np.log(MOST_MISFIT)).all():
                most = _most_inflation(point[apart], spans) * np.linalg.norm(given)
                if not concave or (bend > 0).any() or (np.abs(root) > most).any():
                    return None
                return self._gaussian(point + step, log_p + gain, columns, own, basis)
            point = point + step * (self._length(point, step, log_p) if gain > SAFE_GAIN else 1)
        return None

    def _gaussian(
        self,
        point: np.ndarray,
        log_p: float,
        columns: np.ndarray,
        own: np.ndarray,
        basis: np.ndarray,
    ) -> ConditionalMode:
        volume = np.linalg.slogdet(columns[self.joint])[1]
        volume += np.log(own[self.apart]).sum() + (len(point) - len(self.scales)) * LOG_2PI / 2
        widths = own.copy()
        widths[self.joint] = 1 / np.linalg.norm(np.linalg.inv(basis), axis=0)
        return ConditionalMode(point, log_p + volume, columns, own, widths, basis)

    def _length(self, point: np.ndarray, step: np.ndarray, log_p: float) -> float:
        """The first of some shrinking shares of the step that climbs."""
        for length in 0.3 ** np.arange(20):
            if self.log_density(point[None] + length * step)[0] >= log_p - 1e-13 * abs(log_p):
                return length
        return np.nan

    def _derivatives(
        self, point: np.ndarray, basis: np.ndarray, spans: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Value, gradient, and the Hessian: along the basis, across, and its diagonal apart."""
        joint, apart, count = self.joint, self.apart, len(self.joint)
        moves = np.zeros((count + 2, len(point)))
        moves[:count, joint], moves[count, apart] = basis.T, spans
        if self.gradient:
            values, slopes = self._evaluate(point + NUDGE * moves)
            changes = (slopes[:-1] - slopes[-1]) / NUDGE
            inner, cross = changes[:-1, joint] @ basis, changes[:-1, apart].T
            return values[-1], slopes[-1], (inner + inner.T) / 2, cross, changes[-1, apart] / spans
        log_p, along, inner = finite_derivatives(
            lambda z: self.log_density(point + z @ moves[:count]), np.zeros(count)
        )
        slope = np.zeros(len(point))
        slope[joint] = np.linalg.solve(basis.T, along)
        return log_p, slope, inner, np.zeros((0, count)), np.zeros(0)


def _most_inflation(effects: np.ndarray, widths: np.ndarray) -> float:
    """Beyond it, rounding decides the Schur complement. Narrow effects' differences round most."""
    rounding = (np.spacing(np.abs(effects)) / (NUDGE * widths)).max(initial=0)
    return min(MOST_INFLATION, 0.1 / np.sqrt(rounding))


def are_independent(target: Target, point: np.ndarray, axes: np.ndarray) -> bool:
    """Whether the Hessian is diagonal on these axes: then H u / u is the same for every u."""
    moves = np.zeros((3, target.size))
    moves[1:, axes] = 1e-5 * np.random.default_rng(0).uniform(0.5, 2, (2, len(axes)))
    slopes = target.gradients(point + moves)[1][:, axes]
    first, second = (slopes[1:] - slopes[0]) / moves[1:, axes]
    return bool((np.abs(first - second) <= 1e-3 * np.abs(first)).all())
