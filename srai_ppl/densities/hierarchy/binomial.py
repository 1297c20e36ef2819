"""The beta-binomial hierarchy: theta ~ Beta(mu kappa, (1 − mu) kappa).

The marginal is a product of rising factorials, so it needs only a tally of the units' successes,
one of their failures and one of their trials.
"""

import math
from typing import Any

import numpy as np
from scipy.special import betaln, expit, logit, xlog1py, xlogy

from srai_ppl.densities.axes import Plausible
from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.marginal import POSITIVE, SHARE, Marginal
from srai_ppl.densities.units import Units, off_the_ends
from srai_ppl.model.priors.conjugacy import beta_update
from srai_ppl.model.priors.log_priors import LOG_DENSITY, SLOPE, STEP, VALUE, all_bounded, bounded
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.gammas import betas
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.stirling import (
    log_rising,
    log_rising_ratio,
    remainder,
    remainder_slope,
    tally,
)


@njit(cache=True, nogil=True)
def _batch(points: np.ndarray, table: Any, rows: np.ndarray, slopes: bool) -> np.ndarray:
    successes, failures, trials, (hits, misses, constant) = table
    first, second = all_bounded(rows[0], points[:, 0]), all_bounded(rows[1], points[:, 1])
    mu, kappa = first[VALUE], second[VALUE]
    of_a = log_rising_ratio(mu * kappa, successes, slopes)
    of_b = log_rising_ratio((1 - mu) * kappa, failures, slopes)
    of_size = log_rising_ratio(kappa, trials, slopes)
    out = np.empty((len(points), 3))
    for i in range(len(points)):
        priors = first[LOG_DENSITY, i] + second[LOG_DENSITY, i]
        pooled = hits * math.log(mu[i]) + misses * math.log1p(-mu[i])
        by_mu = hits / mu[i] - misses / (1 - mu[i]) + kappa[i] * (of_a[1, i] - of_b[1, i])
        by_kappa = mu[i] * of_a[1, i] + (1 - mu[i]) * of_b[1, i] - of_size[1, i]
        out[i, 0] = constant + priors + pooled + of_a[0, i] + of_b[0, i] - of_size[0, i]
        out[i, 1] = first[SLOPE, i] + by_mu * first[STEP, i]
        out[i, 2] = second[SLOPE, i] + by_kappa * second[STEP, i]
    return out


@njit(cache=True, nogil=True)
def _standard_beta(z: float, a: float, b: float) -> tuple[float, float, float, float]:
    """Log density of z = (logit x − log a/b)/√(1/a + 1/b) for x ~ Beta(a, b); slopes in z, a, b."""
    n, spread = a + b, math.sqrt(1 / a + 1 / b)
    w = spread * z
    growth = math.expm1(w)
    log_scale, shift = math.log1p(a / n * growth), growth / (n + a * growth)
    by_w, common = -a * b * shift, remainder_slope(n) - log_scale
    return (
        a * w - n * log_scale + remainder(n) - remainder(a) - remainder(b) - LOG_ROOT_2PI,
        by_w * spread,
        common + w - b * shift - remainder_slope(a) - by_w * w * b / (2 * a * n),
        common + a * shift - remainder_slope(b) - by_w * w * a / (2 * b * n),
    )


@njit(cache=True, nogil=True)
def _whole(arguments: Any) -> tuple[np.ndarray]:
    x, (table, (successes, failures)), (rows, slopes) = arguments
    marginal = _batch(x[:2].reshape((1, 2)), table, rows, slopes)[0]
    if len(x) < len(marginal):
        return (marginal,)
    mu, mu_step, _, _ = bounded(rows[0], x[0])
    kappa, kappa_step, _, _ = bounded(rows[1], x[1])
    out = np.empty(1 + len(x))
    out[0], out[1], out[2] = marginal[0], marginal[1], marginal[2]
    for j in range(len(successes)):
        a, b = beta_update(mu * kappa, (1 - mu) * kappa, successes[j], failures[j])
        value, out[3 + j], by_a, by_b = _standard_beta(x[2 + j], a, b)
        out[0] += value
        out[1] += kappa * (by_a - by_b) * mu_step
        out[2] += (mu * by_a + (1 - mu) * by_b) * kappa_step
    return (out,)


