"""A decision among a few actions, under a few states."""

from collections.abc import Callable, Hashable
from functools import cached_property

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.data.values import one_of
from srai_ppl.decisions import tables
from srai_ppl.decisions.bayes_table import bayes_table
from srai_ppl.decisions.choice import Choice
from srai_ppl.decisions.sample_size import SampleSize, best_sample_size
from srai_ppl.decisions.stakes import Stakes, Utility, Value
from srai_ppl.results.tree import dataset, tree


class Decision(Choice):
    """Choose the action with the highest expected payoff, and put a price on information.

    Args:
        payoffs: A table of actions by states, or a dict of rows by action.
        probabilities: The probability of each state.
        utility: An increasing function of a payoff. A concave one is averse to risk. Information
            is then worth the payment that leaves the expected utility as it is without it.
        losses: Whether the table holds losses. The utility is then given minus the loss.

    A `likelihood` is a table of outcomes by states, or `"binomial"` if each state is labelled by
    its chance of success. `n` takes that many independent observations.

    Examples:
        >>> import srai_ppl as sp
        >>> choice = sp.Decision({"act": [120, -60], "wait": [0, 0]}, {"good": 0.3, "bad": 0.7})
        >>> choice.best, round(choice.evpi(), 2)
        ('wait', 36.0)
    """

    _states: pd.Index

    def __init__(
        self,
        payoffs: tables.ByRowAndState,
        probabilities: tables.ByState,
        utility: Utility | None = None,
        *,
        losses: bool = False,
    ) -> None:
        one_of(losses, (False, True), "losses")
        beliefs = tables.as_distribution(probabilities, "probabilities")
        table = tables.as_payoffs(payoffs, beliefs.index)
        stakes = Stakes((-1 if losses else 1) * table.to_numpy().T, beliefs.to_numpy(), utility)
        super().__init__(table.index, stakes, losses)
        object.__setattr__(self, "_states", table.columns)

    @property
    def payoffs(self) -> pd.DataFrame:
        return pd.DataFrame(self._as_given().T, self.actions, self._states, copy=True)

    @property
    def probabilities(self) -> pd.Series:
        return pd.Series(self.stakes.probabilities, self._states, copy=True)

    def evpi(self) -> Value:
        """The expected value of perfect information: E maxₐ payoff − maxₐ E payoff."""
        return Value(self.stakes.perfect_value())

    def evsi(self, likelihood: tables.Likelihood, n: int = 1) -> Value:
        """The expected value of sample information: E maxₐ E(payoff | outcome) − maxₐ E payoff."""
        return Value(self.stakes.sample_value(self._joint(likelihood, n).to_numpy()))

    def preposterior(self, likelihood: tables.Likelihood, n: int = 1) -> pd.DataFrame:
        """By possible outcome: its `probability`, the `best` action, and what is `expected`."""
        joint = self._joint(likelihood, n)
        joint = joint[joint.sum(axis=1) > 0]
        chances = joint.sum(axis=1)
        return self._after(joint.div(chances, axis=0).to_numpy() @ self.stakes.utilities, chances)

    def update(
        self, likelihood: tables.Likelihood, outcome: Hashable = None, n: int = 1
    ) -> "Decision":
        """The decision that remains after observing `outcome`."""
        table = bayes_table(self.probabilities, likelihood, outcome, n=n)
        if isinstance(table.posterior, pd.DataFrame):
            table = table.given(outcome)
        return Decision(self.payoffs, table.posterior, self.stakes.utility, losses=self.losses)

    def sample_size(
        self,
        sizes: ArrayLike,
        cost: tables.Cost,
        likelihood: tables.Likelihood | Callable[[int], tables.Likelihood] = "binomial",
    ) -> SampleSize:
        """The n among `sizes` with the highest EVSI net of `cost`.

        `cost` is the price of one observation, or a function of n. `likelihood` describes one
        observation, or is a function from n to the table for the whole sample.
        """

        def evsi(n: int) -> Value:
            return self.evsi(likelihood(n)) if callable(likelihood) else self.evsi(likelihood, n)

        return best_sample_size(sizes, cost, evsi, self.evpi())

    @cached_property
    def idata(self) -> xr.DataTree:
        """The groups `decision` (the table by action) and `constant_data` (what was given)."""
        given = dataset(
            {"payoffs": self.payoffs, "probabilities": self.probabilities},
            {"payoffs": ["action", "state"], "probabilities": ["state"]},
            {"action": tables.names(self.actions), "state": tables.names(self._states)},
            sampled=False,
        )
        groups = {"decision": self._summary_group(), "constant_data": given}
        return tree(groups, {"best": str(self.best)})

    def _joint(self, likelihood: tables.Likelihood, n: int) -> pd.DataFrame:
        return tables.as_likelihood(likelihood, self._states, n) * self.stakes.probabilities
