"""The normal hierarchy: y ~ Normal(theta, sigma), theta ~ Normal(mu, tau).

A unit's mean ȳ has variance v = tau² + s²/w, where w is the unit's weight and s is sigma, or 1
where sigma is known. Units of equal weight form one cell.
"""

import math
from typing import Any

import numpy as np

from srai_ppl.densities.axes import Plausible, location_step
from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.marginal import POSITIVE, REAL, Marginal
from srai_ppl.densities.units import Units, log_normal
from srai_ppl.model.priors.conjugacy import normal_update
from srai_ppl.model.priors.log_priors import CONSTANT, KIND, LOCATION, NORMAL, SCALE, bounded
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import as_normal
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.normals import standard_normals

NOISE, COUNT, MEAN, SQUARES = range(4)  # a cell's 1/w, its units, and their means' mean and spread


@njit(cache=True, nogil=True)
def _mean_given_scales(
    cells: np.ndarray, centre: float, row: np.ndarray, tau: float, s: float
) -> tuple[float, float]:
    """Mean (from the centre) and precision of mu, under a normal or flat prior."""
    weight, weighted = 0.0, 0.0
    for c in range(len(cells)):
        share = cells[c, COUNT] / (tau * tau + s * s * cells[c, NOISE])
        weight, weighted = weight + share, weighted + share * cells[c, MEAN]
    precision = 1 / row[SCALE] ** 2 if row[KIND] == NORMAL else 0.0
    return normal_update(row[LOCATION] - centre, precision, weighted, weight)


@njit(cache=True, nogil=True)
def _batch(points: np.ndarray, table: Any, rows: np.ndarray, slopes: bool) -> np.ndarray:
    cells, (centre, repeats, within, constant, by_total_and_ratio) = table
    tau_axis = points.shape[1] - len(rows) + 1  # 0 if mu is integrated out
    out = np.empty((len(points), 1 + points.shape[1]))
    for i in range(len(points)):
        u_tau, u_s = points[i, tau_axis], points[i, -1]
        if by_total_and_ratio:
            u_tau -= math.log1p(math.exp(-2 * u_s)) / 2
            u_s = u_tau - u_s
        tau, tau_step, total, tau_slope = bounded(rows[1], u_tau)
        s, s_step, s_prior, s_slope = 1.0, 0.0, 0.0, 0.0
        if len(rows) > 2:
            s, s_step, s_prior, s_slope = bounded(rows[2], u_s)
        total += constant + s_prior - repeats * math.log(s) - within / (2 * s * s)
        if tau_axis:
            mu, mu_step, mu_prior, mu_slope = bounded(rows[0], points[i, 0])
            mu, mu_variance = mu - centre, 0.0
        else:  # p(y) = p(y | mu) p(mu) / p(mu | y), at the conditional mean
            mu, precision = _mean_given_scales(cells, centre, rows[0], tau, s)
            mu_variance, mu_step, mu_slope = 1 / precision, 0.0, 0.0
            mu_prior = rows[0, CONSTANT] + (LOG_2PI - math.log(precision)) / 2
            if rows[0, KIND] == NORMAL:
                mu_prior -= ((mu + (centre - rows[0, LOCATION])) / rows[0, SCALE]) ** 2 / 2
        by_mu, by_tau, by_s = 0.0, 0.0, (within / (s * s) - repeats) / s
        for c in range(len(cells)):
            count, gap = cells[c, COUNT], cells[c, MEAN] - mu
            v, squares = tau * tau + s * s * cells[c, NOISE], cells[c, SQUARES] + count * gap * gap
            total -= (count * math.log(v) + squares / v) / 2
            if slopes:
                excess = ((squares + count * mu_variance) / v - count) / v
                by_mu += count * gap / v
                by_tau += excess * tau
                by_s += excess * s * cells[c, NOISE]
        out[i, 0] = total + mu_prior
        out[i, 1 + tau_axis] = tau_slope + by_tau * tau_step
        if tau_axis:
            out[i, 1] = mu_slope + by_mu * mu_step
        if len(rows) > 2:
            out[i, 2 + tau_axis] = s_slope + by_s * s_step
        if by_total_and_ratio:
            out[i, -2] += out[i, -1]
            out[i, -1] = out[i, -2] * s * s / (s * s + tau * tau) - out[i, -1]
    return out


@njit(cache=True, nogil=True)
def _whole(arguments: Any) -> tuple[np.ndarray]:
    x, (table, size), (rows, slopes) = arguments
    marginal = _batch(x[:size].reshape((1, size)), table, rows, slopes)[0]
    if len(x) < len(marginal):
        return (marginal,)
    out = np.empty(1 + len(x))
    for k in range(1 + size):
        out[k] = marginal[k]
    for k in range(size, len(x)):
        out[0] -= (x[k] * x[k] + LOG_2PI) / 2
        out[1 + k] = -x[k]
    return (out,)


