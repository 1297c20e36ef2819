"""`check`: test a sampler against its model, block by block if it has blocks, or else whole."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import collected_warnings
from srai_ppl.comparison.alignment import aligned, check_axis_order, patterns_of
from srai_ppl.comparison.checking.blocks import check_blocks
from srai_ppl.comparison.checking.invariance import invariance_test
from srai_ppl.comparison.checking.result import Check, Report
from srai_ppl.comparison.derived import sampled_variables, stand_in, with_deterministics
from srai_ppl.comparison.runs import finished_tree
from srai_ppl.densities.base import Density
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.inference.engines import MakesDraws, MakesKernel, Model, density_of
from srai_ppl.inference.fit import fit
from srai_ppl.samplers.own import Gibbs, Metropolis

if TYPE_CHECKING:
    from distributed import Client

RUN_LENGTHS = (2500, 20_000)  # draws a chain; the second only if the first has not converged


def check(
    model: Model,
    kernel: MakesKernel | MakesDraws | xr.DataTree | Mapping[str, ArrayLike],
    seed: Seed = None,
    *,
    executor: "Executor | Client | None" = None,
    progress: bool | None = None,
) -> Check:
    """Test whether a sampler, or a set of draws, has the model's posterior. No reference is needed.

    A `Gibbs` or `Metropolis` sampler is tested block by block, and each faulty block is named. Any
    other sampler is run, as is a `Gibbs` with auxiliary variables, and its draws are tested: steps
    that are known to keep the posterior must not make them drift. That can't reveal a mode that no
    chain visits, which is for `compare`. A right sampler fails about one check in a thousand.

    Args:
        model: A template or a `pm.Model`. Its priors may be vague or improper.
        kernel: A `Gibbs`, `Metropolis`, `Kernel` or `Sampler`; or finished draws, as a DataTree or
            a dict of arrays shaped (chain, draw, ...), on the natural scale and without warm-up.
        seed: The same seed gives the same result, wherever it is computed.
        executor: A `concurrent.futures` executor or a Dask `Client` for the blocks or the chains.
        progress: Show a bar.

    Returns:
        A `Check`, with `.passed`, the `.failed` blocks, and a `.table` whose `hint` names the
        likely slip. What can't be tested, such as chains that have not converged, does not pass.

    Examples:
        >>> import numpy as np
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> rng = np.random.default_rng(1)
        >>> sp.check(model, {"rate": rng.gamma(10, 1 / 4, (4, 1000))}, seed=1).passed
        True
        >>> sp.check(model, {"rate": rng.gamma(9, 1 / 4, (4, 1000))}, seed=1).passed
        False
    """
    if isinstance(kernel, np.ndarray | xr.DataArray):
        raise ModelError(
            "check was given a bare array. Finished draws go in a dict by variable, as in "
            "{'mu': draws}, each shaped (chain, draw, ...). sp.target(model).to_values(x) makes "
            "one from unconstrained vectors."
        )
    if isinstance(kernel, type) or not isinstance(kernel, MakesKernel | MakesDraws | Mapping):
        raise ModelError(
            "kernel must be an sp.Gibbs, sp.Metropolis, sp.Kernel or sp.Sampler, or finished draws "
            f"by name, not {kernel!r:.80}. A function of your own goes in Kernel(step) or "
            "Sampler(run). To test a named method, pass its fit, or use sp.compare."
        )
    density, root = density_of(model), seed_sequence(seed)
    if isinstance(kernel, Gibbs | Metropolis) and not kernel.auxiliary:
        return Check.of(check_blocks(kernel.bind(density), root, executor, progress))
    rng = np.random.default_rng(root)
    if isinstance(kernel, Mapping):
        return Check.of({"draws": _check_draws(density, _read_draws(density, kernel), rng)})
    for draws in RUN_LENGTHS:
        with collected_warnings():  # the report says whether the chains have converged
            options = {"seed": int(rng.integers(2**63)), "executor": executor, "progress": progress}
            run = fit(density, kernel, draws, **options)  # type: ignore[arg-type]
        report = _check_draws(density, run["posterior"].to_dataset(), rng)
        if report.findings:
            break
    return Check.of({"sampler": report})


def _check_draws(density: Density, posterior: xr.Dataset, rng: np.random.Generator) -> Report:
    report = Report()
    with np.errstate(all="ignore"), single_threaded_blas():
        report.run("draws", invariance_test, density, posterior, rng)
    return report


def _read_draws(density: Density, draws: Mapping) -> xr.Dataset:
    """The model's variables, under the model's own labels."""
    posterior = finished_tree(draws)["posterior"].to_dataset()
    check_axis_order(posterior, "kernel", isinstance(draws, xr.Dataset | xr.DataTree))
    patterns = patterns_of([stand_in(density)])
    if missing := [name for name in sampled_variables(density) if name not in posterior]:
        raise DataError(
            f"The draws lack {', '.join(missing)}. check needs every free variable of the model. "
            "To test only some, use sp.compare."
        )
    posterior = aligned(posterior[[name for name in patterns if name in posterior]], patterns)
    return aligned(with_deterministics(density, posterior), patterns)
