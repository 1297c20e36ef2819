"""Fit a model every way, and hold each answer against a reference."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.comparison.result import Comparison
from srai_ppl.comparison.rows import Judge, Row
from srai_ppl.comparison.runs import Run, Runner, entropy_of, is_finished, is_frequentist
from srai_ppl.comparison.verdict import SHIFT_TO_SEE, unconverged
from srai_ppl.data.values import as_probability, as_whole
from srai_ppl.errors import ModelError
from srai_ppl.results.columns import Names, Transform, as_names

USUAL_METHODS = ("gibbs", "metropolis", "laplace", "vi")
LONGER = 4


def compare(
    model: Any,
    methods: Any = None,
    reference: Any = None,
    var_names: Names = None,
    transform: Transform = None,
    draws: int = 1000,
    chains: int = 4,
    init: Any = None,
    seed: Any = None,
    *,
    prob: float = 0.95,
    tune: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit `model` by several methods, and say which agree with a reference and what each cost.

    A method `differs` if the location, the spread or a tail of some variable is off by more than
    Monte Carlo error allows, and by enough to matter. It `agrees` if not, and a shift of 0.3 sd
    would have been seen. Otherwise it is `inconclusive`, or it raised an error and `failed`.

    Args:
        model: A template or a `pm.Model`; or None, if there are only finished draws.
        methods: A list of names, or a dict whose values are names, kernels or finished draws (a
            DataTree, or a dict of arrays shaped (chain, draw, ...)). By default, the reference
            and whichever of gibbs, metropolis, laplace, vi and PyMC apply. `"mle"` and
            `"bootstrap"` add their intervals, without a verdict.
        reference: One of the entries, another method, or finished draws. By default the closed
            form or quadrature where there is one, and else PyMC.
        var_names: The variables or elements to compare. By default, all.
        transform: Maps the posterior Dataset to what is compared, such as sorted mixture means.
        draws, chains, init, tune, threads, progress: As for `fit`.
        seed: Gives each method a stream of its own.
        prob: The level of the intervals that are shown.
    """
    options = {"draws": as_whole(draws, "draws"), "chains": as_whole(chains, "chains")}
    given = {"init": init, "tune": tune, "threads": threads, "progress": progress}
    options |= {name: value for name, value in given.items() if value is not None}
    prob = as_probability(prob, "prob")
    runner = Runner(model, entropy_of(seed), prob, options)
    judge = Judge(as_names(var_names), transform, prob)

    entries = _entries(_usual_methods(model) if methods is None else methods)
    runs: dict[str, Run] = {}
    anchor = None
    if reference is not None or not all(map(is_frequentist, entries.values())):
        anchor = _run_reference(runner, judge, *_reference(model, entries, reference))
        runs[anchor.name] = anchor
    for name, method in entries.items():
        if name not in runs:
            runs[name] = runner.run(name, method)
    rows = judge.rows(list(runs.values()), anchor)
    if anchor and _holds_back(rows[anchor.name], rows.values()):
        anchor = runs[anchor.name] = _longer(runner, anchor)
        rows = judge.rows(list(runs.values()), anchor)
    return Comparison(model, tuple(entries), anchor.name if anchor else None, prob, runs, rows)


def _usual_methods(model: Any) -> list[str]:
    from srai_ppl.inference.engines import applicable

    reference, allowed = _usual_reference(model), applicable(model)
    wanted = (*USUAL_METHODS, "nuts" if "nuts" in allowed else "pymc")
    return [reference, *(name for name in wanted if name in allowed and name != reference)]


def _usual_reference(model: Any) -> str:
    if model is None:
        raise ModelError("Without a model, give finished draws as both methods and reference.")
    from srai_ppl.inference.engines import reference_method

    return reference_method(model)


def _entries(methods: Any) -> dict[str, Any]:
    """The methods by name."""
    if isinstance(methods, str | xr.DataTree | xr.Dataset) or not isinstance(methods, Iterable):
        methods = [methods]
    entries: dict[str, Any] = {}
    if isinstance(methods, Mapping):
        entries = {str(name): method for name, method in methods.items()}
    else:
        for method in methods:
            name = "draws" if is_finished(method) else type(method).__name__
            entries[_unused(method if isinstance(method, str) else name, entries)] = method
    if not entries:
        raise ModelError("methods is empty. Name at least one, or leave it out for the usual ones.")
    for name, method in entries.items():
        if isinstance(method, np.ndarray | xr.DataArray):
            raise ModelError(
                f"methods[{name!r}] is a bare array. Finished draws go in a dict of their own: "
                f"{{'my run': {{{name!r}: draws}}}}."
            )
    return entries


def _reference(model: Any, entries: Mapping[str, Any], reference: Any) -> tuple[str, Any]:
    """The reference's name and method: those of an entry, if one stands for it."""
    if isinstance(reference, str) and reference in entries:
        name, method = reference, entries[reference]
    else:
        method = _usual_reference(model) if reference is None else reference
        named = isinstance(method, str)
        same = [
            key
            for key, item in entries.items()
            if item is method or (named and isinstance(item, str) and item == method)
        ]
        name = same[0] if same else _unused(method if named else "reference", entries)
    if is_frequentist(method):
        raise ModelError(f"reference must give a posterior, which {method!r} doesn't.")
    return name, method


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    candidates = (name, *(f"{name} {count}" for count in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _run_reference(runner: Runner, judge: Judge, name: str, method: Any) -> Run:
    """Run the reference, and once more at greater length if it has not converged."""
    run = runner.run(name, method)
    if run.failure or is_finished(method):
        return run
    sample = judge.sample(run)
    problem = unconverged(sample.judged(set(sample.columns.labels)))
    return _longer(runner, run) if problem or not run.attrs.get("converged", True) else run


def _holds_back(reference: Row, rows: Iterable[Row]) -> bool:
    """Whether the reference's own error leaves a converged method unconfirmed."""
    return any(
        row.verdict == "inconclusive"
        and row.detectable > SHIFT_TO_SEE
        and reference.ess_bulk < LONGER * row.ess_bulk
        for row in rows
    )


def _longer(runner: Runner, run: Run) -> Run:
    """A longer run in place of this one, unless that can't be had or has been had already."""
    draws = LONGER * max(runner.options["draws"], 500)
    if is_finished(run.method) or run.posterior.sizes["draw"] >= draws:
        return run
    changes: dict[str, Any] = {"draws": draws}
    if run.attrs.get("method") in ("nuts", "pymc"):
        changes["target_accept"] = 0.95
    longer = runner.run(run.name, run.method, **changes)
    settings = ", ".join(f"{key}={value}" for key, value in changes.items())
    longer.notes.append(f"Too weak for a reference at first, it ran again with {settings}.")
    return run if longer.failure else longer
