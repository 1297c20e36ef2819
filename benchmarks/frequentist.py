"""The bootstrap, estimates and classical tests beside their peers, on one core.

    python benchmarks/frequentist.py

Times are CPU seconds, the best of a few runs, from raw data to the finished table. A ratio is the
peer's time over ours. Every pair of answers is checked for agreement. A classical test runs from
raw data to its p-value, at a small and a large size, and the size with the lower ratio is shown.
"""

import time

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import srai_ppl as sp

RESAMPLES = 9999
SIZES = 1000, 3333, 6001, 20_000, 100_000


def timed(work, repeats):
    """The least time, and the answer."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        answer = work()
        seconds.append(time.process_time() - start)
    return min(seconds), np.asarray(answer, float)


def race(workload, ours, peer, theirs, target, tolerance, peer_repeats=2, repeats=4):
    our_seconds, our_answer = timed(ours, repeats)
    peer_seconds, peer_answer = timed(theirs, peer_repeats)
    if not np.all(np.abs(our_answer - peer_answer) <= tolerance):
        raise AssertionError(f"{workload}: {our_answer} differs from {peer}'s {peer_answer}.")
    return {
        "workload": workload,
        "ours_seconds": our_seconds,
        "peer": peer,
        "peer_seconds": peer_seconds,
        "ratio": peer_seconds / our_seconds,
        "target": target,
    }


def table(rng, rows, predictors):
    X = rng.normal(size=(rows, predictors))
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(predictors)])
    return np.column_stack([np.ones(rows), X]), frame


def variation(x, axis=-1):
    return x.std(axis) / x.mean(axis)


def sample_bootstrap(rng, name, statistic, function, target, batch=None, size=10_000):
    """SciPy's default holds all resamples at once, in gigabytes. Small batches are its fastest."""
    x = rng.exponential(size=size)

    def ours():
        result = sp.bootstrap(x, statistic, RESAMPLES, seed=1, threads=1)
        return sp.summary(result, interval="bca")[["lower", "upper"]].iloc[0]

    def theirs():
        options = {"n_resamples": RESAMPLES, "batch": batch, "method": "BCa", "rng": 1}
        return stats.bootstrap((x,), function, **options).confidence_interval

    # Either end has a Monte Carlo error near 0.03 standard errors, which are at most 1/√size here.
    workload = f"BCa bootstrap of {name}, {size:,} values"
    peer = "scipy.stats.bootstrap" + (f", batch={batch}" if batch else "")
    peer_repeats = 1 if size > 50_000 else 2  # its jackknife takes time in proportion to size²
    return race(workload, ours, peer, theirs, target, 5 * 0.03 * (2 / size) ** 0.5, peer_repeats)


def bootstraps(rng):
    return [
        *(sample_bootstrap(rng, "a mean", "mean", np.mean, 15, 100, size) for size in SIZES),
        sample_bootstrap(rng, "a median", "median", np.median, 15),
        sample_bootstrap(rng, "a user's function", variation, variation, 1, batch=20),
        regression_bootstrap(rng, "pairs"),
        regression_bootstrap(rng, "wild"),
    ]


def regression_bootstrap(rng, scheme):
    X, frame = table(rng, 5000, 9)
    frame["y"] = y = X.sum(axis=1) + rng.normal(size=len(X)) * (1 + np.abs(X[:, 1]))
    fitted = X @ np.linalg.lstsq(X, y)[0]

    def ours():
        model = sp.Regression("y ~ .", frame)
        result = sp.bootstrap(model, resamples=RESAMPLES, scheme=scheme, seed=1, threads=1)
        return np.log(sp.summary(result, "beta")["se"])

    def refit():
        if scheme == "pairs":
            rows = rng.integers(len(y), size=len(y))
            return np.linalg.lstsq(X[rows], y[rows])[0]
        return np.linalg.lstsq(X, fitted + (y - fitted) * (2 * rng.integers(2, size=len(y)) - 1))[0]

    def theirs():
        return np.log(np.std([refit() for _ in range(RESAMPLES)], axis=0))

    workload = f"{scheme.capitalize()} bootstrap of a regression, 5,000 × 10"
    return race(workload, ours, "loop over numpy.linalg.lstsq", theirs, 15, 5 / RESAMPLES**0.5)


