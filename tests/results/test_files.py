import os
import signal
from types import SimpleNamespace

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import srai_ppl as sp
from srai_ppl.results.tree import dataset, tree


def small_fit(labels=("Intercept", "x"), name="beta", dim="term", **attrs):
    rng = np.random.default_rng(0)
    posterior = dataset({name: rng.normal(size=(2, 50, len(labels)))}, {name: [dim]})
    groups = {
        "posterior": posterior.assign_coords({dim: pd.Index(labels, tupleize_cols=False)}),
        "sample_stats": dataset({"diverging": rng.random((2, 50)) < 0.1}),
    }
    return tree(groups, {"method": "exact", **attrs})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def test_a_fit_returns_unchanged_and_arviz_opens_it(path):
    from arviz import from_netcdf

    fit = small_fit(seed=None, big=2**127, done=True, model='{"é": 1}' * 20_000, nested={"a": (1,)})
    before = fit.copy(deep=True)
    sp.save(SimpleNamespace(idata=fit), path)
    loaded = sp.load(path)
    assert loaded.identical(fit)
    assert fit.identical(before)
    assert loaded.attrs["done"] is True
    assert loaded["sample_stats"]["diverging"].dtype == bool
    with from_netcdf(path) as opened:
        assert opened["posterior"].to_dataset().equals(fit["posterior"].to_dataset())
        assert (opened.attrs["method"], opened.attrs["srai_ppl_format"]) == ("exact", 1)


def test_a_loaded_fit_no_longer_needs_its_file(path):
    loaded = sp.load(sp.save(small_fit(), path))
    sp.save(loaded, path)
    path.write_bytes(b"")
    assert loaded.identical(small_fit())


texts = st.text(max_size=6) | st.sampled_from(["a/b", "<script>", "$x$", "a\0", " ", ".", "units"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
values = scalars | st.lists(scalars, max_size=2) | st.dictionaries(texts, scalars, max_size=2)
names = texts.filter(lambda name: "/" not in name)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    labels=st.lists(texts | st.integers(-9, 9) | st.tuples(texts), min_size=1, max_size=3),
    pair=st.lists(names, min_size=2, max_size=2, unique=True),
    attrs=st.dictionaries(texts, values, max_size=4),
)
def test_odd_names_labels_and_attributes_survive(tmp_path_factory, labels, pair, attrs):
    fit = small_fit(labels, *pair)
    fit.attrs = attrs
    fit["sample_stats"]["diverging"].attrs = attrs
    assert sp.load(sp.save(fit, tmp_path_factory.mktemp("odd") / "fit.nc")).identical(fit)


def test_ragged_statistics_dates_and_stacked_labels_survive(path):
    ragged = np.empty(2, dtype=object)
    ragged[:] = [[0.5, -5.9], [-5.8]]
    stats = xr.Dataset(
        {
            "stages": ("chain", ragged),
            "message": ("chain", np.array([None, "diverged"])),
            "steps": ("chain", np.array([1, 2**63], np.uint64)),
            "empty": (("chain", "warmup"), np.empty((2, 0))),
            "label": "one",
        },
        {"day": pd.date_range("2020-01-01", periods=2), "my note": ("chain", [1, 2])},
    )
    stacked = small_fit()["posterior"].to_dataset().stack(sample=["chain", "draw"])
    fit = xr.DataTree.from_dict({"sample_stats": stats, "runs/first": stacked})
    assert sp.load(sp.save(fit, path)).identical(fit)


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch, error):
    old = sp.save(small_fit(), path).read_bytes()

    def write_half(self, target, **options):
        target.write_bytes(old[:100])
        raise error

    monkeypatch.setattr(xr.DataTree, "to_netcdf", write_half)
    with pytest.raises(error):
        sp.save(small_fit(seed=2), path)
    assert path.read_bytes() == old
    assert os.listdir(path.parent) == [path.name]


def test_a_file_that_arviz_holds_open_is_not_replaced(path):
    first, second = small_fit(), small_fit(("a", "b", "c"))
    opened = az.from_netcdf(sp.save(first, path))
    with pytest.raises(PermissionError, match="has it open"):
        sp.save(second, path)
    assert opened["posterior"].equals(first["posterior"])
    opened.close()
    assert az.from_netcdf(sp.save(second, path))["posterior"].equals(second["posterior"])
    # That reader was dropped without being closed.
    assert az.from_netcdf(sp.save(first, path))["posterior"].equals(first["posterior"])


def test_ctrl_c_is_not_lost_in_a_finaliser(path, monkeypatch, request):
    # A shell starts background jobs with this signal ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    old, write = sp.save(small_fit(), path).read_bytes(), xr.DataTree.to_netcdf

    class Handle:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    def write_and_press(*arguments, **options):
        write(*arguments, **options)
        Handle()

    monkeypatch.setattr(xr.DataTree, "to_netcdf", write_and_press)
    with pytest.raises(KeyboardInterrupt):
        sp.save(small_fit(seed=2), path)
    assert path.read_bytes() == old
    assert os.listdir(path.parent) == [path.name]


def test_a_file_from_arviz_loads(path):
    small_fit().to_netcdf(path, engine="h5netcdf")
    assert sp.load(path).identical(small_fit())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda file: file.attrs.create("srai_ppl_format", 2), "Upgrade"),
        (lambda file: file.attrs.create("srai_ppl_format", "one"), "damaged"),
        (lambda file: file.attrs.create("srai_ppl_attrs", '{"eval": "1"}'), "damaged"),
        (lambda file: file.attrs.create("srai_ppl_layout", "[" * 100_000), "damaged"),
        (lambda file: file.create_dataset("huge", (10**6, 10**6), "f8", chunks=True), "limit"),
        (lambda file: file.update(other=h5py.ExternalLink("other.nc", "/")), "points elsewhere"),
    ],
)
def test_malformed_files_are_refused_by_name(path, spoil, message):
    with h5py.File(sp.save(small_fit(), path), "r+") as file:
        spoil(file)
    with pytest.raises(sp.DataError, match=rf"fit\.nc.*{message}"):
        sp.load(path)


def test_cut_and_random_files_are_refused(path):
    whole = sp.save(small_fit(), path).read_bytes()
    rng = np.random.default_rng(0)
    for size in [0, *rng.integers(1, len(whole) - 20, 25)]:
        for contents in (whole[:size], whole[:8] + rng.bytes(size)):
            path.write_bytes(contents)
            with pytest.raises(sp.DataError, match="damaged"):
                sp.load(path)


def test_any_flipped_bit_is_noticed(path):
    whole = sp.save(small_fit(), path).read_bytes()
    rng = np.random.default_rng(0)
    for place in rng.integers(len(whole) - 20, size=200):
        contents = bytearray(whole)
        contents[place] ^= 1 << int(rng.integers(8))
        path.write_bytes(contents)
        with pytest.raises(sp.DataError, match="checksum"):
            sp.load(path)


def test_wrong_arguments_are_named(path):
    with pytest.raises(sp.ModelError, match="result first"):
        sp.save(path, small_fit())
    with pytest.raises(FileNotFoundError, match="folder"):
        sp.save(small_fit(), path / "fit.nc")
    with pytest.raises(FileNotFoundError):
        sp.load(path)
