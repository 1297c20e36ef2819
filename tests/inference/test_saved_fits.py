"""Saved fits predict: in another process, and in releases after the one that wrote them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from gallery import gallery_model
from scipy.special import expit

import srai_ppl as sp

FOLDERS = sorted((Path(__file__).parents[1] / "fixtures").glob("format_*"))
CODINGS = sorted((Path(__file__).parents[1] / "fixtures").glob("codings_*/*.nc"))
PLATES = {"variety": ["O75", "O73"], "extract": ["bean"] * 2, "plate": [3, 99], "sown": [10, 20]}


def plate_three(posterior):
    eta = posterior["beta"].sel(term=["Intercept", "variety[O75]"]).sum("term")
    return 10 * expit(eta + posterior["plate_effect"].sel(plate=3, plate_term="Intercept"))


def first_unit(posterior):
    return posterior["theta"].isel(unit=0)


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize(
    ("name", "rows", "expectation"),
    [
        ("low_birth_weight", lambda _: {"trials": [10]}, lambda posterior: 10 * posterior["p"]),
        ("eight_schools", lambda _: {"groups": ["A", "new"], "sigma": [10, 10]}, first_unit),
        (
            "pumps_empirical",
            lambda posterior: {"groups": posterior["unit"].values[:1], "exposure": [1]},
            first_unit,
        ),
        ("seeds", lambda _: PLATES, plate_three),
    ],
)
def test_a_kept_file_opens_and_predicts(folder, name, rows, expectation):
    fit = sp.load(folder / f"{name}.nc")
    posterior = fit["posterior"].to_dataset()
    predicted = sp.predict(fit, rows(posterior), seed=1)["predictions"]["y_mean"]
    np.testing.assert_allclose(predicted.isel(obs=0), expectation(posterior))
    assert sp.predict(fit)["posterior_predictive"]["y"].shape[2:] == fit["observed_data"]["y"].shape


def test_another_process_predicts_the_same(tmp_path):
    fit = sp.fit(gallery_model("seeds"), seed=1)
    sp.save(fit, tmp_path / "fit.nc")
    code = (
        f"import srai_ppl as sp; sp.save(sp.predict(sp.load('fit.nc'), {PLATES}, seed=2), 'new.nc')"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    theirs, ours = sp.load(tmp_path / "new.nc"), sp.predict(fit, PLATES, seed=2)
    assert theirs["predictions"].to_dataset().equals(ours["predictions"].to_dataset())


@pytest.mark.parametrize("path", CODINGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_kept_regression_predicts_as_it_did_however_columns_are_now_coded(path):
    kept = sp.load(path)
    rows = pd.DataFrame(json.loads(kept.attrs["new_rows"]))
    again = sp.predict(sp.predict(kept, seed=1), rows, seed=1)
    for group in ("posterior_predictive", "predictions"):
        xr.testing.assert_allclose(again[group].dataset, kept[group].dataset, rtol=1e-12)
