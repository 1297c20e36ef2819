"""The general samplers, applied to one block: a step unpacks its task, and calls one of them."""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import inlined, njit
from srai_ppl.samplers.gibbs.blocks.calls import call_step, evaluate, floats, integers
from srai_ppl.samplers.jumps import carry
from srai_ppl.samplers.metropolis import accepts, metropolis_step
from srai_ppl.samplers.random_walk import adapted_scale, random_walk_step, whole_step
from srai_ppl.samplers.slice import adapted_width, slice_step

FAR = 4.0  # tuned widths


@njit(cache=True, nogil=True)
def _locate(x: np.ndarray, task: Any) -> None:
    """Set the point, and the trial point, from the natural values."""
    point, positions = floats(task.point), integers(task.positions)
    if task.helper[0]:
        forward = evaluate(task.helper, x)
        for j in range(len(point)):
            point[j] = forward[j]
    else:
        for j in range(len(point)):
            point[j] = x[positions[j]]
    for j in range(len(point)):
        x[task.trial + j] = point[j]


@njit(cache=True, nogil=True)
def _refresh(x: np.ndarray, task: Any) -> None:
    task.count += 1
    if not task.fresh:
        _locate(x, task)
        found, log_p = evaluate(task.density, x), floats(task.log_p)
        for group in range(len(log_p)):
            log_p[group] = found[group]
        task.fresh = task.alone


@inlined
def _log_density(trial: np.ndarray, arguments: Any) -> float:
    """At the trial point, which lies in x. Its natural values are kept in case it is accepted."""
    x, task = arguments
    found, proposed = evaluate(task.density, x), floats(task.proposed)
    for j in range(len(proposed)):
        proposed[j] = found[1 + j]
    return found[0]


@inlined
def _record(x: np.ndarray, task: Any, accepted: bool, log_p: float) -> bool:
    if accepted:
        positions, proposed = integers(task.positions), floats(task.proposed)
        floats(task.log_p)[0] = log_p
        for j in range(len(positions)):
            x[positions[j]] = proposed[j]
    return accepted


@njit(cache=True, nogil=True)
def _consider(rng: Any, x: np.ndarray, task: Any, log_q_ratio: float) -> bool:
    """Move to the trial point, or put it back."""
    point, log_p, trial = floats(task.point), floats(task.log_p)[0], x[task.trial :]
    moved, log_p = metropolis_step(rng, _log_density, (x, task), point, log_p, trial, log_q_ratio)
    return _record(x, task, moved, log_p)


@njit(cache=True, nogil=True)
def _shifted(rng: Any, task: Any, j: int) -> float:
    """A random walk's proposal for coordinate j alone."""
    value = floats(task.point)[j]
    step = task.stretch * floats(task.widths)[j] * rng.standard_normal()
    if task.kind:
        return whole_step(value, step, floats(task.lower)[j], floats(task.upper)[j])
    return value + step


@njit(cache=True, nogil=True)
def _tune_width(task: Any, j: int, accepted: bool) -> None:
    widths = floats(task.widths)
    widths[j] = adapted_scale(widths[j], accepted, 1, task.count)
    if task.kind:
        widths[j] = max(0.5, min(widths[j], floats(task.upper)[j] - floats(task.lower)[j] + 1))


