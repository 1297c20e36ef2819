"""`fit`: from a model and a method to a DataTree."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.alerts import warn
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_probability, as_whole, one_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ConvergenceWarning, ModelError, ModelWarning, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.execution.timing import compilation_timer
from srai_ppl.frontends.base import Template
from srai_ppl.inference.assembly import assemble
from srai_ppl.inference.convergence import convergence_problems, is_too_short
from srai_ppl.inference.engines import applicable, attempts, density_of, method_name, obstacle
from srai_ppl.inference.initial import read_init


def fit(
    model: Any,
    method: Any = "auto",
    draws: int = 1000,
    chains: int = 4,
    *,
    tune: int | None = None,
    thin: int | None = None,
    init: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    threads: int | None = None,
    executor: Any = None,
    save_warmup: bool = False,
    log_likelihood: bool | str = False,
    log_prior: bool = False,
    target_accept: float | None = None,
    progress: bool | None = None,
    seed: Any = None,
) -> xr.DataTree:
    """Draw from a model's posterior, and return an ArviZ DataTree.

    Args:
        model: A template or a `pm.Model`.
        method: An engine's name, or a kernel such as `Gibbs(...)`. `"auto"` takes the fastest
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
        log_prior: Add each variable's log prior density.
        target_accept: The acceptance that gradient-based proposals aim for.
        progress: Show a bar. By default it appears on a terminal after a second.
        seed: The same seed gives the same draws.

    A fit that has not converged issues a `ConvergenceWarning`.
    """
    began = time.perf_counter()
    name = method_name(method)
    one_of(log_likelihood, [False, True, "marginal"], "log_likelihood")
    draws, chains = as_whole(draws, "draws"), as_whole(chains, "chains")
    check_limit("draws", draws * chains)
    with (
        compilation_timer() as compilation,
        single_threaded_blas(),
        Progress("Sampling", show=progress) as bar,
    ):
        density = density_of(model)
        compiled_before = 0.0 if hasattr(model, "free_RVs") else density.compile_seconds
        if log_likelihood and not density.layout.observed:
            raise ModelError("log_likelihood= needs observed rows, and this model holds none.")
        pointwise = sum(map(np.size, density.layout.observed.values())) * bool(log_likelihood)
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
        name, result, problems = _first_converged(density, method, name, settings)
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
    for caution in cautions:
        warn(caution, ModelWarning)
    if problems:
        warn(_advice(name, problems, result), ConvergenceWarning)
    return tree


def _first_converged(
    density: Density, method: Any, name: str, settings: Settings
) -> tuple[str, Draws, list[str]]:
    """The first answer that passes the screen, or else the last one, with its problems."""
    last = None
    for engine, result in _answers(density, method, name, settings):
        problems = convergence_problems(result, density.may_be_constant, settings.threads)
        last = engine, result, problems or density.doubts(result.values, result.stats)
        # A run whose length or start the user fixed is theirs to see, converged or not.
        is_fixed = name != "auto" and (settings.init or settings.tune is not None)
        if not last[2] or is_fixed or is_too_short(result):
            break
    assert last is not None
    return last


def _answers(
    density: Density, method: Any, name: str, settings: Settings
) -> Iterator[tuple[str, Draws]]:
    answered, reason = False, None
    for engine in density.fastest if name == "auto" else [method]:
        try:
            if isinstance(engine, str) and (why := obstacle(density, engine)):
                raise NotApplicable(why)
            for result in attempts(density, engine, settings):
                answered = True
                yield engine if name == "auto" else name, result
        except NotApplicable as error:
            reason = error
    if not answered:
        others = ", ".join(other for other in applicable(density) if other != name)
        raise NotApplicable(
            f"The method {name!r} does not apply to this model: {str(reason).rstrip('.')}. "
            f"These do: {others}."
        )


def _advice(name: str, problems: list[str], result: Draws) -> str:
    remedy = "Ask for more draws or a larger thin, or try another method."
    if result.independent:
        remedy = "Use a sampler, such as method='auto'."
    elif any("diverged" in problem for problem in problems):
        remedy = "Raise target_accept to 0.95 or more, or reparametrise the model."
    return f"The {name} fit has not converged: {'; '.join(problems)}. {remedy}"
