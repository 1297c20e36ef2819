"""Steps that need only a block's log density: Metropolis-Hastings, slice sampling, enumeration."""

from typing import Any

import numpy as np

from srai_ppl.numerics.jit import njit
from srai_ppl.samplers.gibbs.blocks.calls import call_step, evaluate, floats, integers
from srai_ppl.samplers.jumps import carry
from srai_ppl.samplers.slice import slice_step

ONE_AT_A_TIME = 0.44  # the best acceptance rate in one dimension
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
        found, heights = evaluate(task.density, x), floats(task.heights)
        for group in range(len(heights)):
            heights[group] = found[group]
        task.fresh = task.alone


@njit(cache=True, nogil=True)
def _accepts(rng: Any, new: float, old: float, log_ratio: float) -> bool:
    """The Metropolis-Hastings rule. Any possible state is better than an impossible one."""
    if not np.isfinite(new):
        return False
    return not np.isfinite(old) or new - old + log_ratio > -rng.standard_exponential()


@njit(cache=True, nogil=True)
def _consider(rng: Any, x: np.ndarray, task: Any, log_ratio: float) -> float:
    """Move to the trial point, or put it back."""
    point, heights, positions = floats(task.point), floats(task.heights), integers(task.positions)
    found = evaluate(task.density, x)
    if not _accepts(rng, found[0], heights[0], log_ratio):
        for j in range(len(point)):
            x[task.trial + j] = point[j]
        return 0.0
    heights[0] = found[0]
    for j in range(len(point)):
        point[j] = x[task.trial + j]
    for j in range(len(positions)):
        x[positions[j]] = found[1 + j]
    return 1.0


@njit(cache=True, nogil=True)
def _correction(task: Any, surplus: float) -> float:
    """A Robbins-Monro factor on a width, given how far acceptance is above its target."""
    return np.exp(2 * surplus / np.sqrt(task.count + 3))


@njit(cache=True, nogil=True)
def _shifted(rng: Any, task: Any, j: int) -> float:
    """A symmetric proposal for coordinate j. A finite range of integers wraps around."""
    value, shift = (
        floats(task.point)[j],
        task.stretch * floats(task.widths)[j] * rng.standard_normal(),
    )
    if not task.kind:
        return value + shift
    value += np.sign(shift) * np.ceil(abs(shift))
    lower, upper = floats(task.lower)[j], floats(task.upper)[j]
    return lower + (value - lower) % (upper - lower + 1) if upper - lower < np.inf else value


@njit(cache=True, nogil=True)
def _tune_width(task: Any, j: int, accepted: float) -> None:
    widths = floats(task.widths)
    widths[j] *= _correction(task, accepted - ONE_AT_A_TIME)
    if task.kind:
        widths[j] = max(0.5, min(widths[j], floats(task.upper)[j] - floats(task.lower)[j] + 1))


@njit(cache=True, nogil=True)
def walk(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Random-walk Metropolis on the whole block, or on each coordinate in turn."""
    _refresh(x, task)
    widths, root = floats(task.widths), floats(task.root)
    size, accepted = len(widths), 0.0
    if task.singly:
        for j in range(size):
            x[task.trial + j] = _shifted(rng, task, j)
            moved = _consider(rng, x, task, 0.0)
            accepted += moved / size
            if tuning and task.adapts:
                _tune_width(task, j, moved)
        return accepted
    for j in range(size):
        noise = task.stretch * rng.standard_normal()
        if len(root):  # row j holds column j of a lower triangular factor
            for k in range(j, size):
                x[task.trial + k] += root[j * size + k] * noise
        else:
            x[task.trial + j] += widths[j] * noise
    accepted = _consider(rng, x, task, 0.0)
    if tuning and task.adapts:
        task.stretch *= _correction(task, accepted - (0.234 + 0.206 / size))
    return accepted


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
    point, heights, positions = floats(task.point), floats(task.heights), integers(task.positions)
    size, accepted = len(point), 0.0
    for j in range(size):
        x[task.trial + j] = _shifted(rng, task, j)
    found = evaluate(task.density, x)
    for j in range(size):
        moved = _accepts(rng, found[j], heights[j], 0.0)
        if moved:
            point[j], heights[j], x[positions[j]] = x[task.trial + j], found[j], found[size + j]
            accepted += 1 / size
        if tuning and task.adapts:
            _tune_width(task, j, 1.0 * moved)
    return accepted


@njit(cache=True, nogil=True)
def walk_pairs(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Counts with a fixed total: move some from each cell in turn to another cell of its row."""
    _refresh(x, task)
    widths, accepted = floats(task.widths), 0.0
    for j in range(len(widths)):
        offset = 1 + int(rng.random() * (task.cells - 1))
        other = j - j % task.cells + (j + offset) % task.cells
        amount = _shifted(rng, task, j) - x[task.trial + j]
        x[task.trial + j] += amount
        x[task.trial + other] -= amount
        moved = _consider(rng, x, task, 0.0)
        accepted += moved / len(widths)
        if tuning and task.adapts:
            _tune_width(task, j, moved)
    return accepted


@njit(cache=True, nogil=True)
def hastings(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Metropolis-Hastings with a user's proposal, which sets the trial point."""
    _refresh(x, task)
    log_ratio = call_step(task.move, (rng, x, task, tuning))
    return log_ratio if np.isnan(log_ratio) else _consider(rng, x, task, log_ratio)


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
    return _consider(rng, x, task, log_jacobian)


@njit(cache=True, nogil=True)
def _height(value: float, arguments: Any) -> float:
    x, task = arguments
    x[task.trial] = value
    height = evaluate(task.density, x)[0]
    return height if np.isfinite(height) else -np.inf


@njit(cache=True, nogil=True)
def slice_one(rng: Any, x: np.ndarray, task: Any, tuning: bool) -> float:
    """Slice sampling of one number."""
    _locate(x, task)
    old, widths, positions = x[task.trial], floats(task.widths), integers(task.positions)
    x[task.trial] = new = slice_step(_height, (x, task), old, widths[0], rng)
    found = evaluate(task.density, x)
    for j in range(len(positions)):
        x[positions[j]] = found[1 + j]
    if tuning and np.isfinite(new - old):
        widths[0] += (3 * abs(new - old) - widths[0]) / 20
    return 1.0


@njit(cache=True, nogil=True)
def _enumerate_together(rng: Any, x: np.ndarray, task: Any) -> bool:
    """Try each value in all elements at once. False if one element spoilt a value for the rest."""
    point, best = floats(task.point), floats(task.heights)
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
    point, positions, groups = floats(task.point), integers(task.positions), task.heights[1]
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
