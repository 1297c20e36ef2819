"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011).

Draw a standard normal momentum p, follow the energy H = −log π(x) + p'p/2 by leapfrog steps, and
accept the end of the path with probability α = min(1, exp(−ΔH)). With A the root of the metric,
a step of angle θ is

    p += tan(θ/2) A' ∇log π(x);    x += sin(θ) A p;    p += tan(θ/2) A' ∇log π(x).

The textbook has θ/2 and θ there. This form is as reversible and keeps volume too, but follows a
standard normal exactly, which in thousands of dimensions allows steps three times as long.
Warm-up learns A, θ, and the time that a path takes to turn back.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Stats, Values
from srai_ppl.densities.compiled import vector_at
from srai_ppl.errors import ModelError
from srai_ppl.numerics.algebra import add, assign, dot
from srai_ppl.numerics.jit import compiled, inner, merged
from srai_ppl.numerics.newton import Maximum
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.metric import Metric, force, learn_metric, velocity
from srai_ppl.samplers.starts import start_point

LOG_STEP, MEAN_LOG_STEP, ADAPTED, TURN_TIME = range(4)
MOST_LEAPS = 256
LONGEST_STEP = 1.3  # with its jitter, a quarter turn
DIVERGENT_ENERGY = 1000.0
MEASURED_SHARE = 0.4  # of warm-up's paths, which go on until they turn back

# x; log π(x) followed by its gradient; and the force A' ∇log π(x).
type Position = tuple[np.ndarray, np.ndarray, np.ndarray]


@merged
def hamiltonian_step(
    function: Any, data: Any, rng: np.random.Generator, A: Metric, start: Position,
    theta: float, leaps: int, adapting: bool,
) -> tuple[Position, float, float]:  # fmt: skip
    """The next position, ΔH (infinite if the path diverged), and any time to turn that it saw."""
    x, log_pi, F = start[0].copy(), start[1], start[2]
    p, travelled = np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        p[i], travelled[i] = rng.standard_normal(), 0.0
    H = dot(p, p) / 2 - log_pi[0]
    kick, drift = math.tan(theta / 2), math.sin(theta)
    end, delta_H, turn_time, leap = start, np.inf, 0.0, 0
    measuring = adapting and rng.random() < MEASURED_SHARE
    while leap < leaps or measuring:
        leap += 1
        add(p, kick, F)
        v = velocity(A, p)
        for i in range(len(x)):
            x[i] += drift * v[i]
            travelled[i] += p[i]
        log_pi = function((x, data[0], data[1]))[0].copy()
        F = force(A, log_pi[1:])
        add(p, kick, F)
        change = dot(p, p) / 2 - log_pi[0] - H
        if not abs(change) < np.inf or change > DIVERGENT_ENERGY:
            break
        if leap == leaps:
            end, delta_H = (x.copy(), log_pi, F), change
        if measuring and (dot(travelled, p) < 0 or leap == MOST_LEAPS):
            measuring, turn_time = False, theta * (leap - 0.5)
    accepted = rng.random() < math.exp(min(0.0, -delta_H))
    return end if accepted else start, delta_H, turn_time


@inner
def jittered_path(
    rng: np.random.Generator, tuning: np.ndarray, adapting: bool
) -> tuple[float, int]:
    """θ and the number of leaps for one path."""
    theta = math.exp(tuning[LOG_STEP if adapting else MEAN_LOG_STEP])
    theta *= 0.7 + 0.5 * rng.random()
    share = 0.45 + 0.55 * rng.random()  # x² forgets at a quarter turn, and x a little later
    return theta, max(1, int(min(share * tuning[TURN_TIME] / theta + 0.5, MOST_LEAPS)))


@inner
def adapt_path(tuning: np.ndarray, shortfall: float, turn_time: float) -> None:
    """Robbins-Monro steps towards the wanted acceptance, and running means of what they find."""
    tuning[ADAPTED] += 1
    count = tuning[ADAPTED]
    tuning[LOG_STEP] -= 2 * shortfall / (count + 2) ** 0.6
    tuning[LOG_STEP] = min(tuning[LOG_STEP], math.log(LONGEST_STEP))
    tuning[MEAN_LOG_STEP] += (tuning[LOG_STEP] - tuning[MEAN_LOG_STEP]) / count**0.75
    if turn_time > 0:
        tuning[TURN_TIME] += (turn_time - tuning[TURN_TIME]) / (count + 1) ** 0.8


