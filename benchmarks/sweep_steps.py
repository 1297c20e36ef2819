"""Take one case through every verb, as a user would, and note whatever goes wrong."""

import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sweep_cases import Case
from sweep_peer import disagreements

import srai_ppl as sp

SLOW_SECONDS = 10
ROWS_A_COEFFICIENT, MOST_PRIOR_SHIFT = 20, 0.25
SAMPLERS = ("gibbs", "metropolis")
APPROXIMATIONS = ("laplace", "vi")
OPTIONS = {"seed": 1, "threads": 1, "progress": False}


@dataclass
class Record:
    """What happened to one case. A finding is its kind, the step, and a sentence."""

    name: str
    model: str
    features: list[str]
    findings: list[tuple[str, str, str]] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)  # the steps that gave an answer
    seconds: dict[str, float] = field(default_factory=dict)  # of CPU, by step
    prior_shift: float | None = None

    @classmethod
    def of(cls, case: Case) -> "Record":
        options = "".join(f", {key}={value}" for key, value in case.options.items())
        return cls(case.name, f"{case.formula()}, {case.family}{options}", case.features())

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Time a step, and note its error and its warnings in place of raising them."""
        start = time.process_time()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            warnings.simplefilter("ignore", sp.ModelWarning)
            try:
                yield
                self.finished.append(name)
            except Exception as error:
                self.note_error(name, error)
        self.seconds[name] = round(time.process_time() - start, 3)
        for category, text in {(item.category, str(item.message)): 0 for item in caught}:
            kind = "unconverged" if category is sp.ConvergenceWarning else "warning"
            self.findings.append((kind, name, text))

    def note_error(self, step: str, error: Exception) -> None:
        if isinstance(error, sp.ModelError | sp.DataError):
            self.findings.append(("refusal", step, str(error)))
        else:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "srai_ppl" in frame.filename] or frames
            place = f"{Path(last[-1].filename).name}:{last[-1].lineno}"
            self.findings.append(("crash", step, f"{error!r} at {place}"))

    def note_time(self, step: str, method: str, seconds: float) -> None:
        """A fit's own clock leaves out compiling, and the step's CPU time leaves out waiting."""
        if (least := min(seconds, self.seconds[step])) > SLOW_SECONDS:
            self.findings.append(("slow", step, f"{method} took {least:.0f} s"))


def examine(case: Case, compare: bool = True, nuts: bool = False) -> Record:
    """Run every step that the earlier ones allow. A slow fit's comparison would take minutes."""
    record = Record.of(case)
    with record.step("declare"):
        model = sp.Regression(case.formula(), case.data, case.family, **case.options)
        str(model)
    if "declare" in record.finished:
        _estimate(record, case)
        with TemporaryDirectory() as folder:
            _fit_and_predict(record, case, model, Path(folder))
            is_slow = any(kind == "slow" for kind, *_ in record.findings)
            if compare and "fit" in record.finished and not is_slow:
                _compare(record, model, nuts, Path(folder))
    return record


def _fit_and_predict(record: Record, case: Case, model: sp.Regression, folder: Path) -> None:
    with record.step("fit"):
        fit = sp.fit(model, **OPTIONS)
        sp.summary(fit)
    if "fit" not in record.finished:
        return
    record.note_time("fit", fit.attrs["method"], fit.attrs["seconds"])
    rows = case.data.dropna().head(20)
    with record.step("predict"):
        sp.predict(fit.sel(draw=slice(None, None, 50)), seed=1)
        predicted = sp.predict(fit, rows, seed=1)["predictions"]
        if not np.isfinite(predicted["y"]).all():
            record.findings.append(("wrong", "predict", "a fitted row has no finite prediction"))
    if "predict" in record.finished:
        with record.step("save and load"):
            loaded = sp.load(sp.save(fit, folder / "fit.nc"))
            if not sp.predict(loaded, rows, seed=1)["predictions"].equals(predicted):
                record.findings.append(("wrong", "save and load", "the predictions changed"))


def _estimate(record: Record, case: Case) -> None:
    """These steps leave out the group effects, which the statsmodels fits beside them lack."""
    with record.step("estimate"):
        model = sp.Regression(
            case.formula(groups=False), case.data.dropna(), case.family, **case.options
        )
        estimate = sp.estimate(model)
        str(estimate)
        estimate.predict(case.data.dropna().head(20))
    if "estimate" not in record.finished:
        return
    with record.step("statsmodels"):
        found = disagreements(case, estimate)
        record.findings += [("statsmodels", "estimate", text) for text in found or []]
    if found is None:
        record.finished.remove("statsmodels")
    if _information(case) >= ROWS_A_COEFFICIENT * len(estimate.table):
        with record.step("flat prior"):
            _hold_against_flat_prior(record, model)


def _information(case: Case) -> float:
    """The number of rows, or of events if those are fewer."""
    rows = case.data.dropna()
    y = rows[case.columns[0]]
    if case.family == "bernoulli":
        return y.value_counts().min()
    if case.family == "binomial":
        return min(len(rows), y.sum(), (rows[case.options["trials"]] - y).sum())
    return len(rows) if case.family in ("gaussian", "ordinal") else min(len(rows), y.sum())


def _hold_against_flat_prior(record: Record, model: sp.Regression) -> None:
    """The default prior should move no posterior mean far, in the flat posterior's sds."""
    default, flat = (
        sp.summary(sp.fit(model.with_prior(prior), draws=2500, **OPTIONS | {"seed": seed}))
        for seed, prior in enumerate([None, "flat"])
    )
    shifts = (default["mean"] - flat["mean"]).abs() / flat["sd"]
    errors = np.hypot(default["mcse_mean"], flat["mcse_mean"]) / flat["sd"]
    record.prior_shift, worst = float(shifts.max()), (shifts - 3 * errors).idxmax()
    if shifts[worst] - 3 * errors[worst] > MOST_PRIOR_SHIFT:
        text = f"{worst} moves by {shifts[worst]:.2f} ± {errors[worst]:.2f} standard errors"
        record.findings.append(("prior", "flat prior", text))


def _compare(record: Record, model: sp.Regression, nuts: bool, folder: Path) -> None:
    """Without NUTS, which takes seconds to compile, the reference is the default engine."""
    step = "compare with nuts" if nuts else "compare"
    with record.step(step):
        methods, reference = (None, None) if nuts else (SAMPLERS + APPROXIMATIONS, "auto")
        result = sp.compare(model, methods, reference, **OPTIONS)
        str(result)
    if step not in record.finished:
        return
    for name, run in result.runs.items():
        row = result.rows[name]
        if run.error is not None:
            record.note_error(f"{step}, {name}", run.error)
        elif row.verdict == "differs" and name not in APPROXIMATIONS:
            record.findings.append(("differs", f"{step}, {name}", row.message))
        record.note_time(step, name, run.seconds)
    with record.step("report"):
        result.to_html(folder / "report.html")
