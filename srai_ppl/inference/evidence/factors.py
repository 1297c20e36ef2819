"""Bayes factors between two models, and posterior probabilities of several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import softmax

from srai_ppl.data.values import as_numbers, one_of, require
from srai_ppl.errors import ModelError
from srai_ppl.inference.engines import density_of
from srai_ppl.inference.evidence import plots
from srai_ppl.inference.evidence.comparable import require_comparable
from srai_ppl.inference.evidence.estimators import METHODS, warn_if_unreliable
from srai_ppl.inference.evidence.results import (
    Evidence,
    exponential,
    show_error,
    show_log,
    table_group,
)
from srai_ppl.inference.evidence.verb import effort_of, integral_of
from srai_ppl.inference.evidence.widths import WidthCurve
from srai_ppl.results.display import Displayed, format_number
from srai_ppl.results.tree import dataset, tree

CANCELLED = "Both sides share an improper prior, so only differences of log_evidence have meaning."


def show_factor(log_value: float) -> str:
    if not 700 < abs(log_value) < math.inf:
        return format_number(exponential(log_value))
    exponent, rest = divmod(log_value / math.log(10), 1)
    return f"{10**rest:.3g}e{exponent:+.0f}"


@dataclass(frozen=True, repr=False, eq=False)
class Ratio(Displayed):
    """Two evidences by name, the numerator first."""

    evidences: Mapping[str, Evidence]
    notes: tuple[str, ...]
    _curve: WidthCurve = field(compare=False)

    @property
    def log_value(self) -> float:
        above, below = self.evidences.values()
        return above.log_value - below.log_value

    @property
    def value(self) -> float:
        return exponential(self.log_value)

    @property
    def se(self) -> float:
        """The error of `log_value`."""
        return math.hypot(*(found.se for found in self.evidences.values()))

    @property
    def reliable(self) -> bool:
        return all(found.reliable for found in self.evidences.values())

    @property
    def label(self) -> str:
        """Jeffreys' scale in Lee and Wagenmakers' words, with steps at 3, 10, 30 and 100."""
        if not self.reliable:
            return "unreliable"
        size = abs(self.log_value)
        if size <= 2 * self.se or size < 1e-9:
            return "no evidence either way"
        word = [word for least, word in plots.SCALE.items() if size >= math.log(least)][-1]
        return f"{word} evidence for {[*self.evidences][self.log_value < 0]}"

    @property
    def table(self) -> pd.DataFrame:
        return evidence_table(self.evidences)

    def sensitivity(self, widths: Sequence[float] | None = None) -> pd.DataFrame:
        """The Bayes factor when the tested parameters' prior is `widths` times as wide."""
        return self._curve.table(widths)

    def plot(self, widths: Sequence[float] | None = None) -> Any:
        """Draw the Bayes factor against the width of the prior. Returns the Figure."""
        table = self.sensitivity(widths)
        return plots.plot_widths(
            table, self.log_value, next(iter(self.evidences)), self._curve.labels
        )

    def _numbers(self) -> dict[str, Any]:
        return {"value": self.value, "log_value": self.log_value, "se": self.se}

    @property
    def idata(self) -> xr.DataTree:
        groups = {
            "bayes_factor": dataset(self._numbers(), sampled=False),
            "evidence": table_group(self.table),
        }
        return tree(groups, {"label": self.label, "notes": "\n".join(self._notes())})

    def _rows(self) -> pd.DataFrame:
        return shown(self.table)

    def _notes(self) -> list[str]:
        return [*evidence_notes(self.evidences), *self.notes]


@dataclass(frozen=True, repr=False, eq=False)
class BayesFactor(Ratio):
    """p(y | model1)/p(y | model0): `.value`, `.log_value`, its error `.se`, and `.label`."""

    def _heading(self) -> str:
        error = f" ± {self.se:.2g}" * (self.se >= 5e-5)
        return (
            f"Bayes factor {show_factor(self.log_value)} (log {self.log_value:.4f}{error}): "
            f"{self.label}"
        )


def evidence_table(evidences: Mapping[Any, Evidence]) -> pd.DataFrame:
    rows = [(found.log_value, found.se, found.method) for found in evidences.values()]
    index = pd.Index([*evidences], name="model", tupleize_cols=False)
    return pd.DataFrame(rows, index, ["log_evidence", "se", "method"])


def shown(table: pd.DataFrame) -> pd.DataFrame:
    texts = {"log_evidence": table["log_evidence"].map(show_log), "se": table["se"].map(show_error)}
    return table.assign(**texts).rename_axis(None)


def evidence_notes(evidences: Mapping[Any, Evidence]) -> list[str]:
    pairs = evidences.items()
    doubts = [f"{name} is not reliable: {p}." for name, found in pairs for p in found.problems]
    return [*doubts, *dict.fromkeys(note for _, found in pairs for note in found.notes)]


def _evidences(
    models: Mapping[Any, Any], method: str, draws: int | None, seed: Any
) -> tuple[dict[Any, Evidence], tuple[str, ...]]:
    one_of(method, METHODS, "method")
    effort, densities = effort_of(draws, seed), {k: density_of(m) for k, m in models.items()}
    require_comparable(models, densities)
    found = {name: integral_of(models[name], densities[name], method, effort) for name in models}
    return found, (CANCELLED,) * any(density.improper for density in densities.values())


def bayes_factor(
    model1: Any, model0: Any, method: str = "auto", *, draws: int | None = None, seed: Any = None
) -> BayesFactor:
    """How much better `model1` predicted the data than `model0`: p(y | model1)/p(y | model0).

    The models must be of the same data. A parameter that only one has needs a stated, proper
    prior; one that both have may keep a default or an improper prior. `method`, `draws` and
    `seed` are those of `evidence`. `.plot()` shows how the answer depends on the prior's width.
    """
    found, notes = _evidences({"model1": model1, "model0": model0}, method, draws, seed)
    warn_if_unreliable(*found.values())
    again = {"method": method, "draws": draws, "seed": seed}
    return BayesFactor(found, notes, WidthCurve.between(bayes_factor, model1, model0, again))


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
        return self.table["probability"]

    @property
    def best(self) -> Any:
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
    models: Any,
    prior: Any = None,
    method: str = "auto",
    *,
    draws: int | None = None,
    seed: Any = None,
) -> ModelProbabilities:
    """P(model | y) ∝ P(model) p(y | model), if one of these models is the true one.

    Args:
        models: A dict of templates or `pm.Model`s by name, or a list. Each pair must meet the
            conditions of `bayes_factor`.
        prior: The models' probabilities or weights, as a dict or in order. Equal by default.
        method, draws, seed: As in `evidence`.
    """
    if isinstance(models, list | tuple):
        models = {f"model{index}": model for index, model in enumerate(models)}
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ModelError("models must be a dict or a list of two or more models.")
    chances = _model_prior(prior, [*models])
    found, notes = _evidences(models, method, draws, seed)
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
