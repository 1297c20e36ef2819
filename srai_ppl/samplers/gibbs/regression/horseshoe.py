"""The sweep for a regression under the horseshoe.

A coefficient in the spike is held by its prior and so is nearly independent of the others. Only
the few that have left it join the Gaussian block, which makes a sweep linear in the columns.
The working rows are the data's own, latent variables, or stand-ins that each move corrects for.
After them comes one more for the prior of each coefficient outside the horseshoe.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.linear.fixed_prior import FixedPrior, add_fixed_prior
from srai_ppl.densities.linear.horseshoe import HorseshoeDensity
from srai_ppl.densities.linear.joint import Fixed, Groups
from srai_ppl.errors import NotApplicable
from srai_ppl.model.compiled_likelihood import log_likelihood
from srai_ppl.model.extras import are_cutpoints
from srai_ppl.model.priors.horseshoe import GLOBAL, LOCAL, SLAB, Horseshoe
from srai_ppl.model.priors.log_priors import LOCATION
from srai_ppl.numerics.algebra import assign, zeros
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.samplers.gibbs.regression.block import draw_block, products
from srai_ppl.samplers.gibbs.regression.gaussian import GaussianSweep, draw_sigma
from srai_ppl.samplers.gibbs.regression.latents import (
    DESCRIPTIONS,
    NO_LATENTS,
    draw_latents,
    latents_for,
)
from srai_ppl.samplers.gibbs.regression.mixtures import draw_precision
from srai_ppl.samplers.gibbs.regression.nesting import Nests, trade_nested
from srai_ppl.samplers.gibbs.regression.shrinkage import (
    Shrinkage,
    move_globals,
    move_locals,
    prior_precision,
    swap_locals,
)
from srai_ppl.samplers.gibbs.regression.state import Chain, Working, group_at
from srai_ppl.samplers.gibbs.regression.surrogate import Quadratics, Truth, keeps, set_stand_ins
from srai_ppl.samplers.gibbs.regression.sweep import RegressionSweep
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.slice import adapted_width, slice_step

MOST_RIVALS = 16
LEAST_BLOCKED = 0.25  # the data's information about a coefficient, over its prior's


class Design(NamedTuple):
    """The columns of the density's axes u, over the data's rows and then the priors' rows."""

    horseshoe: Horseshoe
    columns: np.ndarray
    others: np.ndarray  # the places of the coefficients outside the horseshoe
    rivals: np.ndarray
    latents: int
    noise: np.ndarray  # for a Gaussian response, as `draw_sigma` takes it; else empty
    extras_prior: FixedPrior  # of the extras, after an ordinal model's intercept


