"""A family with several linear predictors, which engines see stacked as one long η.

With K predictors and n rows, η holds the first predictor's n values, then the second's, and so on.
Each part is a *block*. The design and the `Rows` are stacked likewise, so engines get a slope and a
curvature for each element of η as they do from any family. A row's log-likelihood is in the first
block, with zeros in the others.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.model.families.base import Family
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Rows


class StackedLoops(RowLoops):
    """Loops that are written out, since no function of one element of η gives a row's ℓ."""

    def __init__(self, add_totals: Any, derivatives: Any) -> None:
        super().__init__(row=None, add_totals=add_totals)
        self.derivatives = derivatives


class Stacked(Family):
    """Its methods take a stacked `eta` and stacked `rows`.

    What describes a response, such as a draw, a mean or a log-likelihood, is by row, not by
    element of η.
    """

    @abstractmethod
    def stack(self, rows: Rows, offsets: Sequence[np.ndarray]) -> Rows:
        """The stacked form of plain rows, given each block's offset."""

    @abstractmethod
    def curvatures(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Each weighted row's −∂²ℓ/∂ηⱼ∂ηₖ at one η, shaped (predictors, predictors, rows).

        As in `Likelihood`, `eta` leaves out the offset, and `extra` is a vector.
        """

    @property
    def units(self) -> np.ndarray:
        """Each block of η is its predictor over this, so that all blocks have a like scale."""
        return np.ones(self.predictors)

    def blocks(self, stacked: np.ndarray) -> np.ndarray:
        """A view whose first axis holds the blocks of this array's last axis."""
        *leading, last = range(stacked.ndim)
        split = stacked.reshape(*stacked.shape[:-1], self.predictors, -1)
        return split.transpose(last, *leading, last + 1)

    def first_block(self, rows: Rows) -> Rows:
        return rows.take(slice(len(rows.weights) // self.predictors))

    def repeated(self, rows: Rows) -> Rows:
        """A copy of the plain rows for each block."""
        return Rows(*(np.concatenate([column] * self.predictors) for column in rows))

    def row_order(self, rows: Rows) -> np.ndarray | None:
        """An order of the plain rows in which the compiled loops run faster, if there is one."""
        return None

    def with_response(self, rows: Rows, y: np.ndarray) -> Rows:
        """The stacked rows with another response, as `draw` gives one."""
        plain = self.first_block(rows)._replace(y=y.astype(float))
        return rows._replace(y=self.stack(plain, list(self.blocks(rows.offset))).y)

    def at_rest(
        self, X: np.ndarray, eta: np.ndarray, moves: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The elements of η that a Newton step still moves, and what the others determine.

        The second is the rows a for which the likelihood has a peak in a·β.
        """
        moving = np.abs(moves) > tolerance
        return moving, X[~moving]

    def rising_directions(self, X: np.ndarray, rows: Rows) -> np.ndarray:
        """Rows a such that a·d ≥ 0 keeps a row's likelihood from falling along the direction d."""
        open_below, open_above = self.open_ends(rows)
        return np.vstack([X[~open_below], -X[~open_above]])

    def log_likelihood(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.blocks(super().log_likelihood(eta, rows, extra))[0]

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """−2ℓ, since a model that fits each row exactly may have no finite likelihood."""
        return -2 * self.log_likelihood(eta, rows, extra)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        def of_one(y: np.ndarray) -> np.ndarray:
            return self.log_likelihood(eta, self.with_response(rows, y), extra).sum(axis=1)

        return np.array([sum(map(of_one, np.split(outcome, n))) for outcome in outcomes])
