"""A regression in which some coefficients have the horseshoe prior.

It is built on the same regression with a wide Normal stand-in for that prior, whose density is
divided out. A point is that regression's, with other axes in place of γ, and then log λ, log τ and
log c. A shrunk coefficient's axis is wⱼ = βⱼ √(1/sⱼ² + Iⱼ), for its prior sd sⱼ and the data's
information Iⱼ: non-centred where the data are weak, and centred where they are strong.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.base import Density, Geometry, Layout, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.joint import joint_density
from srai_ppl.densities.linear.natural import draw_prior
from srai_ppl.model.cells import Cells
from srai_ppl.model.priors.horseshoe import GLOBAL, LOCAL, SCALE_PRIORS, SLAB
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Specification
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.jit import compiled, inlined

STAND_IN_SLABS = 10.0  # the stand-in's width
# Latent variables cost time for each trial. Without group effects a sweep can do without them.
MOST_TRIALS, FEW_TRIALS_A_CELL = 100_000, 10


class Axes(NamedTuple):
    """γ = matrix @ (u − origin). u holds each shrunk β, and the others whitened given those."""

    matrix: np.ndarray
    origin: np.ndarray
    information: np.ndarray  # about each shrunk coefficient, if all the others are unknown too
    log_volume: float


def with_stand_in(model: Specification) -> Specification:
    """The model with a wide Normal in the place of each horseshoe."""
    coefficients, horseshoe = list(model.priors.coefficients), model.priors.horseshoe
    for place, slab in zip(horseshoe.places, horseshoe.slab, strict=True):
        coefficients[place] = Prior("Normal", mu=0, sigma=STAND_IN_SLABS * slab)
    return replace(model, priors=replace(model.priors, coefficients=tuple(coefficients)))


class HorseshoeDensity(Density):
    """`linear` is the regression under the stand-in, which keeps the likelihood and the groups."""

    is_hierarchy = True

    def __init__(
        self, model: Specification, cells: Cells, layout: Layout, to_pymc: Callable[[], Any]
    ) -> None:
        self.model, self.layout, self.horseshoe = model, layout, model.priors.horseshoe
        self.linear = linear = LinearDensity(with_stand_in(model), cells, layout, to_pymc)
        likelihood, places = linear.likelihood, self.horseshoe.places
        self.width, self.size = likelihood.width, linear.size + len(places) + 2
        self.improper, self.cost = linear.improper, linear.cost + 5e-10 * self.width**2
        self.others = np.setdiff1d(np.arange(self.width), places)

        to_u, origin = np.eye(self.width), likelihood.origin.copy()
        to_u[self.others] = np.linalg.qr(likelihood.root[:, self.others])[0].T @ likelihood.root
        origin[self.others] = 0
        self.from_gamma = to_u @ likelihood.basis
        matrix = np.ascontiguousarray(np.linalg.solve(to_u.T, likelihood.root.T).T)
        information = 1 / (likelihood.basis[places] ** 2).sum(axis=1)
        self.axes = Axes(matrix, origin, information, float(np.linalg.slogdet(matrix)[1]))

    def geometry(self) -> Geometry:
        if obstacle := self.why_no_sweep():
            return Geometry(left_to_nuts=obstacle)
        return Geometry(hard_to_approximate="under the horseshoe a coefficient can have two modes")

    def why_no_sweep(self) -> str:
        """Why the horseshoe's Gibbs sampler can't take the model, if so."""
        if not self.model.factors or self.model.family.is_linear_gaussian or self.has_latents:
            return ""
        return (
            "with group effects or smooths, the horseshoe's Gibbs sampler needs a Gaussian "
            f"response, or a logit or probit one of at most {MOST_TRIALS:,} trials"
        )

    @property
    def has_latents(self) -> bool:
        """Whether a latent variable for each trial makes the rows Gaussian, at a fair cost."""
        family, rows = self.model.family, self.linear.likelihood.rows
        most = MOST_TRIALS if self.model.factors else FEW_TRIALS_A_CELL * len(rows.y)
        is_offered = family.link in family.latents and not family.parameters
        return is_offered and bool(rows.weights @ rows.trials <= max(most, len(rows.y)))

    @property
    def has_cheap_hessian(self) -> bool:
        return False  # and the Gaussian at one mode would say little

    @property
    def may_be_constant(self) -> tuple[str, ...]:
        return self.linear.may_be_constant

    def compiled(self, gradient: bool = False) -> Compiled:
        return Compiled(_density, (self.linear.compiled().data, (self.horseshoe, self.axes)))

    def starts(self) -> np.ndarray:
        """The coefficients that the data clearly show are at their estimates, and the rest at 0."""
        horseshoe, axes = self.horseshoe, self.axes
        estimates = axes.origin[horseshoe.places]
        beta = np.where(estimates**2 * axes.information > 4, estimates, 0)
        local = np.maximum(np.abs(beta) / horseshoe.scale, 1)
        point = np.concatenate([self.linear.starts()[0], np.log(local), np.zeros(2)])
        point[horseshoe.places] = beta * np.sqrt(
            horseshoe.precisions(local, 1.0, 1.0) + axes.information
        )
        return point[None]

    def named_scales(self, scales: np.ndarray) -> Values:
        """From rows of (λ, τ, c)."""
        return {LOCAL: scales[:, :-2], GLOBAL: scales[:, -2], SLAB: scales[:, -1]}

    def stacked_scales(self, values: Values) -> np.ndarray:
        return np.column_stack([values[name] for name in (LOCAL, GLOBAL, SLAB)])

    def to_gamma(self, u: np.ndarray) -> np.ndarray:
        return (u - self.axes.origin) @ self.axes.matrix.T

    def to_u(self, gamma: np.ndarray) -> np.ndarray:
        return gamma @ self.from_gamma.T + self.axes.origin

    def _stretch(self, values: Values) -> np.ndarray:
        return np.sqrt(self.horseshoe.precisions_at(values) + self.axes.information)

    def constrain(self, points: np.ndarray) -> Values:
        scales = self.named_scales(np.exp(points[:, self.linear.size :]))
        inner = points[:, : self.linear.size].copy()
        inner[:, self.horseshoe.places] /= self._stretch(scales)
        inner[:, : self.width] = self.to_gamma(inner[:, : self.width])
        return self.linear.constrain(inner) | scales

    def unconstrain(self, values: Values) -> np.ndarray:
        inner, places = self.linear.unconstrain(values), self.horseshoe.places
        inner[:, : self.width] = self.to_u(inner[:, : self.width])
        inner[:, places] = self.model.coefficients(values)[:, self.terms] * self._stretch(values)
        return np.hstack([inner, np.log(self.stacked_scales(values))])

    @property
    def terms(self) -> np.ndarray:
        """The places of the shrunk coefficients in `beta`."""
        return self.horseshoe.places - self.model.has_cutpoints

    def labels(self) -> list[str]:
        labels = self.linear.labels()
        labels[: self.width] = [f"scaled({label})" for label in labels[: self.width]]
        labels += [f"log({LOCAL}[{self.model.terms[k]}])" for k in self.terms]
        return [*labels, f"log({GLOBAL})", f"log({SLAB})"]

    def log_likelihood(self, values: Values, marginal: bool = False) -> Values:
        return self.linear.log_likelihood(values, marginal)

    def log_prior(self, values: Values) -> Values:
        found, precisions = self.linear.log_prior(values), self.horseshoe.precisions_at(values)
        squares = precisions * self.model.coefficients(values)[:, self.terms] ** 2
        by_term = self.model.coefficients(found)
        by_term[:, self.terms] = (np.log(precisions) - squares - LOG_2PI) / 2
        found |= self.model.named_coefficients(by_term)
        return found | {name: p.log_density(values[name]) for name, p in SCALE_PRIORS.items()}

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return draw_prior(self.model, rng, count)

    def draw_data(self, rng: np.random.Generator, values: Values) -> Values:
        return self.linear.draw_data(rng, values)

    def cautions(self) -> list[str]:
        return self.linear.cautions()

    def to_pymc(self) -> Any:
        return self.linear.to_pymc()


@inlined
def log_half_cauchy(t: float) -> float:
    """The log density of t = log λ, for λ ~ HalfCauchy(1)."""
    return math.log(2 / math.pi) - abs(t) - math.log1p(math.exp(-2 * abs(t)))


@inlined
def log_slab_prior(t: float) -> float:
    """The log density of t = log c, for c² ~ InverseGamma(2, 2)."""
    return math.log(8) - 4 * t - 2 * math.exp(-2 * t)


@compiled
def _density(arguments: Any) -> tuple[np.ndarray]:
    """The log density and its gradient."""
    x, (fixed, groups), ((places, scale, slab), axes) = arguments
    count, width = len(places), len(axes.origin)
    size, out = len(x) - count - 2, np.zeros(1 + len(x))
    gradient, inner = out[1:], x[:size].copy()
    # The two parts of each prior precision, and βⱼ/wⱼ.
    spikes, slabs, spreads = np.empty(count), np.empty(count), np.empty(count)
    for j in range(count):
        spikes[j] = math.exp(-2 * (x[size + j] + x[-2])) / scale[j] ** 2
        slabs[j] = math.exp(-2 * x[-1]) / slab[j] ** 2
        spreads[j] = 1 / math.sqrt(spikes[j] + slabs[j] + axes.information[j])
        inner[places[j]] *= spreads[j]
    for k in range(width):
        inner[k] -= axes.origin[k]
    gamma = np.dot(axes.matrix, inner[:width])
    for k in range(width):
        inner[k] = gamma[k]

    found = joint_density((inner, fixed, groups))[0]
    by_u = np.dot(found[1 : 1 + width], axes.matrix)
    for k in range(size):
        gradient[k] = by_u[k] if k < width else found[1 + k]
    total = found[0] + axes.log_volume + log_half_cauchy(x[-2]) + log_slab_prior(x[-1])
    gradient[-2], gradient[-1] = -math.tanh(x[-2]), 4 * math.exp(-2 * x[-1]) - 4
    for j in range(count):
        beta, precision = x[places[j]] * spreads[j], spikes[j] + slabs[j]
        stand_in = (STAND_IN_SLABS * slab[j]) ** -2
        total += math.log(precision / stand_in * spreads[j] ** 2) / 2
        total += log_half_cauchy(x[size + j]) - (precision - stand_in) * beta**2 / 2
        by_beta = by_u[places[j]] - (precision - stand_in) * beta
        by_precision = (1 / precision - beta**2 - spreads[j] ** 2 * (1 + by_beta * beta)) / 2
        gradient[places[j]] = by_beta * spreads[j]
        gradient[size + j] = -2 * spikes[j] * by_precision - math.tanh(x[size + j])
        gradient[-2] -= 2 * spikes[j] * by_precision
        gradient[-1] -= 2 * slabs[j] * by_precision
    out[0] = total
    return (out,)
