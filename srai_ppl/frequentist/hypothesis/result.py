"""What every hypothesis test returns."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.results.display import Displayed, format_number
from srai_ppl.results.tree import dataset, tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Curve = tuple[np.ndarray, np.ndarray]

NULL_DRAWS = 4000
EVIDENCE = {"strong": 0.01, "increased": 0.05, "weak": 0.1}


class Interval(NamedTuple):
    """The ends of a confidence interval."""

    lower: float
    upper: float


class Deferred[Value]:
    """A field that may be given as a `partial`, which is called when the field is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, result: object, value: Value | partial[Any]) -> None:
        vars(result)[self.name] = value

    def __get__(self, result: object, owner: type) -> Value:
        # A dataclass reads the field's default from the class.
        value: Any = None if result is None else vars(result)[self.name]
        if isinstance(value, partial):
            value = vars(result)[self.name] = value()
        return value


@dataclass(frozen=True, repr=False, eq=False)
class HypothesisTest(Displayed):
    """A test's statistic and p-value, with the estimate and interval where there is one.

    `null_distribution` is the statistic's: a frozen SciPy distribution, or an array of draws.
    `tail` says which values of the statistic count against the null (`less`, `greater` or
    `two-sided`), where that differs from `alternative`, as for chi-squared. `table` holds a
    chi-squared test's cells, and `curves` the distribution functions that Kolmogorov-Smirnov
    compares. The parts that can cost more than the p-value are `Deferred`.
    """

    method: str
    statistic: float
    pvalue: float
    null_distribution: Deferred[Any] = Deferred()
    df: float | None = None
    statistic_name: str = "statistic"
    alternative: str = "two-sided"
    tail: str | None = None
    parameter: str | None = None
    null_value: float | None = None
    estimate: float | None = None
    se: float | None = None
    interval: Deferred[Interval | None] = Deferred()
    prob: float = 0.95
    pvalue_se: float | None = None
    table: Deferred[pd.DataFrame | None] = Deferred()
    curves: dict[str, Curve] | None = None
    notes: tuple[str, ...] = ()

    @property
    def evidence(self) -> str:
        """Against the null: `strong` (p ≤ 0.01), `increased` (0.05), `weak` (0.1) or `none`."""
        return next((word for word, level in EVIDENCE.items() if self.pvalue <= level), "none")

    @property
    def reject(self) -> bool:
        """Whether the null is rejected at the level 1 − `prob`."""
        return bool(self.pvalue <= round(1 - self.prob, 15))

    @cached_property
    def idata(self) -> xr.DataTree:
        """The groups `test` (the numbers), `null_distribution` (draws) and any `table`."""
        draws = self.null_distribution
        if not isinstance(draws, np.ndarray):
            draws = draws.rvs(size=NULL_DRAWS, random_state=np.random.default_rng(0))
        groups = {
            "test": dataset(self._numbers(), sampled=False),
            "null_distribution": dataset({"statistic": draws.reshape(1, -1)}),
        }
        if self.table is not None:
            groups["table"] = xr.Dataset.from_dataframe(self.table)
        words = {"method": self.method, "alternative": self.alternative, "evidence": self.evidence}
        return tree(groups, words | {"prob": self.prob})

    def plot(self) -> "Figure":
        """The null distribution, with the values at least as extreme as the observed one marked."""
        from srai_ppl.frequentist.hypothesis.plots import plot_test

        return plot_test(self, self._heading())

    def _numbers(self) -> dict[str, float]:
        lower, upper = self.interval or (None, None)
        numbers = {
            "estimate": self.estimate,
            "se": self.se,
            "lower": lower,
            "upper": upper,
            "statistic": self.statistic,
            "df": self.df,
            "pvalue": self.pvalue,
            "pvalue_se": self.pvalue_se,
        }
        return {name: value for name, value in numbers.items() if value is not None}

    def _summary(self) -> pd.DataFrame:
        """A test's `table` is only its detail, such as the cells, and lacks the p-value."""
        return self._rows()

    def _heading(self) -> str:
        if self.parameter is None or self.null_value is None:
            return self.method
        relation = {"two-sided": "≠", "less": "<", "greater": ">"}[self.alternative]
        value = format_number(self.null_value)
        return f"{self.method}: {self.parameter} = {value} against {relation} {value}"

    def _rows(self) -> pd.DataFrame:
        return pd.DataFrame(self._numbers(), index=[self.parameter or self.statistic_name])

    def _notes(self) -> list[str]:
        notes = [f"Evidence against the null: {self.evidence}."]
        if self.interval is not None:
            sides = "" if self.alternative == "two-sided" else "one-sided "
            notes.append(f"lower, upper: {sides}{100 * self.prob:g}% confidence interval.")
        return [*notes, *self.notes]
