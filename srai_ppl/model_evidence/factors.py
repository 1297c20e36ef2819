"""Ratios of two evidences, and the Bayes factor between two models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import xarray as xr

from srai_ppl.data.values import one_of
from srai_ppl.execution.seeds import Seed
from srai_ppl.inference.engines import Model
from srai_ppl.inference.recognition import without_bambi
from srai_ppl.model_evidence import plots
from srai_ppl.model_evidence.comparable import require_comparable
from srai_ppl.model_evidence.estimators import METHODS, warn_if_unreliable
from srai_ppl.model_evidence.results import (
    Evidence,
    evidence_notes,
    exponential,
    show_error,
    show_log,
)
from srai_ppl.model_evidence.scale import in_words, show_factor
from srai_ppl.model_evidence.shared_defaults import with_shared_defaults
from srai_ppl.model_evidence.verb import density_to_integrate, effort_of, integral_of
from srai_ppl.model_evidence.widths import WidthCurve
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import dataset, table_group, tree

CANCELLED = "Both sides share an improper prior, so only differences of log_evidence have meaning."


@dataclass(frozen=True, repr=False, eq=False)
class Ratio(Displayed):
    """Two evidences by name, the numerator first."""

    evidences: Mapping[str, Evidence]
    notes: tuple[str, ...]
    _curve: WidthCurve = field(compare=False)

    @property
    def log_value(self) -> float:
        """The natural logarithm of `value`."""
        above, below = self.evidences.values()
        return above.log_value - below.log_value

    @property
    def value(self) -> float:
        """The ratio of the two evidences."""
        return exponential(self.log_value)

    @property
    def se(self) -> float:
        """The error of `log_value`."""
        return math.hypot(*(found.se for found in self.evidences.values()))

    @property
    def reliable(self) -> bool:
        """Whether both evidences are."""
        return all(found.reliable for found in self.evidences.values())

    @property
    def label(self) -> str:
        """The factor in words, on Kass and Raftery's scale with steps at 3, 20 and 150."""
        if not self.reliable:
            return "unreliable"
        size = abs(self.log_value)
        if size <= 2 * self.se or size < 1e-9:
            return "no evidence either way"
        return in_words(size, [*self.evidences][self.log_value < 0])

    @property
    def table(self) -> pd.DataFrame:
        """Each side's `log_evidence`, `se` and `method`."""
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
        error = f" ± {self.se:.2g}" if self.se >= 5e-5 else ""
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


def comparable_evidences(
    models: Mapping[Any, Any], method: str, draws: int | None, seed: Seed
) -> tuple[dict[Any, Evidence], tuple[str, ...]]:
    one_of(method, METHODS, "method")
    models, effort = {k: without_bambi(m) for k, m in models.items()}, effort_of(draws, seed)
    densities = {name: density_to_integrate(model, method) for name, model in models.items()}
    require_comparable(models, densities)
    changed = with_shared_defaults(models)
    models, densities = (
        {**models, **changed},
        densities | {k: m.density for k, m in changed.items()},
    )
    found = {name: integral_of(models[name], densities[name], method, effort) for name in models}
    is_improper = any(density.improper for density in densities.values())
    return found, (CANCELLED,) if is_improper else ()


def bayes_factor(
    model1: Model,
    model0: Model,
    method: str = "auto",
    *,
    draws: int | None = None,
    seed: Seed = None,
) -> BayesFactor:
    """How much better `model1` predicted the data than `model0`: p(y | model1)/p(y | model0).

    The models must be of the same data. A parameter that only one has needs a stated, proper
    prior; one that both have may keep a default or an improper prior. Two regressions then take
    the same default, from the model in which it is wider.

    Args:
        model1: A template or a `pm.Model`.
        model0: The one to hold it against.
        method: As in `evidence`.
        draws: As in `evidence`.
        seed: The same seed gives the same answer.

    Returns:
        A result with `.value`, `.log_value` and `.se`. Its `.plot()` shows how the answer depends
        on the prior's width.

    Examples:
        >>> import srai_ppl as sp
        >>> coin = sp.Conjugate(7, "binomial", trials=10, prior=sp.Prior("Beta", alpha=1, beta=1))
        >>> fair = coin.with_prior(sp.Prior("Beta", alpha=50, beta=50))
        >>> print(f"{sp.bayes_factor(coin, fair).value:.2f}")
        0.76
    """
    found, notes = comparable_evidences({"model1": model1, "model0": model0}, method, draws, seed)
    warn_if_unreliable(*found.values())
    again = {"method": method, "draws": draws, "seed": seed}
    return BayesFactor(found, notes, WidthCurve.between(bayes_factor, model1, model0, again))