@inner
def _by_address(arguments: Any) -> tuple[np.ndarray]:
    x, address, data = arguments
    return (vector_at(address, data, x),)


@compiled
def _transitions(
    address: int, data: Any, rng: np.random.Generator, x: np.ndarray, metric: Metric,
    tuning: np.ndarray, target_accept: float, thin: int, rows: np.ndarray, gradients: np.ndarray,
    stats: np.ndarray,
) -> None:  # fmt: skip
    """Move x in place. Warm-up is known by its room for `gradients`."""
    adapting = len(gradients) > 0
    log_pi = vector_at(address, data, x).copy()
    here = x.copy(), log_pi, force(metric, log_pi[1:])
    for iteration in range(len(rows) * thin):
        theta, leaps = jittered_path(rng, tuning, adapting)
        here, delta_H, turn_time = hamiltonian_step(
            _by_address, (address, data), rng, metric, here, theta, leaps, adapting
        )
        draw, alpha = iteration // thin, math.exp(min(0.0, -delta_H))
        assign(rows[draw], here[0])
        stats[0, draw] = here[1][0]
        stats[1, draw] += alpha / thin
        stats[2, draw] += delta_H == np.inf
        if adapting:
            adapt_path(tuning, target_accept - alpha, turn_time)
            assign(gradients[draw], here[1][1:])
    assign(x, here[0])


@dataclass
class _State:
    point: np.ndarray
    metric: Metric
    tuning: np.ndarray


class HamiltonianSampler(MarkovKernel):
    """`mode`, if known, gives the first metric and the region to start in."""

    target: Density

    def __init__(self, density: Density, mode: Maximum | None, target_accept: float | None) -> None:
        self.target, self.mode, self.target_accept = density, mode, target_accept or 0.87
        self.function = density.compiled(gradient=True)
        self.cost = 20 * density.cost + 2e-8 * density.size
        self.tune = 200 if mode else 600
        self.plan = [
            f"all {density.size} parameters: Hamiltonian proposals, with the metric, step size "
            "and path length learnt in warm-up",
            *density.description.splitlines(),
        ]

    def init(self, rng: np.random.Generator, start: Values | None) -> _State:
        size = self.target.size
        centre = self.mode.point if self.mode else self.target.starts()[0]
        for shrink in 0.5 ** np.arange(40):
            jitter = shrink * rng.uniform(-1, 1, size)
            point = centre + (self.mode.root @ (2 * jitter) if self.mode else jitter)
            point = start_point(self.target, self.target, point, start)
            found = self.function.evaluate(point[None])[0]
            if np.isfinite(found).all():
                guess = Metric.diagonal(1 / np.sqrt(1 + np.abs(found[1:])))
                metric = Metric.dense(self.mode.root) if self.mode else guess
                log_step = math.log(0.5 / size**0.25)
                return _State(point, metric, np.array([log_step, log_step, 0, 2.0]))
        raise ModelError("The log density is not finite near the starting point. Give an init.")

    def run(
        self, rng: np.random.Generator, state: _State, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        size = self.target.size
        rows, stats = np.empty((draws, size)), np.zeros((3, draws))
        gradients = np.empty((draws * tuning, size))
        self.function.run(
            _transitions, rng, state.point, state.metric, state.tuning, self.target_accept, thin,
            rows, gradients, stats,
        )  # fmt: skip
        found = {"lp": stats[0], "accepted": stats[1], "diverging": stats[2] > 0}
        return rows, found | ({"_gradient": gradients} if tuning else {})

    def step_cost(self, state: _State) -> float:
        leaps = state.tuning[TURN_TIME] / math.exp(state.tuning[MEAN_LOG_STEP])
        return max(self.cost, min(leaps, MOST_LEAPS) * (self.target.cost + 5e-7))

    def adapt(self, state: _State, rows: np.ndarray, stats: Stats, last: bool) -> None:
        if not last:
            shared = self.target.shared_axes
            state.metric = learn_metric(state.metric, rows, stats["_gradient"], shared)
            state.tuning[ADAPTED] = 0