def quantile_regression(rng):
    from statsmodels.regression.quantile_regression import QuantReg

    X, frame = table(rng, 200_000, 9)
    frame["y"] = y = X.sum(axis=1) + rng.standard_t(3, len(X))

    def ours():
        return sp.estimate(sp.Regression("y ~ .", frame), quantile=0.5).table["estimate"]

    # statsmodels stops short of the exact minimum, by a small share of a standard error (0.003).
    workload, theirs = "Median regression, 200,000 × 10", lambda: QuantReg(y, X).fit(0.5).params
    return race(workload, ours, "statsmodels QuantReg", theirs, 10, 3e-4)


def logistic_regression(rng):
    from glum import GeneralizedLinearRegressor

    X, frame = table(rng, 1_000_000, 19)
    frame["y"] = y = rng.logistic(X @ rng.normal(0, 0.3, 20)) > 0
    X, y = np.asfortranarray(X[:, 1:]), y.astype(float)

    def ours():
        return sp.estimate(logistic("y ~ .", frame)).table["estimate"]

    def theirs():
        fit = GeneralizedLinearRegressor(family="binomial", alpha=0).fit(X, y)
        return np.append(fit.intercept_, fit.coef_)

    workload = "Logistic regression with standard errors, 1,000,000 × 20"
    return race(workload, ours, "glum (without standard errors)", theirs, 1, 1e-3, peer_repeats=3)


def classical_tests(rng, n):
    """For each test: our call, the peer's name and call, and how far their p-values may differ."""
    from statsmodels.formula.api import logit
    from statsmodels.stats import diagnostic, multitest, power, proportion, rates, weightstats

    (x, y), p, cells = rng.normal(size=(2, n)), rng.random(n), rng.poisson(30, n)
    k, normal, sd, grid = int(0.4 * n), stats.norm(), x.std(ddof=1), cells.reshape(-1, 10)
    frame = pd.DataFrame({"x": x, "z": y, "y": 1 * (rng.logistic(x) > 0)})
    formulas = "y ~ x + z", "y ~ x"
    fit, their_fit = (
        sp.estimate(logistic(formulas[0], frame)),
        logit(formulas[0], frame).fit(disp=0),
    )

    def their_ratio():
        larger, smaller = (logit(formula, frame).fit(disp=0).llf for formula in formulas)
        return stats.chi2.sf(2 * (larger - smaller), 1)

    def their_adjustment():
        reject, adjusted, *_ = multitest.multipletests(p, method="fdr_bh")
        return pd.DataFrame({"pvalue": p, "adjusted": adjusted, "reject": reject})["adjusted"]

    return {
        "z test": (
            lambda: sp.z_test(x, 0, sd).pvalue,
            "statsmodels ztest",
            lambda: weightstats.ztest(x)[1],
            1e-9,
        ),
        "Welch's t test": (
            lambda: sp.t_test(x, y).pvalue,
            "statsmodels ttest_ind",
            lambda: weightstats.ttest_ind(x, y, usevar="unequal")[1],
            1e-9,
        ),
        "Binomial test": (
            lambda: sp.binomial_test(k, n, 0.401, two_sided="minlike").pvalue,
            "scipy.stats.binomtest",
            lambda: stats.binomtest(k, n, 0.401).pvalue,
            1e-9,
        ),
        "Poisson test": (
            lambda: sp.poisson_test(k, n, 0.401).pvalue,
            "statsmodels test_poisson",
            lambda: rates.test_poisson(k, n, 0.401, "exact-c").pvalue,
            1e-9,
        ),
        "Two proportions": (
            lambda: sp.proportion_test([k, k + 3], [n, n]).pvalue,
            "statsmodels proportions_ztest",
            lambda: proportion.proportions_ztest([k, k + 3], [n, n])[1],
            1e-9,
        ),
        "Fisher's test": (
            lambda: sp.proportion_test([1, 6], [n, n]).pvalue,
            "scipy.stats.fisher_exact",
            lambda: stats.fisher_exact([[1, n - 1], [6, n - 6]]).pvalue,
            1e-9,
        ),
        "Chi-squared test of fit": (
            lambda: sp.chi_squared_test(cells).pvalue,
            "scipy.stats.chisquare",
            lambda: stats.chisquare(cells).pvalue,
            1e-9,
        ),
        "Chi-squared test of independence": (
            lambda: sp.chi_squared_test(grid).pvalue,
            "scipy.stats.chi2_contingency",
            lambda: stats.chi2_contingency(grid).pvalue,
            1e-9,
        ),
        "Kolmogorov-Smirnov, one sample": (
            lambda: sp.ks_test(x, normal).pvalue,
            "scipy.stats.ks_1samp",
            lambda: stats.ks_1samp(x, normal.cdf).pvalue,
            1e-9,
        ),
        "Kolmogorov-Smirnov, two samples": (
            lambda: sp.ks_test(x, y).pvalue,
            "scipy.stats.ks_2samp",
            lambda: stats.ks_2samp(x, y).pvalue,
            1e-9,
        ),
        # Ours simulates once for each size. The peer reads a table, which it extrapolates to a
        # large n: at 100,000 its p-values are too small by up to about 0.15.
        "Lilliefors, after the first of its size": (
            lambda: sp.ks_test(x, "normal").pvalue,
            "statsmodels lilliefors",
            lambda: diagnostic.lilliefors(x)[1],
            0.2,
        ),
        "Likelihood-ratio test": (
            lambda: sp.lr_test(*(logistic(f, frame) for f in formulas)).pvalue,
            "statsmodels logit, twice",
            their_ratio,
            1e-5,
        ),
        "Wald test": (
            lambda: fit.wald_test(np.eye(3)[::2]).pvalue,
            "statsmodels wald_test",
            lambda: their_fit.wald_test(np.eye(3)[::2], scalar=True).pvalue,
            1e-5,
        ),
        "Benjamini-Hochberg": (
            lambda: sp.adjust_pvalues(p, "bh")["adjusted"],
            "statsmodels multipletests, as a table",
            their_adjustment,
            1e-9,
        ),
        "Power of a t test": (
            lambda: sp.power("two_sample_t", 0.01, n),
            "statsmodels TTestIndPower",
            lambda: power.TTestIndPower().power(0.01, n, 0.05),
            1e-9,
        ),
    }


