"""How far each row or cluster moves an estimate, and the intervals that follow from it.

A sandwich is too small and too variable where a few units have much leverage, as with a skewed
predictor. The jackknife's standard error mends the first, and Satterthwaite's t the second.
"""

import numpy as np
from scipy.special import stdtrit

from srai_ppl.frequentist.estimate.solution import FULL_LEVERAGE, Solution, row_lengths
from srai_ppl.numerics.qr import triangular_factor
from srai_ppl.numerics.satterthwaite import effective_df

# Units beyond the most influential so many are too slight to lower the degrees of freedom.
INFLUENTIAL_UNITS = 200


def deleted_scores(solution: Solution) -> np.ndarray:
    """Each unit's score over 1 − leverage. Leaving it out moves the estimate by −root @ that.

    This is exact for a row in least squares, and otherwise one Newton step. A cluster's leverage
    is taken in the direction of its score.
    """
    problem, Q = solution.problem, solution.Q
    if problem.clusters is None:
        scores, leverage = solution.scores / problem.copies[:, None], solution.leverage
        leverage = leverage / problem.copies
    else:
        scores = problem.by_unit(solution.scores)
        directions = problem.by_unit(Q * solution.residuals[:, None])
        directions /= np.maximum(row_lengths(directions), 1e-300)[:, None]
        along = np.vecdot(Q, directions[problem.clusters])
        leverage = np.bincount(problem.clusters, along**2)
    # A unit that alone determines a coefficient has no residual.
    return scores / np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf)[:, None]


class JackknifeMargins:
    """Half-widths of intervals for linear combinations of a solution's parameters."""

    def __init__(self, solution: Solution) -> None:
        scores = deleted_scores(solution)
        self.units = len(scores)
        factor = triangular_factor([scores]) * np.sqrt(1 - 1 / self.units)
        self.root = solution.root @ factor.T
        largest = np.argsort(np.vecdot(scores, scores))[-INFLUENTIAL_UNITS:]
        self.shifts = scores[largest] @ solution.root.T * np.sqrt(1 - 1 / self.units)

    def of(self, L: np.ndarray, columns: slice, prob: float) -> np.ndarray:
        """For each row of L, whose entries multiply the parameters in `columns`."""
        se = row_lengths(L @ self.root[columns])
        scaled = L / np.where(se > 0, se, np.inf)[:, None]
        concentration = sum(np.square(np.square(scaled @ u)) for u in self.shifts[:, columns])
        return se * stdtrit(effective_df(np.asarray(concentration), self.units), (1 + prob) / 2)
