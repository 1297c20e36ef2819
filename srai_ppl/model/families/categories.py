"""What the families share whose response falls into unordered categories."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, softmax

from srai_ppl.data.values import Label
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.rows import Rows


@dataclass(frozen=True)
class Categories(Stacked):
    """A row's response is a count for each of the `levels`, whose probabilities are softmax(η).

    Each of the last `predictors` levels has a block of η, and any other has η = 0. A block's `y`
    is its level's count. Its `precision`, which counts have no use for, tells the compiled loops
    how many blocks there are.
    """

    levels: tuple[Label, ...] = ()

    predicted = "p"
    response = "counts"
    dtype = np.int64

    @property
    def categories(self) -> tuple[Label, ...]:
        """The levels that have a predictor."""
        return self.levels[-self.predictors :]

    @property
    @abstractmethod
    def contrasts(self) -> np.ndarray:
        """Combinations of the blocks, one for each level, that treat every level alike.

        A prior that depends only on their sum of squares favours no level, as the defaults do.
        """

    @property
    def prior_root(self) -> np.ndarray:
        """A triangle R for which R η has the same sum of squares as the `contrasts`."""
        return np.linalg.cholesky(self.contrasts.T @ self.contrasts, upper=True)

    def counts(self, rows: Rows) -> np.ndarray:
        """Every level's count from stacked rows, shaped (levels, rows)."""
        own = self.blocks(rows.y)
        rest = self.blocks(rows.trials)[0] - own.sum(axis=0)
        return np.vstack([rest, own])[-len(self.levels) :]

    def stack(self, rows: Rows, offsets: Sequence[np.ndarray]) -> Rows:
        y = rows.y[:, -self.predictors :].T.ravel() if len(rows.y) else np.empty(0)
        offset = np.concatenate(offsets)
        precision = np.full(len(offset), float(self.predictors))
        return self.repeated(rows)._replace(y=y, precision=precision, offset=offset)

    def probabilities(self, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
        return np.moveaxis(softmax(self._logits(eta), axis=0), 0, -1)

    def _logits(self, eta: np.ndarray) -> np.ndarray:
        """With the levels on the first axis."""
        own = self.blocks(eta)
        return np.concatenate([np.zeros_like(own[:1]), own])[-len(self.levels) :]

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.blocks(rows.trials)[0][:, None] * self.probabilities(eta, extra)

    def constants(self, rows: Rows) -> np.ndarray:
        counts = self.counts(rows)
        own = gammaln(counts.sum(axis=0) + 1) - gammaln(counts + 1).sum(axis=0)
        return np.pad(own, (0, len(rows.y) - len(own)))

    def events(self, rows: Rows) -> float:
        totals = self.counts(rows) @ self.blocks(rows.weights)[0]
        return float(totals.sum() - totals.max())

    def pooled_predictors(self, rows: Rows) -> np.ndarray:
        """Each block's intercept, where no column matters."""
        logs = np.log(self.counts(rows) @ self.blocks(rows.weights)[0] + 0.5)
        return logs[1:] - logs[0]
