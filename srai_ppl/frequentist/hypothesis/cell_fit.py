"""Maximum likelihood from the counts in cells, for one table or for many simulated ones.

Only this estimate gives Pearson's statistic K − 1 − p degrees of freedom.
"""

import numpy as np
from scipy import special

from srai_ppl.frequentist.hypothesis.cells import Cells, cell_probabilities, lower_cuts
from srai_ppl.frequentist.hypothesis.laws import Law, Parameters

_SCORING_STEPS = 60
_DIFFERENCE = 1e-7


def fit_table(law: Law, cells: Cells, start: Parameters) -> Parameters:
    best, _ = _maximise(law, cells.cuts, cells.observed[None], start, tolerance=1e-6)
    return tuple(value.item() for value in best)


def refit_tables(law: Law, cuts: np.ndarray, tables: np.ndarray, start: Parameters) -> np.ndarray:
    """Each simulated table's fitted probabilities, with an error far below the simulation's own."""
    # Small tables repeat. Their 64-bit hashes sort ten times faster than the rows themselves.
    mixers = np.random.default_rng(0).bit_generator.random_raw(tables.shape[1])
    keys = tables.astype(np.uint64) @ mixers
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return _maximise(law, cuts, tables[first], start, tolerance=0.02)[1][places]


def _maximise(
    law: Law, cuts: np.ndarray, counts: np.ndarray, start: Parameters, tolerance: float
) -> tuple[Parameters, np.ndarray]:
    """Maximise Σ Oₖ log pₖ(θ) for each row of `counts`, by Fisher scoring from `start`.

    A row is done after a step of less than `tolerance` standard errors. Returns θ and p(θ).
    """
    # A dispersion that starts at zero could never grow.
    start = (start[0], max(start[1], 0.05)) if "dispersion" in law.free else start
    split, n = lower_cuts(law, cuts, start), counts.sum(axis=1)

    def probabilities(moves: np.ndarray) -> np.ndarray:
        return np.maximum(cell_probabilities(law, cuts, _moved(law, start, moves), split), 1e-200)

    shares, moves = counts / n[:, None], np.zeros((len(counts), len(start)))
    fitted = np.repeat(probabilities(moves[:1]), len(counts), axis=0)
    reach, rows = np.ones(len(counts)), np.arange(len(counts))
    for taken in range(_SCORING_STEPS):
        # Until their first step, all rows stand at one point.
        distinct = rows if taken else rows[:1]
        point, p, share = moves[distinct], fitted[distinct], shares[rows]
        nudged = [probabilities(point + nudge) - p for nudge in _DIFFERENCE * np.eye(len(start))]
        slopes = np.stack(nudged, axis=1) / _DIFFERENCE
        score = np.einsum("...ik,...k->...i", slopes, share / p - 1)
        information = np.einsum("bik,bjk->bij", slopes / p[:, None], slopes)
        step = _bounded_step(information, score, reach[rows])
        reached = probabilities(point + step)
        better = np.vecdot(share, np.log(reached / p)) > 0
        moves[rows[better]] += step[better]
        fitted[rows[better]] = reached[better]
        reach[rows] = np.where(better, np.minimum(2 * reach[rows], 1), np.abs(step).max(1) / 4)
        rows = rows[n[rows] * np.vecdot(score, step) > tolerance**2]
        if len(rows) == 0:
            break
    return _moved(law, start, moves), fitted


def _bounded_step(information: np.ndarray, score: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The scoring step, damped so that it stays within `reach` where the likelihood is flat."""
    damping = np.linalg.norm(score, axis=1) / reach + 1e-12
    damped = information + damping[:, None, None] * np.eye(score.shape[1])
    return np.linalg.solve(damped, score[..., None])[..., 0]


def _moved(law: Law, start: Parameters, moves: np.ndarray) -> Parameters:
    """Parameters at unconstrained, unit-free distances from `start`, a column each."""
    moved = []
    for value, kind, move in zip(start, law.free.values(), moves.T[..., None], strict=True):
        if kind == "location":
            moved.append(value + start[1] * move)
        elif kind == "positive":
            moved.append(value * np.exp(np.clip(move, -20, 20)))
        else:
            moved.append(special.expit(special.logit(value) + move))
    return tuple(moved)
