"""Two blocks in turn, on the axes (θ, z) of `transport`, where they are nearly independent.

1. z given θ takes a Hamiltonian step. It is close to standard normal, so a few leaps will do.
2. θ given z takes an elliptical slice step, under a Student t that warm-up fits to θ (Nishihara,
   Murray and Adams 2014). The coefficients and effects follow it, as the guide says they should.
"""

import math
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from srai_ppl.densities.base import Stats, Values
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.numerics.algebra import add, add_noise, assign, dot, solve_lower, zeros
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.samplers.gibbs.regression.state import Chain
from srai_ppl.samplers.gibbs.regression.sweep import RegressionSweep
from srai_ppl.samplers.hamiltonian import (
    ADAPTED,
    MEAN_LOG_STEP,
    MOST_LEAPS,
    TURN_TIME,
    Position,
    adapt_path,
    hamiltonian_step,
    jittered_path,
)
from srai_ppl.samplers.metric import Metric
from srai_ppl.samplers.slice import MOST_MISSES
from srai_ppl.samplers.whitened.guide import matched_guide, structure_of
from srai_ppl.samplers.whitened.transport import (
    Guide,
    Structure,
    Transport,
    carried,
    log_density,
    transport_at,
    whitened,
)

FREEDOM = 5.0  # of the t for the scales
# A standard deviation's logarithm has a long left tail, and its square root has none.
SD_POWER = 0.5
NEWTON_STEPS, HALVINGS = 8, 12
MATCHED_DRAWS = 32  # from a window of warm-up


class Ellipse(NamedTuple):
    """The Box-Cox transform of exp(θ) is centre + lower @ y, where y is roughly Student's t."""

    powers: np.ndarray
    centre: np.ndarray
    lower: np.ndarray


@inner
def slice_scales(
    rng: np.random.Generator, model: Structure, guide: Guide, ellipse: Ellipse, theta: np.ndarray,
    transport: Transport, here: Position,
) -> tuple[Transport, Position]:  # fmt: skip
    """Move θ in place, along an ellipse through y and a draw from the t given its scale."""
    (powers, centre, lower), (z, log_p, _) = ellipse, here
    y, other = zeros(len(theta)), zeros(len(theta))
    y_new, theta_new = zeros(len(theta)), zeros(len(theta))
    for k, power in enumerate(powers):
        y[k] = (math.exp(power * theta[k]) if power else theta[k]) - centre[k]
    solve_lower(lower, y)
    half, squares = (FREEDOM + len(y)) / 2, FREEDOM + dot(y, y)
    spread = math.sqrt(squares / 2 / rng.standard_gamma(half))
    add_noise(rng, other)
    level = log_p[0] - dot(powers, theta) + half * math.log(squares) - rng.standard_exponential()
    angle = 2 * math.pi * rng.random()
    low, high = angle - 2 * math.pi, angle
    for _ in range(MOST_MISSES):
        for k, power in enumerate(powers):
            y_new[k] = math.cos(angle) * y[k] + math.sin(angle) * spread * other[k]
            value = centre[k] + dot(lower[k], y_new)
            theta_new[k] = math.log(value) / power if power else value
        log_jacobian = dot(powers, theta_new)
        if math.isfinite(log_jacobian):
            moved = transport_at(model, guide, theta_new)
            log_p = log_density((z, model, moved))[0]
            ratio = log_p[0] - log_jacobian + half * math.log(FREEDOM + dot(y_new, y_new))
            if level < ratio < np.inf:
                assign(theta, theta_new)
                return moved, (z, log_p, log_p[1:])
        low, high = (angle, high) if angle < 0 else (low, angle)
        angle = low + (high - low) * rng.random()
    return transport, here


@inner
def _newton_step(model: Structure, transport: Transport, here: Position) -> Position:
    """Towards the guide's mean, where z is 0, as far as the density rises."""
    for halving in range(HALVINGS):
        z = zeros(len(here[0]))
        add(z, 1 - 0.5**halving, here[0])
        log_p = log_density((z, model, transport))[0]
        if log_p[0] > here[1][0]:
            return z, log_p, log_p[1:]
    return here


@compiled
def _sweeps(
    rng: np.random.Generator, model: Structure, guide: Guide, ellipse: Ellipse, metric: Metric,
    tuning: np.ndarray, target_accept: float, point: np.ndarray, out: np.ndarray, thin: int,
    adapting: bool,
) -> np.ndarray:  # fmt: skip
    """Fill each row of `out` with the point after `thin` sweeps. With none, take a Newton step.

    Returns whether a path diverged on the way to each.
    """
    diverging = np.zeros(len(out), np.bool_)
    theta = point[model.fixed.size : model.fixed.size + len(ellipse.centre)]
    u, transport = zeros(len(model.axes)), transport_at(model, guide, theta)
    for k, axis in enumerate(model.axes):
        u[k] = point[axis]
    z = whitened(model, transport, u)
    log_p = log_density((z, model, transport))[0]
    here = z, log_p, log_p[1:]
    for draw in range(len(out)):
        if thin == 0:
            here = _newton_step(model, transport, here)
        for _ in range(thin):
            step, leaps = jittered_path(rng, tuning, adapting)
            here, delta_H, turn_time = hamiltonian_step(
                log_density, (model, transport), rng, metric, here, step, leaps, adapting
            )
            diverging[draw] |= delta_H == np.inf
            if adapting:
                adapt_path(tuning, target_accept - math.exp(min(0.0, -delta_H)), turn_time)
            for _ in range(min(len(theta), 2)):
                transport, here = slice_scales(rng, model, guide, ellipse, theta, transport, here)
        u = carried(model, transport, here[0])
        for k, axis in enumerate(model.axes):
            point[axis] = u[k]
        assign(out[draw], point)
    return diverging


