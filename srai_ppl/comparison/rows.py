"""From finished runs to a comparison's rows: a verdict, its evidence, and a sentence on why."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.comparison.alignment import aligned, patterns_of
from srai_ppl.comparison.confidence import analytic_intervals, bootstrap_intervals
from srai_ppl.comparison.runs import Run, is_finished
from srai_ppl.comparison.verdict import SHIFT_TO_SEE, Sample, differences, unconverged
from srai_ppl.errors import DataError
from srai_ppl.results.columns import Columns, Names, Transform, flatten, transformed
from srai_ppl.results.summary import describe


@dataclass
class Row:
    """One method's line of the table. `errors` has a line for each variable."""

    verdict: str | None = None
    worst: str | None = None
    mean_error: float = np.nan
    sd_ratio: float = np.nan
    ess_bulk: float = np.nan
    r_hat: float = np.nan
    detectable: float = np.nan
    message: str = ""
    slowest: str | None = None
    errors: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True)
class Judge:
    """What is compared, and at what level the intervals are given."""

    var_names: Names
    transform: Transform
    prob: float

    def sample(self, run: Run, columns: Columns | None = None) -> Sample:
        columns = columns or flatten(run.posterior, self.var_names, self.transform)
        return Sample(columns, float(run.attrs.get("weights_ess", np.inf)))

    def rows(self, runs: Sequence[Run], reference: Run | None) -> dict[str, Row]:
        """A row for each run. On the way each run gets its `draws` and `intervals`."""
        drawn = [run for run in runs if not run.frequentist and not run.failure]
        drawn.sort(key=lambda run: run is not reference)
        patterns = patterns_of(run.posterior for run in drawn)
        for run in drawn:
            posterior = run.attempt(partial(aligned, run.posterior, patterns))
            if posterior is not None and is_finished(run.method) and run.tree is not run.method:
                run.tree = xr.DataTree.from_dict({"posterior": posterior})
            run.draws = posterior
        drawn = [run for run in drawn if not run.failure]
        rows = self._bayesian_rows(drawn, reference) if drawn and reference else {}
        labels = list(drawn[0].intervals.index) if drawn else None
        for run in runs:
            if run.frequentist and not run.failure:
                run.attempt(partial(self._frequentist_intervals, run, labels))
            if run.failure:
                run.draws, run.intervals = None, pd.DataFrame()
                rows[run.name] = Row("failed", message=run.failure)
        return {run.name: rows.get(run.name, Row()) for run in runs}

    def _bayesian_rows(self, drawn: Sequence[Run], reference: Run) -> dict[str, Row]:
        # A mistake in var_names or transform shows in the first run, and is the caller's to see.
        first, *others = drawn
        first.draws = transformed(first.draws, self.transform)
        base = self.sample(first, flatten(first.draws, self.var_names))
        first.intervals = self._credible_intervals(base.columns)
        rows, moved, still = {}, set[str](), set[str]()
        for run in others:
            if sample := run.attempt(partial(self._shared_sample, run, base.columns)):
                fixed = _fixed_in_both(sample.columns, base.columns)
                moved |= set(sample.columns.labels) - fixed
                still |= fixed
                rows[run.name] = _converged_row(sample, fixed)
                if first is reference:
                    _hold_against(rows[run.name], run, sample, reference, base, fixed)
        # A constant is the model's doing, and no sign of a stuck chain, if another method has it.
        rows[first.name] = _converged_row(base, set(base.columns.labels) - (moved - still))
        for row in rows.values():
            if first is not reference:
                row.verdict, row.message = "inconclusive", "The reference failed."
        if first is reference and rows[first.name].verdict == "agrees":
            rows[first.name].mean_error, rows[first.name].sd_ratio = 0.0, 1.0
        return rows

    def _shared_sample(self, run: Run, base: Columns) -> Sample:
        run.draws = transformed(run.draws, self.transform)
        variables = list(dict.fromkeys(base.variables))
        missing = [name for name in variables if name not in run.draws]
        if missing == variables:
            raise DataError(
                f"The draws hold {', '.join(map(str, run.draws))}, "
                f"but none of {', '.join(variables)}."
            )
        if missing:
            run.notes.append(f"Not in these draws, and so not compared: {', '.join(missing)}.")
        columns = flatten(run.draws, [name for name in variables if name not in missing])
        pairs = zip(base.labels, base.variables, strict=True)
        columns = columns.take(
            [columns.place[label] for label, name in pairs if name not in missing]
        )
        run.intervals = self._credible_intervals(columns)
        return self.sample(run, columns)

    def _credible_intervals(self, columns: Columns) -> pd.DataFrame:
        return describe(columns, prob=self.prob).assign(kind="credible (equal-tailed)")

    def _frequentist_intervals(self, run: Run, labels: list[str] | None) -> None:
        assert run.tree is not None
        var_names = self.var_names if labels is None else None
        resampled = run.method == "bootstrap"
        draws = run.tree["bootstrap" if resampled else "sampling"].to_dataset()
        run.draws = transformed(draws, self.transform)
        intervals = bootstrap_intervals if resampled else analytic_intervals
        table = intervals(run.tree, var_names, self.transform, self.prob)
        run.intervals = table.loc[
            [label for label in labels or table.index if label in table.index]
        ]


