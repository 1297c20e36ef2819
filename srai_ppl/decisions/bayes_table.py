"""Bayes' rule for a finite set of states."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from srai_ppl.data.values import as_whole
from srai_ppl.decisions import plots, tables
from srai_ppl.errors import DataError, ModelError
from srai_ppl.results.display import Displayed, format_number
from srai_ppl.results.tree import dataset, tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class BayesTable(Displayed):
    """Bayes' rule, step by step.

    `joint` and `posterior` are tables of outcomes by states, and `predictive` a Series by outcome.
    For a single observed outcome they are Series by state, and a number.
    """

    prior: pd.Series
    likelihood: Any
    joint: Any
    predictive: Any
    posterior: Any

    def update(
        self, likelihood: tables.Likelihood, outcome: Hashable = None, *, n: int = 1
    ) -> "BayesTable":
        """The table for further data, with this table's posterior as the prior."""
        if not self._observed:
            raise ModelError(
                "This table lists every outcome. Say which occurred before updating again: "
                "table.given(outcome).update(...)."
            )
        return bayes_table(self.posterior, likelihood, outcome, n=n)

    def given(self, outcome: Hashable) -> "BayesTable":
        """The table for the one outcome that occurred."""
        if self._observed:
            raise ModelError("This table already has its outcome. For more data, use update.")
        return bayes_table(self.prior, tables.outcome_row(self.likelihood, outcome))

    @cached_property
    def idata(self) -> xr.DataTree:
        leading = [] if self._observed else ["outcome"]
        dims = dict.fromkeys(("likelihood", "joint", "posterior"), (*leading, "state"))
        dims |= {"prior": ("state",), "predictive": tuple(leading)}
        coords = {
            "state": tables.names(self.prior.index),
            "outcome": tables.names(self.joint.index),
        }
        arrays = {name: getattr(self, name) for name in dims}
        return tree({"bayes_table": dataset(arrays, dims, coords, sampled=False)})

    def plot(self) -> "Figure":
        """The prior beside the posterior, after each outcome."""
        posterior = self.posterior.to_frame("posterior").T if self._observed else self.posterior
        return plots.plot_beliefs(self.prior, posterior)

    @property
    def _observed(self) -> bool:
        return isinstance(self.joint, pd.Series)

    def _summary(self) -> pd.DataFrame:
        return self._rows()

    def _heading(self) -> str:
        return "Bayes' rule" if self._observed else "Posterior of each state, after each outcome"

    def _rows(self) -> pd.DataFrame:
        if self._observed:
            steps = ("prior", "likelihood", "joint", "posterior")
            return pd.DataFrame({step: getattr(self, step) for step in steps})
        return pd.concat([self.posterior, self.predictive], axis=1)

    def _notes(self) -> list[str]:
        if not self._observed:
            return []
        return [f"Predictive probability of the data: {format_number(self.predictive)}."]


def bayes_table(
    prior: tables.ByState,
    likelihood: tables.Likelihood,
    outcome: Hashable = None,
    *,
    n: int = 1,
) -> BayesTable:
    """P(state | outcome) = P(state) P(outcome | state) / P(outcome).

    Args:
        prior: The probability of each state, as a dict, Series or sequence.
        likelihood: A table of outcomes by states; or one number for each state, the likelihood of
            what was observed; or `"binomial"`, if each state is labelled by its chance of success.
        outcome: The row of the table that was observed, if one was.
        n: The number of independent observations. An outcome is then a count of successes, or a
            tuple with a count for each row of the table.

    Returns:
        Each step of the rule: `.prior`, `.likelihood`, `.joint`, `.predictive` and `.posterior`.

    Examples:
        >>> import srai_ppl as sp
        >>> positive = sp.bayes_table({"ill": 0.01, "well": 0.99}, {"ill": 0.9, "well": 0.05})
        >>> positive.posterior.round(3).to_dict()
        {'ill': 0.154, 'well': 0.846}
    """
    beliefs, n = tables.as_distribution(prior, "prior"), as_whole(n, "n", 0)
    if isinstance(likelihood, pd.DataFrame) and len(likelihood) == 1 and n == 1:
        outcome = likelihood.index[0] if outcome is None else outcome
        likelihood, outcome = tables.outcome_row(likelihood, outcome), None
    if tables.is_one_outcome(likelihood):
        if outcome is not None or n != 1:
            raise ModelError("outcome= and n= need a likelihood with a row for every outcome.")
        row = tables.as_series(likelihood, "likelihood").to_frame("observed").T
        return _observed(beliefs, tables.by_state(row, beliefs.index, "likelihood").iloc[0])
    if outcome is not None and n != 1:
        logs = tables.log_likelihood_of(outcome, likelihood, beliefs.index, n)
        return _observed(beliefs, np.exp(logs), logs)
    table = tables.as_likelihood(likelihood, beliefs.index, n)
    if outcome is not None:
        return _observed(beliefs, tables.outcome_row(table, outcome))
    beliefs = beliefs.set_axis(table.columns)
    joint = table * beliefs.to_numpy()
    predictive = joint.sum(axis=1).rename("predictive")
    return BayesTable(beliefs, table, joint, predictive, joint.div(predictive, axis=0))


def _observed(prior: pd.Series, likelihood: Any, logs: Any = None) -> BayesTable:
    """`logs` of the likelihood keep the posterior right where the likelihood rounds to 0."""
    prior = prior.set_axis(likelihood.index)
    with np.errstate(divide="ignore"):
        log_joint = np.log(prior) + (np.log(likelihood) if logs is None else logs)
    if log_joint.max() == -np.inf:
        raise DataError("The outcome has probability 0 in every state that the prior allows.")
    joint, posterior = prior * likelihood, pd.Series(softmax(log_joint), prior.index)
    return BayesTable(prior, likelihood, joint, float(joint.sum()), posterior)
