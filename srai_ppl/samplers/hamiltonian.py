"""Metropolis-Hastings with Hamiltonian proposals, for posteriors too large or bent to guess.

A proposal is the end of a leapfrog path from the current point with fresh momentum, and is accepted
with probability min(1, exp(−ΔH)). Warm-up learns the metric, the step size, and how many steps a
path takes to turn back; afterwards each path's length is drawn at random below that.

A step of angle θ kicks by tan(θ/2) and drifts by sin θ, in place of the usual θ/2 and θ. It is as
reversible and keeps volume too, but follows a standard normal exactly, so the only error comes from
what the metric leaves over. In thousands of dimensions that allows steps three times as long.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.densities.base import Density, Stats, Values
from srai_ppl.errors import ModelError
from srai_ppl.numerics.algebra import dot
from srai_ppl.numerics.jit import compiled
from srai_ppl.numerics.newton import Maximum
from srai_ppl.samplers.kernel import Kernel
from srai_ppl.samplers.metric import Metric, force, learn_metric, velocity
from srai_ppl.samplers.starts import start_point

LOG_STEP, MEAN_LOG_STEP, ADAPTED, TURN_TIME = range(4)
MOST_LEAPS = 256
LONGEST_STEP = 1.3  # with its jitter, a quarter turn
DIVERGENT_ENERGY = 1000.0


@compiled
def _adapt(tuning: np.ndarray, shortfall: float, turn_time: float) -> None:
    """Robbins-Monro steps towards the wanted acceptance, and running means of what they find."""
    tuning[ADAPTED] += 1
    count = tuning[ADAPTED]
    tuning[LOG_STEP] -= 2 * shortfall / (count + 2) ** 0.6
    tuning[LOG_STEP] = min(tuning[LOG_STEP], math.log(LONGEST_STEP))
    tuning[MEAN_LOG_STEP] += (tuning[LOG_STEP] - tuning[MEAN_LOG_STEP]) / count**0.75
    if turn_time > 0:
        tuning[TURN_TIME] += (turn_time - tuning[TURN_TIME]) / (count + 1) ** 0.8


@compiled
def _transitions(
    function: Any, data: Any, rng: np.random.Generator, x: np.ndarray, metric: Metric,
    tuning: np.ndarray, target_accept: float, thin: int, rows: np.ndarray, gradients: np.ndarray,
    stats: np.ndarray,
) -> None:  # fmt: skip
    size, adapting = len(x), len(gradients) > 0
    here = function((x, data[0], data[1]))[0].copy()  # the log density, then its gradient
    pull_here = force(metric, here[1:])
    momentum, travelled = np.empty(size), np.empty(size)
    for iteration in range(len(rows) * thin):
        draw = iteration // thin
        step = math.exp(tuning[LOG_STEP if adapting else MEAN_LOG_STEP])
        step *= 0.7 + 0.5 * rng.random()
        kick, drift = math.tan(step / 2), math.sin(step)
        share = 0.35 + 0.5 * rng.random()  # near a quarter turn, both x and x² forget
        leaps = max(1, int(min(share * tuning[TURN_TIME] / step + 0.5, MOST_LEAPS)))
        for i in range(size):
            momentum[i], travelled[i] = rng.standard_normal(), 0.0
        energy = dot(momentum, momentum) / 2 - here[0]
        position, pull, end = x.copy(), pull_here, (x, here, pull_here)
        error, turn_time, leap = np.inf, 0.0, 0
        measuring = adapting and rng.random() < 0.4
        while leap < leaps or (measuring and turn_time == 0):
            leap += 1
            for i in range(size):
                momentum[i] += kick * pull[i]
            move = velocity(metric, momentum)
            for i in range(size):
                position[i] += drift * move[i]
                travelled[i] += momentum[i]
            found = function((position, data[0], data[1]))[0].copy()
            pull = force(metric, found[1:])
            for i in range(size):
                momentum[i] += kick * pull[i]
            change = dot(momentum, momentum) / 2 - found[0] - energy
            if not abs(change) < np.inf or change > DIVERGENT_ENERGY:
                break
            if leap == leaps:
                error, end = change, (position.copy(), found, pull)
            turned = dot(travelled, momentum) < 0 or leap == MOST_LEAPS
            if measuring and turn_time == 0 and turned:
                turn_time = step * (leap - 0.5)
        acceptance = math.exp(min(0.0, -error))
        if rng.random() < acceptance:
            position, here, pull_here = end
            for i in range(size):
                x[i] = position[i]
        stats[0, draw] = here[0]
        stats[1, draw] += acceptance / thin
        stats[2, draw] += error == np.inf
        for i in range(size):
            rows[draw, i] = x[i]
        if adapting:
            _adapt(tuning, target_accept - acceptance, turn_time)
            for i in range(size):
                gradients[draw, i] = here[i + 1]


@dataclass
class _State:
    point: np.ndarray
    metric: Metric
    tuning: np.ndarray


class HamiltonianSampler(Kernel):
    """`mode`, if known, gives the first metric and the region to start in."""

    def __init__(self, density: Density, mode: Maximum | None, target_accept: float | None) -> None:
        self.density, self.mode, self.target_accept = density, mode, target_accept or 0.87
        self.function = density.compiled(gradient=True)
        self.cost = 20 * density.cost + 2e-8 * density.size
        self.tune = 200 if mode else 600
        self.plan = [
            f"all {density.size} parameters: Hamiltonian proposals, with the metric, step size "
            "and path length learnt in warm-up"
        ]

    def init(self, rng: np.random.Generator, start: Values | None) -> _State:
        size = self.density.size
        centre = self.mode.point if self.mode else self.density.starts()[0]
        for shrink in 0.5 ** np.arange(40):
            jitter = shrink * rng.uniform(-1, 1, size)
            point = centre + (self.mode.root @ (2 * jitter) if self.mode else jitter)
            point = start_point(self.density, self.density, point, start)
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
        size = self.density.size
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
        return max(self.cost, min(leaps, MOST_LEAPS) * (self.density.cost + 5e-7))

    def adapt(self, state: _State, rows: np.ndarray, stats: Stats, last: bool) -> None:
        if not last:
            shared = self.density.shared_axes
            state.metric = learn_metric(state.metric, rows, stats["_gradient"], shared)
            state.tuning[ADAPTED] = 0

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.density.constrain(rows)
