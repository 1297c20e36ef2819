"""The sweep for every family but the Gaussian.

Where latent variables make the likelihood Gaussian, a sweep draws them and then the Gaussian
blocks. Elsewhere it takes Metropolis steps from reweighted Gaussian blocks. Either can crawl, as
for rare events or near separation; warm-up then adds slice steps on the true likelihood.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.joint import Fixed, Groups
from srai_ppl.model.compiled_likelihood import extras_at, row_derivatives
from srai_ppl.model.priors.log_priors import KIND, STUDENT
from srai_ppl.numerics.algebra import add_rows, assign, copy, solve_upper, zeros
from srai_ppl.numerics.diagnostics import effective_size
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.numerics.newton import inverse_root
from srai_ppl.samplers.gibbs.regression import moves
from srai_ppl.samplers.gibbs.regression.block import conditional, draw_block, products, scores
from srai_ppl.samplers.gibbs.regression.latents import (
    DESCRIPTIONS,
    NO_LATENTS,
    draw_latents,
    latents_for,
)
from srai_ppl.samplers.gibbs.regression.mixtures import draw_prior
from srai_ppl.samplers.gibbs.regression.nesting import Nests, trade_nested
from srai_ppl.samplers.gibbs.regression.state import Chain, Working, group_at
from srai_ppl.samplers.gibbs.regression.sweep import RegressionSweep

# Every trial has a latent variable, so cells of many trials are cheaper without.
MOST_TRIALS_PER_CELL, AFFORDABLE_TRIALS = 10, 5000
TRIAL_WINDOW, LEAST_TRIAL_SWEEPS = 4, 50  # where warm-up tries to do without the slice steps
MOST_AUTOCORRELATION_TIME = 8  # sweeps for an effective draw, beyond which those steps pay
MOST_LINES = 8  # slice steps on γ for each factor and sweep
# Latent variables remember the last γ, so overshooting its conditional mean cancels that lag.
OVERSHOOT = 0.5
MOST_GROWTH = 1000  # of a row's weight, so that a wild start can't freeze the chain


class Guide(NamedTuple):
    """A Gaussian stand-in for the posterior of γ and the effects. It only shapes proposals."""

    working: Working
    ceilings: np.ndarray
    age: np.ndarray  # one number: the sweeps that `working` averages
    prior_precision: np.ndarray
    prior_gradient: np.ndarray
    origin: np.ndarray  # the γ at which β is zero
    steps: np.ndarray  # directions for slices: one for each extra, then the heavy tails


@dataclass
class State:
    chain: Chain
    guide: Guide
    assisted: bool = True
    windows: int = 0


class GeneralisedSweep(RegressionSweep):
    def __init__(self, density: LinearDensity) -> None:
        super().__init__(density)
        self.levels = density.levels
        (width, count), rows = self.fixed.columns.shape, self.fixed.likelihood.rows
        trials = float(rows.weights @ rows.trials)
        affordable = trials <= MOST_TRIALS_PER_CELL * count + AFFORDABLE_TRIALS
        self.offered = latents_for(density.model.family)
        self.latents = self.offered if affordable else NO_LATENTS
        blocks = len(self.groups.table)
        self.tails = self._heavy_tails()
        lines = blocks * (2 + min(width, MOST_LINES) / 4) + self.top - width + len(self.tails)
        self.cost = self.block_cost() + 2.5e-8 * trials * (self.latents != NO_LATENTS)
        self.cost += lines * (1e-5 + 3e-8 * count) + 3e-10 * blocks * count * width**2
        self.plan = [*self._lines(), *self.other_lines()]
        if len(self.tails):
            self.plan.append("beta: slice steps along its prior's heavy tails")

    def _heavy_tails(self) -> np.ndarray:
        """Directions that move one coefficient alone, where only its t prior may hold it."""
        coordinates = self.coordinates
        errors = np.linalg.norm(coordinates.prior.matrix, axis=1)
        loose = np.flatnonzero(
            (coordinates.prior.rows[:, KIND] == STUDENT) & (errors > coordinates.widths / 5)
        )
        steps = np.linalg.inv(coordinates.prior.matrix).T[loose] * errors[loose, None]
        # One slice step covers only a few-fold of a tail that spans orders of magnitude.
        return np.pad(
            np.tile(steps, (3, 1)), ((0, 0), (0, coordinates.fixed_size - coordinates.width))
        )

    def _lines(self) -> list[str]:
        coordinates, names = self.coordinates, ", ".join(self.coefficient_names())
        lines = []
        for index, factor in enumerate(coordinates.cells.factors):
            lines += [
                f"{self.scale_names(index)}: slice steps that carry {factor.name}_effect along",
                f"{factor.name}_effect: a Metropolis step for each level",
            ]
        carried = ", carrying each factor's effects along in turn" if coordinates.scales else ""
        if names:
            lines.append(
                f"{names}: a Metropolis step from an iteratively reweighted Normal, then slice "
                f"steps along its axes{carried}, and a stretch from zero"
            )
        family = coordinates.model.family
        extra = ", ".join(family.parameter_names)
        if family.has_cutpoints:
            extra = "the gaps between cutpoints"
        extra_lines = []
        if coordinates.fixed_size > coordinates.width:
            extra_lines.append(f"{extra}: slice steps on the likelihood itself")
        if self.latents != NO_LATENTS:
            return [
                f"a latent variable for each trial: {DESCRIPTIONS[self.latents]}",
                *self.block_lines(),
                *extra_lines,
                *(f"if warm-up finds those slow, also {line}" for line in lines),
            ]
        if self.offered != NO_LATENTS:
            extra_lines.append(
                "No latent variables, because each of very many trials would need its own."
            )
        return lines + extra_lines

    def init(self, rng: np.random.Generator, start: Values | None) -> State:
        coordinates = self.coordinates
        response, weights = coordinates.likelihood.working_data()
        matrix = coordinates.prior.matrix / coordinates.widths[:, None]
        guide = Guide(
            Working(weights, weights * response),
            MOST_GROWTH * weights,
            np.ones(1),
            matrix.T @ matrix,
            (coordinates.locations - coordinates.prior.centre) / coordinates.widths @ matrix,
            -coordinates.likelihood.root @ coordinates.likelihood.origin,
            np.vstack([np.eye(coordinates.fixed_size)[coordinates.width :] / 3, self.tails]),
        )
        return State(self.first_chain(rng, start), guide)

    def advance(
        self, rng: np.random.Generator, state: State, out: np.ndarray, thin: int, tuning: bool
    ) -> None:
        model = self.fixed, self.groups, self.nests, self.latents
        _sweeps(rng, *model, state.guide, state.assisted, state.chain, out, thin, tuning)

    def adapt(self, state: State, rows: np.ndarray, stats: Stats, last: bool) -> None:
        state.windows += 1
        if state.windows < TRIAL_WINDOW:
            state.guide.age[:] = 0  # forget the way in
        if state.windows == TRIAL_WINDOW:
            state.assisted = 2 * len(rows) < LEAST_TRIAL_SWEEPS
        elif not state.assisted and not last:
            slowest = effective_size(np.ascontiguousarray(rows[None, :, : self.top])).min()
            state.assisted = bool(slowest * MOST_AUTOCORRELATION_TIME < len(rows))
        if self.coordinates.fixed_size > self.coordinates.width:
            self._aim_extras(state.chain, state.guide)

    def _aim_extras(self, chain: Chain, guide: Guide) -> None:
        """Directions in which the extras are uncorrelated, with γ following them."""
        coordinates, columns = self.coordinates, self.fixed.columns
        width, point = coordinates.width, chain.point[: coordinates.fixed_size]
        with np.errstate(all="ignore"):
            cross, own = coordinates.likelihood.extra_hessian(chain.eta, point[width:])
            own += coordinates.prior.derivatives(point)[2][width:, width:]
        if np.isfinite(cross.sum() + own.sum()):
            precision = (columns * guide.working.weights) @ columns.T + guide.prior_precision
            follows = np.linalg.lstsq(precision, columns @ cross.T)[0]
            root = inverse_root(own + cross @ columns.T @ follows)[0]
            root /= np.maximum(np.linalg.norm(root, axis=0), 1)
            guide.steps[: len(root)] = np.vstack([follows @ root, root]).T


@inner
def _reweight(fixed: Fixed, chain: Chain, guide: Guide) -> None:
    """Average each row's quadratic at the chain into its stand-in, favouring recent sweeps."""
    found = row_derivatives(fixed.likelihood, chain.eta, moves.free_extras(fixed, chain.point))
    (weights, weighted_z), share = guide.working, 4 / (4 + guide.age[0])
    guide.age[0] += 1
    for i in range(len(weights)):
        weight = max(found[2, i], 1e-12 * guide.ceilings[i])
        target, kept = found[1, i] + weight * chain.eta[i], min(1.0, guide.ceilings[i] / weight)
        if np.isfinite(target):
            weights[i] += share * (kept * weight - weights[i])
            weighted_z[i] += share * (kept * target - weighted_z[i])