@njit(cache=True, nogil=True)
def _place_mu(
    z: np.ndarray, tau: np.ndarray, s: np.ndarray, cells: np.ndarray, centre: float, row: np.ndarray
) -> np.ndarray:
    mu = np.empty(len(z))
    for i in range(len(z)):
        mean, precision = _mean_given_scales(cells, centre, row, tau[i], s[i])
        mu[i] = centre + (mean + z[i] / math.sqrt(precision))
    return mu


@njit(cache=True, nogil=True)
def _place_theta(
    z: np.ndarray, mu: np.ndarray, tau: np.ndarray, s: np.ndarray, weights: Any, means: Any
) -> None:
    """Turn z into theta in place. The update is in units of tau, which may be as good as zero."""
    for i in range(len(z)):
        ratio = tau[i] / s[i]
        for j in range(len(means)):
            score = ratio * weights[j] * (means[j] - mu[i]) / s[i]
            mean, precision = normal_update(0.0, 1.0, score, ratio * ratio * weights[j])
            z[i, j] = mu[i] + tau[i] * (mean + z[i, j] / math.sqrt(precision))


class NormalMarginal(Marginal):
    functions = (_batch, _whole)
    by_total_and_ratio = False  # see `unreplicated`

    def __init__(self, units: Units, priors: dict[str, Prior] | None) -> None:
        self.integrates_mu = priors is not None and as_normal(priors["mu"]) is not None
        super().__init__(units, priors, ("mu",) if self.integrates_mu else ())
        weights, means, squares = units.normal
        self.centre = float(means[0] + weights @ (means - means[0]) / weights.sum())
        constant = float(units.row_constants.sum())
        repeats = float(len(units.y) - units.count)
        cells = _cells(weights, means - self.centre)
        constant -= float(np.log(weights).sum()) / 2
        within, rotated = float(squares.sum()), float(self.by_total_and_ratio)
        self.table = cells, (self.centre, repeats, within, constant, rotated)
        self.cost = 1e-7 + 1e-8 * len(cells)
        self.plausible = _plausible(units, self.centre)
        if "mu" in self.axes:
            self.steps[0] = location_step(self.rows[0], self.plausible["mu"])
        self.conditionals = [
            "theta: Normal, between each unit's mean and mu, weighted by their precisions"
        ]
        if self.integrates_mu:
            self.conditionals.insert(0, "mu: Normal, given the scales, with theta integrated out")

    @staticmethod
    def domains_of(units: Units) -> dict[str, tuple[float, float]]:
        return {"mu": REAL, "tau": POSITIVE} | ({"sigma": POSITIVE} if units.sigma is None else {})

    def given(self, name: str, value: float) -> dict[str, float]:
        mu, tau = self.plausible["mu"].guess, self.plausible["tau"].guess
        if name == "mu":
            return {"tau": math.hypot(tau, mu - value)}
        if name == "tau" and "sigma" in self.axes:
            return {"sigma": math.hypot(tau, self.plausible["sigma"].guess)}
        return {}

    def scans(self) -> dict[int, tuple[float, float]]:
        ranges, axis = super().scans(), 1 - self.integrates_mu
        median = self.prior_ranges["mu"][1] if self.priors else math.nan
        if abs(median - self.centre) > 0:  # tau may have to bridge the prior and the data
            bridge = math.log(abs(median - self.centre)) + 1
            ranges[axis] = ranges[axis][0], max(ranges[axis][1], bridge)
        return ranges

    def cautions(self) -> list[str]:
        if "sigma" not in self.axes or len(self.units.y) > self.units.count:
            return super().cautions()
        return [
            *super().cautions(),
            "Each unit has one row, so the data cannot tell tau from sigma, and the priors decide. "
            "Give the known errors as sigma=, or label the rows with groups=.",
        ]

    def complete(self, rng: np.random.Generator, points: np.ndarray) -> tuple[Values, np.ndarray]:
        first = rng.standard_normal(len(points) * self.integrates_mu)
        z = standard_normals(rng, (len(points), self.units.count))
        return self._place(points, first, z), np.zeros(len(points))

    def expand(self, points: np.ndarray, z: np.ndarray) -> Values:
        return self._place(points, z[:, 0].copy(), z[:, int(self.integrates_mu) :].copy())

    def _place(self, points: np.ndarray, first: np.ndarray, z: np.ndarray) -> Values:
        values = self.hyperparameters(points)
        tau, s = values["tau"], values.get("sigma", np.ones(len(points)))
        if self.integrates_mu:
            mu = _place_mu(first, tau, s, self.table[0], self.centre, self.rows[0])
        else:
            mu = values["mu"].copy()
        _place_theta(z, mu, tau, s, *self.units.normal[:2])
        return {"mu": mu} | values | {"theta": z}

    def standardise(self, values: Values) -> np.ndarray:
        mean, sd = self.conditional(values)
        z = (values["theta"] - mean) / sd
        if not self.integrates_mu:
            return z
        mean, precision = self.mu_given(values)
        return np.column_stack([(values["mu"] - mean) * np.sqrt(precision), z])

    def mu_given(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Mean and precision of mu given the scales, with theta integrated out."""
        tau = values["tau"]
        scales = zip(tau.tolist(), values.get("sigma", np.ones(len(tau))).tolist(), strict=True)
        found = [_mean_given_scales(self.table[0], self.centre, self.rows[0], *s) for s in scales]
        mean, precision = np.array(found).T
        return self.centre + mean, precision

    @staticmethod
    def population(values: Values) -> tuple[np.ndarray, np.ndarray]:
        return values["mu"][:, None], values["tau"][:, None]

    def conditional(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        weights, means, _ = self.units.normal
        return self._after(values, weights, weights * (means - self.centre))

    def _after(self, values: Values, weights: Any, weighted: Any) -> tuple[np.ndarray, np.ndarray]:
        """Mean and sd of theta after data of this weight, whose sum is taken from the centre."""
        (mu, tau), unit = self.population(values), self._sigma(values) ** -2
        mean, precision = normal_update(mu - self.centre, tau**-2, weighted * unit, weights * unit)
        return self.centre + mean, precision**-0.5

    @staticmethod
    def _sigma(values: Values) -> Any:
        return values["sigma"][:, None] if "sigma" in values else 1.0

    @staticmethod
    def draw_theta(rng: np.random.Generator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return rng.normal(first, second)

    def log_population(self, values: Values) -> np.ndarray:
        return log_normal(values["theta"], *self.population(values))

    def left_out(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        units, own = self.units, self.units.row_weights
        weights, means = (column[units.codes] for column in units.normal[:2])
        others = weights * (means - self.centre) - own * (units.y - self.centre)
        return self._after(values, weights - own, np.where(weights > own, others, 0.0))

    def log_predictive(self, values: Values) -> np.ndarray:
        (mean, sd), own = self.left_out(values), self.units.row_weights
        return log_normal(self.units.y, mean, np.sqrt(sd**2 + self._sigma(values) ** 2 / own))

    def pooled(self) -> tuple[dict[str, float], float, float]:
        found, sigma = {"mu": self.centre, "tau": 0.0}, None
        if "sigma" in self.axes:
            found["sigma"] = float(self.units.y.std())
            sigma = np.array([found["sigma"]])
        log_likelihood = self.units.log_likelihood(np.array([self.centre]), sigma).sum()
        return found, self.centre, float(log_likelihood)


def _cells(weights: np.ndarray, means: np.ndarray) -> np.ndarray:
    distinct, codes = np.unique(weights, return_inverse=True)
    counts = np.bincount(codes)
    centres = np.bincount(codes, means) / counts
    squares = np.bincount(codes, (means - centres[codes]) ** 2)
    return np.column_stack([1 / distinct, counts, centres, squares])


def spread_of(y: np.ndarray) -> float:
    """A scale in the data's units, also for one value or equal ones."""
    return float((y - y[0]).std() or abs(y[0]) or 1.0)


def _plausible(units: Units, centre: float) -> dict[str, Plausible]:
    """By moments."""
    weights, means, squares = units.normal
    count, repeats, found, s = units.count, len(units.y) - units.count, {}, 1.0
    if units.sigma is None:
        s = math.sqrt(squares.sum() / repeats) if squares.any() else spread_of(units.y)
        reach = math.exp(3 / math.sqrt(2 * repeats)) if squares.any() else math.inf
        found["sigma"] = Plausible(s / reach, s, s * reach**2)
    gaps, noise = (means - centre) ** 2, s * s / weights
    shares = 1 / (noise + gaps.sum() / count)
    between, noise_level = (shares @ gaps) / shares.sum(), count / shares.sum() - gaps.sum() / count
    noise_level = max(noise_level, noise.min())
    tau = math.sqrt(max(between - noise_level, noise_level / math.sqrt(4 * count)))
    reach = 1 + 3 * math.sqrt(2 / count) + 6 / count
    least = math.sqrt(max(between / reach - noise_level, 0)) if repeats or not found else 0.0
    found["tau"] = Plausible(
        least, tau, math.inf if count < 5 else 5 * math.hypot(tau, between**0.5)
    )
    shares = 1 / (noise + tau * tau)
    mu, error = centre + shares @ (means - centre) / shares.sum(), 3 / math.sqrt(shares.sum())
    return {"mu": Plausible(mu - error, mu, mu + error)} | found
