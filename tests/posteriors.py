"""Hold draws against known answers, with tolerances in Monte Carlo standard errors."""

import numpy as np
from arviz_stats.base import array_stats

QUANTILES = {"q05": 0.05, "q50": 0.5, "q95": 0.95}


def statistics(draws):
    """Each statistic of draws shaped (chain, draw), with its Monte Carlo standard error."""
    draws = np.asarray(draws, dtype=float)
    found = {
        "mean": (draws.mean(), array_stats.mcse(draws, method="mean")),
        "sd": (draws.std(ddof=1), array_stats.mcse(draws, method="sd")),
    }
    for name, share in QUANTILES.items():
        error = array_stats.mcse(draws, method="quantile", prob=share)
        found[name] = (np.quantile(draws, share), error)
    return found


def assert_converged(draws, least_ess=1000, most_r_hat=1.01, name=""):
    draws = np.asarray(draws, dtype=float)
    ess, r_hat = array_stats.ess(draws, method="bulk"), array_stats.rhat(draws)
    assert ess >= least_ess, f"{name}: bulk ESS {ess:.0f}"
    assert r_hat <= most_r_hat, f"{name}: R-hat {r_hat:.4f}"


def assert_matches_reference(case, draws_by_name, least_ess=1000, most_r_hat=1.01):
    """Every parameter of a `posterior` case, from (chain, draw) arrays by the case's names."""
    for name, expected in case["expected"]["parameters"].items():
        assert_converged(draws_by_name[name], least_ess, most_r_hat, name)
        for statistic, (got, error) in statistics(draws_by_name[name]).items():
            allowed = case["tolerance"]["z"] * np.hypot(error, expected[f"mcse_{statistic}"])
            assert abs(got - expected[statistic]) <= allowed, (name, statistic, got, expected)


def assert_moments(draws, mean=None, sd=None, z=4.5):
    """The draws have this exact mean and standard deviation."""
    found = statistics(draws)
    for statistic, expected in {"mean": mean, "sd": sd}.items():
        got, error = found[statistic]
        assert expected is None or abs(got - expected) <= z * error, (statistic, got, expected)


def assert_same_posterior(first, second, z=4.5):
    """Two fits agree on the mean and quantiles of every element of every variable."""
    for name, variable in first["posterior"].data_vars.items():
        other = second["posterior"][name].values
        for index in np.ndindex(variable.shape[2:]):
            ours, theirs = variable.values[:, :, *index], other[:, :, *index]
            if np.ptp(ours) < 1e-12 * np.abs(ours).max():  # the diagonal of a correlation matrix
                continue
            ours, theirs = statistics(ours), statistics(theirs)
            for statistic in ("mean", *QUANTILES):
                (a, a_error), (b, b_error) = ours[statistic], theirs[statistic]
                assert abs(a - b) <= z * np.hypot(a_error, b_error), (name, index, statistic, a, b)
