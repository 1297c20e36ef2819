"""Counts in unordered categories: y ~ Multinomial(trials, p), where log(pₖ/p₀) = ηₖ."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import rel_entr, softmax

from srai_ppl.model.families.categories import Categories
from srai_ppl.model.families.pymc_response import observe_counts
from srai_ppl.model.families.stacked import StackedLoops
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.constants import TINY
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import compiled

PRODUCT_ROWS = 128  # whose normalisers are multiplied before a logarithm is taken


@compiled
def _log_normalisers(eta: np.ndarray, offset: np.ndarray, top: np.ndarray, out: np.ndarray) -> None:
    """log(1 + Σₖ exp ηₖ) for each row, with its largest term taken out in `top`."""
    count = len(out)
    for i in range(count):
        top[i] = 0.0
    for start in range(0, len(eta), count):
        own, shift = eta[start:], offset[start:]
        for i in range(count):
            value = own[i] + shift[i]
            top[i] = value if value > top[i] else top[i]
    for i in range(count):
        out[i] = exp(-top[i])
    for start in range(0, len(eta), count):
        own, shift = eta[start:], offset[start:]
        for i in range(count):
            out[i] += exp(own[i] + shift[i] - top[i])
    for i in range(count):
        out[i] = top[i] + log(out[i])


@compiled
def _sum_of_log_normalisers(eta: np.ndarray, offset: np.ndarray, sums: np.ndarray) -> float:
    """Σᵢ log(1 + Σₖ exp ηₖ) as logarithms of products, which is quicker but may overflow."""
    count, total = len(sums), 0.0
    for i in range(count):
        sums[i] = 1 + exp(eta[i] + offset[i])
    for start in range(count, len(eta), count):
        own, shift = eta[start:], offset[start:]
        for i in range(count):
            sums[i] += exp(own[i] + shift[i])
    for start in range(0, count, PRODUCT_ROWS):
        some, product = sums[start : start + PRODUCT_ROWS], 1.0
        for i in range(len(some)):
            product *= some[i]
        total += math.log(product)
    return total


@compiled
def _add_totals(etas: np.ndarray, rows: Rows, extras: np.ndarray, out: np.ndarray) -> None:
    """ℓ = Σₖ yₖηₖ − trials × log(1 + Σₖ exp ηₖ), summed over the rows."""
    y, trials, offset, weights = rows.y, rows.trials, rows.offset, rows.weights
    count, size, are_alike = len(y) // int(rows.precision[0]), weights[0] * trials[0], True
    for i in range(count):
        are_alike &= weights[i] * trials[i] == size
    top, normalisers = np.empty(count), np.empty(count)
    for m in range(len(etas)):
        eta, total = etas[m], 0.0
        for i in range(len(y)):
            total += weights[i] * y[i] * (eta[i] + offset[i])
        quick = _sum_of_log_normalisers(eta, offset, top) if are_alike else np.inf
        if quick < np.inf:
            out[m] += total - size * quick
            continue
        _log_normalisers(eta, offset, top, normalisers)
        for i in range(count):
            total -= weights[i] * trials[i] * normalisers[i]
        out[m] += total


@compiled
def _derivatives(etas: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """ℓ, the slopes yₖ − trials × pₖ, and the curvatures trials × pₖ (1 − pₖ)."""
    count, trials, weights = len(etas) // int(rows.precision[0]), rows.trials, rows.weights
    out, normalisers = np.zeros((3, len(etas))), np.empty(count)
    _log_normalisers(etas, rows.offset, np.empty(count), normalisers)
    values = out[0]
    for i in range(count):
        values[i] = -weights[i] * trials[i] * normalisers[i]
    for start in range(0, len(etas), count):
        eta, offset, y = etas[start:], rows.offset[start:], rows.y[start:]
        slopes, curvatures = out[1, start:], out[2, start:]
        for i in range(count):
            values[i] += weights[i] * y[i] * (eta[i] + offset[i])
        for i in range(count):
            curvatures[i] = exp(eta[i] + offset[i] - normalisers[i])  # pₖ, for now
        for i in range(count):
            slopes[i] = weights[i] * (y[i] - trials[i] * curvatures[i])
        for i in range(count):
            curvatures[i] *= weights[i] * trials[i] * (1 - curvatures[i])
    return out


class Multinomial(Categories):
    name = "multinomial"
    links = {"logit": StackedLoops(_add_totals, _derivatives)}
    roles: ClassVar[tuple[str, ...]] = ("trials",)
    required_roles: ClassVar[tuple[str, ...]] = ("trials",)
    ratio_names = {"logit": "odds ratio"}
    canonical_link = "logit"
    pools = True

    @property
    def predictors(self) -> int:
        return len(self.levels) - 1

    @property
    def contrasts(self) -> np.ndarray:
        """Each level's logit less the mean of all, scaled so that any log odds has variance 1."""
        count = len(self.levels)
        return np.sqrt(2) * (np.eye(count) - 1 / count)[:, 1:]

    def law(self, columns: Mapping[str, str]) -> str:
        return f"Multinomial({columns['trials']}, p)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """`eta` is shaped (rows, categories)."""
        observe_counts("Multinomial", y, data, p=self.pymc_probabilities(eta))

    @staticmethod
    def pymc_probabilities(eta: Any) -> Any:
        import pytensor.tensor as pt

        return pt.special.softmax(pt.concatenate([pt.zeros_like(eta[:, :1]), eta], 1), axis=1)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        trials = self.blocks(rows.trials)[0].astype(np.int64)
        return rng.multinomial(trials, self.probabilities(eta, extra))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        counts = self.counts(rows) + 0.5
        shares = (counts[1:] / counts.sum(axis=0)).ravel()
        log_odds = np.log(counts[1:] / counts[0]).ravel()
        return log_odds - rows.offset, rows.weights * rows.trials * shares * (1 - shares)

    def merge(self, rows: Rows, cell: np.ndarray) -> dict[str, np.ndarray]:
        y, trials = (np.bincount(cell, rows.weights * part) for part in (rows.y, rows.trials))
        return {"y": y, "trials": trials, "weights": np.ones(len(y))}

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == rows.trials

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        counts = self.counts(rows).T
        return 2 * rel_entr(counts, self.mean(eta, rows, extra)).sum(axis=-1)

    def curvatures(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """trials × (diag p − pp')."""
        p = softmax(self._logits(eta + rows.offset), axis=0)[1:]
        sizes = self.blocks(rows.weights * rows.trials)[0]
        return sizes * p[:, None] * (np.eye(len(p))[:, :, None] - p)

    def at_rest(
        self, X: np.ndarray, eta: np.ndarray, moves: np.ndarray, tolerance: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A row determines the log odds among those levels whose probability isn't vanishing."""
        top = self._logits(eta).argmax(axis=0)
        rows, steps, by_level = np.arange(len(top)), self._logits(moves), self._by_level(X)
        moving = np.abs(steps - steps[top, rows]) > tolerance
        separated = np.tile(moving.any(axis=0), self.predictors)
        return separated, (by_level - by_level[top, rows])[~moving]

    def rising_directions(self, X: np.ndarray, rows: Rows) -> np.ndarray:
        """No level may gain on one that the row holds."""
        by_level, held = self._by_level(X), self.counts(rows) > 0
        gains = [
            by_level[j, held[j]] - by_level[k, held[j]]
            for j, k in zip(*np.nonzero(1 - np.eye(len(held))), strict=True)
        ]
        return np.vstack(gains)

    def _by_level(self, X: np.ndarray) -> np.ndarray:
        """The design of each level's logit, shaped (levels, rows, columns)."""
        return self._logits(X.T).mT

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's total in each level."""
        more = rows._replace(trials=n * rows.trials)
        return Multinomial.draw(self, rng, eta, more, extra).reshape(len(eta), -1)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        logs = np.log(np.maximum(self.probabilities(eta, extra), TINY))
        return outcomes @ logs.reshape(len(eta), -1).T
