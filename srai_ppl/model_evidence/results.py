"""The evidence of one model, by one method or by several."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import logsumexp

from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import dataset, table_group, tree


def exponential(log_value: float) -> float:
    """e^x, which may be infinite."""
    with np.errstate(over="ignore"):
        return float(np.exp(log_value))


def show_log(value: float) -> str:
    """A log evidence matters to its decimals, however large it is."""
    return f"{value:z.4f}"


def show_error(se: float) -> str:
    return "unknown" if math.isnan(se) else f"{se:.2g}"


@dataclass(frozen=True, repr=False, eq=False)
class Evidence(Displayed):
    """The marginal likelihood p(y) = ∫ p(y | θ) p(θ) dθ.

    Attributes:
        log_value: Its natural logarithm, with every constant.
        se: The error of `log_value`: a Monte Carlo standard error, or a bound for quadrature. It is
            0 for a closed form, NaN for Laplace's approximation, and infinite if not `reliable`.
        method: The method that ran.
        problems: Why the value can't be trusted, if it can't.
        diagnostics: Such as the number of draws, and the weights' effective size and Pareto k.
    """

    log_value: float
    se: float
    method: str
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    log_weights: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "log_value", float(self.log_value))
        object.__setattr__(self, "se", math.inf if self.problems else float(self.se))

    @property
    def value(self) -> float:
        """The evidence itself, which rounds to 0 for all but small data sets."""
        return exponential(self.log_value)

    @property
    def reliable(self) -> bool:
        """Whether there are no `problems`."""
        return not self.problems

    def over(self, log_mass: float, se: float = 0.0) -> "Evidence":
        """The evidence when the prior that was integrated had this mass instead of 1."""
        weights = None if self.log_weights is None else self.log_weights - log_mass
        error = math.hypot(self.se, se)
        return replace(self, log_value=self.log_value - log_mass, se=error, log_weights=weights)

    @classmethod
    def total(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """The sum of integrals over separate regions. A negligible one may be unreliable."""
        if len(parts) == 1:
            return parts[0]
        logs = np.array([part.log_value for part in parts])
        total = float(logsumexp(logs))
        shares = zip(parts, np.exp(logs - total), strict=True)
        counted = [(part, share) for part, share in shares if not share < 1e-9]
        se = math.hypot(*(part.se * share for part, share in counted))
        problems = tuple(problem for part, _ in counted for problem in part.problems)
        return cls(total, se, parts[int(logs.argmax())].method, problems)

    @property
    def idata(self) -> xr.DataTree:
        numbers = {"log_value": self.log_value, "se": self.se, **self.diagnostics}
        groups = {"evidence": dataset(numbers, sampled=False)}
        if self.log_weights is not None:
            groups["importance"] = dataset({"log_weight": self.log_weights[None]})
        attrs = {"method": self.method, "reliable": int(self.reliable)}
        return tree(groups, attrs | {"notes": "\n".join(self._notes())})

    def _summary(self) -> pd.DataFrame:
        return self._rows()

    def _heading(self) -> str:
        return "Evidence (marginal likelihood)"

    def _rows(self) -> pd.DataFrame:
        row = {"log_value": show_log(self.log_value), "se": show_error(self.se), **self.diagnostics}
        return pd.DataFrame(row, index=[self.method])

    def _notes(self) -> list[str]:
        return [*(f"Not reliable: {problem}." for problem in self.problems), *self.notes]


@dataclass(frozen=True, repr=False, eq=False)
class EvidenceTable(Displayed):
    """One model's evidence by several methods. `result["bridge"]` is that method's `Evidence`."""

    results: Mapping[str, Evidence]
    refusals: Mapping[str, str]  # why each of the other methods doesn't apply

    def __getitem__(self, method: str) -> Evidence:
        return self.results[method]

    @property
    def best(self) -> Evidence:
        """The result with the smallest known error."""
        return min(self.results.values(), key=lambda found: np.nan_to_num(found.se, nan=1e300))

    @property
    def table(self) -> pd.DataFrame:
        """By method: `log_value`, `se`, its `difference` from the best, and `reliable`."""
        rows = {
            name: (found.log_value, found.se, found.log_value - self.best.log_value, found.reliable)
            for name, found in self.results.items()
        }
        columns = ["log_value", "se", "difference", "reliable"]
        return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("method")

    @property
    def idata(self) -> xr.DataTree:
        return tree({"evidence": table_group(self.table)}, {"notes": "\n".join(self._notes())})

    def _heading(self) -> str:
        return "Evidence (marginal likelihood) by each method"

    def _rows(self) -> pd.DataFrame:
        shown: dict[str, Any] = {"log_value": show_log, "se": show_error, "difference": show_log}
        table = self.table.rename_axis(None)
        return table.assign(**{name: table[name].map(show) for name, show in shown.items()})

    def _notes(self) -> list[str]:
        refusals = [f"{name} does not apply: {why}." for name, why in self.refusals.items()]
        return [*_doubts(self.results), *refusals, *self.best.notes]


def evidence_notes(evidences: Mapping[Any, Evidence]) -> list[str]:
    """What to print under a table of several evidences."""
    notes = dict.fromkeys(note for found in evidences.values() for note in found.notes)
    return [*_doubts(evidences), *notes]


def _doubts(evidences: Mapping[Any, Evidence]) -> list[str]:
    pairs = evidences.items()
    return [f"{name} is not reliable: {why}." for name, found in pairs for why in found.problems]
