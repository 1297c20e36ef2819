"""A comparison as tables and text, and the choice of which variables to show."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.comparison.rows import Row, in_units
from srai_ppl.comparison.runs import Run
from srai_ppl.results.display import Displayed, printable

FORMATS = {
    "mean_error": "{:.2f}",
    "sd_ratio": "{:.2f}",
    "correlation_error": "{:z.2f}",
    "log_density_error": "{:z.2f}",
    "ess_bulk": "{:,.0f}",
    "r_hat": "{:.3f}",
    "seconds": "{:.3f}",
    "compile_seconds": "{:.1f}",
    "ess_per_second": "{:,.0f}",
}
PRINTED_VARIABLES = 12


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Displayed):
    """Several fits of one model, each held against the one called `reference`.

    `runs` and `rows` include the reference even when it wasn't among the `methods`.
    """

    model: Any
    methods: tuple[str, ...]
    reference: str | None
    prob: float
    runs: Mapping[str, Run]
    rows: Mapping[str, Row]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each method.

        `mean_error` (in reference sds) and `sd_ratio` belong to the variable `worst`, and
        `correlation_error` to `worst_pair`. `log_density_error` is the shift in the log density's
        mean, in its sds. `ess_bulk` is the least and `r_hat` the largest over all variables.
        `detectable` is the smallest shift that would have been seen, and `speed_rank` orders the
        methods that agree.
        """
        table = self.figures(self.methods).fillna({"worst": ""})
        speeds = table["ess_per_second"].where(table["verdict"] == "agrees")
        table.insert(
            table.columns.size - 1, "speed_rank", speeds.rank(ascending=False, method="min")
        )
        return table

    @property
    def fits(self) -> dict[str, xr.DataTree]:
        """The DataTree of each method that gave one."""
        return {name: tree for name in self.methods if (tree := self.runs[name].tree) is not None}

    @property
    def differing(self) -> list[str]:
        """The names of the methods that differ from the reference."""
        return [name for name, row in self.rows.items() if row.verdict == "differs"]

    @property
    def reference_fit(self) -> xr.DataTree | None:
        return None if self.reference is None else self.runs[self.reference].tree

    @cached_property
    def errors(self) -> pd.DataFrame:
        """By method and variable: `mean_error` (signed), `sd_ratio`, `z`, `fault`, `detectable`."""
        return _stacked({name: row.errors for name, row in self.rows.items()})

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """By variable and method: `estimate, sd, lower, upper`, and the interval's `kind`."""
        table = _stacked({name: run.intervals for name, run in self.runs.items()})
        if len(table):
            table["kind"] = f"{100 * self.prob:g}% " + table["kind"]
        order = pd.factorize(table.index.get_level_values("variable"))[0].argsort(kind="stable")
        return table.rename(columns={"mean": "estimate"}).swaplevel().iloc[order]

    @property
    def idata(self) -> xr.DataTree:
        """The table as the group `comparison`, and each method's tree under `fits`."""
        table = self.table.fillna({"verdict": ""})
        fits = {f"fit_{place}": fit.copy() for place, fit in enumerate(self.fits.values())}
        for name, fit in zip(self.fits, fits.values(), strict=True):
            fit.attrs = {**fit.attrs, "name": name}
        groups = {
            "comparison": xr.DataTree(xr.Dataset.from_dataframe(table)),
            "fits": xr.DataTree(children=fits),
        }
        attrs = {"reference": self.reference or "", "verdict": self.sentence}
        return xr.DataTree(xr.Dataset(attrs=attrs), children=groups)

    @property
    def sentence(self) -> str:
        """The verdict in a sentence."""
        clauses = []
        for verdict, one, many in (
            ("agrees", "agrees with the reference", "agree with the reference"),
            ("differs", "differs", "differ"),
            ("inconclusive", "is inconclusive", "are inconclusive"),
            ("failed", "failed", "failed"),
        ):
            names = [name for name, row in self.rows.items() if row.verdict == verdict]
            if names := [name for name in names if name != self.reference or verdict == "failed"]:
                clauses.append(f"{listed(names)} {one if len(names) == 1 else many}")
                if verdict == "differs":
                    worst = list(dict.fromkeys(self.rows[name].culprit for name in names))
                    worst.sort(key=lambda culprit: culprit.startswith("the "))  # variables first
                    against = " from the reference" if len(clauses) == 1 else ""
                    clauses[-1] += f"{against}, most in {listed(worst)}"
        return "; ".join(clauses) + "." if clauses else "No posterior is held against another."

    def figures(self, names: Sequence[str]) -> pd.DataFrame:
        """The table's figures for these runs."""
        lines = []
        for run, row in ((self.runs[name], self.rows[name]) for name in names):
            pair = row.pair
            lines.append(
                {
                    "verdict": row.verdict,
                    "worst": row.worst,
                    "mean_error": row.mean_error,
                    "sd_ratio": row.sd_ratio,
                    "worst_pair": str(pair or ""),
                    "correlation_error": pair.correlation - pair.reference if pair else np.nan,
                    "log_density_error": row.log_density_error,
                    "ess_bulk": row.ess_bulk,
                    "r_hat": row.r_hat,
                    "seconds": run.seconds,
                    "compile_seconds": float(run.attrs.get("compile_seconds", np.nan)),
                    "ess_per_second": row.ess_bulk / run.seconds if run.seconds > 0 else np.nan,
                    "detectable": row.detectable,
                    "divergences": run.divergences,
                    "message": row.message,
                }
            )
        table = pd.DataFrame(lines, pd.Index(names, name="method"), dtype=object)
        return table.astype(dict.fromkeys([*FORMATS, "detectable", "divergences"], float))

    def as_shown(self, names: Sequence[str]) -> pd.DataFrame:
        """The figures as text. `worst` is a pair or the log density, if no variable differs."""
        table = as_text(self.figures(names), {**FORMATS, "detectable": "{:.2f}"})
        for name in set(self.differing) & set(names):
            if (row := self.rows[name]).culprit != row.worst:
                table.loc[name, ["worst", "mean_error", "sd_ratio"]] = row.culprit, "", ""
        return table

    def remarks(self) -> list[tuple[str, str]]:
        """Whatever there is to say about each method beyond its figures, the reference included."""
        remarks, heard = [], set[str]()
        for name, run in self.runs.items():
            # A caution about the model comes with every fit, and is worth saying once.
            said = [self.rows[name].message, *run.notes]
            said += [caution for caution in run.cautions if caution not in heard]
            heard.update(run.cautions)
            if run.divergences > 0:
                said.append(f"{run.divergences:,.0f} of its transitions diverged.")
            sentences = re.split(r"(?<=\.) ", " ".join(filter(None, said)))
            if text := " ".join(dict.fromkeys(sentences)):
                remarks.append((name, text))
        return remarks

    @cached_property
    def moments(self) -> pd.DataFrame:
        """By variable, the first method's `mean` and the largest `sd`."""
        table = self.intervals.reindex(columns=["estimate", "sd"])
        return table.groupby("variable", sort=False).agg(
            mean=("estimate", "first"), sd=("sd", "max")
        )

    def featured(self, limit: int) -> list[str]:
        """The labels most worth showing: each method's worst, then the smallest variables'."""
        errors = self.errors["z"].groupby("variable").max() if len(self.errors) else pd.Series()
        rows = sorted(self.rows.values(), key=lambda row: row.verdict != "differs")
        worst = [row.worst for row in rows if row.worst and row.verdict != "agrees"]
        return main_and_worst(self.moments, errors, worst, limit)

    def side_by_side(self) -> pd.DataFrame | None:
        """The main variables' intervals as text, if `mle` or `bootstrap` gave any."""
        if not any(run.frequentist and len(run.intervals) for run in self.runs.values()):
            return None
        table = self.intervals
        table = table[table.index.isin(self.featured(PRINTED_VARIABLES), level="variable")]
        table = table[table.index.isin(self.methods, level="method")]
        sds = table["sd"].groupby("variable", sort=False).transform("min") / 3
        return table.assign(
            **{key: list(map(in_units, table[key], sds)) for key in table.columns[:-1]}
        )

    def _heading(self) -> str:
        return self.sentence + (f"\nThe reference is {self.reference}." if self.reference else "")

    def _rows(self) -> pd.DataFrame:
        shown = [key for key in FORMATS if key not in ("correlation_error", "log_density_error")]
        return self.as_shown(self.methods)[["verdict", "worst", *shown]].rename_axis(None)

    def _notes(self) -> list[str]:
        notes = [f"{name}: {text}" for name, text in self.remarks()]
        agreeing = self.table[self.table["verdict"] == "agrees"]
        if np.isfinite(seen := agreeing["detectable"].max()):
            notes.append(f"Where a method agrees, a shift of {seen:.2f} sd would have been seen.")
        if len(ranked := agreeing["speed_rank"].dropna().sort_values()) > 1:
            notes.append(f"Fastest first, of those that agree: {', '.join(ranked.index)}.")
        return notes

    def __repr__(self) -> str:
        table = self.side_by_side()
        return super().__repr__() + ("" if table is None else printable(f"\n\n{table.to_string()}"))

    def _repr_html_(self) -> str:
        table = self.side_by_side()
        return super()._repr_html_() + ("" if table is None else table.to_html(border=0))


