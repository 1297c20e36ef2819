"""The linear predictors of a regression that has several, and how they stack into one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import block_diag

from srai_ppl.data.factors import Factor
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import Label
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.rows import Rows


@dataclass(frozen=True, eq=False)
class Predictor:
    """offset + Xβ + Σ Z effect[group], on the scale of a parameter's link, from one formula.

    With `categories` it stands for one predictor each, and every column has a coefficient for
    each of them. A smooth's coefficients are then independent contrasts, which `spread` turns
    into the categories' own.
    """

    parameter: str  # empty for the first, whose coefficients are plain `beta`
    X: np.ndarray
    terms: list[str]
    factors: tuple[Factor, ...]
    offset: np.ndarray
    categories: tuple[Label, ...] = ()
    spread: np.ndarray | None = None

    @property
    def prefix(self) -> str:
        """Of the names of its variables and data."""
        return f"{self.parameter}_" if self.parameter else ""

    @property
    def blocks(self) -> int:
        return len(self.categories) or 1

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its coefficients."""
        return (self.X.shape[1], self.blocks) if self.categories else (self.X.shape[1],)

    @property
    def labels(self) -> list[str]:
        """What results call each coefficient."""
        return [f"{self.prefix}beta[{term}]" for term in self.by_category(self.terms)]

    def by_category(self, terms: list[str]) -> list[str]:
        """Such as `x, b` and `x, c` for the term `x`, if there are categories."""
        return [f"{term}, {each}" for term in terms for each in self.categories] or terms

    def take(self, index: np.ndarray | slice) -> "Predictor":
        """That of some rows."""
        factors = tuple(replace(f, codes=f.codes[index], Z=f.Z[index]) for f in self.factors)
        return replace(self, X=self.X[index], factors=factors, offset=self.offset[index])


def coefficient_slices(predictors: Sequence[Predictor]) -> list[slice]:
    """Where each predictor's coefficients lie among all of them."""
    ends = accumulate((each.X.shape[1] * each.blocks for each in predictors), initial=0)
    return [slice(*pair) for pair in pairwise(ends)]


def named_coefficients(predictors: Sequence[Predictor], beta: np.ndarray) -> dict[str, np.ndarray]:
    """The posterior's variables, from all the coefficients side by side."""
    return {
        f"{each.prefix}beta": beta[..., own].reshape(*beta.shape[:-1], *each.shape)
        for each, own in zip(predictors, coefficient_slices(predictors), strict=True)
        if each.X.shape[1]
    }


def all_coefficients(
    predictors: Sequence[Predictor], values: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The inverse of `named_coefficients`, for a batch of values."""
    count = len(next(iter(values.values())))
    parts = [values[f"{each.prefix}beta"] for each in predictors if each.X.shape[1]]
    return np.hstack([np.zeros((count, 0)), *(part.reshape(count, -1) for part in parts)])


def stacked(
    family: Stacked, predictors: Sequence[Predictor], rows: Rows
) -> tuple[np.ndarray, Rows, tuple[Factor, ...]]:
    """The design, the rows and the factors, as engines see them."""
    count = len(rows.weights)
    check_limit("cells", family.predictors * count * coefficient_slices(predictors)[-1].stop)
    per_unit = np.repeat(1 / family.units, count)[:, None]
    X = block_diag(*(by_block(each.X, np.eye(each.blocks)) for each in predictors)) * per_unit
    factors, first = [], 0
    for each in predictors:
        before, after = first * count, (family.predictors - first - each.blocks) * count
        for factor in each.factors:
            spread = each.spread if factor.shares_sd else None
            Z = by_block(factor.Z, np.eye(each.blocks) if spread is None else spread)
            factors.append(
                replace(
                    factor,
                    codes=np.tile(factor.codes, family.predictors),
                    terms=each.by_category(factor.terms),
                    Z=np.pad(Z, ((before, after), (0, 0))) * per_unit,
                )
            )
        first += each.blocks
    offsets = [each.offset for each in predictors for _ in range(each.blocks)]
    return X, family.stack(rows, offsets), tuple(factors)


def by_block(columns: np.ndarray, loadings: np.ndarray) -> np.ndarray:
    """In block k, the coefficient (term, j) has the term's column times loadings[k, j]."""
    (blocks, count), (rows, terms) = loadings.shape, columns.shape
    return (columns[:, :, None] * loadings[:, None, None]).reshape(blocks * rows, terms * count)