def _fixed_in_both(ours: Columns, theirs: Columns) -> set[str]:
    return {
        label
        for label in np.array(ours.labels)[ours.constant].tolist()
        if theirs.constant[theirs.place[label]]
        and np.isclose(ours[label][0, 0], theirs[label][0, 0], rtol=1e-12, atol=0)
    }


def _converged_row(sample: Sample, fixed: set[str]) -> Row:
    """A row that agrees if the sample has converged. Nothing has been compared yet."""
    table = sample.judged(fixed)
    row = Row("agrees", ess_bulk=table["ess_bulk"].min(), r_hat=table["r_hat"].max())
    row.slowest = str(table["ess_bulk"].idxmin())
    if problem := unconverged(table):
        row.verdict, row.worst, row.message = (
            "inconclusive",
            problem[0],
            f"Not converged: {problem[1]}.",
        )
    return row


def _hold_against(
    row: Row, run: Run, sample: Sample, reference: Run, base: Sample, fixed: set[str]
) -> None:
    labels = sample.columns.labels
    doubt = unconverged(base.judged(fixed, labels))
    ours, theirs = run.intervals, reference.intervals.loc[labels]
    errors = differences(sample, base)
    errors.insert(0, "mean_error", (ours["mean"] - theirs["mean"]) / theirs["sd"])
    errors.insert(1, "sd_ratio", ours["sd"] / theirs["sd"])
    if not errors.index.isin(fixed).all():
        errors = errors[~errors.index.isin(fixed)]
    faulty = errors[errors["fault"] != ""]
    row.errors, row.detectable = errors, errors["detectable"].max()
    row.worst = row.worst or str((faulty if len(faulty) else errors)["z"].idxmax())
    row.mean_error = abs(errors["mean_error"].get(row.worst, np.nan))
    row.sd_ratio = errors["sd_ratio"].get(row.worst, np.nan)
    if row.verdict == "inconclusive" or doubt:
        row.errors, row.detectable = errors.assign(fault=""), np.nan
        if doubt and row.verdict != "inconclusive":
            row.verdict, row.message = (
                "inconclusive",
                f"The reference has not converged: {doubt[1]}.",
            )
    elif len(faulty):
        row.verdict = "differs"
        row.message = _difference(row.worst, ours, theirs, errors)
    elif row.detectable > SHIFT_TO_SEE:
        row.verdict = "inconclusive"
        row.message = f"Too few draws: a shift of {row.detectable:.2f} sd could have gone unseen."


def _difference(worst: str, ours: pd.DataFrame, theirs: pd.DataFrame, errors: pd.DataFrame) -> str:
    """What is wrong with the worst variable, in its own units."""
    error, ratio, fault = errors.loc[worst, ["mean_error", "sd_ratio", "fault"]]
    faults = []
    if abs(error) >= 0.1:
        faults.append(f"{abs(error):.2g} sd too {'high' if error > 0 else 'low'}")
    if ratio >= 2:
        faults.append(f"{ratio:.2g} times as wide as it should be")
    elif abs(ratio - 1) >= 0.1:
        faults.append(f"{abs(ratio - 1):.0%} too {'wide' if ratio > 1 else 'narrow'}")
    wrong = f"is {' and '.join(faults)}" if faults else f"differs in its {fault}"
    sd = theirs.loc[worst, "sd"]
    found, right = (
        f"{in_units(table.loc[worst, 'lower'], sd)} to {in_units(table.loc[worst, 'upper'], sd)}"
        for table in (ours, theirs)
    )
    count = int((errors["fault"] != "").sum())
    others = f" In all, {count} of {len(errors)} variables differ." if count > 1 else ""
    return f"{worst} {wrong}: its interval is {found}, and the reference's {right}.{others}"


def in_units(value: float, sd: float) -> str:
    """`value` with the digits that matter beside a standard deviation of `sd`."""
    if not (0 < sd < np.inf and np.isfinite(value)):
        return f"{value:.4g}"
    decimals = 1 - int(np.floor(np.log10(sd)))
    if decimals <= 6 and abs(value) < 1e9:
        return f"{value:z,.{max(decimals, 0)}f}"
    return f"{value:.{max(1, decimals + int(np.log10(max(abs(value), sd))))}e}"
