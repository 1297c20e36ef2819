"""The covariance of a factor's k effects: k standard deviations, then k(k − 1)/2 correlations.

Correlations are held as the atanh of partial correlations, which build the Cholesky factor of the
correlation matrix a row at a time. Under LKJ(η) they are independent Beta variables on (−1, 1)
(Lewandowski, Kurowicka and Joe 2009).

Independent effects that share one standard deviation have that single scale. The compiled functions
know them by η = `SHARED`, and fill in k equal standard deviations and the identity.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.effects import Effects, centred_name
from srai_ppl.model.priors.log_priors import LOWER, UPPER, bounded
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import moved_terms
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.jit import as_plain_floats, inlined, njit

SHARED = math.inf  # as η grows, LKJ(η) closes in on the identity


@njit(cache=True, nogil=True)
def scale_count(terms: int, lkj: float) -> int:
    """How many axes of a point hold a factor's scales."""
    return 1 if lkj == SHARED else terms * (terms + 1) // 2


@njit(cache=True, nogil=True)
def log_lkj_peak(lkj: float, terms: int) -> float:
    """The log density of the partial correlations where all are zero."""
    total = 0.0
    for column in range(0 if lkj == SHARED else terms - 1):
        shape = lkj + (terms - 2 - column) / 2
        peak = math.lgamma(shape + 0.5) - math.lgamma(shape) - math.log(math.pi) / 2
        total += (terms - 1 - column) * peak
    return total


@njit(cache=True, nogil=True)
def read_scales(
    u: np.ndarray, rows: np.ndarray, lkj: float, sd: np.ndarray, root: np.ndarray
) -> float:
    """Fill in the standard deviations and the correlations' root. Returns the log prior of u."""
    return _read_unnormalised(u, rows, lkj, sd, root) + log_lkj_peak(lkj, len(rows))


@inlined
def _read_unnormalised(
    u: np.ndarray, rows: np.ndarray, lkj: float, sd: np.ndarray, root: np.ndarray
) -> float:
    terms, total, index = len(rows), 0.0, len(rows)
    if lkj == SHARED:
        shared, _, total, _ = bounded(rows[0], u[0])
        for i in range(terms):
            sd[i], root[i, i] = shared, 1.0
        return total
    for i in range(terms):
        sd[i], _, value, _ = bounded(rows[i], u[i])
        total += value
        left = 1.0  # the length of row i that is still to be spent
        for j in range(i):
            root[i, j] = math.tanh(u[index]) * left
            left /= math.cosh(u[index])
            total -= (2 * lkj + terms - 2 - j) * math.log(math.cosh(u[index]))
            index += 1
        root[i, i] = left
    return total


@njit(cache=True, nogil=True)
def scale_gradient(
    u: np.ndarray, rows: np.ndarray, lkj: float, root: np.ndarray, by_log_sd: np.ndarray,
    by_root: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """The gradient in u of the prior, plus that of a function of log sd and of the root."""
    terms, index = len(rows), len(rows)
    if lkj == SHARED:
        sd, stretch, _, gradient[0] = bounded(rows[0], u[0])
        for i in range(terms):
            gradient[0] += by_log_sd[i] * stretch / sd
        return
    for i in range(terms):
        sd, stretch, _, slope = bounded(rows[i], u[i])
        gradient[i] = slope + by_log_sd[i] * stretch / sd
        left = 1.0
        for j in range(i):
            partial = math.tanh(u[index])
            total = by_root[i, j] * left * (1 - partial**2) - (2 * lkj + terms - 2 - j) * partial
            for later in range(j + 1, i + 1):
                total -= by_root[i, later] * root[i, later] * partial
            gradient[index] = total
            left /= math.cosh(u[index])
            index += 1


@njit(cache=True, nogil=True)
def _read_many(
    points: np.ndarray, rows: np.ndarray, lkj: float, sds: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    values, peak = np.empty(len(points)), log_lkj_peak(lkj, len(rows))
    for m in range(len(points)):
        values[m] = _read_unnormalised(points[m], rows, lkj, sds[m], roots[m]) + peak
    return values


@dataclass(frozen=True, eq=False)
class Scales:
    """The scales of one factor's centred columns, for batches of points."""

    factor: Factor
    rows: np.ndarray  # the prior of each term's standard deviation
    lkj: float
    centring: np.ndarray

    @classmethod
    def of(
        cls, factor: Factor, priors: Sequence[Prior], lkj: float, centring: np.ndarray
    ) -> "Scales":
        """From a prior for each of `factor.sd_labels`."""
        rows = np.array([prior.row() for prior in priors])
        if factor.shares_sd:
            return cls(factor, rows.repeat(len(factor.terms), axis=0), SHARED, centring)
        return cls(factor, rows, lkj, centring)

    @property
    def size(self) -> int:
        return scale_count.py_func(len(self.rows), self.lkj)

    @cached_property
    def transforms(self) -> list[Interval]:
        """One for each free standard deviation."""
        return [Interval(row[LOWER], row[UPPER]) for row in self.rows[: self.size]]

    @property
    def column_sizes(self) -> np.ndarray:
        """For each free standard deviation, the spread of η that one unit of it brings."""
        Z = self.factor.Z
        squares = np.einsum("ij,ij->j", Z, Z) / len(Z)
        sizes = np.sqrt(squares.sum(keepdims=True) if self.factor.shares_sd else squares)
        return np.where(sizes > 0, sizes, 1)

    def label(self, part: str, term: int) -> str:
        """`g_sd`, say, if that term's effects are the ones that results show."""
        name = self.factor.name
        moved = moved_terms(self.centring)[term]
        return f"{centred_name(name, self.centring) if moved else name}_{part}"

    def labels(self) -> list[str]:
        if self.factor.shares_sd:
            return [self.transforms[0].label(self.label("sd", 0))]
        name, terms = centred_name(self.factor.name, self.centring), self.factor.terms
        return [
            transform.label(f"{self.label('sd', k)}[{terms[k]}]")
            for k, transform in enumerate(self.transforms)
        ] + [
            f"atanh({name}_partial_corr[{terms[i]}, {terms[j]}])"
            for i, j in zip(*np.tril_indices(len(terms), -1), strict=True)
        ]

    def read(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Standard deviations, roots of the correlations, and the log prior of the points."""
        count, terms = len(points), len(self.rows)
        sds, roots = np.empty((count, terms)), np.zeros((count, terms, terms))
        return sds, roots, _read_many(as_plain_floats(points), self.rows, self.lkj, sds, roots)

    def values(self, sds: np.ndarray, roots: np.ndarray, effects: np.ndarray) -> Values:
        """The factor's posterior variables, which describe the formula's own columns."""
        name = self.factor.name
        if self.factor.shares_sd:
            return {f"{name}_sd": sds[:, 0], f"{name}_effect": effects}
        return Effects(sds, roots, effects).raw(self.centring).named(name)

    def natural(self, values: Values) -> Effects:
        """The inverse of `values`."""
        return Effects.read(values, self.factor.name).centred(self.centring)

    def unconstrain(self, sds: np.ndarray, roots: np.ndarray) -> np.ndarray:
        if self.factor.shares_sd:
            return self.transforms[0].unconstrain(sds[:, :1])
        left = np.sqrt(np.cumsum(roots[:, :, ::-1] ** 2, axis=2)[:, :, ::-1])
        i, j = np.tril_indices(len(self.rows), -1)
        columns = [t.unconstrain(sd) for t, sd in zip(self.transforms, sds.T, strict=True)]
        return np.column_stack([*columns, np.arctanh(roots[:, i, j] / left[:, i, j])])
