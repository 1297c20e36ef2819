"""The independence sampler (Tierney 1994): Metropolis-Hastings with proposals that ignore x.

With q(x′ | x) = q(x′) and the weight w = p/q, a move is accepted with probability
min(1, w(x′)/w(x)). No proposal waits for the last decision, so thousands are drawn and weighed at
once, by matrix products. `proposal` fits q to the posterior.

A proposal first passes a rejection step, with probability min(1, w/c) (his section 2.3.4). Those
that pass have the density min(p, c q), and so the weight max(w, c). The chain then stays put only
where p rises above the envelope c q, and needs about half the proposals that thinning would.
"""

import math
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

import numpy as np

from srai_ppl.densities.base import (
    Collapsed,
    Density,
    Mode,
    Stats,
    Target,
    Values,
    finite_or_impossible,
    listed,
)
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.audited import Audited
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.proposal import (
    Pilot,
    can_follow_bends,
    fit_proposal,
    follow_bends,
    has_cone_of_tails,
)
from srai_ppl.samplers.starts import start_point
from srai_ppl.samplers.straightened import Straightened

# Proposals for each that passes. An exact marginal is worth more, since gradients can't use it.
MOST_PROPOSALS, MOST_FOR_A_MARGINAL = 12, 30
# Of a pilot; and of one whose weights hold corrections, with little noise and with much.
LEAST_EFFICIENCY, LEAST_IF_QUIET, LEAST_IF_NOISY = 0.1, 0.35, 0.3
BOUND_STEPS = np.linspace(0, 1, 60)
LONG_PILOT = 20_000
WORTH_A_POLYNOMIAL = 7e-7  # seconds a point, below which plain scores are the cheaper
DRAW_COST = 3.5e-6  # what a kept draw costs beyond its proposals


@njit(cache=True, nogil=True)
def independence_chain(log_w: np.ndarray, log_u: np.ndarray) -> np.ndarray:
    """Which candidate the chain holds after each step, for uniform u. It starts at candidate 0."""
    held, current = np.empty(len(log_u), np.int64), 0
    for step in range(len(held)):
        if log_u[step] < log_w[step + 1] - log_w[current]:
            current = step + 1
        held[step] = current
    return held


@dataclass
class _State:
    row: np.ndarray
    log_density: float
    log_weight: float