def varying(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `mean` and `sd` without constants, such as a correlation matrix's diagonal."""
    fixed = table["sd"] <= 1e-14 * table["mean"].abs()
    return table if fixed.all() else table[~fixed]


def distinct(table: pd.DataFrame, labels: Iterable[str]) -> Iterator[str]:
    """The labels without repeats. A symmetric matrix's `[b, a]` repeats its `[a, b]`."""
    seen: dict[tuple[str, ...], list[np.ndarray]] = {}
    for label in labels:
        figures = table.loc[label, ["mean", "sd"]].to_numpy(float)
        alike = seen.setdefault(tuple(sorted(re.split(r"[][]|, ", label))), [])
        if not any(np.allclose(figures, other, 1e-9, 0, equal_nan=True) for other in alike):
            alike.append(figures)
            yield label


def main_and_worst(
    table: pd.DataFrame, badness: pd.Series, worst: Sequence[str], limit: int
) -> list[str]:
    """At most `limit` labels: the `worst`, then those of the variables with the fewest elements.

    A variable too large to show whole gives its elements in order of `badness`. `table` has each
    label's `mean` and `sd`, by which constants and repeats are left out.
    """
    variables = pd.Series([label.partition("[")[0] for label in table.index], dtype=object)
    sizes = variables.map(variables.value_counts()).to_numpy()
    order = np.lexsort(
        (np.where(sizes > limit, -badness.reindex(table.index).astype(float), 0), sizes)
    )
    ranked = table.index[order].intersection(varying(table).index, sort=False)
    return list(islice(distinct(table, [*worst, *ranked]), limit))


def as_text(table: pd.DataFrame, formats: Mapping[str, str]) -> pd.DataFrame:
    """The table with its numbers in `formats`, and blanks for what is missing."""
    text = {key: table[key].map(form.format) for key, form in formats.items()}
    return table.assign(**text).astype(object).where(table.notna(), "")


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    filled = {name: table for name, table in tables.items() if len(table)}
    if not filled:
        return pd.DataFrame(index=pd.MultiIndex.from_arrays([[], []], names=["method", "variable"]))
    return pd.concat(filled, names=["method", "variable"])
