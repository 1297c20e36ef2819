"""Fit a model every way, and hold each answer against a reference."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.comparison.arguments import (
    read_methods,
    read_options,
    read_reference,
    spare_references,
)
from srai_ppl.comparison.dependence import BORDERLINE
from srai_ppl.comparison.derived import stand_in
from srai_ppl.comparison.judge import Judge
from srai_ppl.comparison.result import Comparison
from srai_ppl.comparison.rows import Row
from srai_ppl.comparison.runs import Run, Runner, entropy_of, is_finished, is_frequentist
from srai_ppl.comparison.verdict import SHIFT_TO_SEE
from srai_ppl.data.values import as_probability
from srai_ppl.execution.seeds import Seed
from srai_ppl.inference.engines import Method, Model, density_of
from srai_ppl.inference.recognition import is_model, without_bambi
from srai_ppl.results.columns import Names, Transform, as_names, flatten

type Entry = Method | xr.DataTree | xr.Dataset | Mapping[str, ArrayLike]

LONGER = 4


def compare(
    model: "Model | None",
    methods: Entry | Sequence[Entry] | Mapping[str, Entry] | None = None,
    reference: Entry | None = None,
    var_names: Names = None,
    transform: Transform = None,
    draws: int = 1000,
    chains: int = 4,
    init: Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None = None,
    seed: Seed = None,
    *,
    prob: float = 0.95,
    tune: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Fit `model` by several methods, and say which agree with a reference and what each cost.

    A method `differs` if a variable's location, spread or tail, the dependence of a pair, or the
    distribution of the model's log density is off by more than Monte Carlo error allows, and by
    enough to matter. It `agrees` if not, and a shift of 0.3 sd would have been seen. Otherwise it
    is `inconclusive`, or it raised an error and `failed`.

    Args:
        model: A template or a `pm.Model`; or None, if there are only finished draws.
        methods: A list of names, or a dict whose values are names, kernels or finished draws (a
            DataTree, or a dict of arrays shaped (chain, draw, ...)). By default, the reference
            and whichever of gibbs, metropolis, laplace, vi and PyMC apply. `"mle"` and
            `"bootstrap"` add their intervals, without a verdict.
        reference: One of the entries, another method, or finished draws. By default the closed
            form or quadrature where there is one, and else PyMC; if that can't converge, an
            engine that does.
        var_names: The variables or elements to compare. By default, all.
        transform: Maps the posterior Dataset to what is compared, such as sorted mixture means.
        draws: How many draws each chain keeps.
        chains: How many chains each method runs.
        init: Starting values, as for `fit`.
        seed: Gives each method a stream of its own.
        prob: The level of the intervals that are shown.
        tune: How many steps of warm-up, as for `fit`.
        threads: How many chains run at once, as for `fit`.
        progress: Whether to show progress, as for `fit`.

    Returns:
        A `Comparison`: print it, or read its `table`, `fits`, `plot()` and `to_html(path)`.

    Examples:
        >>> import srai_ppl as sp
        >>> counts = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> sp.compare(counts, ["metropolis"], seed=1).sentence
        'metropolis agrees with the reference.'
    """
    model = without_bambi(model)
    entries = read_methods(model, methods)
    has_posterior = reference is not None or not all(map(is_frequentist, entries.values()))
    chosen = read_reference(model, entries, reference) if has_posterior else None
    options = read_options(model, draws, chains, init, tune, threads, progress)
    prob = as_probability(prob, "prob")
    runner = Runner(model, entropy_of(seed), prob, options)
    density = density_of(model) if chosen and is_model(model) else None
    if density and not density.size:  # nothing in it is uncertain, so it has no point to offer
        density = None
    judge = Judge(density, as_names(var_names), transform, prob)
    if density and chosen and not is_finished(chosen[1]) and judge.is_selective:
        # A slip in either is reported before anything has run.
        flatten(stand_in(density, options["chains"], options["draws"]), judge.var_names, transform)

    anchor, runs = None, {}
    if chosen:
        anchor = runs[chosen[0]] = runner.run(*chosen)
        if flaw := judge.flaw(anchor):
            spares = spare_references(model, entries, chosen[1]) if reference is None else []
            anchor = _better_reference(runner, judge, anchor, flaw, spares, runs)
        runs = {anchor.name: anchor} | {name: runs[name] for name in entries if name in runs}
    for name, method in entries.items():
        if name not in runs:
            runs[name] = runner.run(name, method)
    rows = judge.rows(list(runs.values()), anchor)
    if anchor and _holds_back(rows[anchor.name], rows.values()):
        anchor = runs[anchor.name] = _longer(runner, anchor)
        rows = judge.rows(list(runs.values()), anchor)
    return Comparison(model, tuple(entries), anchor.name if anchor else None, prob, runs, rows)


def _better_reference(
    runner: Runner,
    judge: Judge,
    first: Run,
    flaw: str,
    spares: Sequence[tuple[str, Any]],
    runs: dict[str, Run],
) -> Run:
    """A longer run or a spare engine that converges, or else the best of `first`. Fills `runs`."""
    # Divergences come of the posterior's shape, which more draws are unlikely to mend.
    if not first.divergences > 0:
        first = runs[first.name] = _longer(runner, first)
        if not (flaw := judge.flaw(first)):
            return first
    for name, method in spares:
        spare = runner.run(name, method)
        spare = runs[name] = _longer(runner, spare) if judge.flaw(spare) else spare
        if not judge.flaw(spare):
            spare.notes.append(f"It is the reference in place of {first.name}, which {flaw}.")
            return spare
    runs[first.name] = _longer(runner, first)
    return runs[first.name]


def _holds_back(reference: Row, rows: Iterable[Row]) -> bool:
    """Whether the reference's own error leaves a converged method's verdict in doubt."""
    for row in rows:
        is_unconfirmed = row.verdict == "inconclusive" and row.detectable > SHIFT_TO_SEE
        is_suspect = row.verdict == "agrees" and row.pair and row.pair.p_value < BORDERLINE
        if (is_unconfirmed or is_suspect) and reference.ess_bulk < LONGER * row.ess_bulk:
            return True
    return False


def _longer(runner: Runner, run: Run) -> Run:
    """A longer run in place of this one, unless that can't be had or has been had already."""
    draws = LONGER * max(runner.options["draws"], 500)
    if run.failure or is_finished(run.method) or run.posterior.sizes["draw"] >= draws:
        return run
    changes: dict[str, Any] = {"draws": draws}
    if run.attrs.get("method") in ("nuts", "pymc"):
        changes["target_accept"] = 0.95
    longer = runner.run(run.name, run.method, **changes)
    settings = ", ".join(f"{key}={value}" for key, value in changes.items())
    longer.notes.append(f"Too weak for a reference at first, it ran again with {settings}.")
    return run if longer.failure else longer
