"""The estimate of a quantile regression."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.likelihood import solve
from srai_ppl.frequentist.estimate.regression import RegressionEstimate, predictions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class QuantileEstimate(RegressionEstimate):
    """At several levels, the table's rows are (quantile, term), and single figures are Series."""

    @property
    def objective(self) -> Any:
        """The least check loss."""
        return self._by_level(self.solution.objective.tolist())

    @property
    def unique(self) -> Any:
        """Whether no other coefficients reach the same loss."""
        return self._by_level([vertex.unique for vertex in self.solution.vertices])

    def predict(
        self, data: Any = None, interval: str | None = "confidence", prob: float | None = None
    ) -> pd.DataFrame:
        """The conditional quantiles as `estimate, se, lower, upper`, for new or fitted rows."""
        prob = self._level(interval, prob)
        if interval == "prediction":
            raise ModelError("For a prediction interval, predict with quantile=[0.025, 0.975].")
        X, rows, index = self._new_rows(data, sized=False)
        tables = {}
        for place, level in enumerate(self.solution.levels):
            columns = self._linear_predictor(X, rows.offset, prob, place * X.shape[1])
            tables[level] = predictions(columns, index, "confidence", prob)
        return pd.concat(tables, names=["quantile"]) if self._several else tables[level]

    def plot(self) -> "Figure":
        """Each coefficient against the quantile, beside its least-squares estimate."""
        from srai_ppl.frequentist.estimate.plots import plot_quantiles

        levels, mean = self.solution.levels, solve(self.solution.problem).point
        return plot_quantiles(self.table, levels, mean, self._heading(), self.prob)

    @property
    def _several(self) -> bool:
        return self.table.index.nlevels > 1

    def _by_level(self, values: list[Any]) -> Any:
        levels = pd.Index(self.solution.levels, name="quantile")
        return pd.Series(values, levels) if self._several else values[0]

    def _heading(self) -> str:
        level = "" if self._several else f" at {self.solution.levels[0]:g}"
        return f"Quantile regression{level}: {self.model.design.recipe.formula}"

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if flat := self.solution.levels[~np.atleast_1d(self.unique)].tolist():
            levels = ", ".join(map(str, flat))
            notes.append(f"The solution at {levels} is not unique: others reach the same loss.")
        return notes
