"""Fit a model every way, and hold each answer against a reference."""

from collections.abc import Iterable
from typing import Any

from srai_ppl.comparison.arguments import (
    check_variables,
    read_methods,
    read_options,
    read_reference,
)
from srai_ppl.comparison.result import Comparison
from srai_ppl.comparison.rows import Judge, Row
from srai_ppl.comparison.runs import Run, Runner, entropy_of, is_finished, is_frequentist
from srai_ppl.comparison.verdict import SHIFT_TO_SEE, unconverged
from srai_ppl.data.values import as_probability
from srai_ppl.results.columns import Names, Transform, as_names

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

    Returns:
        A `Comparison`: print it, or read its `table`, `fits`, `plot()` and `to_html(path)`.

    Examples:
        >>> import srai_ppl as sp
        >>> counts = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> sp.compare(counts, ["metropolis"], seed=1).sentence
        'metropolis agrees with the reference.'
    """
    entries = read_methods(model, methods)
    has_posterior = reference is not None or not all(map(is_frequentist, entries.values()))
    chosen = read_reference(model, entries, reference) if has_posterior else None
    options = read_options(model, draws, chains, init, tune, threads, progress)
    prob = as_probability(prob, "prob")
    runner = Runner(model, entropy_of(seed), prob, options)
    judge = Judge(as_names(var_names), transform, prob)
    if chosen and not is_finished(chosen[1]) and (judge.var_names or transform is not None):
        check_variables(model, judge.var_names, transform, options["chains"], options["draws"])

    anchor = _run_reference(runner, judge, *chosen) if chosen else None
    runs = {anchor.name: anchor} if anchor else {}
    for name, method in entries.items():
        if name not in runs:
            runs[name] = runner.run(name, method)
    rows = judge.rows(list(runs.values()), anchor)
    if anchor and _holds_back(rows[anchor.name], rows.values()):
        anchor = runs[anchor.name] = _longer(runner, anchor)
        rows = judge.rows(list(runs.values()), anchor)
    return Comparison(model, tuple(entries), anchor.name if anchor else None, prob, runs, rows)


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