@dataclass
class State:
    chain: Chain
    guide: Guide
    ellipse: Ellipse
    tuning: np.ndarray
    diverging: list[np.ndarray] = field(default_factory=list)


class WhitenedSampler(RegressionSweep):
    block = 200  # each call finds z anew from the point, which rounds it
    wanted_time = 4.0  # its steps are dear, and all but a scale or two mix far faster

    def __init__(self, density: LinearDensity, target_accept: float | None) -> None:
        self.model, self.target_accept = structure_of(density), target_accept or 0.8
        super().__init__(density)
        every = self.coordinates.scales
        self.scale_axes = slice(self.coordinates.fixed_size, self.top)
        is_sd = np.concatenate([np.arange(each.size) < len(each.rows) for each in every])
        self.powers = SD_POWER * is_sd
        self.metric = Metric.diagonal(np.ones(len(self.model.axes)))
        self.cost = 25 * density.cost + 5e-8 * (len(self.model.pattern.targets) + density.size)
        self.plan = [
            f"{', '.join(map(self.scale_names, range(len(every))))}: elliptical slice steps that "
            "carry the rest along",
            f"the other {len(self.model.axes)} parameters: Hamiltonian proposals, whitened by the "
            "sparse Cholesky factor of their Gaussian approximation given the scales",
        ]

    def careful(self) -> "WhitenedSampler":
        """With shorter steps, a longer warm-up and more thinning."""
        other = copy(self)
        other.target_accept, other.tune, other.wanted_time = 0.95, 600, 2.0
        other.plan = [*self.plan, "Short steps, because longer ones did not converge."]
        return other

    def step_cost(self, state: State) -> float:
        leaps = min(state.tuning[TURN_TIME] / math.exp(state.tuning[MEAN_LOG_STEP]), MOST_LEAPS)
        return self.cost * (1 + leaps / 10)

    def init(self, rng: np.random.Generator, start: Values | None) -> State:
        chain = self.first_chain(rng, start)
        centre = self._transformed(chain.point[None])[0]
        ellipse = Ellipse(self.powers, centre, np.diag(np.where(self.powers, centre / 3, 1)))
        state = State(chain, self._guide(chain.point[None]), ellipse, np.array([-1.0, -1, 0, 3]))
        for _ in range(0 if start or self.peaks else NEWTON_STEPS):
            self.advance(rng, state, np.empty((1, len(chain.point))), 0, False)
            state.guide = self._guide(chain.point[None])
        return state

    def _guide(self, points: np.ndarray) -> Guide:
        return matched_guide(self.density, self.model, points[:, self.model.axes])

    def _transformed(self, points: np.ndarray) -> np.ndarray:
        thetas = points[:, self.scale_axes]
        return np.where(self.powers, np.exp(self.powers * thetas), thetas)

    def advance(
        self, rng: np.random.Generator, state: State, out: np.ndarray, thin: int, tuning: bool
    ) -> None:
        diverging = _sweeps(
            rng, self.model, state.guide, state.ellipse, self.metric, state.tuning,
            self.target_accept, state.chain.point, out, thin, tuning,
        )  # fmt: skip
        state.diverging.append(diverging)

    def run(
        self, rng: np.random.Generator, state: State, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        state.diverging = []
        rows, _ = super().run(rng, state, draws, thin, tuning)
        return rows, {
            "diverging": np.concatenate(state.diverging).reshape(draws, -1).any(axis=1),
            "step_size": np.full(draws, math.exp(state.tuning[MEAN_LOG_STEP])),
        }

    def adapt(self, state: State, rows: np.ndarray, stats: Stats, last: bool) -> None:
        if last:
            return
        state.guide = self._guide(rows[:: -(len(rows) // MATCHED_DRAWS + 1)])
        scales = self._transformed(rows)
        misses = scales - scales.mean(axis=0)
        spread = misses.T @ misses / len(rows)
        # Shrink towards independence, and never collapse on a window in which a scale stuck.
        variances = spread.diagonal() + (state.ellipse.lower**2).sum(axis=1) / 20
        share = len(rows) / (len(rows) + 2 + len(spread))
        lower = np.linalg.cholesky(share * spread + (1 - share) * np.diag(variances))
        state.ellipse = Ellipse(self.powers, scales.mean(axis=0), lower)
        state.tuning[ADAPTED] = 0
