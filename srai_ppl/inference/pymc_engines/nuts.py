"""The No-U-Turn sampler, by nutpie, on the model's PyMC form."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from srai_ppl.data.limits import check_limit
from srai_ppl.densities.base import Density, Stats, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.general import general_density
from srai_ppl.densities.run import Draws, Settings, by_chain
from srai_ppl.errors import ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.inference.pymc_engines.preparation import Preparation, starting_points
from srai_ppl.inference.pymc_engines.shear import Shear
from srai_ppl.numerics.diagnostics import effective_size, screen
from srai_ppl.samplers.driver import SLICE_SECONDS, THINNING_BUDGET_SECONDS

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.adapter import PyMCDensity

TUNE = 600
TARGET_ACCEPT, CAREFUL_ACCEPT = 0.8, 0.95
TOLERATED_DIVERGENCES = 0.002  # as a share of the draws
# Effective draws for each kept draw: worth a richer metric, and enough to pass `fit`'s screen.
WANTED_SHARE, ENOUGH_SHARE = 0.3, 0.12
MOST_THINNING = 10
MOST_REPEATS = 2
MOST_STORED = 50_000_000  # numbers that a thinned chain may hold before it is thinned
LONG_TRAJECTORY = 12  # leapfrog steps; more, on average, mean correlations that a diagonal misses
LOW_RANK_UP_TO = 150  # parameters; with more, learning that metric costs far more than sampling
# nutpie's statistics under the names that PyMC and ArviZ use.
STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "tree_depth": "depth",
    "reached_max_treedepth": "maxdepth_reached",
    "acceptance_rate": "mean_tree_accept",
    "step_size": "step_size",
    "n_steps": "n_steps",
}


@dataclass(frozen=True)
class Run:
    """One configuration of the sampler."""

    draws: int
    tune: int
    thin: int
    target_accept: float
    adaptation: str = "diag"

    def __str__(self) -> str:
        metric = "diagonal" if self.adaptation == "diag" else "low-rank"
        return f"NUTS by nutpie, with a {metric} metric and target_accept={self.target_accept:g}"


def nuts(density: Density, settings: Settings) -> Draws:
    """Run NUTS, and again if a run shows how the options left open should be set."""
    if settings.tune == 0:
        raise ModelError("nuts learns its step size in warm-up, so tune must be at least 1.")
    preparation = Preparation(density)
    with preparation.timing():
        from srai_ppl.inference.pymc_engines.bridge import nutpie_model

        form = general_density(density)
        compiled = form.compiled(gradient=True)
        starts = starting_points(density, settings)
        modes = form.landscape.modes if form is density else []
        shear = Shear.at(form, modes[0].point if modes else starts[0])
        nutpie_model(compiled, shear, starts[0])
        form.constrain(starts)
    accept = settings.target_accept or TARGET_ACCEPT
    run = Run(settings.draws, settings.tune or TUNE, settings.thin or 1, accept)
    draws = _sample(form, shear, run, starts, settings)
    for _ in range(MOST_REPEATS):
        run, last = _improved(form, run, draws, settings), run
        if run == last:
            break
        draws = _sample(form, shear, run, starts, settings)
    draws.compile_seconds = preparation.seconds
    return draws


def _sample(
    form: "PyMCDensity", shear: Shear, run: Run, starts: np.ndarray, settings: Settings
) -> Draws:
    check_limit("stored_values", (run.tune + run.draws * run.thin) * form.size)
    seeds = settings.rng().integers(2**63, size=len(starts)).tolist()
    chains = run_tasks(
        _run_chain,
        (form.compiled(gradient=True), shear, run, settings.save_warmup),
        list(zip(starts, seeds, strict=True)),
        threads=settings.threads,
        executor=settings.executor,
        progress=settings.progress,
    )
    points, warmup, stats = zip(*chains, strict=True)
    return Draws(
        values=_constrained(form, np.stack(points)),
        stats={name: np.stack([chain[name] for chain in stats]) for name in STATS},
        warmup=_constrained(form, np.stack(warmup)) if settings.save_warmup else {},
        attrs={"thin": run.thin, "tune": run.tune, "plan": str(run)},
    )


def _run_chain(
    shared: tuple[Compiled, Shear, Run, bool], task: tuple[np.ndarray, int], progress: Progress
) -> tuple[np.ndarray, np.ndarray | None, Stats]:
    """One chain at a time, since nutpie can't give each of several its own start."""
    import nutpie

    from srai_ppl.inference.pymc_engines.bridge import nutpie_model

    (compiled, shear, run, save_warmup), (start, seed) = shared, task
    finished = [0]

    def note(chains: list[Any]) -> None:
        finished[0] = chains[0].finished_draws

    progress.expect(run.tune + run.draws * run.thin)
    sampler = nutpie.sample(
        nutpie_model(compiled, shear, start), draws=run.draws * run.thin, tune=run.tune, chains=1,
        cores=1, seed=seed, adaptation=run.adaptation, target_accept=run.target_accept,
        blocking=False, progress_bar=False, progress_callback=note, return_raw_trace=True,
    )  # fmt: skip
    (stored,), (recorded,) = _wait(sampler, finished, progress).get_arrow_trace()
    return _read(stored, recorded, shear, run, save_warmup)


