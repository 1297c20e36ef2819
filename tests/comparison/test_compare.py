import numpy as np
import pytest
import xarray as xr
from known_laws import chains

import srai_ppl as sp
from srai_ppl.comparison.runs import Runner
from srai_ppl.results.tree import dataset, tree

MEANS = np.array([0.0, 5.0, 10.0])


def theta(seed, order=(0, 1, 2)):
    return np.random.default_rng(seed).normal(MEANS[list(order)], 1, (4, 1000, len(order)))


def labelled(draws, labels, dim="unit", **attrs):
    return tree({"posterior": dataset({"theta": draws}, {"theta": [dim]}, {dim: labels})}, attrs)


def test_finished_draws_are_matched_by_label_or_else_by_position():
    shuffled = labelled(theta(1, (2, 0, 1)), list("cab"), "school")
    methods = {
        "shuffled": shuffled,
        "turned": shuffled["posterior"].to_dataset().transpose("school", "draw", "chain"),
        "plain": {"theta": theta(2)},
        "numbered": labelled(theta(3), [0, 1, 2]),
        "short": {"theta": theta(4)[:1]},
        "misplaced": {"theta": theta(5, (1, 0, 2))},
    }
    result = sp.compare(None, methods, labelled(theta(0), list("abc")))
    assert list(result.table.index) == list(result.fits) == list(methods)
    assert list(result.table["verdict"]) == ["agrees"] * 5 + ["differs"]
    assert result.fits["shuffled"] is shuffled
    assert list(result.fits["plain"]["posterior"]["unit"]) == list("abc")


def test_a_plain_reference_borrows_the_labels_of_a_method():
    methods = {"mine": labelled(theta(1), list("abc"))}
    result = sp.compare(None, methods, {"theta": theta(0)}, var_names="theta[b]")
    assert list(result.errors.index) == [("mine", "theta[b]")]


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (labelled(theta(1), list("abd")), "labels ['d'] in place of ['c']"),
        ({"theta": theta(1, (0, 1))}, "shape (2,), but should have (3,)"),
        ({"theta": theta(1)[0, :, 0]}, "shaped (chain, draw, ...)"),
        ({"mu": theta(1)}, "none of theta"),
        (xr.DataTree.from_dict({"prior": dataset({"theta": theta(1)})}), "no posterior"),
    ],
)
def test_misfit_draws_fail_with_the_reason_and_the_others_go_on(draws, message):
    methods = {"odd": draws, "good": {"theta": theta(2)}}
    table = sp.compare(None, methods, labelled(theta(0), list("abc"))).table
    assert list(table["verdict"]) == ["failed", "agrees"]
    assert message in table.loc["odd", "message"]


@pytest.mark.parametrize(
    ("shape", "rho", "is_labelled"),
    [
        ((16, 1000), 0.9, False),
        ((1, 1000), 0, False),
        ((300, 200), 0.9, False),
        ((8, 500), 0.9, True),
    ],
)
def test_swapped_axes_are_an_error_that_names_their_order(shape, rho, is_labelled):
    rng = np.random.default_rng(0)
    swapped, right = {"x": chains(rng, rho, 2, shape).swapaxes(0, 1)}, {"x": chains(rng, 0, 2)}
    swapped = dataset(swapped) if is_labelled else swapped
    for draws, reference in [(swapped, right), (right, swapped)]:
        with pytest.raises(sp.DataError, match=r"\(chain, draw, ...\).*swapaxes"):
            sp.compare(None, {"mine": draws}, reference)


def test_many_short_chains_are_not_taken_for_swapped_axes():
    rng = np.random.default_rng(0)
    methods = {
        "plain": {"x": chains(rng, 0.5, 2, (200, 100))},
        "labelled": dataset({"x": chains(rng, 0, 2, (200, 100))}),
    }
    assert set(sp.compare(None, methods, {"x": chains(rng, 0, 2)}).table["verdict"]) == {"agrees"}


def test_variables_that_were_not_compared_are_named():
    reference = {"theta": theta(0), "tau": theta(1)[..., 0]}
    result = sp.compare(None, {"mine": {"theta": theta(2)}}, reference)
    assert "not compared: tau" in str(result)


def test_a_failed_reference_confirms_nothing():
    result = sp.compare(None, {"mine": {"theta": theta(1)}}, {"theta": np.zeros(3)})
    assert result.table.loc["mine", "verdict"] == "inconclusive"
    assert "reference: DataError" in str(result)