class HorseshoeSweep(MarkovKernel):
    """A chain's point is that of the `plain` sweep under the stand-in, with u in place of γ."""

    tune = 400

    def __init__(self, density: HorseshoeDensity) -> None:
        if obstacle := density.why_no_sweep():
            raise NotApplicable(obstacle)
        self.density, family = density, density.model.family
        latents = latents_for(family) if density.has_latents else NO_LATENTS
        self.plain: RegressionSweep
        if family.is_linear_gaussian:
            self.plain = GaussianSweep(density.linear, seeks_modes=False)
            noise = self.plain.noise
        else:
            self.plain, noise = RegressionSweep(density.linear, seeks_modes=False), np.zeros(0)
        fixed, groups, others = self.plain.fixed, self.plain.groups, density.others
        rows = fixed.likelihood.rows
        self.count = len(rows.y)
        if family.is_linear_gaussian and not density.model.factors:
            # With more columns than rows, the last of the reduced rows are empty.
            self.count = 1 + int(np.flatnonzero(fixed.columns.any(axis=0) | (rows.y != 0)).max())
        kept = slice(self.count)
        self.fixed = fixed._replace(likelihood=fixed.likelihood._replace(rows=rows.take(kept)))
        padding = ((0, 0), (0, len(others)))
        self.groups = groups._replace(
            codes=np.pad(groups.codes, padding), columns=np.pad(groups.columns, padding)
        )
        by_gamma = np.hstack([fixed.columns[:, kept], fixed.prior.matrix[others].T])
        columns = density.axes.matrix.T @ by_gamma
        rivals = _rivals(columns[density.horseshoe.places, kept] * np.sqrt(rows.sizes[kept]))
        first, prior = int(family.has_cutpoints), fixed.prior
        extras_prior = prior._replace(matrix=np.eye(first), centre=np.zeros(first))
        self.design = Design(
            density.horseshoe, columns, others, rivals, latents, noise, extras_prior
        )
        self.is_gaussian = family.is_linear_gaussian or latents != NO_LATENTS
        self.cost = 2e-5 + 2e-7 * len(rivals) + (3e-9 if self.is_gaussian else 1e-8) * columns.size
        self.plan = self._lines()

    def _lines(self) -> list[str]:
        latents, first = self.design.latents, []
        if latents != NO_LATENTS:
            first.append(f"a latent variable for each trial: {DESCRIPTIONS[latents]}")
        if names := ", ".join(self.density.model.family.parameter_names):
            first.append(f"{names}: given the linear predictor")
        if not self.is_gaussian:
            first.append("each Normal below stands in for the likelihood, and may be rejected")
        return [
            *first,
            f"{LOCAL}: Metropolis jumps between spike and slab, and swaps between correlated "
            "columns, with their coefficients integrated out",
            f"{GLOBAL}, {SLAB}: slice steps that carry the small coefficients along",
            "beta in the spike: Normal, one at a time, which leaves the rest for the blocks below",
            *self.plain.block_lines(),
            *self.plain.other_lines(),
        ]

    def init(self, rng: np.random.Generator, start: Values | None) -> tuple[Any, ...]:
        density, prior, others = self.density, self.fixed.prior, self.design.others
        point = density.starts()[0] + rng.uniform(-1, 1, density.size)
        given = {name: value[None] for name, value in (start or {}).items()}
        values = density.constrain(point[None]) | given
        point, eta, widths = self.plain.first_chain(rng, {k: v[0] for k, v in values.items()})
        gamma = point[: density.width]
        eta = np.append(eta[: self.count], prior.matrix[others] @ gamma + prior.centre[others])
        gamma[:] = density.to_u(gamma)
        scales = density.stacked_scales(values)[0]
        information = np.tile(density.axes.information, (2, 1))
        response, weights = density.linear.likelihood.working_data()
        quadratics = Quadratics(Working(weights.copy(), weights * response), weights)
        return Chain(point, eta, widths), Shrinkage(scales, np.ones(3), *information), quadratics

    def run(
        self, rng: np.random.Generator, state: Any, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        out = np.empty((draws, self.density.size))
        model = self.fixed, self.groups, self.plain.nests, self.design
        _sweeps(rng, *model, self.is_gaussian, *state, out, thin, tuning)
        return out, {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        density = self.density
        points, scales = np.split(rows.copy(), [density.linear.size], axis=1)
        points[:, : density.width] = density.to_gamma(points[:, : density.width])
        values = self.plain.finish(rng, points)
        # Going through γ would round away a coefficient deep in the spike.
        beta = density.model.coefficients(values)
        beta[:, density.terms] = rows[:, density.horseshoe.places]
        return (
            values | density.model.named_coefficients(beta) | density.named_scales(np.exp(scales))
        )


def _rivals(columns: np.ndarray) -> np.ndarray:
    """For each column, the others that are most correlated with it."""
    units = columns / (np.linalg.norm(columns, axis=1, keepdims=True) + 1e-300)
    likeness = np.abs(units @ units.T)
    np.fill_diagonal(likeness, -1)
    return np.argsort(-likeness, axis=1)[:, : min(MOST_RIVALS, len(columns) - 1)].copy()


@inner
def _extra_conditional(value: float, arguments: Any) -> float:
    """The log density of one of the extras. It moves the chain there."""
    prior, truth, eta, k = arguments
    truth.free[k], first, count = value, len(prior.centre), len(truth.likelihood.rows.y)
    point = zeros(first + len(truth.free))
    assign(point, eta[count : count + first])
    assign(point[first:], truth.free)
    total = add_fixed_prior(prior, point, zeros(len(point)))
    return total + log_likelihood(truth.likelihood, eta[:count], truth.free)


@on_demand
def _move_extra(
    rng: np.random.Generator, prior: FixedPrior, truth: Truth, eta: np.ndarray, k: int,
    widths: np.ndarray, tuning: bool,
) -> None:  # fmt: skip
    old = truth.free[k]
    new = slice_step(_extra_conditional, (prior, truth, eta, k), old, widths[k], rng)
    widths[k] = adapted_width(widths[k], new - old, tuning)


@inner
def _draw_rows(
    rng: np.random.Generator, fixed: Fixed, design: Design, truth: Truth, quadratics: Quadratics,
    chain: Chain, out: Working, tuning: bool,
) -> None:  # fmt: skip
    """Draw the family's extras, and fill in the data's working rows."""
    rows, width = fixed.likelihood.rows, len(design.columns)
    count = len(rows.y)
    weights, weighted_z = out.weights[:count], out.weighted_z[:count]
    if len(design.noise):
        for i in range(count):
            weights[i] = rows.weights[i] * rows.precision[i]
        draw_sigma(rng, fixed, weights, design.noise, chain, tuning)
        precision = math.exp(-2 * chain.point[width])
        for i in range(count):
            weights[i] *= precision
            weighted_z[i] = weights[i] * rows.y[i]
    elif design.latents != NO_LATENTS:
        eta = chain.eta[:count]
        draw_latents(rng, design.latents, rows, eta[:0], eta, Working(weights, weighted_z))
    else:
        for k in range(len(truth.free)):
            _move_extra(rng, design.extras_prior, truth, chain.eta, k, chain.widths[width:], tuning)
        set_stand_ins(rng, truth, quadratics, chain.eta, out, tuning)


@inner
def _draw_prior_rows(
    rng: np.random.Generator, prior: FixedPrior, others: np.ndarray, free: np.ndarray,
    eta: np.ndarray, out: Working,
) -> None:  # fmt: skip
    """Each prior outside the horseshoe is Normal, given the precision that is drawn here."""
    first = len(eta) - len(others)
    for i in range(first, len(eta)):
        row = prior.rows[others[i - first]]
        out.weights[i] = draw_precision(rng, row, eta[i])
        out.weighted_z[i] = out.weights[i] * row[LOCATION]
    gaps = 0.0  # cutpoint k is the sum of the gaps below it, less the intercept
    for k in range(len(prior.extra_rows) if are_cutpoints(prior.links) else 0):
        gaps += math.exp(free[k - 1]) if k else 0.0
        weight = draw_precision(rng, prior.extra_rows[k], gaps - eta[first])
        out.weights[first] += weight
        out.weighted_z[first] += weight * (gaps - prior.extra_rows[k, LOCATION])


@inner
def _draw_blocks(
    rng: np.random.Generator, groups: Groups, design: Design, rows: Working, truth: Truth,
    chain: Chain, state: Shrinkage, tuning: bool,
) -> None:  # fmt: skip
    """Draw together the coefficients that the data hold, and each factor's effects in turn.

    The choice of them depends on no coefficient, so the draw keeps the posterior.
    """
    horseshoe, size = design.horseshoe, 0
    places, precisions = np.zeros(len(design.columns), np.int64), zeros(len(design.columns))
    for place in design.others:
        places[size], size = place, size + 1
    for j, place in enumerate(horseshoe.places):
        precision = prior_precision(horseshoe, state.scales, j, state.scales[j])
        if state.information[j] > LEAST_BLOCKED * precision:
            places[size], precisions[size], size = place, precision, size + 1
    u, columns = zeros(size), zeros(size * len(chain.eta)).reshape(size, len(chain.eta))
    for k in range(size):
        u[k] = chain.point[places[k]]
        assign(columns[k], design.columns[places[k]])
    block = Chain(u, chain.eta.copy(), chain.widths)
    for f in range(len(groups.table)):
        group, prior = group_at(groups, chain, f), (zeros(size**2).reshape(size, size), zeros(size))
        for k in range(size):
            prior[0][k, k], prior[1][k] = precisions[k], -precisions[k] * u[k]
        sums = products(columns, group, rows.weights)
        draw_block(rng, columns, block, group, sums, rows, 1.0, prior, 0.0, tuning)
    if truth.is_gaussian or keeps(rng, truth, rows, block.eta):
        assign(chain.eta, block.eta)
        for k in range(size):
            chain.point[places[k]] = u[k]


@compiled
def _sweeps(
    rng: np.random.Generator, fixed: Fixed, groups: Groups, nests: Nests, design: Design,
    is_gaussian: bool, chain: Chain, state: Shrinkage, quadratics: Quadratics, out: np.ndarray,
    thin: int, tuning: bool,
) -> None:  # fmt: skip
    horseshoe, columns = design.horseshoe, design.columns
    truth = Truth(fixed.likelihood, chain.point[len(columns) : fixed.size], zeros(1), is_gaussian)
    rows = Working(zeros(len(chain.eta)), zeros(len(chain.eta)))
    for row in range(len(out)):
        for _ in range(thin):
            _draw_rows(rng, fixed, design, truth, quadratics, chain, rows, tuning)
            _draw_prior_rows(rng, fixed.prior, design.others, truth.free, chain.eta, rows)
            move_locals(rng, horseshoe, columns, rows, truth, chain, state)
            swap_locals(rng, horseshoe, columns, design.rivals, rows, truth, chain, state)
            _draw_blocks(rng, groups, design, rows, truth, chain, state, tuning)
            trade_nested(rng, groups, nests, chain)
            move_globals(rng, horseshoe, columns, rows, truth, chain, state, tuning)
        assign(out[row], chain.point)
        for j, scale in enumerate(state.scales):  # the driver judges mixing better on logarithms
            out[row, len(chain.point) + j] = math.log(scale)