def _wait(sampler: Any, finished: list[int], progress: Progress) -> Any:
    shown = 0
    try:
        while True:
            try:
                return sampler.wait(timeout=SLICE_SECONDS)
            except TimeoutError:
                progress.advance(finished[0] - shown)
                shown = finished[0]
    except RuntimeError as error:
        raise ModelError(
            "NUTS could not start: the log density or its gradient is not finite, or is zero, at "
            f"the initial values. Give others with init=. nutpie said: {error}"
        ) from error
    except BaseException:
        sampler.cancel()
        raise


def _read(
    stored: Any, recorded: Any, shear: Shear, run: Run, save_warmup: bool
) -> tuple[np.ndarray, np.ndarray | None, Stats]:
    import pyarrow

    points = pyarrow.array(stored.column("point")).flatten().to_numpy()
    points = points.reshape(stored.num_rows, -1)
    stats = {}
    for name, theirs in STATS.items():
        steps = pyarrow.array(recorded.column(theirs)).to_numpy(zero_copy_only=False)[run.tune :]
        if name == "energy":  # BFMI compares successive steps, and thinning would flatter it
            stats[name] = steps[: run.draws].copy()
            continue
        steps = steps.reshape(run.draws, run.thin)
        # Thinning must not hide a divergence, so a kept draw answers for the steps before it.
        stats[name] = steps.any(axis=1) if steps.dtype == bool else steps[:, -1].copy()
    warmup = shear.to_model(points[: run.tune]) if save_warmup else None
    return shear.to_model(points[run.tune + run.thin - 1 :: run.thin]), warmup, stats


def _constrained(form: "PyMCDensity", points: np.ndarray) -> Values:
    return by_chain(form.constrain(points.reshape(-1, form.size)), *points.shape[:2])


def _improved(form: "PyMCDensity", run: Run, draws: Draws, settings: Settings) -> Run:
    """The run that the last one's draws call for. Whatever the user chose stays."""
    diverged = draws.stats["diverging"].mean() > TOLERATED_DIVERGENCES * run.thin
    share, steps = _effective_share(draws.values), draws.stats["n_steps"].mean()
    can_learn = run.adaptation == "diag" and form.size <= LOW_RANK_UP_TO and run.tune >= TUNE
    if diverged:  # the posterior is curved, and there a low-rank metric only misleads
        run = replace(
            run, target_accept=settings.target_accept or CAREFUL_ACCEPT, adaptation="diag"
        )
    if share >= WANTED_SHARE:
        return run
    if can_learn and not diverged and steps > LONG_TRAJECTORY and run.thin == (settings.thin or 1):
        return replace(run, adaptation="low_rank")
    if share >= ENOUGH_SHARE:
        return run
    affordable = min(
        THINNING_BUDGET_SECONDS / (run.draws * steps * form.cost),
        MOST_STORED / (run.draws * form.size),
        MOST_THINNING,
    )
    wanted = math.ceil(1.5 * run.thin * ENOUGH_SHARE / max(share, 1e-3))
    return replace(run, thin=settings.thin or max(min(wanted, int(affordable)), run.thin))


def _effective_share(values: Values) -> float:
    """Effective draws for each draw, of the slowest element that moves at all."""
    columns = np.dstack([v.reshape(*v.shape[:2], -1) for v in values.values()]).astype(float)
    columns = columns[:, :, np.isfinite(columns).all(axis=(0, 1))]
    columns = np.ascontiguousarray(columns[:, :, np.ptp(columns, axis=(0, 1)) > 0])
    if not columns.size:
        return 0.0
    bulk, tail, _ = screen(columns[:, :, np.argsort(effective_size(columns))[:30]])
    return float(np.fmin(bulk, tail).min()) / (columns.shape[0] * columns.shape[1])
