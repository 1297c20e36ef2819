"""The gamma-Poisson hierarchy: theta ~ Gamma(shape alpha, rate beta).

The marginal needs only a tally of the units' counts, and the units and events at each exposure.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from srai_ppl.densities.axes import CONFLICT_TAIL, Plausible, conflict
from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.marginal import POSITIVE, Marginal
from srai_ppl.densities.units import Units, off_the_ends
from srai_ppl.model.priors.conjugacy import gamma_update
from srai_ppl.model.priors.log_priors import LOG_DENSITY, SLOPE, STEP, VALUE, all_bounded, bounded
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.elementary import log1p
from srai_ppl.numerics.gammas import standard_gammas
from srai_ppl.numerics.jit import compiled, njit
from srai_ppl.numerics.stirling import (
    log_rising,
    log_rising_ratio,
    remainder,
    remainder_slope,
    tally,
)


@compiled
def _batch(points: np.ndarray, table: Any, rows: np.ndarray, slopes: bool) -> np.ndarray:
    counts, cells, all_events, constant = table
    first, second = all_bounded(rows[0], points[:, 0]), all_bounded(rows[1], points[:, 1])
    alpha, beta = first[VALUE], second[VALUE]
    rising = log_rising_ratio(alpha, counts, slopes)
    total, by_alpha, by_beta = rising[0], rising[1], np.zeros(len(points))
    for c in range(len(cells)):
        exposure, units, events = cells[c, 0], cells[c, 1], cells[c, 2]
        for i in range(len(points)):
            total[i] -= (units * alpha[i] + events) * log1p(exposure / beta[i])
        for i in range(len(points) if slopes else 0):
            by_alpha[i] -= units * log1p(exposure / beta[i])
            by_beta[i] += (units * alpha[i] * exposure / beta[i] - events) / (beta[i] + exposure)
    out = np.empty((len(points), 3))
    for i in range(len(points)):
        priors = first[LOG_DENSITY, i] + second[LOG_DENSITY, i]
        log_rate = math.log(alpha[i]) - math.log(beta[i])
        out[i, 0] = constant + priors + total[i] + all_events * log_rate
        out[i, 1] = first[SLOPE, i] + (by_alpha[i] + all_events / alpha[i]) * first[STEP, i]
        out[i, 2] = second[SLOPE, i] + by_beta[i] * second[STEP, i]
    return out


@njit(cache=True, nogil=True)
def _standard_gamma(z: float, a: float) -> tuple[float, float, float]:
    """Log density of z = √a log(x/a) for x ~ Gamma(a, 1), and its slopes in z and a."""
    w = z / math.sqrt(a)
    growth = math.expm1(w)
    value = a * (w - growth) - remainder(a) - LOG_ROOT_2PI
    return value, -math.sqrt(a) * growth, w - growth + w * growth / 2 - remainder_slope(a)


@njit(cache=True, nogil=True)
def _whole(arguments: Any) -> tuple[np.ndarray]:
    x, (table, (events, _)), (rows, slopes) = arguments
    marginal = _batch(x[:2].reshape((1, 2)), table, rows, slopes)[0]
    if len(x) < len(marginal):
        return (marginal,)
    alpha, alpha_step = bounded(rows[0], x[0])[:2]
    out = np.empty(1 + len(x))
    out[0], out[1], out[2] = marginal[0], marginal[1], marginal[2]
    for j in range(len(events)):
        value, out[3 + j], by_shape = _standard_gamma(x[2 + j], alpha + events[j])
        out[0] += value
        out[1] += by_shape * alpha_step
    return (out,)


class PoissonMarginal(Marginal):
    functions = (_batch, _whole)

    def __init__(self, units: Units, priors: dict[str, Prior] | None) -> None:
        super().__init__(units, priors)
        events, exposure = units.counts
        distinct, codes = np.unique(exposure, return_inverse=True)
        cells = np.column_stack([distinct, np.bincount(codes), np.bincount(codes, events)])
        self.table = tally(events), cells, float(events.sum()), float(units.row_constants.sum())
        self.cost = 2e-7 + 1e-8 * self.table[0].size + 1e-8 * len(cells)
        self.rate, shape = _plausible(events, exposure)
        self.plausible = {
            "alpha": shape,
            "beta": Plausible(0, shape.guess / self.rate.guess, math.inf),
        }
        self.conditionals = ["theta: Gamma(alpha + events, beta + exposure)"]

    @staticmethod
    def domains_of(units: Units) -> dict[str, tuple[float, float]]:
        return {"alpha": POSITIVE, "beta": POSITIVE}

    def given(self, name: str, value: float) -> dict[str, float]:
        rate = self.rate.guess
        return {"beta": value / rate} if name == "alpha" else {"alpha": value * rate}

    def cautions(self) -> list[str]:
        tail = math.sqrt(CONFLICT_TAIL) / 10  # of each prior, since both must be far out at once
        alpha, beta = (prior_range(prior, tail) for prior in self.priors.values())
        if self.rate.high * beta[2] < alpha[0] or self.rate.low * beta[0] > alpha[2]:
            stated = " and ".join(prior.statement(name) for name, prior in self.priors.items())
            return [conflict("the mean rate, alpha/beta,", stated, self.rate.guess)]
        return super().cautions()

    @staticmethod
    def population(values: Values) -> tuple[np.ndarray, np.ndarray]:
        alpha, beta = (off_the_ends(values[name][:, None].copy()) for name in ("alpha", "beta"))
        return alpha, beta

    def conditional(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return gamma_update(*self.population(values), *self.units.counts)

    @staticmethod
    def draw_theta(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return off_the_ends(standard_gammas(rng, first) / second)

    def log_population(self, values: Values) -> np.ndarray:
        (alpha, beta), theta = self.population(values), values["theta"]
        return xlogy(alpha - 1, theta) - beta * theta + alpha * np.log(beta) - gammaln(alpha)

    def left_out(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        units = self.units
        assert units.exposure is not None
        events, exposure = (total[units.codes] for total in units.counts)
        return gamma_update(*self.population(values), events - units.y, exposure - units.exposure)

    def log_predictive(self, values: Values) -> np.ndarray:
        units = self.units
        assert units.exposure is not None
        y, own = units.y, units.exposure
        shape, rate = self.left_out(values)
        kernel = log_rising(shape, y) - shape * np.log1p(own / rate) - y * np.log(rate + own)
        return units.row_constants + kernel

    def expand(self, points: np.ndarray, z: np.ndarray) -> Values:
        values = self.hyperparameters(points)
        shape, rate = self.conditional(values)
        return values | {"theta": off_the_ends(shape / rate * np.exp(z / np.sqrt(shape)))}

    def standardise(self, values: Values) -> np.ndarray:
        shape, rate = self.conditional(values)
        return np.log(values["theta"] * rate / shape) * np.sqrt(shape)

    def pooled(self) -> tuple[dict[str, float], float, float]:
        events, exposure = self.units.counts
        rate = float(events.sum() / exposure.sum())
        log_likelihood = self.units.log_likelihood(np.array([rate])).sum()
        return {"alpha": math.inf, "beta": math.inf}, rate, float(log_likelihood)


def _plausible(events: np.ndarray, exposure: np.ndarray) -> tuple[Plausible, Plausible]:
    """The mean rate and the shape, by moments: a count of mean m has variance m + m²/alpha."""
    total, count = events.sum() + 0.5, len(events)
    expected = exposure * (total / exposure.sum())
    excess = max(((events - expected) ** 2 / expected).sum() - count, math.sqrt(count))
    alpha = max(total / excess, 1 / count)
    weights = alpha / (alpha + expected)
    size = weights @ expected
    rate, reach = (weights @ events + 0.5) / (weights @ exposure), math.exp(3 / (size + 0.5) ** 0.5)
    most = 30 * alpha if excess > 5 * count + 20 else math.inf
    return Plausible(rate / reach * events.any(), rate, rate * reach), Plausible(0, alpha, most)
