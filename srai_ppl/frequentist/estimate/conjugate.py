"""Maximum likelihood for a Conjugate template: each unit's own, with exact intervals."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from srai_ppl.densities.units import Units
from srai_ppl.errors import DataError
from srai_ppl.frequentist.hypothesis.counts import binomial_ends, poisson_ends
from srai_ppl.frequentist.layout import Layout


class UnitFit:
    """A family whose estimates are functions of a few sums over each unit's observations.

    Observation i belongs to the unit `codes[i]`, adds `features[i]` to its sums, and stands for
    `copies[i]` like it. Sums are shaped (..., unit, feature).
    """

    features: np.ndarray
    variables: tuple[str, ...]
    method: str
    df: Any = np.inf  # of each estimate's t distribution
    lack: str  # what the data of a unit that is not `regular` are like

    def __init__(self, units: Units) -> None:
        self.units, self.codes = units, units.codes
        self.copies: np.ndarray | None = None
        self.regular = np.ones(units.count, bool)  # which units have standard errors

    @property
    def layout(self) -> Layout:
        dims = list(self.units.dims)
        if self.units.categories is not None:
            dims.append("category")
        coords = {"unit": self.units.levels or [], "category": self.units.categories or []}
        return Layout(dict.fromkeys(self.variables, dims), coords)

    @cached_property
    def sums(self) -> np.ndarray:
        return self.units.total(self.features)

    def estimates(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and their standard errors, as flat vectors. `sizes` counts the rows."""
        raise NotImplementedError

    def draw_sums(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The sums of new data from the fitted model."""
        raise NotImplementedError

    def ends(self, tail: float) -> np.ndarray:
        raise NotImplementedError

    def log_likelihood(self) -> float:
        raise NotImplementedError

    def irregularity(self) -> str | None:
        """A sentence that names the first unit without standard errors, if there is one."""
        if self.regular.all():
            return None
        levels = self.units.levels
        where = "The data have" if levels is None else f"Unit {levels[self.regular.argmin()]!r} has"
        return f"{where} {self.lack}, and so no standard error."

    def require_errors(self) -> None:
        if fault := self.irregularity():
            raise DataError(f"{fault} Use fit(model).")


class Shares(UnitFit):
    """Binomial and multinomial. An observation is a single trial."""

    variables, method, lack = ("p",), "Clopper-Pearson", "no trials"

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        self.table = units.y if units.y.ndim > 1 else np.c_[units.y, units.trials - units.y]
        self.sums = units.total(self.table)
        self.trials, self.shown = self.sums.sum(axis=1), len(units.categories or [1])
        self.regular = self.trials > 0
        self.codes, categories = np.nonzero(self.sums)
        self.features = np.equal.outer(categories, range(self.sums.shape[1])).astype(float)
        self.copies = self.sums[self.codes, categories]

    def estimates(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        n = sums.sum(axis=-1, keepdims=True)
        p = sums[..., : self.shown] / n
        flat = (*sums.shape[:-2], -1)
        return p.reshape(flat), np.sqrt(p * (1 - p) / n).reshape(flat)

    def draw_sums(self, rng: np.random.Generator, count: int) -> np.ndarray:
        n = self.trials.astype(np.int64)
        return rng.multinomial(n, self.sums / np.maximum(n, 1)[:, None], (count, len(n))).astype(
            float
        )

    def ends(self, tail: float) -> np.ndarray:
        k, n = self.sums[:, : self.shown].ravel(), np.repeat(self.trials, self.shown)
        return np.array(binomial_ends(k, n, tail, tail))

    def log_likelihood(self) -> float:
        orders = special.gammaln(self.table.sum(axis=1) + 1).sum()
        orders -= special.gammaln(self.table + 1).sum()
        return (
            orders + special.xlogy(self.sums, self.sums / np.maximum(self.trials, 1)[:, None]).sum()
        )


class Rates(UnitFit):
    """Poisson and exponential: events over the time that they took."""

    variables, method, lack = ("rate",), "exact", "only waiting times of zero"

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        self.counted = units.family == "poisson"
        columns = (units.y, units.exposure) if self.counted else (np.ones(len(units.y)), units.y)
        self.features = np.column_stack(columns)  # type: ignore[arg-type]
        self.events, self.time = self.sums.T
        self.regular = self.time > 0
        self.require_errors()

    def estimates(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return sums[..., 0] / sums[..., 1], np.sqrt(sums[..., 0]) / sums[..., 1]

    def draw_sums(self, rng: np.random.Generator, count: int) -> np.ndarray:
        sums, shape = np.tile(self.sums, (count, 1, 1)), (count, len(self.sums))
        if self.counted:
            sums[..., 0] = rng.poisson(self.events, shape)
        else:
            sums[..., 1] = rng.gamma(self.events, self.time / self.events, shape)
        return sums

    def ends(self, tail: float) -> np.ndarray:
        if self.counted:
            return np.array(poisson_ends(self.events, tail, tail)) / self.time
        return special.gammainccinv(self.events, [[1 - tail], [tail]]) / self.time

    def log_likelihood(self) -> float:
        events, time = self.features.T
        constant = (
            (special.xlogy(events, time) - special.gammaln(events + 1)) if self.counted else 0
        )
        varying = special.xlogy(self.events, self.events / self.time) - self.events
        return np.sum(constant) + varying.sum()


class KnownSpread(UnitFit):
    """Normal with a known σ in each row."""

    variables, method = ("mu",), "normal"

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        self.means, weights = units.normal.means, units.row_weights
        self.features = np.column_stack([weights * (units.y - self.means[units.codes]), weights])

    def estimates(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.means + sums[..., 0] / sums[..., 1], sums[..., 1] ** -0.5

    def draw_sums(self, rng: np.random.Generator, count: int) -> np.ndarray:
        sums = np.tile(self.sums, (count, 1, 1))
        sums[..., 0] = rng.normal(0, np.sqrt(sums[..., 1]))
        return sums

    def ends(self, tail: float) -> np.ndarray:
        return self.means + np.outer([1, -1], special.ndtri(tail) / np.sqrt(self.sums[:, 1]))

    def log_likelihood(self) -> float:
        units = self.units
        return (np.log(units.row_weights / (2 * np.pi)).sum() - units.normal.squares.sum()) / 2


class UnknownSpread(UnitFit):
    """Normal. `sigma` is the root of the unbiased variance."""

    variables, method = ("mu", "sigma"), "t for mu, χ² for sigma"
    lack = "fewer than two different values"

    def __init__(self, units: Units) -> None:
        super().__init__(units)
        self.n, self.means, self.squares = units.normal
        self.regular = self.squares > 0
        self.df = np.tile(np.where(self.regular, self.n - 1, np.nan), 2)
        deviations = units.y - self.means[units.codes]
        self.features = np.column_stack([deviations, deviations**2])

    def estimates(self, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shift = sums[..., 0] / sizes
        sigma = np.sqrt(np.maximum(sums[..., 1] - sizes * shift**2, 0) / (sizes - 1))
        spread = np.where(self.regular, sigma, np.nan)
        errors = spread / np.sqrt(sizes), spread / np.sqrt(2 * (sizes - 1))
        return np.concatenate([self.means + shift, sigma], -1), np.concatenate(errors, -1)

    def draw_sums(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape, variance = (count, len(self.n)), self.squares / (self.n - 1)
        total = rng.normal(0, np.sqrt(self.n * variance), shape)
        squares = variance * rng.chisquare(np.maximum(self.n - 1, 1), shape) + total**2 / self.n
        return np.stack([total, squares], axis=-1)

    def ends(self, tail: float) -> np.ndarray:
        df, tails = self.df[: len(self.n)], np.array([[tail], [1 - tail]])
        mu = self.means + special.stdtrit(df, tails) * np.sqrt(self.squares / df / self.n)
        return np.hstack([mu, np.sqrt(self.squares / special.chdtri(df, tails))])

    def log_likelihood(self) -> float:
        return -self.n @ (np.log(2 * np.pi * self.squares / self.n) + 1) / 2


def unit_fit(units: Units) -> UnitFit:
    if units.family == "normal":
        return UnknownSpread(units) if units.sigma is None else KnownSpread(units)
    return Shares(units) if units.family in ("binomial", "multinomial") else Rates(units)
