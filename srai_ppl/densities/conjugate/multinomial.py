"""Counts of categories under a Dirichlet prior."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # which loads scipy.stats only on first use
from scipy.linalg import block_diag
from scipy.special import gammaln, softmax, xlogy

from srai_ppl.densities.base import Layout, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.closed import Closed
from srai_ppl.densities.units import Units, off_the_ends
from srai_ppl.model.priors.conjugacy import dirichlet_update
from srai_ppl.numerics.jit import njit


class Dirichlet(Closed):
    description = "p: Dirichlet(a + counts)"

    def draw(self, rng: np.random.Generator, count: int) -> Values:
        return _draw(rng, self.parameters[0], count)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        total = self.parameters[0].sum(1, keepdims=True)
        mean = self.parameters[0] / total
        return mean, mean * (1 - mean) / (total + 1)

    @staticmethod
    def frozen(*parameters: Any) -> dict[str, Any]:
        return {"p": scipy.stats.dirichlet(parameters[0])}

    @staticmethod
    def predictive(size: Any, *parameters: Any) -> Any:
        return scipy.stats.dirichlet_multinomial(parameters[0], size)


class MultinomialDensity(UnitsDensity):
    """The axes are each unit's log ratios to its last category."""

    def __init__(
        self, units: Units, prior: np.ndarray, layout: Layout, build: Callable[[], Any]
    ) -> None:
        super().__init__(units, layout, build)
        counts = units.total(units.y)
        self.prior = np.broadcast_to(prior, counts.shape)
        self.after = dirichlet_update(self.prior, counts)
        self.constant = float(units.row_constants.sum() - _log_beta(self.prior).sum())
        log_marginal = self.constant + _log_beta(self.after).sum()
        self.closed = Dirichlet((self.after,), log_marginal, self.prior.sum(1) / self.after.sum(1))
        self.size, self.cost = counts.size - len(counts), 1e-7 + 2e-8 * counts.size

    def compiled(self, gradient: bool = False) -> Compiled:
        return Compiled(_log_posterior, (self.after, self.constant))

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        values, gradients = self.gradients(point[None])
        shares = self._shares(point[None])[0, :, :-1]
        blocks = [np.outer(p, p) - np.diag(p) for p in shares]
        return values[0], gradients[0], block_diag(*(self.after.sum(1)[:, None, None] * blocks))

    def starts(self) -> np.ndarray:
        return self.unconstrain({"p": self.after[None]})

    def labels(self) -> list[str]:
        return [
            f"log({name}/{names[-1]})"
            for names in self.units.category_labels("p")
            for name in names[:-1]
        ]

    def _shares(self, points: np.ndarray) -> np.ndarray:
        ratios = points.reshape(len(points), len(self.after), -1)
        return softmax(np.pad(ratios, ((0, 0), (0, 0), (0, 1))), axis=-1)

    def constrain(self, points: np.ndarray) -> Values:
        return self.shaped({"p": self._shares(points)})

    def unconstrain(self, values: Values) -> np.ndarray:
        logs = np.log(values["p"]).reshape(-1, *self.after.shape)
        return (logs[..., :-1] - logs[..., -1:]).reshape(len(logs), -1)

    def log_prior(self, values: Values) -> Values:
        p = values["p"].reshape(-1, *self.prior.shape)
        return self.shaped({"p": xlogy(self.prior - 1, p).sum(-1) - _log_beta(self.prior)})

    def draw_prior(self, rng: np.random.Generator, count: int) -> Values:
        return self.shaped(_draw(rng, self.prior, count))


def _draw(rng: np.random.Generator, concentrations: np.ndarray, count: int) -> Values:
    return {"p": off_the_ends(np.stack([rng.dirichlet(a, count) for a in concentrations], 1), 1)}


def _log_beta(a: np.ndarray) -> np.ndarray:
    return gammaln(a).sum(-1) - gammaln(a.sum(-1))


@njit(cache=True, nogil=True)
def _log_posterior(arguments: Any) -> tuple[np.ndarray]:
    """Σ a log p, with its gradient. The Jacobian Π p cancels the −1 of the Dirichlet density."""
    point, after, constant = arguments
    out, free = np.empty(1 + len(point)), after.shape[1] - 1
    out[0] = constant
    for j in range(len(after)):
        top, size = 0.0, after[j, free]
        for k in range(free):
            top, size = max(top, point[j * free + k]), size + after[j, k]
        total = math.exp(-top)
        for k in range(free):
            total += math.exp(point[j * free + k] - top)
        log_total = top + math.log(total)
        out[0] -= size * log_total
        for k in range(free):
            out[0] += after[j, k] * point[j * free + k]
            out[1 + j * free + k] = after[j, k] - size * math.exp(point[j * free + k] - log_total)
    return (out,)
