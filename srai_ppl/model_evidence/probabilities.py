"""Posterior probabilities of several models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import softmax

from srai_ppl.data.values import as_numbers, require
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.inference.engines import Model
from srai_ppl.model_evidence import plots
from srai_ppl.model_evidence.estimators import warn_if_unreliable
from srai_ppl.model_evidence.factors import comparable_evidences, evidence_table, shown
from srai_ppl.model_evidence.results import (
    Evidence,
    evidence_notes,
)
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import table_group, tree


@dataclass(frozen=True, repr=False, eq=False)
class ModelProbabilities(Displayed):
    """`.table` has a row for each model: `log_evidence`, `se`, `method`, `prior`, `probability`
    and `probability_se`. `result[name]` is a model's probability, and `result[column]` a column.
    """

    evidences: Mapping[Any, Evidence]
    prior: np.ndarray
    notes: tuple[str, ...]

    @property
    def table(self) -> pd.DataFrame:
        table = evidence_table(self.evidences)
        with np.errstate(divide="ignore", invalid="ignore"):
            chances = softmax(table["log_evidence"].to_numpy() + np.log(self.prior))
            slopes = np.diag(chances) - np.outer(chances, chances)
            errors = np.linalg.norm(slopes * table["se"].to_numpy(), axis=1)
        return table.assign(prior=self.prior, probability=chances, probability_se=errors)

    @property
    def probabilities(self) -> pd.Series:
        """The posterior probabilities, by name."""
        return self.table["probability"]

    @property
    def best(self) -> Any:
        """The name of the most probable model."""
        return self.probabilities.idxmax()

    def __getitem__(self, key: Any) -> Any:
        return float(self.probabilities[key]) if key in self.evidences else self.table[key]

    @property
    def idata(self) -> xr.DataTree:
        return tree({"models": table_group(self.table)}, {"notes": "\n".join(self._notes())})

    def plot(self) -> Any:
        """Draw each model's prior and posterior probability. Returns the Figure."""
        return plots.plot_probabilities(self.table)

    def _heading(self) -> str:
        return "Posterior probabilities of the models"

    def _rows(self) -> pd.DataFrame:
        return shown(self.table.drop(columns="probability_se"))

    def _notes(self) -> list[str]:
        return [*evidence_notes(self.evidences), *self.notes]


def model_probabilities(
    models: Mapping[str, Model] | Sequence[Model],
    prior: Mapping[str, float] | ArrayLike | None = None,
    method: str = "auto",
    *,
    draws: int | None = None,
    seed: Seed = None,
) -> ModelProbabilities:
    """P(model | y) ∝ P(model) p(y | model), if one of these models is the true one.

    Args:
        models: A dict of templates or `pm.Model`s by name, or a list. Each pair must meet the
            conditions of `bayes_factor`.
        prior: The models' probabilities or weights, as a dict or in order. Equal by default.
        method: As in `evidence`.
        draws: As in `evidence`.
        seed: The same seed gives the same answer.

    Returns:
        A result whose `.table` has each model's evidence, and its prior and posterior probability.

    Examples:
        >>> import srai_ppl as sp
        >>> coin = sp.Conjugate(7, "binomial", trials=10, prior=sp.Prior("Beta", alpha=1, beta=1))
        >>> fair = coin.with_prior(sp.Prior("Beta", alpha=50, beta=50))
        >>> found = sp.model_probabilities({"any": coin, "fair": fair})
        >>> found.table["probability"].round(2).tolist()
        [0.43, 0.57]
    """
    if isinstance(models, list | tuple):
        models = {f"model{index}": model for index, model in enumerate(models)}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ModelError("models must be a dict or a list of two or more models.")
    chances = _model_prior(prior, [*models])
    found, notes = comparable_evidences(models, method, draws, seed)
    warn_if_unreliable(*found.values())
    return ModelProbabilities(found, chances, notes)


def _model_prior(prior: Any, names: list[Any]) -> np.ndarray:
    rule = f"prior must give one number for each of {', '.join(map(str, names))}."
    if isinstance(prior, pd.Series) and not isinstance(prior.index, pd.RangeIndex):
        prior = prior.to_dict()
    if isinstance(prior, Mapping):
        if set(prior) != set(names):
            raise ModelError(rule)
        prior = [prior[name] for name in names]
    weights = np.ones(len(names)) if prior is None else as_numbers(prior, "prior")
    require(weights >= 0, weights, "prior", "must not be negative")
    if len(weights) != len(names) or not weights.any():
        raise ModelError(rule)
    return weights / weights.sum()
