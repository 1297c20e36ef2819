"""From finished runs to a comparison's rows: line the draws up, and judge each run."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.comparison.alignment import aligned, patterns_of
from srai_ppl.comparison.confidence import analytic_intervals, bootstrap_intervals
from srai_ppl.comparison.derived import log_densities, stand_in, with_deterministics
from srai_ppl.comparison.rows import Row, converged_row, hold_against
from srai_ppl.comparison.runs import Run, is_finished
from srai_ppl.comparison.verdict import Sample, unconverged
from srai_ppl.densities.base import Density
from srai_ppl.errors import DataError
from srai_ppl.inference.convergence import why_stuck
from srai_ppl.results.columns import Columns, Names, Transform, flatten, transformed
from srai_ppl.results.summary import describe


@dataclass(frozen=True)
class Judge:
    """The model's density if there is one, what is compared, and the level of the intervals."""

    density: Density | None
    var_names: Names
    transform: Transform
    prob: float

    @property
    def is_selective(self) -> bool:
        """Whether the user chose what to compare, which leaves the log density out."""
        return bool(self.var_names) or self.transform is not None

    def flaw(self, run: Run) -> str:
        """What makes an engine's run unfit to be the reference, if anything does."""
        if is_finished(run.method):
            return ""
        if run.failure:
            return f"failed ({run.failure.rstrip('.')})"
        sample = _sample(run, flatten(run.posterior, self.var_names, self.transform))
        if problem := unconverged(sample.judged(set(sample.columns.labels))):
            return f"did not converge: {problem[1]}"
        return "" if run.attrs.get("converged", True) else "did not pass its own checks"

    def rows(self, runs: Sequence[Run], reference: Run | None) -> dict[str, Row]:
        """A row for each run. On the way each run gets its `draws` and `intervals`."""
        drawn = [run for run in runs if not run.frequentist and not run.failure]
        drawn.sort(key=lambda run: run is not reference)
        posteriors = [run.posterior for run in drawn]
        if self.density and drawn and is_finished(drawn[0].method):
            posteriors.insert(0, stand_in(self.density))
        patterns = patterns_of(posteriors)
        for run in drawn:
            run.attempt(partial(self._prepare, run, patterns))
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

    def _prepare(self, run: Run, patterns: Mapping[Hashable, xr.DataArray]) -> None:
        """Give the run its draws under the common labels, and what the model derives from them."""
        run.draws = aligned(run.posterior, patterns)
        if self.density and is_finished(run.method):
            run.draws = aligned(with_deterministics(self.density, run.draws), patterns)
        if is_finished(run.method) and run.tree is not run.method:
            run.tree = xr.DataTree.from_dict({"posterior": run.draws})
        if self.density and not self.is_selective and run.log_densities is None:
            run.log_densities = log_densities(self.density, run.draws)
            if run.log_densities is not None and not np.isfinite(run.log_densities).all():
                # Rounding can do this to right draws, as to shares that no longer add up to 1.
                run.notes.append("The log density is not finite at some draws, so is not compared.")
                run.log_densities = None

    def _bayesian_rows(self, drawn: Sequence[Run], reference: Run) -> dict[str, Row]:
        # A mistake in var_names or transform shows in the first run, and is the caller's to see.
        first, *others = drawn
        first.draws = transformed(first.draws, self.transform)
        base = _sample(first, flatten(first.draws, self.var_names))
        first.intervals = self._credible_intervals(base.columns)
        rows, moved, still = {}, set[str](), set[str]()
        for run in others:
            if sample := run.attempt(partial(self._shared_sample, run, base.columns)):
                fixed = _fixed_in_both(sample.columns, base.columns)
                moved |= set(sample.columns.labels) - fixed
                still |= fixed
                rows[run.name] = self._converged_row(run, sample, fixed)
                if first is reference:
                    hold_against(rows[run.name], run, sample, reference, base, fixed)
        # A constant is the model's doing, and no sign of a stuck chain, if another method has it.
        fixed = set(base.columns.labels) - (moved - still)
        rows[first.name] = self._converged_row(first, base, fixed)
        for row in rows.values():
            if first is not reference:
                row.verdict, row.message = "inconclusive", "The reference failed."
        if first is reference and rows[first.name].verdict == "agrees":
            rows[first.name].mean_error, rows[first.name].sd_ratio = 0.0, 1.0
        return rows

    def _converged_row(self, run: Run, sample: Sample, fixed: set[str]) -> Row:
        """A row that agrees if the run has converged, and else says why it has not."""
        row = converged_row(sample, fixed)
        if row.verdict == "inconclusive" and run.draws is not None:
            values = {
                name: run.draws[name].values for name in dict.fromkeys(sample.columns.variables)
            }
            cause = why_stuck(values, None if self.is_selective else self.density)
            row.message = f"{row.message} {cause}".strip()
        return row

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
        return _sample(run, columns)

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


def _sample(run: Run, columns: Columns) -> Sample:
    return Sample(columns, float(run.attrs.get("weights_ess", np.inf)), run.log_densities)


def _fixed_in_both(ours: Columns, theirs: Columns) -> set[str]:
    return {
        label
        for label in np.array(ours.labels)[ours.constant].tolist()
        if theirs.constant[theirs.place[label]]
        and np.isclose(ours[label][0, 0], theirs[label][0, 0], rtol=1e-12, atol=0)
    }