class IndependenceSampler(MarkovKernel):
    """Samples `target`: the density itself, or the marginal that `density.collapsed()` gives."""

    tune, adapts = 20, False
    thin: int = 1

    def __init__(
        self, density: Density, target: Target, modes: list[Mode], settings: Settings,
        spent: float = 0.0,
    ) -> None:  # fmt: skip
        """The more rough seconds were `spent` on finding the modes, the more proposals repay."""
        moved, rng = "all parameters" if target is density else "the scales", settings.rng()
        if not settings.init:  # a user's start is found by the density's own axes
            target, modes = target.on_easier_axes(modes)
        # Gradients do better than noisy corrections, but they can't cross between modes.
        is_quiet = target.is_steady and not target.is_exact
        least = LEAST_IF_QUIET if is_quiet else LEAST_EFFICIENCY
        if len(modes) == 1:
            if isinstance(target, Collapsed) and not target.is_steady:
                target.require_steady(rng, modes[0])
                least = LEAST_IF_NOISY
            if not can_follow_bends(target) and has_cone_of_tails(target, modes[0]):
                raise NotApplicable("a few rows leave long tails in several directions")
            if not settings.init:
                target, modes = _quicker_form(density, target, modes[0], rng)
        self.density, self.target = density, target
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.cost, self.finished_size = target.cost + 2e-7, density.size
        block = int(np.clip(0.04 / self.cost, 1, 20_000))

        def score(points: np.ndarray) -> np.ndarray:
            parts = np.array_split(points, -(-len(points) // block))
            tasks = list(zip(rng.spawn(len(parts)), parts, strict=True))
            return np.concatenate(
                run_tasks(
                    _score_part, self, tasks, threads=settings.threads, progress=settings.progress
                )
            )

        pilot = fit_proposal(target, modes, score, rng)
        draw_cost = DRAW_COST + spent / (settings.chains * settings.draws)
        if pilot.efficiency < least:
            raise _poor_fit(pilot)
        self.proposal, bounds = pilot.mixture, _bounds_to_try(density, target, pilot.efficiency)
        self.log_envelope, self.passing = _envelope(pilot, bounds, self.cost, draw_cost)
        self.cost, self.block = self.cost / self.passing, math.ceil(block * self.passing)
        where = "1 mode" if len(modes) == 1 else f"{len(modes)} modes"
        self.plan = [
            f"{moved} ({listed(target.labels())}): independent proposals from a mixture of "
            f"Student t, fitted at {where}, {pilot.efficiency:.0%} efficient",
            *target.description.splitlines(),
        ]

    def strengthened(self, rng: np.random.Generator) -> "IndependenceSampler":
        """For a tail that the pilot missed: more proposals, and more centres if they help."""
        stronger = copy(self)
        stronger.thin *= 4
        if can_follow_bends(self.target):

            def score(points: np.ndarray) -> np.ndarray:
                return self._score(rng, points)[0]

            count = int(min(LONG_PILOT, 0.1 / (self.cost * self.passing)))
            pilot = Pilot.run(self.proposal, score, rng, count)
            stronger.proposal = follow_bends(pilot, self.target, score, rng, count).mixture
        return stronger

    def _score(self, rng: np.random.Generator, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log density at each point, and the row that the chain would keep."""
        with np.errstate(all="ignore"):
            if self.target.is_exact:
                scores = self.target.unbiased_log_density(rng, points)
            else:  # the rest must be drawn before a point can be scored
                values, scores = self.target.estimate(rng, points)
                self.shapes = {name: value.shape[1:] for name, value in values.items()}
                flat = [value.reshape(len(points), -1) for value in values.values()]
                points = np.concatenate(flat, axis=1)
        return finite_or_impossible(scores), points

    def init(self, rng: np.random.Generator, start: Values | None) -> _State:
        if start is None:  # any proposal is then accepted, so the chain starts at the first
            return _State(np.zeros(0), -np.inf, -np.inf)
        point = start_point(self.density, self.target, self.proposal.draw(rng, 1)[0], start)[None]
        scores, rows = self._score(rng, point)
        log_weight = scores[0] - self.proposal.log_density(point)[0]
        return _State(rows[0], scores[0], max(log_weight, self.log_envelope))

    def _candidates(self, rng: np.random.Generator, count: int) -> list[np.ndarray]:
        """The rows, log densities and log weights of proposals that pass the rejection step."""
        batches = []
        while count:
            spare = 4 * math.sqrt(count * (1 - self.passing))  # so that one batch mostly serves
            points = self.proposal.draw(rng, math.ceil((count + spare) / self.passing))
            scores, rows = self._score(rng, points)
            log_w = scores - self.proposal.log_density(points)
            log_u = -rng.standard_exponential(len(points))
            passed = np.flatnonzero(log_u < log_w - self.log_envelope)[:count]
            log_w = np.maximum(log_w[passed], self.log_envelope)
            batches.append((rows.take(passed, axis=0), scores[passed], log_w))
            count -= len(passed)
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def run(
        self, rng: np.random.Generator, state: _State, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        rows, scores, log_weights = self._candidates(rng, draws * thin)
        log_weights = np.append(state.log_weight, log_weights)
        held = independence_chain(log_weights, -rng.standard_exponential(len(rows)))
        kept = held[thin - 1 :: thin]
        rows, scores = rows.take(kept - 1, axis=0), np.append(state.log_density, scores)[kept]
        if len(state.row):
            rows[kept == 0] = state.row
        state.row, state.log_density = rows[-1].copy(), scores[-1]
        state.log_weight = log_weights[kept[-1]]
        moved = (held == np.arange(1, len(held) + 1)).reshape(draws, thin)
        return rows, {"lp": scores, "accepted": moved @ np.full(thin, 1 / thin)}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        if self.target.is_exact:
            return super().finish(rng, rows)
        ends = np.cumsum([int(np.prod(shape)) for shape in self.shapes.values()])
        parts = zip(self.shapes.items(), np.split(rows, ends[:-1], axis=1), strict=True)
        return {name: part.reshape(len(rows), *shape) for (name, shape), part in parts}


def _quicker_form(
    density: Density, target: Target, mode: Mode, rng: np.random.Generator
) -> tuple[Target, list[Mode]]:
    """The target scored mostly by a polynomial, or a marginal with its skewed axes made normal."""
    # A user's own graph may have an edge that no pilot would meet.
    is_smooth = target.is_exact and not target.bounds() and density.geometry().has_known_structure
    if target.cost >= WORTH_A_POLYNOMIAL and is_smooth:
        with suppress(NotApplicable):
            return Audited(target, mode, rng), [mode]
    if isinstance(target, Collapsed):
        straightened = Straightened(target, mode)
        if len(straightened.skewed):
            return straightened, [straightened.mode]
    return target, [mode]


def _score_part(
    kernel: IndependenceSampler, task: tuple[np.random.Generator, np.ndarray], progress: Progress
) -> np.ndarray:
    progress.advance()
    return kernel._score(*task)[0]


def _bounds_to_try(density: Density, target: Target, efficiency: float) -> np.ndarray:
    """Values for the bound c over the mean weight, which is about the proposals for each step."""
    if not target.is_exact:
        return MOST_PROPOSALS**BOUND_STEPS
    most = MOST_FOR_A_MARGINAL if target.size < density.size else MOST_PROPOSALS
    # The poorer an exact target's fit, the more weight lies where no pilot went.
    fewest = min(max(0.8 / efficiency**2, 1), most / 2)
    return fewest * (most / fewest) ** BOUND_STEPS


def _envelope(
    pilot: Pilot, bounds: np.ndarray, cost: float, draw_cost: float
) -> tuple[float, float]:
    """log c, and the share of proposals that pass under it.

    Of the bounds that give enough effective draws, it takes the one that gives them soonest.
    """
    weights = np.sort(pilot.weights)
    count, totals = len(weights), np.append(0, np.cumsum(weights))

    def passing_under(bounds: np.ndarray, below: np.ndarray) -> np.ndarray:
        return (totals[below] / bounds + count - below) / count

    below = weights.searchsorted(bounds)
    passing, at_weights = passing_under(bounds, below), passing_under(weights, np.arange(count))
    # A point of weight w above c is held for passing(c)/passing(w) steps, on average.
    held = np.append(0, np.cumsum(weights / at_weights))
    repeats = (passing * (held[-1] - held[below]) - (totals[-1] - totals[below])) / count
    times = 1 + 3 * repeats  # of the slowest variable, which is the one that follows the weights
    enough = (times < 2.2) & (passing < 5 * at_weights[-1])
    if not enough.any():
        raise _poor_fit(pilot)
    best = np.where(enough, times * (draw_cost + cost / passing), np.inf).argmin()
    return pilot.log_weights.max() + math.log(bounds[best] / weights[-1]), float(passing[best])


def _poor_fit(pilot: Pilot) -> NotApplicable:
    return NotApplicable(
        f"independent proposals fit it poorly (they are {pilot.efficiency:.0%} efficient)"
    )
