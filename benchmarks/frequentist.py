"""The bootstrap, quantile regression and maximum likelihood beside their peers, on one core.

    python benchmarks/frequentist.py

Times are CPU seconds, the best of a few runs, from raw data to the finished table. A ratio is the
peer's time over ours. Every pair of answers is checked for agreement.
"""

import time

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

import srai_ppl as sp

RESAMPLES = 9999


def timed(work, repeats):
    """The least time, and the answer."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        answer = work()
        seconds.append(time.process_time() - start)
    return min(seconds), np.asarray(answer, float)


def race(workload, ours, peer, theirs, target, tolerance, peer_repeats=2):
    our_seconds, our_answer = timed(ours, 4)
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


def sample_bootstrap(rng, name, statistic, function, target, batch=None):
    """SciPy's default holds all resamples at once, in gigabytes. Small batches are its fastest."""
    x = rng.exponential(size=10_000)

    def ours():
        result = sp.bootstrap(x, statistic, RESAMPLES, seed=1, threads=1)
        return sp.summary(result, interval="bca")[["lower", "upper"]].iloc[0]

    def theirs():
        options = {"n_resamples": RESAMPLES, "batch": batch, "method": "BCa", "rng": 1}
        return stats.bootstrap((x,), function, **options).confidence_interval

    # Either end has a Monte Carlo error near 0.03 standard errors, which are at most 0.01 here.
    workload = f"BCa bootstrap of {name}, 10,000 values"
    peer = "scipy.stats.bootstrap" + (f", batch={batch}" if batch else "")
    return race(workload, ours, peer, theirs, target, 5 * 0.03 * 0.01 * 2**0.5)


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
        return sp.estimate(sp.Regression("y ~ .", frame, "bernoulli")).table["estimate"]

    def theirs():
        fit = GeneralizedLinearRegressor(family="binomial", alpha=0).fit(X, y)
        return np.append(fit.intercept_, fit.coef_)

    workload = "Logistic regression with standard errors, 1,000,000 × 20"
    return race(workload, ours, "glum (without standard errors)", theirs, 1, 1e-3, peer_repeats=3)


def run() -> list[dict]:
    import glum  # noqa: F401  (its thread pools must be loaded before they can be limited)

    rng = np.random.default_rng(1)
    with threadpool_limits(1):
        return [
            sample_bootstrap(rng, "a mean", "mean", np.mean, 15),
            sample_bootstrap(rng, "a mean", "mean", np.mean, 1, batch=20),
            sample_bootstrap(rng, "a median", "median", np.median, 15),
            sample_bootstrap(rng, "a user's function", variation, variation, 1, batch=20),
            regression_bootstrap(rng, "pairs"),
            regression_bootstrap(rng, "wild"),
            quantile_regression(rng),
            logistic_regression(rng),
        ]


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, float_format="{:.3g}".format))
