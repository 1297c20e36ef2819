"""Moves that are known to keep the posterior, made from every draw at once."""

from collections.abc import Iterator

import numpy as np

from srai_ppl.densities.base import Density, Values, finite_or_impossible
from srai_ppl.densities.general import general_density
from srai_ppl.samplers.driver import warm_up_windows
from srai_ppl.samplers.own import Gibbs

type Positions = tuple[Values, np.ndarray]  # the draws' values, and the log density of each

PILOT_POINTS, LEAST_ACCEPTANCE = 200, 0.7
PATH_LENGTH, FEWEST_LEAPS, MOST_LEAPS = 1.8, 2, 12
DRAWS_PER_AXIS = 20  # effective draws, from which correlations are worth estimating
OUTLIER = 4.0  # standard deviations
SWEEPS = 3


def reference_moves(
    density: Density, values: Values, ess: float, rng: np.random.Generator
) -> Iterator[Positions]:
    """The draws as they are, and then after each of any number of moves."""
    if density.discrete or not density.differentiable:
        return _gibbs_moves(density, values, rng)
    return _hamiltonian_moves(density, density.unconstrain(values), ess, rng)


def _hamiltonian_moves(
    density: Density, points: np.ndarray, ess: float, rng: np.random.Generator
) -> Iterator[Positions]:
    """Each half of the draws is scaled by the other, since a move mustn't depend on its start."""
    yield density.constrain(points), density.safe_log_density(points)
    halves = np.array_split(points, 2)
    roots = [_covariance_root(half, ess >= DRAWS_PER_AXIS * density.size) for half in halves[::-1]]
    steps = [_step_size(density, *pair, rng) for pair in zip(halves, roots, strict=True)]
    while True:
        moves = zip(np.array_split(points, 2), roots, steps, strict=True)
        new = np.concatenate([_hamiltonian(density, *move, rng) for move in moves])
        # A draw that has rounded to the edge of its support can't leave, so none may arrive.
        is_inside = np.isfinite(density.unconstrain(density.constrain(new))).all(axis=1)
        points = np.where(is_inside[:, None], new, points)
        yield density.constrain(points), density.safe_log_density(points)


def _covariance_root(points: np.ndarray, correlated: bool) -> np.ndarray:
    """A root of the covariance, or else just the sds. Heavy tails would make either too wide."""
    points = points[np.isfinite(points).all(axis=1)]
    lower, median, upper = np.quantile(points, [0.16, 0.5, 0.84], axis=0)
    sd = (upper - lower) / 2
    if not (correlated and sd.all()):
        return sd
    extremes = np.abs((points - median) / sd).max(axis=1)
    points = points[extremes <= max(OUTLIER, np.quantile(extremes, 0.8))]
    sd = points.std(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(points.T)))
    return sd[:, None] * (axes * np.sqrt(variances.clip(1e-14))) @ axes.T


def _step_size(
    density: Density, points: np.ndarray, root: np.ndarray, rng: np.random.Generator
) -> float:
    pilot, step = points[:: -(-len(points) // PILOT_POINTS)], 1.0
    for _ in range(25):
        moved = _hamiltonian(density, pilot, root, step, rng) != pilot
        if moved.any(axis=1).mean() >= LEAST_ACCEPTANCE:
            break
        step *= 0.7
    return step


def _hamiltonian(
    density: Density, points: np.ndarray, root: np.ndarray, step: float, rng: np.random.Generator
) -> np.ndarray:
    """One step of Hamiltonian Monte Carlo (Neal 2011) from each point, with a random step size."""
    times = np.matmul if root.ndim == 2 else np.multiply
    steps = step * rng.uniform(0.3, 1.2, (len(points), 1))
    momentum, new = rng.standard_normal(points.shape), points
    log_p, gradient = density.gradients(points)
    start = log_p - (momentum**2).sum(axis=1) / 2
    for _ in range(int(np.clip(round(PATH_LENGTH / step), FEWEST_LEAPS, MOST_LEAPS))):
        momentum = momentum + steps / 2 * times(gradient, root)
        new = new + steps * times(momentum, root.T)
        new = np.where(np.isfinite(new), new, points)  # its momentum overflowed, and rejects it
        log_p, gradient = density.gradients(new)
        momentum = momentum + steps / 2 * times(gradient, root)
    gain = finite_or_impossible(log_p - (momentum**2).sum(axis=1) / 2 - start)
    return np.where((gain > -rng.standard_exponential(len(points)))[:, None], new, points)


def _gibbs_moves(density: Density, values: Values, rng: np.random.Generator) -> Iterator[Positions]:
    """Without a gradient, the built-in Gibbs sampler serves, once it has tuned itself."""
    natural = general_density(density).natural
    totals = natural.totals.compiled(natural.data)
    states = natural.packing.join(density.layout.to_free(values))
    yield values, totals.evaluate(states).sum(axis=1)
    sweep = Gibbs().bind(density)
    chain = sweep.chain_at(rng, states[-1])
    for window in warm_up_windows(sweep.tune):
        sweep.adapt(chain, *sweep.run(rng, chain, window, 1, tuning=True), last=False)
    while True:
        states = states.copy()
        for state in states:
            chain.move_to(state)
            state[:] = sweep.run(rng, chain, 1, SWEEPS, tuning=False)[0][0]
        yield natural.complete(states, list(values)), totals.evaluate(states).sum(axis=1)