@inner
def _guide_prior(guide: Guide, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    precision, gradient = guide.prior_precision, copy(guide.prior_gradient)
    add_rows(gradient, -1.0, point, precision)
    return precision.copy(), gradient


@inner
def _true_moves(
    rng: np.random.Generator, fixed: Fixed, guide: Guide, assisted: bool, chain: Chain, group: Any,
    tuning: bool,
) -> None:  # fmt: skip
    sums, width = products(fixed.columns, group, guide.working.weights), len(fixed.columns)
    gradients = scores(fixed.columns, group, sums, guide.working, chain.eta)
    if group.levels:
        moves.carry_scales(rng, fixed, chain, group, sums.information, gradients[1], tuning)
        moves.propose_effects(rng, fixed, chain, group, sums.information, gradients[1])
    given = conditional(group, sums, gradients, 1.0, _guide_prior(guide, chain.point))
    moves.propose_coefficients(rng, fixed, chain, group, given)
    # One slice step at least, since a Gaussian proposal can stick in a heavier tail.
    first = int(width * rng.random())
    for line in range(min(width, MOST_LINES if assisted and group.levels != 1 else 1)):
        step = zeros(width)
        step[(first + line) % width] = 1
        solve_upper(given.lower, step)
        moves.slide(rng, fixed, chain, group, moves.carrying(fixed, chain, group, given, step))


@compiled
def _sweeps(
    rng: np.random.Generator, fixed: Fixed, groups: Groups, nests: Nests, latents: int,
    guide: Guide, assisted: bool, chain: Chain, out: np.ndarray, thin: int, tuning: bool,
) -> None:  # fmt: skip
    columns, latent = fixed.columns, Working(zeros(len(chain.eta)), zeros(len(chain.eta)))
    for sweep in range(len(out) * thin):
        if latents != NO_LATENTS:
            cutpoints = extras_at(fixed.likelihood, moves.free_extras(fixed, chain.point))[0]
            draw_latents(rng, latents, fixed.likelihood.rows, cutpoints, chain.eta, latent)
            for f in range(len(groups.table)):
                group, prior = group_at(groups, chain, f), draw_prior(rng, fixed.prior, chain.point)
                sums = products(columns, group, latent.weights)
                draw_block(
                    rng, columns, chain, group, sums, latent, 1.0, prior[:2], OVERSHOOT, tuning
                )
        for f in range(len(groups.table) if assisted or latents == NO_LATENTS else 0):
            _true_moves(rng, fixed, guide, assisted, chain, group_at(groups, chain, f), tuning)
        group = group_at(groups, chain, 0)  # any will do, since no effect moves
        if assisted:
            moves.stretch(rng, fixed, chain, group, guide.origin)
        for k in range(len(guide.steps)):
            moves.slide(rng, fixed, chain, group, moves.alone(columns, chain, guide.steps[k]))
        trade_nested(rng, groups, nests, chain)
        if tuning:
            _reweight(fixed, chain, guide)
        assign(out[sweep // thin], chain.point)
