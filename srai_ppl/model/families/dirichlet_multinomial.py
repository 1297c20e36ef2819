"""Counts in categories that vary more than a multinomial's: each row has its own p ~ Dirichlet(a).

Every level has a predictor, log aₖ = ηₖ, as in Bambi. The mean shares are a/Σa, and Σa is how
closely the rows keep to them.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import polygamma

from srai_ppl.model.families.categories import Categories
from srai_ppl.model.families.pymc_response import observe_counts
from srai_ppl.model.families.stacked import StackedLoops
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.elementary import exp, log
from srai_ppl.numerics.jit import compiled
from srai_ppl.numerics.log_gamma import log_rising


@compiled
def _shapes(eta: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each a, and each row's Σa."""
    shapes, sums = np.empty(len(eta)), np.zeros(len(eta) // int(rows.precision[0]))
    for j in range(len(eta)):
        shapes[j] = exp(eta[j] + rows.offset[j])
    for start in range(0, len(eta), len(sums)):
        for i in range(len(sums)):
            sums[i] += shapes[start + i]
    return shapes, sums


@compiled
def _total(a: np.ndarray, n: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        value, divisor = log_rising(a[i], n[i])[:2]
        total += weights[i] * (value - log(divisor))
    return total


@compiled
def _add_totals(etas: np.ndarray, rows: Rows, extras: np.ndarray, out: np.ndarray) -> None:
    """ℓ = Σₖ log Γ(aₖ + yₖ)/Γ(aₖ) − log Γ(Σa + trials)/Γ(Σa), summed over the rows."""
    for m in range(len(etas)):
        shapes, sums = _shapes(etas[m], rows)
        out[m] += _total(shapes, rows.y, rows.weights) - _total(sums, rows.trials, rows.weights)


@compiled
def _derivatives(eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """ℓ, and its slope and curvature in each block."""
    out, (shapes, sums) = np.zeros((3, len(eta))), _shapes(eta, rows)
    for i in range(len(sums)):
        shared, weight = log_rising(sums[i], rows.trials[i]), rows.weights[i]
        out[0, i] = weight * (log(shared[1]) - shared[0])
        for j in range(i, len(eta), len(sums)):
            a, own = shapes[j], log_rising(shapes[j], rows.y[j])
            out[0, i] += weight * (own[0] - log(own[1]))
            out[1, j] = weight * a * (own[2] - shared[2])
            out[2, j] = weight * a * a * (shared[3] - own[3]) - out[1, j]
    return out


class DirichletMultinomial(Categories):
    name = "dirichlet_multinomial"
    links = {"log": StackedLoops(_add_totals, _derivatives)}
    predicted = "a"
    roles = required_roles = ("trials",)

    @property
    def predictors(self) -> int:
        return len(self.levels)

    @property
    def contrasts(self) -> np.ndarray:
        return np.eye(len(self.levels))

    def law(self, columns: Mapping[str, str]) -> str:
        return f"DirichletMultinomial({columns['trials']}, a)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """`eta` is shaped (rows, categories)."""
        observe_counts("DirichletMultinomial", y, data, a=eta.exp())

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        # Gamma(a) is Gamma(a + 1) U^(1/a), whose logarithm survives a tiny shape.
        shapes = np.exp(eta.clip(-700, 700))
        logs = np.log(rng.standard_gamma(shapes + 1)) - rng.standard_exponential(eta.shape) / shapes
        trials = self.blocks(rows.trials)[0].astype(np.int64)
        return rng.multinomial(trials, self.probabilities(logs, extra))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Each row's own shares, under a concentration of one for each level."""
        counts = rows.y + 0.5
        shares = counts / (rows.trials + len(self.levels) / 2)
        precision = rows.weights * (rows.trials > 0) * counts / (1 + counts)
        return np.log(shares * len(self.levels)) - rows.offset, precision

    def pooled_predictors(self, rows: Rows) -> np.ndarray:
        """The pooled shares, times Σa from Pearson's χ², whose mean is (n + Σa)/(1 + Σa) a df."""
        counts, weights = self.counts(rows), self.blocks(rows.weights)[0]
        totals, trials = counts @ weights + 0.5, counts.sum(axis=0)
        shares, size = totals / totals.sum(), np.average(trials, weights=weights * (trials > 0))
        expected = shares[:, None] * np.maximum(trials, 1)
        squares = ((counts - expected) ** 2 / expected).sum(axis=0) / (len(shares) - 1)
        excess = np.average(squares, weights=weights * (trials > 0)) - 1
        total = np.clip((size - 1) / max(excess, 1e-9) - 1, 1, 100 * size)
        offsets = self.blocks(rows.offset) @ weights / weights.sum()
        return np.log(total * shares) - offsets

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == rows.trials

    def curvatures(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """With ψ′ the trigamma function, two blocks share aⱼaₖ (ψ′(Σa + trials) − ψ′(Σa))."""
        a, y = self.blocks(np.exp(eta + rows.offset)), self.blocks(rows.y)
        total, trials = a.sum(axis=0), self.blocks(rows.trials)[0]
        out = a[:, None] * a * (polygamma(1, total + trials) - polygamma(1, total))
        np.einsum("kki->ki", out)[:] -= a**2 * (polygamma(1, a + y) - polygamma(1, a))
        out *= self.blocks(rows.weights)[0]
        np.einsum("kki->ki", out)[:] -= self.blocks(self.loops.derivatives(eta, rows, extra)[1])
        return out

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return super().draw_study(rng, n, eta, rows, extra).reshape(len(eta), -1)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        by_row = outcomes.reshape(len(outcomes), -1, len(self.levels))
        return super().study_log_likelihood(by_row, n, eta, rows, extra)
