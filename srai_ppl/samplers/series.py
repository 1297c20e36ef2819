"""A sampler for a latent series x and the parameters s that it shares, which takes them in turn.

The steps of a long random walk fix its scale far more closely than the data do, so a sampler that
moves the two separately crawls. Given s, the series is about normal with mean m(s) and precision
L(s) L(s)', for a banded L. So move on s and a standardised series z, where

    x = m(s) + L(s)'⁻¹ z,   with density p(s, x) / |L(s)|.

Any m and L leave the posterior exact, as long as they depend on s alone. Given s, z is about
standard normal, and follows a short Hamiltonian path. Given z, s keeps about its marginal
posterior, and takes independent proposals, which neither a funnel nor a curved ridge slows.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.pymc.series import (
    ROUGH,
    Gaussian,
    Graph,
    Series,
    SeriesMarginal,
    gaussian_at,
    log_determinant,
    placed,
    value_and_gradient,
    whitened_gradient,
)
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.algebra import assign
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.samplers.hamiltonian import adapt_path, hamiltonian_step, jittered_path
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.metric import Metric
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.proposal import MOST_BENT_SIZE, Pilot, fit_proposal, follow_bends

TARGET_ACCEPT = 0.8
LEAST_EFFICIENCY = 0.1
WIDE_EFFICIENCY = 0.7  # what widening the proposal would leave, for a normal posterior


@inner
def _given_shared(arguments: tuple[np.ndarray, Graph, Gaussian]) -> tuple[np.ndarray]:
    """log p(s, x), and its gradient in z."""
    z, graph, (centre, bands, _) = arguments
    found = value_and_gradient(graph, placed(graph, centre, bands, z))
    return (whitened_gradient(graph, bands, found),)


@compiled
def _transitions(
    graph: Graph, usual: Gaussian, rng: np.random.Generator, z: np.ndarray, held: np.ndarray,
    tuning: np.ndarray, adapting: bool, target_accept: float, proposals: np.ndarray,
    rows: np.ndarray, stats: np.ndarray,
) -> None:  # fmt: skip
    """Move z and `held` in place. That is s and then log q(s), as is proposals[draw, path, try]."""
    thin, tries = proposals.shape[1:3]
    identity = Metric(np.ones(len(z)), np.zeros((0, len(z))))
    gaussian = gaussian_at(graph, held[:-1], usual, ROUGH)
    log_pi = _given_shared((z, graph, gaussian))[0]
    for iteration in range(len(rows) * thin):
        draw = iteration // thin
        for proposal in proposals[draw, iteration % thin]:
            other = gaussian_at(graph, proposal[:-1], usual, ROUGH)
            log_pi_new = _given_shared((z, graph, other))[0]
            log_jacobian = log_determinant(gaussian.bands) - log_determinant(other.bands)
            if accepts(rng, log_pi_new[0] + log_jacobian, log_pi[0], held[-1] - proposal[-1]):
                gaussian, log_pi = other, log_pi_new
                assign(held, proposal)
                stats[1, draw] += 1 / (tries * thin)
        theta, leaps = jittered_path(rng, tuning, adapting)
        start = z.copy(), log_pi, log_pi[1:].copy()
        end, delta_H, turn_time = hamiltonian_step(
            _given_shared, (graph, gaussian), rng, identity, start, theta, leaps, adapting
        )
        if adapting:
            adapt_path(tuning, target_accept - math.exp(min(0.0, -delta_H)), turn_time)
        assign(z, end[0])
        assign(rows[draw], placed(graph, gaussian.centre, gaussian.bands, z))
        log_pi = end[1]
        stats[0, draw] = log_pi[0]
        stats[2, draw] += delta_H == np.inf


def _wide_proposal(marginal: SeriesMarginal, rng: np.random.Generator) -> Pilot:
    """Fitted to a power of the marginal, whose long and curved tails a short pilot can see."""
    power = 1 - math.sqrt(1 - WIDE_EFFICIENCY ** (2 / marginal.size))

    def flattened(points: np.ndarray) -> np.ndarray:
        return power * marginal.safe_log_density(points)

    mode = replace(marginal.mode, root=marginal.mode.root / math.sqrt(power))
    pilot = fit_proposal(marginal, [mode], flattened, rng)
    if marginal.size <= MOST_BENT_SIZE:
        pilot = follow_bends(pilot, marginal, flattened, rng, len(pilot.points))
    log_q = pilot.mixture.log_density(pilot.points)
    return replace(pilot, log_weights=(pilot.log_weights + log_q) / power - log_q)


@dataclass
class _State:
    z: np.ndarray
    held: np.ndarray
    tuning: np.ndarray


class SeriesSampler(MarkovKernel):
    tune, wanted_time, block = 150, 4.0, 50

    def __init__(
        self, series: Series, target_accept: float | None, rng: np.random.Generator
    ) -> None:
        marginal = SeriesMarginal(series)
        pilot = _wide_proposal(marginal, rng)
        if pilot.efficiency < LEAST_EFFICIENCY:
            raise NotApplicable(f"its proposals are only {pilot.efficiency:.0%} efficient")
        self.target, self.series, self.usual = series.density, series, marginal.usual
        self.proposal, self.target_accept = pilot.mixture, target_accept or TARGET_ACCEPT
        self.tries = round(1 / pilot.efficiency)
        self.cost = self.tries * marginal.cost + 4 * series.density.cost
        self.plan = [
            f"{series.name}: Hamiltonian proposals, standardised by a Gaussian approximation",
            f"the other parameters: independent proposals that carry {series.name} with them, "
            f"{pilot.efficiency:.0%} efficient",
        ]

    def _proposals(self, rng: np.random.Generator, count: int) -> np.ndarray:
        points = self.proposal.draw(rng, count)
        return np.ascontiguousarray(np.column_stack([points, self.proposal.log_density(points)]))

    def init(self, rng: np.random.Generator, start: Values | None) -> _State:
        z = rng.standard_normal(len(self.series.axes))
        return _State(z, self._proposals(rng, 1)[0], np.array([-1.0, -1.0, 0.0, 2.0]))

    def run(
        self, rng: np.random.Generator, state: _State, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        proposals = self._proposals(rng, draws * thin * self.tries)
        rows, stats = np.empty((draws, self.target.size)), np.zeros((3, draws))
        _transitions(
            self.series.graph, self.usual, rng, state.z, state.held, state.tuning, tuning,
            self.target_accept, proposals.reshape(draws, thin, self.tries, -1), rows, stats,
        )  # fmt: skip
        return rows, {"lp": stats[0], "accepted": stats[1], "diverging": stats[2] > 0}
