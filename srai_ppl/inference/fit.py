"""`fit`: from a model and a method to a DataTree."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import warn
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_probability, as_whole, one_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ConvergenceWarning, ModelError, ModelWarning, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.execution.timing import compilation_timer
from srai_ppl.frontends.base import Template
from srai_ppl.inference.assembly import assemble
from srai_ppl.inference.convergence import advice, convergence_problems, is_too_short
from srai_ppl.inference.engines import Method, Model, density_of, method_name
from srai_ppl.inference.initial import read_init
from srai_ppl.inference.planner import Planner
from srai_ppl.inference.recognition import recognise, without_bambi

if TYPE_CHECKING:
    from distributed import Client

    from srai_ppl.frontends.graph.reading import Reading


def fit(
    model: Model,
    method: Method = "auto",
    draws: int = 1000,
    chains: int = 4,
    *,
    tune: int | None = None,
    thin: int | None = None,
    init: Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None = None,
    threads: int | None = None,
    executor: "Executor | Client | None" = None,
    save_warmup: bool = False,
    log_likelihood: bool | Literal["marginal"] = False,
    log_prior: bool = False,
    target_accept: float | None = None,
    progress: bool | None = None,
    seed: Seed = None,
) -> xr.DataTree:
    """Draw from a model's posterior, and return an ArviZ DataTree.

    Args:
        model: A template, a `pm.Model` or a Bambi model.
        method: An engine's name, or a sampler such as `Kernel(...)`. `"auto"` takes the fastest
            engine that converges to the true posterior; `attrs["method"]` says which ran.
        draws: Draws kept from each chain.
        chains: Independent chains.
        tune: Warm-up steps for each chain. By default the engine chooses.
        thin: Steps for each kept draw. By default warm-up chooses enough.
        init: Starting values by variable, for all chains, or a list with a dict for each.
        threads: Cores to use; all by default. The draws don't depend on it.
        executor: A `concurrent.futures` executor or a Dask `Client` to run the chains on.
        save_warmup: Keep the warm-up as `warmup_posterior`.
        log_likelihood: Add pointwise values for `az.loo`. `"marginal"` integrates out each unit's
            own parameter, which leave-one-out needs when a unit has one row.
        log_prior: Add the log density of each prior, for `az.psense`. Group effects have none.
        target_accept: The acceptance that gradient-based proposals aim for.
        progress: Show a bar. By default it appears on a terminal after a second.
        seed: The same seed gives the same draws.

    Returns:
        A DataTree with the groups `posterior`, `sample_stats` and the model's data. Its `attrs`
        hold the `method` that ran, its `plan`, the `seed`, the `seconds` taken, and whether it
        `converged`. A fit that has not converged also issues a `ConvergenceWarning`. For a
        `pm.Model`, `recognised` is 1 if it was fitted as the template that it is.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(7, "binomial", trials=10, prior="flat"), seed=1)
        >>> fit.attrs["method"], fit["posterior"]["p"].shape
        ('exact', (4, 1000))
    """
    began = time.perf_counter()
    method_name(method)  # a mistake here is reported before any model is compiled
    one_of(log_likelihood, [False, True, "marginal"], "log_likelihood")
    draws, chains = as_whole(draws, "draws"), as_whole(chains, "chains")
    check_limit("draws", draws * chains)
    with (
        compilation_timer() as compilation,
        single_threaded_blas(),
        Progress("Sampling", show=progress) as bar,
    ):
        model = without_bambi(model)
        # Starting values are those of the model's own variables, which a template doesn't have.
        reading = recognise(model, method)[0] if init is None else None
        density = reading or density_of(model)
        compiled_before = density.compile_seconds if isinstance(model, Template | Density) else 0.0
        if log_likelihood and not density.layout.observed:
            raise ModelError("log_likelihood= needs observed rows, and this model holds none.")
        if log_likelihood == "marginal" and density.size:
            # A model that has none says so now, and not after sampling.
            density.log_likelihood(density.example_values(), marginal=True)
        pointwise = sum(map(np.size, density.layout.observed.values())) if log_likelihood else 0
        check_limit("stored_values", draws * chains * (density.size + pointwise))
        settings = Settings(
            seed=seed_sequence(seed),
            draws=draws,
            chains=chains,
            tune=None if tune is None else as_whole(tune, "tune", 0),
            thin=None if thin is None else as_whole(thin, "thin"),
            init=read_init(init, density, chains),
            threads=None if threads is None else as_whole(threads, "threads"),
            executor=executor,
            save_warmup=save_warmup,
            target_accept=target_accept and as_probability(target_accept, "target_accept"),
            progress=bar,
        )
        answer = _by_template(reading, method, settings) if reading else None
        if answer is None:
            density = density_of(model) if reading else density
            answer = _first_converged(Planner(density, method, settings))
        name, result, problems, warning = answer
        if isinstance(model, Template):
            result.groups.update(model.further_groups)
        tree = assemble(density, result, log_likelihood, log_prior)
    cautions = density.cautions()
    compiling = compilation() + result.compile_seconds + density.compile_seconds - compiled_before
    tree.attrs |= {
        "method": name,
        "seed": str(settings.seed.entropy),
        "independent": int(result.independent),
        "converged": int(not problems),
        "notes": "\n".join([*result.attrs.get("notes", "").splitlines(), *cautions, *problems]),
        "compile_seconds": compiling,
        "seconds": max(time.perf_counter() - began - compiling, 1e-6),
    }
    if isinstance(model, Template):
        tree.attrs["model"] = model.declaration()
    else:
        tree.attrs["recognised"] = int(density is reading)
    for caution in cautions:
        warn(caution, ModelWarning)
    if warning:
        warn(warning, ConvergenceWarning)
    return tree


class Answer(NamedTuple):
    engine: str
    draws: Draws
    problems: list[str]
    warning: str = ""  # the problems, with what would mend them


def _by_template(reading: "Reading", method: Method, settings: Settings) -> Answer | None:
    """In the model's own terms, or None if a stand-in for one of its priors proved too poor."""
    try:
        found = _first_converged(Planner(reading.template_density, method, settings))
    except NotApplicable:
        if reading.may_fail:
            return None
        raise
    if reading.may_fail and found.problems and not is_too_short(found.draws):
        return None
    draws, problems = reading.translated(found.draws, settings.rng()), found.problems
    return Answer(
        found.engine, draws, [*map(reading.renamed, problems)], reading.renamed(found.warning)
    )


def _first_converged(planner: Planner) -> Answer:
    """The first answer that passes the screen, or else the last."""
    density, settings, answer = planner.density, planner.settings, None
    # A run whose length or start the user fixed is theirs to see, converged or not.
    is_fixed = planner.name != "auto" and (settings.init or settings.tune is not None)
    while attempt := planner.next_attempt():
        try:
            result = attempt.run()
        except NotApplicable as error:
            planner.abandon_engine(error)
            continue
        if planner.notes:
            result.attrs["plan"] = "\n".join([result.attrs["plan"], *planner.notes])
        problems = convergence_problems(result, density.may_be_constant, settings.threads)
        problems = problems or density.doubts(result.values, result.stats)
        answer = Answer(planner.engine.name, result, problems)
        if not problems or is_fixed or is_too_short(result):
            break
    if answer is None:
        reason, others = planner.why_none()
        raise NotApplicable(
            f"The method {planner.name!r} does not apply to this model: {reason}. "
            f"These do: {others}."
        )
    if answer.problems:
        return answer._replace(
            warning=advice(answer.engine, answer.problems, answer.draws, density)
        )
    return answer
