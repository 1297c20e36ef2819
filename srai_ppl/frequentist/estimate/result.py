"""What `estimate` returns for any template."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from srai_ppl.frequentist.estimate.wald import Hypothesis, restriction_test, row_labels
from srai_ppl.frequentist.hypothesis.result import HypothesisTest
from srai_ppl.frequentist.layout import Layout
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import table_group, tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAMPLING_DRAWS = 4000


def wald_table(
    estimate: np.ndarray, se: np.ndarray, df: Any, prob: float, index: pd.Index
) -> pd.DataFrame:
    """Tests against zero and intervals, from t with `df` degrees of freedom (normal if ∞)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / se
    margin = stdtrit(df, (1 + prob) / 2) * se
    pvalue = 2 * stdtr(df, -np.abs(statistic))
    columns = np.column_stack(
        [estimate, se, statistic, pvalue, estimate - margin, estimate + margin]
    )
    table = pd.DataFrame(
        columns, index, ["estimate", "se", "statistic", "pvalue", "lower", "upper"]
    )
    table.attrs = {"interval": "confidence", "prob": prob}
    return table


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Displayed):
    """`table` has `estimate, se, statistic, pvalue, lower, upper`, and `cov` has the same rows.

    `df` is that of the t distribution behind the table, and infinite for the normal.
    """

    table: pd.DataFrame
    df: float
    prob: float
    seed: np.random.SeedSequence

    @property
    def log_likelihood(self) -> float | None:
        """At the maximum, constants included."""
        raise NotImplementedError

    @cached_property
    def cov(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self._root @ self._root.T, self.table.index, self.table.index)

    def table_at(self, prob: float) -> pd.DataFrame:
        """`table` with intervals at another level."""
        raise NotImplementedError

    def _summary_at(self, prob: float) -> pd.DataFrame:
        return self.table_at(prob)

    def wald_test(
        self,
        hypothesis: Hypothesis,
        null: ArrayLike | None = None,
        *,
        alternative: str = "two-sided",
        prob: float | None = None,
    ) -> HypothesisTest:
        """Test linear restrictions on the estimates. See `wald_test`."""
        estimates, prob = self.table["estimate"], self.prob if prob is None else prob
        df = self._restriction_df
        return restriction_test(estimates, self._root, df, hypothesis, null, alternative, prob)

    def _restriction_df(self, restrictions: np.ndarray) -> float:
        """Those of the t or F distribution that tests these combinations of the table's rows."""
        return self.df

    @cached_property
    def idata(self) -> xr.DataTree:
        """The groups `table`, `estimate` and `sampling`: draws from the sampling distribution."""
        layout, point, draws = self._sample(np.random.default_rng(self.seed))
        groups = {
            "table": table_group(self._whole_table, "parameter"),
            "estimate": layout.dataset(point),
            "sampling": layout.dataset(draws),
        }
        return tree(groups | self._further_groups(), {"method": "mle", "prob": self.prob})

    def plot(self) -> "Figure":
        """Each estimate with its interval."""
        from srai_ppl.frequentist.estimate.plots import plot_intervals

        return plot_intervals(self.table, self._heading(), self.prob)

    @property
    def _root(self) -> np.ndarray:
        """C, with C C' = `cov`."""
        raise NotImplementedError

    @property
    def _whole_table(self) -> pd.DataFrame:
        """Every parameter that has an interval, under a plain label."""
        return self.table.set_axis(row_labels(self.table.index))

    def _further_groups(self) -> dict[str, xr.Dataset]:
        return {}

    def _sample(self, rng: np.random.Generator) -> tuple[Layout, np.ndarray, np.ndarray]:
        """The variables, their estimates, and draws of them."""
        raise NotImplementedError

    def _cautions(self) -> list[str]:
        """Those of the notes that cast doubt on the table."""
        return []

    def _rows(self) -> pd.DataFrame:
        return self.table.dropna(axis=1, how="all")
