"""Executors and Dask frames give the serial results."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from calibration_models import MODELS
from distributed import Client, LocalCluster, WorkerPlugin
from planted_bugs import normal, normal_kernel
from regression_tables import regression_table

import srai_ppl as sp

MODEL = sp.Regression(*regression_table("bernoulli", 300, 2, groups=[8]), "bernoulli")
SAMPLE = np.random.default_rng(0).exponential(size=2000)
JOBS = {
    "fit": lambda **where: sp.fit(MODEL, seed=1, **where)["posterior"].to_dataset(),
    "bootstrap": lambda **where: sp.bootstrap(SAMPLE, "median", seed=1, **where)[
        "bootstrap"
    ].to_dataset(),
    "check": lambda **where: sp.check(normal(), normal_kernel(), seed=1, **where).table.to_xarray(),
    "calibrate": lambda **where: sp.calibrate(
        *MODELS["hierarchical poisson"], runs=20, seed=1, **where
    ).ranks.to_xarray(),
}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("job", JOBS)
def test_a_dask_cluster_gives_the_serial_result(client, job):
    xr.testing.assert_equal(JOBS[job](), JOBS[job](executor=client))


def test_a_process_pool_gives_the_serial_result():
    """Quadrature calls the family's loop by an address, which each process must find anew."""
    rng, pair = np.random.default_rng(0), np.arange(120) // 2
    data = {"y": rng.logistic(size=120) < rng.normal(0, 2, 60)[pair], "pair": pair}
    pairs = sp.Regression("y ~ (1 | pair)", data, "bernoulli")
    serial = sp.fit(pairs, seed=1)
    assert "nodes for each level" in serial.attrs["plan"]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        xr.testing.assert_equal(JOBS["fit"](), JOBS["fit"](executor=pool))
        pooled = sp.fit(pairs, seed=1, executor=pool)
    xr.testing.assert_equal(serial["posterior"].to_dataset(), pooled["posterior"].to_dataset())


def test_a_worker_that_dies_midway_changes_nothing(client, tmp_path):
    class DieOnce(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "memory" and "run_batch" in key and not Path(tmp_path, "died").exists():
                Path(tmp_path, "died").touch()
                os._exit(1)

    client.register_plugin(DieOnce())
    xr.testing.assert_equal(JOBS["fit"](), JOBS["fit"](executor=client))
    assert Path(tmp_path, "died").exists()


@pytest.fixture
def table():
    _, data = regression_table("gaussian", 3000, 2)
    # Sorted, so that no partition has every level.
    return data.assign(kind=np.repeat(["c", "a", "b"], 1000), w=1 + np.arange(3000) % 3)


@pytest.mark.parametrize("options", [{}, {"prior": "flat", "precision_weights": "w"}])
def test_a_dask_frame_gives_the_posterior_of_the_whole(table, options):
    table.loc[[5, 2500], "x0"] = np.nan
    formula, options = "y ~ x0 * kind + I(x1^2)", options | {"missing": "drop"}
    whole = sp.Regression(formula, table, **options)
    parts = sp.Regression(formula, dd.from_pandas(table, npartitions=7), **options)
    assert str(parts) == str(whole)
    fit = sp.fit(parts, seed=1)
    values = {name: v.values[0, :5] for name, v in fit["posterior"].data_vars.items()}
    densities = [m.density.log_density(m.density.unconstrain(values)) for m in (parts, whole)]
    np.testing.assert_allclose(*densities, rtol=1e-10)
    new = pd.DataFrame({"x0": [0.0], "x1": [1.0], "kind": ["b"], "w": [1]})
    assert sp.predict(fit, new, seed=1)["predictions"]["y"].shape == (4, 1000, 1)


def test_what_a_dask_frame_cannot_do_is_refused(table):
    frame = dd.from_pandas(table, npartitions=3)
    model = sp.Regression("y ~ x0", frame)
    refusals = {
        "data.compute": lambda: sp.estimate(model, cov="HC0"),
        "reduced form": lambda: sp.fit(model, "nuts"),
        "observed rows": lambda: sp.fit(model, log_likelihood=True),
        "rows": lambda: sp.predict(sp.fit(model)),
        "without group effects": lambda: sp.Regression("y ~ x0 + (1 | kind)", frame),
        "every row at once": lambda: sp.Regression("y ~ scale(x0)", frame),
        "In partition 0": lambda: sp.Regression(
            "y ~ x0", dd.from_pandas(table.shift(1).assign(y=1), 3)
        ),
    }
    for message, attempt in refusals.items():
        with pytest.raises(ValueError, match=message):
            attempt()