class BinomialMarginal(Marginal):
    functions = (_batch, _whole)

    def __init__(self, units: Units, priors: dict[str, Prior] | None) -> None:
        super().__init__(units, priors)
        successes, failures = units.counts
        tallies = tally(successes), tally(failures), tally(successes + failures)
        sums = tuple(float(values.sum()) for values in (successes, failures, units.row_constants))
        self.table = (*tallies, sums)
        self.cost = 2e-7 + 4e-9 * sum(each.size for each in tallies)
        self.plausible = _plausible(successes, successes + failures)
        self.conditionals = ["theta: Beta(mu·kappa + successes, (1 − mu)·kappa + failures)"]

    @staticmethod
    def domains_of(units: Units) -> dict[str, tuple[float, float]]:
        return {"mu": SHARE, "kappa": POSITIVE}

    def given(self, name: str, value: float) -> dict[str, float]:
        return {"kappa": 1.0} if name == "mu" else {}

    def scans(self) -> dict[int, tuple[float, float]]:
        low, high = super().scans()[1]
        return {1: (min(low, -3.0), high)}  # a wide population may bridge the prior and the data

    def cautions(self) -> list[str]:
        if np.add(*self.units.counts).max() > 1:
            return super().cautions()
        return [
            *super().cautions(),
            "Each unit has one trial, so the data say nothing of kappa, and its prior decides. "
            "Give trials=, or label the rows with groups=.",
        ]

    @staticmethod
    def population(values: Values) -> tuple[np.ndarray, np.ndarray]:
        mu, kappa = values["mu"][:, None], values["kappa"][:, None]
        return off_the_ends(mu * kappa), off_the_ends((1 - mu) * kappa)

    def conditional(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return beta_update(*self.population(values), *self.units.counts)

    @staticmethod
    def draw_theta(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return off_the_ends(betas(rng, first, second), 1)

    def log_population(self, values: Values) -> np.ndarray:
        (a, b), theta = self.population(values), values["theta"]
        return xlogy(a - 1, theta) + xlog1py(b - 1, -theta) - betaln(a, b)

    def left_out(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        units = self.units
        assert units.trials is not None
        successes, failures = (total[units.codes] for total in units.counts)
        others = successes - units.y, failures - (units.trials - units.y)
        return beta_update(*self.population(values), *others)

    def log_predictive(self, values: Values) -> np.ndarray:
        units = self.units
        assert units.trials is not None
        y, misses = units.y, units.trials - units.y
        a, b = self.left_out(values)
        rising = log_rising(a, y) + log_rising(b, misses) - log_rising(a + b, units.trials)
        return units.row_constants + rising

    def expand(self, points: np.ndarray, z: np.ndarray) -> Values:
        values = self.hyperparameters(points)
        a, b = self.conditional(values)
        return values | {
            "theta": off_the_ends(expit(np.log(a / b) + np.sqrt(1 / a + 1 / b) * z), 1)
        }

    def standardise(self, values: Values) -> np.ndarray:
        a, b = self.conditional(values)
        return (logit(values["theta"]) - np.log(a / b)) / np.sqrt(1 / a + 1 / b)

    def pooled(self) -> tuple[dict[str, float], float, float]:
        successes, failures = (float(total.sum()) for total in self.units.counts)
        share = successes / (successes + failures)
        log_likelihood = self.units.log_likelihood(np.array([share])).sum()
        return {"mu": share, "kappa": math.inf}, share, float(log_likelihood)


def _plausible(successes: np.ndarray, trials: np.ndarray) -> dict[str, Plausible]:
    """By moments: the shares vary by mu (1 − mu) (1/n + (1 − 1/n)/(kappa + 1))."""
    total, count = trials.sum() + 1, len(trials)
    pooled = (successes.sum() + 0.5) / total
    pearson = ((successes - pooled * trials) ** 2 / np.maximum(trials, 1)).sum()
    excess = max(pearson / (pooled * (1 - pooled)) - count, math.sqrt(count))
    kappa = max(total / excess - 1, 0.5)
    weights = trials * (kappa + 1) / (kappa + trials)
    size = weights.sum() + 1
    mu = (weights @ (successes / np.maximum(trials, 1)) + 0.5) / size
    reach = 3 / math.sqrt(size * mu * (1 - mu))
    low, high = expit(logit(mu) - reach), expit(logit(mu) + reach)
    return {
        "mu": Plausible(low * successes.any(), mu, high if (successes < trials).any() else 1.0),
        "kappa": Plausible(0, kappa, 30 * kappa if excess > 5 * count + 20 else math.inf),
    }
