"""What a decision from a table and a decision from a posterior have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.decisions.plots import plot_actions
from srai_ppl.decisions.stakes import Stakes
from srai_ppl.decisions.tables import names
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import table_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Choice(Displayed):
    """A choice among `actions`. With `losses`, figures are shown with the opposite sign."""

    actions: pd.Index
    stakes: Stakes
    losses: bool

    @property
    def best(self) -> Any:
        """The action with the highest expected payoff or utility. The first wins a tie."""
        return self.actions.tolist()[self.stakes.best]

    @property
    def expected(self) -> pd.Series:
        """By action, what `best` optimises: the expected payoff, loss or utility."""
        return self.table.iloc[:, int(self.stakes.utility is not None)]

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each action's expected payoff or loss, and any utility and certainty equivalent."""
        return self.stakes.table(self.actions, self.losses)

    def plot(self) -> "Figure":
        """The distribution of each action's payoff, and its mean."""
        payoffs = pd.DataFrame(self._as_given(), columns=self.actions)
        label = "loss" if self.losses else "payoff"
        return plot_actions(payoffs, self.stakes.probabilities, label, self._heading())

    def _as_given(self) -> np.ndarray:
        return -self.stakes.payoffs if self.losses else self.stakes.payoffs

    def _after(self, posteriors: np.ndarray, chances: pd.Series) -> pd.DataFrame:
        """The preposterior table, from the expected utilities `posteriors[outcome, action]`."""
        sign = -1 if self.losses and self.stakes.utility is None else 1
        best = self.actions[posteriors.argmax(1)]
        summary = {"probability": chances, "best": best, "expected": sign * posteriors.max(1) + 0.0}
        by_action = pd.DataFrame(sign * posteriors + 0.0, chances.index, self.actions)
        return pd.concat([pd.DataFrame(summary), by_action.add_prefix("expected_")], axis=1)

    def _summary_group(self) -> xr.Dataset:
        return table_group(self.table.set_axis(names(self.actions)), "action")

    def _heading(self) -> str:
        return f"Best action: {self.best}"
