"""A mixed model's likelihood, with its effects integrated out, and the exact gradient of that.

With η = X γ + M u and standard Normal u, Laplace's approximation is

    ℓ(η̂) − ‖û‖²/2 − log |H|/2,    H = I + M'WM,    W = −∂²ℓ/∂η²,

at the mode û. It is exact for a Gaussian response. The gradient follows û and W as they move, by
one more solve with H (Kristensen et al. 2016).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srai_ppl.frequentist.estimate.mixed.covariances import Covariances
from srai_ppl.frequentist.estimate.mixed.integrals import (
    Laplace,
    Mode,
    Quadrature,
    RowTerms,
    row_terms,
)
from srai_ppl.frequentist.estimate.mixed.precision import (
    Design,
    Precision,
    concave_precision,
    weighted,
)
from srai_ppl.model.families.base import Family
from srai_ppl.model.glm import STEP, Likelihood
from srai_ppl.numerics.constants import LOG_2PI

MOST_STEPS = 200
CLOSE = 1e-9  # a Newton step whose squared length is below this leaves about that much error


def is_normal(family: Family) -> bool:
    """Whether y is η plus Normal noise, so that ℓ is quadratic in η and the integral is exact."""
    return family.is_linear_gaussian or family.has_known_sigma


class Method(NamedTuple):
    """How the integral is taken.

    Attributes:
        reml: Whether γ is integrated out too, under a flat prior.
        profiled: Whether γ is found along with the effects, which leaves the point's own as a
            start. That suits REML, and any likelihood whose W doesn't depend on η.
        nodes: Of the quadrature, for a single scalar factor. One gives Laplace's approximation.
    """

    reml: bool
    profiled: bool
    nodes: int


@dataclass(eq=False)
class Marginal:
    """A function of the point (γ, the free values of the family's extras, θ).

    The search for each mode starts from the `latest`.
    """

    likelihood: Likelihood
    covariances: Covariances
    method: Method
    latest: np.ndarray | None = None

    def split(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        width, size = self.likelihood.width, self.likelihood.size
        return point[..., :width], point[..., width:size], point[..., size:]

    @cached_property
    def reach(self) -> np.ndarray:
        """The longest safe step on each axis. An extra could leap to where ℓ is flat."""
        reach = np.full(self.likelihood.size + self.covariances.size, np.inf)
        self.split(reach)[1][:] = 1.5
        return reach

    def value(self, point: np.ndarray) -> float:
        """The log-likelihood, or −∞ where the effects have no mode."""
        try:
            return self._integral(self.mode(point))[0]
        except np.linalg.LinAlgError:
            return -np.inf

    def value_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            mode = self.mode(point)
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(len(point))
        value, integral = self._integral(mode)
        gradient = self._gradient(mode, integral)
        return value if np.isfinite(value + gradient.sum()) else -np.inf, gradient

    def mode(self, point: np.ndarray) -> Mode:
        """The likeliest latent values, by Newton's method.

        Raises:
            LinAlgError: If there are none.
        """
        gamma, free, theta = self.split(point)
        design, fixed = self.covariances.design(theta), gamma @ self.likelihood.columns
        if self.method.profiled:
            design = design.with_fixed(self.likelihood.columns)
        prior = design.prior

        def evaluate(latent: np.ndarray) -> tuple[float, np.ndarray, RowTerms]:
            eta = fixed + design.times(latent)
            rows = row_terms(self.likelihood, eta, free)
            return rows.total - prior @ latent**2 / 2, eta, rows

        latent = np.zeros(len(prior)) if self.latest is None else self.latest
        self.latest = None  # a start that fails is not tried again
        value, eta, rows = evaluate(latent)
        precision, is_concave = concave_precision(design, rows.curvature)
        for _ in range(MOST_STEPS):
            gradient = design.transposed_times(rows.slopes) - prior * latent
            step = precision.solve(gradient)
            squared, ahead = step @ gradient, evaluate(latent + step)
            if self.is_normal:
                # Fresh slopes would hold η's rounding, which huge effects magnify.
                slopes = rows.slopes - weighted(rows.curvature, design.times(step))
                self.latest, rows = latent + step, ahead[2]._replace(slopes=slopes)
                return Mode(self.latest, free, *ahead[:2], rows, precision)
            while not ahead[0] >= value - 1e-12 * abs(value) and step @ gradient > CLOSE:
                step = step * 0.3
                ahead = evaluate(latent + step)
            latent, (value, eta, rows) = latent + step, ahead
            precision, is_concave = concave_precision(design, rows.curvature)
            if not squared >= CLOSE:
                break
        if not (is_concave and squared < CLOSE):
            raise np.linalg.LinAlgError("The effects have no mode.")
        self.latest = latent
        return Mode(latent, free, value, eta, rows, precision)

    def joint_precision(self, mode: Mode) -> Precision:
        """That of the effects and γ together."""
        if self.method.profiled:
            return mode.precision
        design = mode.precision.design.with_fixed(self.likelihood.columns)
        return concave_precision(design, mode.rows.curvature)[0]

    @property
    def is_normal(self) -> bool:
        return is_normal(self.likelihood.family)

    def _integrated(self, design: Design) -> int:
        """How many of the dense columns are integrated over."""
        return len(design.dense) - (0 if self.method.reml else design.flat)

    def _integral(self, mode: Mode) -> tuple[float, Laplace]:
        precision, nodes = mode.precision, self.method.nodes
        integral = Laplace(mode) if nodes == 1 else Quadrature(mode, self.likelihood, nodes)
        value = mode.value - precision.log_determinant(self._integrated(precision.design)) / 2
        return value + integral.correction + self._constant, integral

    @cached_property
    def _constant(self) -> float:
        """REML's prior is flat in β, and not in γ."""
        if not self.method.reml:
            return 0.0
        return self.likelihood.width * LOG_2PI / 2 + np.linalg.slogdet(self.likelihood.basis)[1]

    def _gradient(self, mode: Mode, integral: Laplace) -> np.ndarray:
        design, rows = mode.precision.design, mode.rows
        products, variances = mode.precision.row_covariances(self._integrated(design))
        products = products[: len(self.covariances.columns)]
        by_eta, by_design, by_mode, stretch = integral.derivatives()
        by_design -= weighted(rows.curvature, products) * stretch
        if self.is_normal:  # W is a constant over σ²
            by_extra = rows.by_extra + np.vdot(variances, rows.curvature)
        else:
            variances *= np.resize(stretch, variances.shape[2])
            indirect = self._determinant_slopes(mode, variances)
            adjoint = mode.precision.solve(design.transposed_times(indirect) + by_mode)
            shift = design.times(adjoint)
            indirect -= weighted(rows.curvature, shift)
            by_design += design.outer(indirect, mode.latent) + design.outer(rows.slopes, adjoint)
            by_eta = by_eta + indirect
            by_extra = rows.by_extra + self._indirect_slopes(mode, integral, variances, shift)
        by_gamma = self.likelihood.columns @ by_eta
        return np.concatenate([by_gamma, by_extra, self.covariances.gradient(by_design)])

    def _indirect_slopes(
        self, mode: Mode, integral: Laplace, variances: np.ndarray, shift: np.ndarray
    ) -> np.ndarray:
        """How the extras act through the nodes, the mode and W, from differences."""

        def through(free: np.ndarray) -> float:
            moved = row_terms(self.likelihood, mode.eta, free)
            determinant = np.vdot(variances, moved.curvature)
            return integral.gain(moved, free) + shift @ moved.slopes - determinant / 2

        steps = STEP * np.eye(len(mode.free))
        return np.array([through(mode.free + s) - through(mode.free - s) for s in steps]) / (
            2 * STEP
        )

    def _determinant_slopes(self, mode: Mode, variances: np.ndarray) -> np.ndarray:
        """∂(−log |H|/2)/∂η = −Var[η] (∂W/∂η)/2, with the last factor from differences."""
        sizes = np.abs(np.einsum("ppi->pi", mode.rows.curvature)).mean(axis=1)
        steps = 1e-4 * np.minimum(sizes**-0.5, max(self.likelihood.cells.unit, 1))
        slopes = []
        for step, moves in zip(steps, np.diag(steps), strict=True):
            move = moves.repeat(variances.shape[2])
            up, down = (row_terms(self.likelihood, mode.eta + s, mode.free) for s in (move, -move))
            change = np.einsum("pqi,pqi->i", variances, down.curvature - up.curvature)
            slopes.append(change / (4 * step))
        return np.concatenate(slopes)
