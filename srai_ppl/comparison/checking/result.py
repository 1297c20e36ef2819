"""What `check` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.errors import NotApplicable
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import table_group, tree

FALSE_ALARM_RATE = 0.001
COLUMNS = {
    "exact": "density_error",
    "posterior": "p_posterior",
    "proposal": "p_proposal",
    "joint": "p_joint",
    "draws": "p_draws",
}


@dataclass(frozen=True)
class Finding:
    """`value` is a p-value, or the error that an exact test measured."""

    value: float
    fault: str | None = None


@dataclass
class Report:
    """What the tests of one block found, and why the others didn't apply."""

    findings: dict[str, Finding] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    cause: str = ""  # of a fault, if one is known beyond what the tests say
    error: str = ""

    def run(self, name: str, test: Callable[..., Finding], *arguments: Any) -> None:
        try:
            self.findings[name] = test(*arguments)
        except NotApplicable as reason:
            self.skipped[name] = str(reason)

    @property
    def hint(self) -> str:
        """From the test that can say the most."""
        order = ("exact", "proposal", "posterior", "joint", "draws")
        faults = [self.findings[name].fault for name in order if name in self.findings]
        return f"{next(filter(None, faults), self.error)} {self.cause}".strip()

    def row(self) -> dict[str, Any]:
        verdict = "failed" if self.hint else "passed" if self.findings else "untested"
        values = {
            column: self.findings[name].value if name in self.findings else np.nan
            for name, column in COLUMNS.items()
        }
        return {"verdict": verdict, **values, "hint": self.hint}


@dataclass(frozen=True, repr=False)
class Check(Displayed):
    """`table` has a row for each block: its `verdict`, each test's result, and a `hint`.

    A sampler that is tested whole has the one row `sampler`, and finished draws the row `draws`.
    A test that did not apply has NaN there, and its reason in `skipped[block][test]`.
    """

    table: pd.DataFrame
    skipped: dict[str, dict[str, str]]
    false_alarm_rate: float = FALSE_ALARM_RATE

    @classmethod
    def of(cls, reports: Mapping[str, Report]) -> "Check":
        rows = [report.row() for report in reports.values()]
        skipped = {name: report.skipped for name, report in reports.items()}
        return cls(pd.DataFrame(rows, pd.Index(list(reports), name="block")), skipped)

    @property
    def passed(self) -> bool:
        """Whether every block was tested, and none is faulty."""
        return not self.failed and not self.untested

    @property
    def failed(self) -> list[str]:
        """The faulty blocks. A block of several variables is named as "a, b"."""
        return list(self.table.index[self.table["verdict"] == "failed"])

    @property
    def untested(self) -> list[str]:
        return list(self.table.index[self.table["verdict"] == "untested"])

    def __bool__(self) -> bool:
        return self.passed

    @property
    def idata(self) -> xr.DataTree:
        group = table_group(self.table[[*COLUMNS.values(), "verdict", "hint"]])
        return tree({"check": group}, {"false_alarm_rate": self.false_alarm_rate})

    def _heading(self) -> str:
        if self.failed:
            return f"Check FAILED: {'; '.join(self.failed)}"
        if self.untested:
            return f"Check not passed: could not test {'; '.join(self.untested)}"
        if self.table["p_draws"].notna().any():
            return "Check passed: the draws were not found to differ from the posterior"
        return "Check passed: no block was found to change the posterior"

    def _rows(self) -> pd.DataFrame:
        shown = self.table[list(COLUMNS.values())].dropna(axis=1, how="all")
        shown = shown.map(lambda value: f"{value:.2g}" if pd.notna(value) else "-")
        return self.table[["verdict"]].join(shown).rename_axis(None)

    def _notes(self) -> list[str]:
        notes = [f"{block}: {hint}" for block, hint in self.table["hint"].items() if hint]
        blocks: dict[tuple[str, str], list[str]] = {}
        for block, reasons in self.skipped.items():
            for pair in reasons.items():
                blocks.setdefault(pair, []).append(block)
        notes += [
            f"No {test} test of {'; '.join(names)}: {reason}."
            for (test, reason), names in blocks.items()
        ]
        rate = f"{1 / self.false_alarm_rate:,.0f}"
        return [*notes, f"False alarms: a right sampler fails about 1 check in {rate}, or fewer."]
