"""What a frequentist fit needs of a Regression: its informative rows, and their clusters."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.data.limits import check_limit
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.clusters import cluster_codes
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.predictors import Predictor, stacked
from srai_ppl.model.rows import Rows


@dataclass(frozen=True, eq=False)
class Problem:
    """`positions` places each row in the template's design, and `clusters` counts from 0.

    With several `predictors`, which name the coefficients, X and the rows are stacked.
    """

    family: Family
    X: np.ndarray
    rows: Rows
    terms: list[str]
    cutpoints: list[Any]
    weights_kind: str | None
    positions: np.ndarray
    clusters: np.ndarray | None = None
    constant: float | None = None  # of the log-likelihood, where the rows can't tell it
    factors: tuple[Factor, ...] = ()
    predictors: tuple[Predictor, ...] = ()

    @classmethod
    def of(cls, model: Any, cluster: Any = None) -> Self:
        design, rows = model.design, model.rows
        everything = np.arange(len(rows.y))
        if model.weights_kind == "survey":
            rows = rows._replace(weights=rows.weights / rows.weights.mean())
        cutpoints = list(model.layout.coords.get("cutpoint", []))
        kind = model.weights_kind
        problem = cls(model.family, design.X, rows, design.terms, cutpoints, kind, everything)
        problem = replace(problem, factors=design.factors)
        if model.stacking:
            problem = problem._stacked(model.stacking.family, model.stacking.predictors)
        if not (used := rows.trials > 0).all():
            problem = problem.take(np.flatnonzero(used))
        if not problem.terms and not model.family.has_cutpoints:
            raise ModelError("The formula has no coefficient to estimate. Add an intercept.")
        if cluster is None:
            return problem
        codes = cluster_codes(cluster, model.data, design.rows[problem.positions])
        return replace(problem, clusters=codes)

    def _stacked(self, family: Stacked, predictors: tuple[Predictor, ...]) -> Self:
        X, rows, factors = stacked(family, predictors, self.rows)
        first, *others = predictors
        terms = first.by_category(first.terms) + [name for each in others for name in each.labels]
        return replace(
            self, family=family, X=X, rows=rows, terms=terms, factors=factors, predictors=predictors
        )

    @classmethod
    def of_cells(cls, model: Any) -> Self:
        """The p + 1 rows that stand for a reduced regression. Their scores mean nothing."""
        cells, terms = model.cells, model.design.terms
        positions = np.arange(len(cells.X))
        problem = cls(model.family, cells.X, cells.rows, terms, [], "frequency", positions)
        return replace(problem, constant=cells.constant)

    @property
    def count(self) -> float:
        """The number of observations."""
        return float(np.round(self.copies.sum()))

    @property
    def estimates_spread(self) -> bool:
        """Whether the response is continuous and seen whole, with a spread from its residuals."""
        is_whole = not self.rows.bounds.size
        return (
            is_whole
            and bool(self.family.parameters or self.predictors)
            and not self.family.is_discrete
        )

    @property
    def copies(self) -> np.ndarray:
        """How many observations each row stands for."""
        count = len(self.positions)
        return self.rows.weights[:count] if self.weights_kind == "frequency" else np.ones(count)

    @property
    def units(self) -> int:
        """The number of independent parts: clusters, or else observations."""
        return round(self.count) if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def column_labels(self) -> list[str]:
        """The terms, after the intercept that stands for an ordinal model's cutpoints."""
        return ["the cutpoints", *self.terms] if self.family.has_cutpoints else self.terms

    def require_every_level(self) -> None:
        if self.family.has_cutpoints and len(np.unique(self.rows.y)) <= len(self.cutpoints):
            raise ModelError("A level of the response has no weight. Merge it with its neighbour.")

    def take(self, index: np.ndarray) -> Self:
        elements = self.family.elements(index, len(self.positions)) if self.predictors else index
        return replace(
            self,
            X=self.X[elements],
            rows=self.rows.take(elements),
            positions=self.positions[index],
            clusters=None if self.clusters is None else self.clusters[index],
            factors=tuple(
                replace(f, codes=f.codes[elements], Z=f.Z[elements]) for f in self.factors
            ),
        )

    def with_rows(self, **columns: np.ndarray) -> Self:
        """With other values in some columns, given for each row."""
        rows = self.rows
        if isinstance(self.family, Stacked):
            if "y" in columns:
                rows = self.family.with_response(rows, columns.pop("y"))
            columns = {k: np.tile(column, self.family.predictors) for k, column in columns.items()}
        return replace(self, rows=rows._replace(**columns))

    def expanded(self) -> Self:
        """A row for each observation, in place of frequency weights."""
        if self.weights_kind != "frequency":
            return self
        check_limit("cells", round(self.count) * self.X.shape[1])
        repeated = self.take(np.repeat(np.arange(len(self.positions)), self.copies.astype(int)))
        return replace(repeated.with_rows(weights=np.ones_like(repeated.copies)), weights_kind=None)

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Rows of `values`, summed within each cluster if there are clusters."""
        if self.clusters is None:
            return values
        return np.column_stack([np.bincount(self.clusters, column) for column in values.T])