def test_a_transform_undoes_label_switching():
    def ordered(posterior):
        return {"theta": np.sort(posterior["theta"], axis=-1)}

    arguments = None, {"switched": {"theta": theta(1, (2, 0, 1))}}, {"theta": theta(0)}
    assert sp.compare(*arguments).table["verdict"].item() == "differs"
    assert sp.compare(*arguments, transform=ordered).table["verdict"].item() == "agrees"


def test_only_methods_that_agree_are_ranked_by_speed(tmp_path):
    methods = {
        "slow": labelled(theta(0), list("abc"), seconds=2.0),
        "a/b": labelled(theta(1), list("abc"), seconds=1.0),
        "wrong": labelled(theta(2) + np.array([0, 1, 0]), list("abc"), seconds=0.01),
    }
    result = sp.compare(None, methods, "slow")
    table = result.table
    assert list(table["speed_rank"].fillna(0)) == [2, 1, 0]
    assert table.loc["slow", "ess_per_second"] == sp.summary(methods["slow"])["ess_bulk"].min() / 2
    assert result.sentence == "a/b agrees with the reference; wrong differs, most in theta[b]."
    assert sp.summary(result).equals(table)
    loaded = sp.load(sp.save(result, tmp_path / "comparison.nc"))
    assert list(loaded["comparison"]["verdict"].values) == ["agrees", "agrees", "differs"]
    assert [fit.attrs["name"] for fit in loaded["fits"].children.values()] == list(methods)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": []}, "methods is empty"),
        ({"methods": {"theta": theta(1)}}, "bare array"),
        ({"reference": "mle"}, "must give a posterior"),
        ({"reference": None}, "Without a model"),
        ({"var_names": "thta"}, "Did you mean 'theta'"),
        ({"draws": 0}, "draws must"),
        ({"seed": 1.5}, "seed must"),
    ],
)
def test_mistakes_in_the_call_are_raised(options, message):
    usual = {"methods": {"mine": {"theta": theta(1)}}, "reference": {"theta": theta(0)}}
    with pytest.raises(sp.ModelError, match=message):
        sp.compare(None, **usual | options)


LINE = sp.Regression("y ~ x", {"x": [1, 2, 3, 4], "y": [1.0, 3.0, 2.0, 5.0]})


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((LINE, LINE), {}, "To compare models, use sp.cross_validate"),
        ((LINE, {"other": LINE}), {}, "several models"),
        ((LINE, "gibbs", LINE), {}, "several models"),
        (([LINE, LINE],), {}, "several models"),
        (({"a": LINE, "b": LINE},), {}, "several models"),
        ((labelled(theta(0), list("abc")),), {}, "not a fit"),
        (("y ~ x", "gibbs", "vi"), {}, "must be a template or a pm.Model, not str"),
        ((None, "gibbs", {"theta": theta(0)}), {}, "Without a model"),
        ((LINE, ["vi", "gibs"]), {}, "Each of methods must be one of .* but is 'gibs'"),
        ((LINE, [sp.Metropolis]), {}, "a kernel such as Metropolis()"),
        ((LINE, "vi", "nust"), {}, "reference, .* but is 'nust'"),
        ((LINE,), {"var_names": "sigm"}, "Did you mean 'sigma'"),
        ((LINE,), {"transform": "exp"}, "transform must be a function"),
        ((LINE,), {"transform": lambda draws: draws.mean()}, "must keep the dimensions"),
        ((LINE,), {"init": {"tau": 1}}, "A name in init"),
        ((LINE,), {"tune": -1}, "tune must"),
        ((LINE,), {"threads": 0}, "threads must"),
        ((LINE,), {"prob": 95}, "prob must"),
    ],
)
def test_a_slip_is_reported_before_anything_runs(monkeypatch, arguments, options, message):
    monkeypatch.setattr(Runner, "run", lambda *_, **__: pytest.fail("A method ran."))
    with pytest.raises(sp.ModelError, match=message):
        sp.compare(*arguments, **options)


@pytest.mark.filterwarnings("ignore::srai_ppl.ConvergenceWarning")
def test_var_names_can_be_checked_for_a_model_with_nothing_free():
    pooled = sp.EmpiricalBayes([3, 3, 3, 3], "poisson")
    result = sp.compare(pooled, "exact", var_names="theta", seed=1)
    assert list(result.intervals["estimate"]) == pytest.approx([3] * 4)
