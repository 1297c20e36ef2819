"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw parameters from the prior and data from them, and fit. If the engine is right, the true value
is one more draw from the posterior, so its rank among the draws is uniform.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import collected_warnings
from srai_ppl.data.values import as_whole
from srai_ppl.densities.base import Values
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.execution.tasks import Workers, run_tasks
from srai_ppl.frontends.base import Template
from srai_ppl.inference.engines import Method, Model, density_of
from srai_ppl.inference.fit import fit
from srai_ppl.results.columns import flatten
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import dataset, tree

FALSE_ALARM_RATE = 0.001
RANKED_DRAWS, SPACING = 100, 4  # ranks need nearly independent draws, so every fourth is used


@dataclass(frozen=True, repr=False)
class Calibration(Displayed):
    """`ranks` holds, for each run and quantity, the share of draws below the true value."""

    ranks: pd.DataFrame
    table: pd.DataFrame
    skipped: int

    @property
    def passed(self) -> bool:
        return bool(self.table["uniform"].all())

    @property
    def idata(self) -> xr.DataTree:
        labels = {"quantity": list(self.ranks.columns)}
        ranks = dataset({"rank": self.ranks.to_numpy()[None]}, {"rank": ["quantity"]}, labels)
        return tree({"ranks": ranks})

    def _heading(self) -> str:
        return f"Calibration {'passed' if self.passed else 'FAILED'} over {len(self.ranks)} runs"

    def _notes(self) -> list[str]:
        notes = [
            "A right engine has shift 0 and spread 1, and fails once in a thousand calibrations."
        ]
        if self.skipped:
            notes.append(f"The model refused {self.skipped} simulated data sets.")
        return notes


def calibrate(
    build: Callable[[ArrayLike], Model],
    y: ArrayLike,
    method: Method = "auto",
    runs: int = 200,
    *,
    seed: Seed = None,
    executor: Workers | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Check an engine on a model by simulation-based calibration.

    Args:
        build: Makes the model for a response. Its priors must be proper and stated, since default
            priors follow the data. It may raise `DataError` to pass over a simulated data set.
        y: Any valid response, which gives the model its shape.
        method: As for `fit`.
        runs: How many data sets to simulate and fit.
        seed: The same seed gives the same ranks, wherever they are computed.
        executor: A `concurrent.futures` executor or a Dask `Client` to spread the runs over.
        progress: Show a bar.

    Returns:
        The verdict in `passed`, a `table` that tests each quantity's ranks, and the `ranks`.

    Examples:
        >>> import srai_ppl as sp
        >>> def build(y):
        ...     return sp.Conjugate(y, "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> sp.calibrate(build, [1, 0, 3], runs=50, seed=1).passed
        True
    """
    model = build(y)
    if isinstance(model, Template) and model.defaulted:
        raise ModelError(
            f"Default priors follow the data, so state the prior of {', '.join(model.defaulted)}."
        )
    seeds = seed_sequence(seed).spawn(as_whole(runs, "runs", 20))
    with Progress("Calibrating", runs, progress) as bar:
        # One thread: each run is short, and mostly Python.
        found = run_tasks(
            _run, (build, model, method), seeds, threads=1, executor=executor, progress=bar
        )
    ranks = pd.DataFrame([row for row in found if row is not None])
    if len(ranks) < 10:
        raise ModelError("build refused nearly every simulated data set. Narrow the priors.")
    return Calibration(ranks, _uniformity(ranks), runs - len(ranks))


def _run(
    shared: tuple[Callable, Any, Any], seed: np.random.SeedSequence, progress: Progress
) -> dict[str, float] | None:
    (build, model, method), rng = shared, np.random.default_rng(seed)
    progress.advance(1)
    truth = density_of(model).draw_prior(rng, 1)
    (response,) = density_of(model).draw_data(rng, truth).values()
    try:
        simulated = build(response[0])
    except DataError:
        return None
    with collected_warnings():
        result = fit(simulated, method, RANKED_DRAWS * SPACING // 2, 2, seed=rng, progress=False)
    density, posterior = density_of(simulated), result["posterior"]
    values: Values = {
        name: np.concatenate([truth[name], *posterior[name].values[:, ::SPACING]])
        for name in density.layout.variables
    }
    # The log-likelihood depends on the data, so it catches an engine that ignores them.
    (pointwise,) = density.log_likelihood(values).values()
    values["log_likelihood"] = pointwise.reshape(len(pointwise), -1).sum(axis=1)
    layout = density.layout
    columns = flatten(dataset({k: v[None] for k, v in values.items()}, layout.dims, layout.coords))
    true, drawn = columns.values[0, 0], columns.values[0, 1:]
    below, tied = (drawn < true).sum(axis=0), (drawn == true).sum(axis=0)
    shares = (below + rng.random() * (tied + 1)) / (len(drawn) + 1)
    return dict(zip(columns.labels, shares, strict=True))


def _uniformity(ranks: pd.DataFrame) -> pd.DataFrame:
    """Uniform ranks have standard normal scores: test their mean, their spread and their shape."""
    from scipy import stats

    scores, runs = stats.norm.ppf(ranks), len(ranks)
    shift, squares = scores.mean(axis=0), (scores**2).sum(axis=0)
    pvalues = [
        2 * stats.norm.sf(np.abs(shift) * np.sqrt(runs)),
        2 * np.minimum(stats.chi2.cdf(squares, runs), stats.chi2.sf(squares, runs)),
        stats.ks_1samp(ranks.to_numpy(), stats.uniform.cdf, axis=0).pvalue,
    ]
    pvalue = np.minimum(3 * np.min(pvalues, axis=0), 1)
    uniform = pvalue > FALSE_ALARM_RATE / ranks.shape[1]
    return pd.DataFrame(
        {"shift": shift, "spread": np.sqrt(squares / runs), "pvalue": pvalue, "uniform": uniform},
        index=ranks.columns,
    )