@njit(cache=True, nogil=True)
def walk(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Random-walk Metropolis on the whole block, or on each coordinate in turn."""
    _refresh(x, task)
    point, share = floats(task.point), 0.0
    if task.singly:
        for j in range(len(point)):
            x[task.trial + j] = _shifted(rng, task, j)
            if task.pairs:  # what one cell gains, another cell of its row loses
                offset = 1 + int(rng.random() * (task.cells - 1))
                other = j - j % task.cells + (j + offset) % task.cells
                x[task.trial + other] -= x[task.trial + j] - point[j]
            moved = _consider(rng, x, task, 0.0)
            share += moved / len(point)
            if tuning and task.adapts:
                _tune_width(task, j, moved)
        return share
    root, log_p = floats(task.root if task.root[1] else task.widths), floats(task.log_p)[0]
    moved, log_p = random_walk_step(
        rng, _log_density, (x, task), point, log_p, x[task.trial :], task.stretch, root
    )
    if tuning and task.adapts:
        task.stretch = adapted_scale(task.stretch, moved, len(point), task.count)
    return 1.0 * _record(x, task, moved, log_p)


@njit(cache=True, nogil=True)
def walk_near_and_far(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Widths that suit a funnel's mouth would take long to leave its neck."""
    task.stretch = FAR
    walk(rng, x, task, False)
    task.stretch = 1.0
    return walk(rng, x, task, tuning)


@njit(cache=True, nogil=True)
def walk_apart(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Independent elements: propose for all at once, and accept each on its own."""
    _refresh(x, task)
    point, log_p, positions = floats(task.point), floats(task.log_p), integers(task.positions)
    size, accepted = len(point), 0.0
    for j in range(size):
        x[task.trial + j] = _shifted(rng, task, j)
    found = evaluate(task.density, x)
    for j in range(size):
        moved = accepts(rng, found[j], log_p[j], 0.0)
        if moved:
            point[j], log_p[j], x[positions[j]] = x[task.trial + j], found[j], found[size + j]
            accepted += 1 / size
        if tuning and task.adapts:
            _tune_width(task, j, moved)
    return accepted


@njit(cache=True, nogil=True)
def hastings(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Metropolis-Hastings with a user's proposal, which sets the trial point."""
    _refresh(x, task)
    log_ratio = call_step(task.move, (rng, x, task, tuning))
    return log_ratio if np.isnan(log_ratio) else 1.0 * _consider(rng, x, task, log_ratio)


@njit(cache=True, nogil=True)
def jump(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Metropolis-Hastings from one mode to another. Neither pick looks at the point."""
    _refresh(x, task)
    point, modes = floats(task.point), task.cells
    size, old = len(point), int(modes * rng.random())
    new = (old + 1 + int((modes - 1) * rng.random())) % modes
    centres = floats(task.centres).reshape((modes, size))
    roots = floats(task.root).reshape((modes, size, size))
    moved, log_jacobian = carry(point, centres, roots, old, new)
    for j in range(size):
        x[task.trial + j] = moved[j]
    return 1.0 * _consider(rng, x, task, log_jacobian)


@njit(cache=True, nogil=True)
def _along(value: float, arguments: Any) -> float:
    x, task = arguments
    x[task.trial] = value
    log_p = evaluate(task.density, x)[0]
    return log_p if np.isfinite(log_p) else -np.inf


@njit(cache=True, nogil=True)
def slice_one(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Slice sampling of one number."""
    _locate(x, task)
    old, widths, positions = x[task.trial], floats(task.widths), integers(task.positions)
    x[task.trial] = new = slice_step(_along, (x, task), old, widths[0], rng)
    found = evaluate(task.density, x)
    for j in range(len(positions)):
        x[positions[j]] = found[1 + j]
    widths[0] = adapted_width(widths[0], new - old, tuning)
    return 1.0


@njit(cache=True, nogil=True)
def _enumerate_together(rng: Any, x: np.ndarray, task: Any) -> bool:
    """Try each value in all elements at once. False if one element spoilt a value for the rest."""
    point, best = floats(task.point), floats(task.log_p)
    lower, upper = floats(task.lower), floats(task.upper)
    best[:] = -np.inf
    for offset in range(task.cells):
        for j in range(len(point)):
            x[task.trial + j] = min(lower[j] + offset, upper[j])
        found, possible = evaluate(task.density, x), False
        for j in range(len(point)):
            score = found[j] - np.log(rng.standard_exponential())
            possible |= score > -np.inf
            if score > best[j] and lower[j] + offset <= upper[j]:
                best[j], point[j] = score, lower[j] + offset
        if not possible:
            return False
    return True


@njit(cache=True, nogil=True)
def enumerate_values(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """An exact draw of each element: the value with the highest log density plus Gumbel noise."""
    _locate(x, task)
    point, positions, groups = floats(task.point), integers(task.positions), task.log_p[1]
    if groups == 1 or not _enumerate_together(rng, x, task):
        _locate(x, task)
        for j in range(len(point)):
            best = -np.inf
            for value in range(int(floats(task.lower)[j]), int(floats(task.upper)[j]) + 1):
                x[task.trial + j] = value
                score = evaluate(task.density, x)[j % groups] - np.log(rng.standard_exponential())
                if score > best:
                    best, point[j] = score, value
            x[task.trial + j] = point[j]
    for j in range(len(point)):
        x[positions[j]] = point[j]
    return 1.0
