"""One method's row of a comparison: a verdict, its evidence, and a sentence on why."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from srai_ppl.comparison.dependence import Pair, worst_pair
from srai_ppl.comparison.runs import Run
from srai_ppl.comparison.verdict import (
    LOG_DENSITY,
    SHIFT_TO_SEE,
    Sample,
    differences,
    gross_faults,
    pooled_scores,
    unconverged,
)
from srai_ppl.results.summary import describe

ROUNDING = 1e-9  # a log density whose sd is less, beside its size, is flat


@dataclass
class Row:
    """One method's line of the table. `errors` has a line for each variable."""

    verdict: str | None = None
    worst: str | None = None
    mean_error: float = np.nan
    sd_ratio: float = np.nan
    pair: Pair | None = None
    log_density_error: float = np.nan
    log_density_differs: bool = False
    ess_bulk: float = np.nan
    r_hat: float = np.nan
    detectable: float = np.nan
    message: str = ""
    culprit: str = ""  # the variable, the pair or the log density for which it differs
    slowest: str | None = None
    errors: pd.DataFrame = field(default_factory=pd.DataFrame)


def converged_row(sample: Sample, fixed: set[str]) -> Row:
    """A row that agrees if the sample has converged. Nothing has been compared yet."""
    table = sample.judged(fixed)
    row = Row("agrees", ess_bulk=table["ess_bulk"].min(), r_hat=table["r_hat"].max())
    row.slowest = str(table["ess_bulk"].idxmin())
    if problem := unconverged(table):
        row.verdict, row.worst = "inconclusive", problem[0]
        row.message = f"Not converged: {problem[1]}."
    return row


def hold_against(
    row: Row, run: Run, sample: Sample, reference: Run, base: Sample, fixed: set[str]
) -> None:
    """Complete a `converged_row`. Unless both sides have converged, only a gross error counts."""
    labels = sample.columns.labels
    if row.verdict == "agrees" and (doubt := unconverged(base.judged(fixed, labels))):
        row.verdict, row.message = "inconclusive", f"The reference has not converged: {doubt[1]}."
    converged = row.verdict == "agrees"

    scores = pooled_scores(sample, base)
    errors = _errors(run.intervals, reference.intervals, differences(*scores, sample, base))
    row.pair = worst_pair(*scores, sample, base, errors["fault"].to_numpy() != "", converged)
    if not converged:
        errors["fault"] = gross_faults(sample, base)
    if not errors.index.isin(fixed).all():
        errors = errors[~errors.index.isin(fixed)]
    faulty = errors[errors["fault"] != ""]

    findings = {}  # a sentence for each culprit
    if len(faulty):
        row.worst = str(faulty["z"].idxmax())
        findings[row.worst] = _difference(row.worst, run.intervals, reference.intervals, errors)
    if row.pair and row.pair.differs:
        row.worst = row.worst if findings else row.pair.labels[0]
        findings[f"the pair {row.pair}"] = row.pair.describe()
    if (finding := _compare_log_densities(row, sample, base, converged)) and not findings:
        findings[f"the {LOG_DENSITY}"] = (
            f"No one variable or pair differs, but the joint distribution does. The {finding}"
        )

    row.errors, row.worst = errors, row.worst or str(errors["z"].idxmax())
    row.mean_error = abs(errors["mean_error"].get(row.worst, np.nan))
    row.sd_ratio = errors["sd_ratio"].get(row.worst, np.nan)
    row.detectable = errors["detectable"].max() if converged else np.nan
    if findings:
        caveat = row.message and f" {row.message} That can't explain so large an error."
        row.verdict, row.culprit = "differs", next(iter(findings))
        row.message = " ".join(findings.values()) + caveat
    elif row.detectable > SHIFT_TO_SEE:
        row.verdict = "inconclusive"
        row.message = f"Too few draws: a shift of {row.detectable:.2f} sd could have gone unseen."


def _errors(ours: pd.DataFrame, theirs: pd.DataFrame, tests: pd.DataFrame) -> pd.DataFrame:
    """The tests, after the errors of mean and sd that two tables of intervals show."""
    theirs = theirs.loc[ours.index]
    sizes = {
        "mean_error": (ours["mean"] - theirs["mean"]) / theirs["sd"],
        "sd_ratio": ours["sd"] / theirs["sd"],
    }
    return tests.assign(**sizes)[[*sizes, *tests.columns]]


def _compare_log_densities(row: Row, sample: Sample, base: Sample, converged: bool) -> str:
    """Put the log density's error in the row, and describe it if it differs."""
    if sample.log_density is None or base.log_density is None:
        return ""
    sides = sample.log_density, base.log_density
    ours, theirs = (describe(side.columns, prob=0.95) for side in sides)
    if theirs["sd"].item() < ROUNDING * max(1, abs(theirs["mean"].item())):
        return ""
    errors = _errors(ours, theirs, differences(*pooled_scores(*sides), *sides))
    if not converged:
        errors["fault"] = gross_faults(*sides)
    row.log_density_error = errors["mean_error"].item()
    row.log_density_differs = errors["fault"].item() != ""
    return _difference(LOG_DENSITY, ours, theirs, errors) if row.log_density_differs else ""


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