def logistic(formula, frame):
    return sp.Regression(formula, frame, "bernoulli")


def worse_of_two_sizes(rng):
    rows = {}
    for n, repeats in (30, 50), (100_000, 5):
        for name, (ours, peer, theirs, tolerance) in classical_tests(rng, n).items():
            row = race(f"{name}, n = {n:,}", ours, peer, theirs, 1, tolerance, repeats, repeats)
            rows.setdefault(name, []).append(row)
    return [min(pair, key=lambda row: row["ratio"]) for pair in rows.values()]


def first_lilliefors(rng):
    """A Generator as the seed simulates afresh on every call, as the first call of a size does."""
    x = rng.normal(size=100)

    def ours():
        return sp.ks_test(x, "normal", resamples=RESAMPLES, seed=rng).pvalue

    def theirs():
        options = {"statistic": "ks", "n_mc_samples": RESAMPLES, "rng": 1}
        return stats.goodness_of_fit(stats.norm, x, **options).pvalue

    workload, peer = "Lilliefors by 9,999 simulations, n = 100", "scipy.stats.goodness_of_fit"
    return race(workload, ours, peer, theirs, 1, 5 * (0.5 / RESAMPLES) ** 0.5, peer_repeats=4)


def run() -> list[dict]:
    import glum  # noqa: F401  (its thread pools must be loaded before they can be limited)

    rng = np.random.default_rng(1)
    with threadpool_limits(1):
        return [
            *bootstraps(rng),
            quantile_regression(rng),
            logistic_regression(rng),
            *worse_of_two_sizes(rng),
            first_lilliefors(rng),
        ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, float_format="{:.3g}".format))
