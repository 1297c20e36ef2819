"""How often each default 95% interval of `estimate` and `bootstrap` holds the truth.

    python benchmarks/interval_coverage.py           # the whole table, in about twelve CPU minutes
    python benchmarks/interval_coverage.py quantile  # the rows whose names contain a word

The method is described in docs/coverage.md. The exit status is 1 if a figure is under 90%.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special, stats

import srai_ppl as sp

ROWS, CLUSTER_SIZE, LEAST = 200, 5, 0.9
SIGMA, ALPHA, TRIALS, CUTPOINTS = 1.0, 2.0, 5, np.array([-0.5, 0.5, 1.5])
COEFFICIENTS = {
    "gaussian": (1.0, 0.5),
    "bernoulli": (-0.5, 0.5),
    "binomial": (-0.5, 0.5),
    "poisson": (0.5, 0.1),
    "negative_binomial": (1.0, 0.1),
    "ordinal": (0.0, 0.5),
    "gamma": (1.0, 0.1),
}
NEW_X = np.array([0.5, 3.0])


class Study(NamedTuple):
    """`trial(rng)` simulates one data set, and says which of its intervals held the truth."""

    trial: Callable[..., np.ndarray]
    runs: int
    allows_unequal_spread: bool = False


def holds(table, truth):
    lower, upper = (table[end].to_numpy()[: len(truth)] for end in ("lower", "upper"))
    return (lower <= truth) & (truth <= upper)


def responses(family, link, x, noise):
    """Each response is the quantile of its distribution that its standard normal `noise` names."""
    eta, share = np.polynomial.polynomial.polyval(x, COEFFICIENTS[family]), special.ndtr(noise)
    inverse_link = special.ndtr if link == "probit" else special.expit
    match family:
        case "gaussian":
            return eta + SIGMA * noise
        case "bernoulli":
            return (share < inverse_link(eta)).astype(int)
        case "binomial":
            return stats.binom.ppf(share, TRIALS, inverse_link(eta))
        case "poisson":
            return stats.poisson.ppf(share, np.exp(eta))
        case "gamma":
            return stats.gamma.ppf(share, ALPHA, scale=np.exp(eta) / ALPHA)
        case "negative_binomial":
            return stats.nbinom.ppf(share, ALPHA, ALPHA / (ALPHA + np.exp(eta)))
    return (share > inverse_link(CUTPOINTS[:, None] - eta)).sum(axis=0)


def normals(rng, clustered):
    """Standard normal values. If `clustered`, half of their variance is shared in a cluster."""
    own = rng.normal(size=ROWS)
    if not clustered:
        return own
    return (own + rng.normal(size=ROWS // CLUSTER_SIZE).repeat(CLUSTER_SIZE)) / np.sqrt(2)


def regression(rng, family="gaussian", link=None, weights=None, clustered=False, unequal=False):
    """A model of simulated data with a lognormal predictor, and its true parameters."""
    x, noise = np.exp(normals(rng, clustered)), normals(rng, clustered)
    w = rng.lognormal(0, 0.5, ROWS)
    if unequal:
        noise *= 0.3 + x
    if weights == "precision":
        noise /= np.sqrt(w)
    if weights == "frequency":
        x = np.round(x)
    data = pd.DataFrame({"x": x, "y": responses(family, link, x, noise), "w": w})
    if weights == "frequency":
        data = data.value_counts(["x", "y"]).reset_index(name="w")
    options = {f"{weights}_weights": "w"} if weights else {}
    if family == "binomial":
        data["trials"], options["trials"] = TRIALS, "trials"
    truth = {
        "gaussian": COEFFICIENTS[family] if unequal else [*COEFFICIENTS[family], SIGMA],
        "negative_binomial": [*COEFFICIENTS[family], ALPHA],
        "gamma": [*COEFFICIENTS[family], ALPHA],
        "ordinal": [COEFFICIENTS[family][1], *CUTPOINTS],
    }.get(family, COEFFICIENTS[family])
    return sp.Regression("y ~ x", data, family, link, **options), np.array(truth)


def intervals(rng, data, resamples=None, **options):
    """The default table of `estimate` or, given a number of resamples, of `bootstrap`."""
    if resamples is None:
        return sp.estimate(data, **options).table
    return sp.summary(sp.bootstrap(data, resamples=resamples, seed=rng, threads=1, **options))


def cluster_labels(clustered):
    return np.arange(ROWS) // CLUSTER_SIZE if clustered else None


def of_regression(rng, clustered=False, method=None, **design):
    model, truth = regression(rng, clustered=clustered, **design)
    table = intervals(rng, model, cluster=cluster_labels(clustered), **method or {})
    return holds(table, truth[: len(table)])


def of_quantiles(rng, levels, unequal=False, clustered=False, weights=None, **method):
    model, truth = regression(rng, weights=weights, clustered=clustered, unequal=unequal)
    spread = [0.3, 1] if unequal else [1, 0]
    truth = truth[:2] + SIGMA * np.outer(special.ndtri(levels), spread)
    table = intervals(rng, model, cluster=cluster_labels(clustered), quantile=levels, **method)
    return holds(table, truth.ravel())


def of_predictions(rng, family, clustered=False, unequal=False, quantile=None):
    """For the mean (or median) at two values of x and, under the plain model, a new response."""
    model, _ = regression(rng, family, clustered=clustered, unequal=unequal)
    fit = sp.estimate(model, cluster=cluster_labels(clustered), quantile=quantile, seed=rng)
    new = {"x": NEW_X, "trials": [TRIALS] * len(NEW_X)}
    eta = np.polynomial.polynomial.polyval(NEW_X, COEFFICIENTS[family])
    means = {"gaussian": eta, "bernoulli": special.expit(eta)}
    means["binomial"] = TRIALS * special.expit(eta)
    held = holds(fit.predict(new), means.get(family, np.exp(eta)))
    if clustered or quantile:
        return held
    y = responses(family, None, NEW_X, rng.normal(size=len(NEW_X)))
    return np.append(held, holds(fit.predict(new, "prediction"), y))


def of_conjugate(rng, name, **method):
    shares = [0.1, 0.3, 0.6]
    y, family, options, truth = {
        "binomial": (rng.binomial(1, 0.1, ROWS), "binomial", {}, [0.1]),
        "multinomial": (rng.multinomial(ROWS, shares), "multinomial", {}, shares),
        "poisson": (rng.poisson(0.3, ROWS), "poisson", {}, [0.3]),
        "exponential": (rng.exponential(0.5, ROWS), "exponential", {}, [2]),
        "normal": (rng.normal(1, 2, ROWS), "normal", {}, [1, 2]),
        "normal, known sigma": (rng.normal(1, 2, ROWS), "normal", {"sigma": 2}, [1]),
    }[name]
    return holds(intervals(rng, sp.Conjugate(y, family, **options), **method), np.array(truth))


def of_sample(rng, statistic, truth, law=stats.lognorm(1), clustered=False, **method):  # noqa: B008
    x = law.ppf(special.ndtr(normals(rng, clustered)))
    table = intervals(rng, x, 999, statistic=statistic, cluster=cluster_labels(clustered), **method)
    return holds(table, np.atleast_1d(truth))


def of_two_samples(rng, statistic, paired=False, unequal=False):
    """A lognormal x, and y: a line in x plus noise if `paired`, and else a second such sample."""
    x, noise = np.exp(rng.normal(size=ROWS)), rng.normal(size=ROWS)
    mean, variance = np.exp(0.5), np.e * (np.e - 1)
    if paired:
        y = x + noise * (0.3 + x if unequal else 1)
        noise_variance = variance + (0.3 + mean) ** 2 if unequal else 1
        truths = {"mean": 0, "slope": 1, "correlation": (1 + noise_variance / variance) ** -0.5}
    else:
        scale = 3 if unequal else 1
        y, truths = scale * np.exp(noise), {"mean": (1 - scale) * mean, "median": 1 - scale}
    table = intervals(rng, (x, y), 999, statistic=statistic, paired=paired)
    return holds(table, np.array([truths[statistic]]))


def of_groups(rng, family, groups, sd, slope_sd=0.0, **method):
    """The first predictor differs only between the groups, and the second within them."""
    g, effects = np.arange(ROWS) % groups, rng.normal(size=(3, groups))
    data = pd.DataFrame({"g": g, "arm": effects[2, g], "x": rng.normal(size=ROWS)})
    eta = 0.5 * data["arm"] + sd * effects[0, g] + (0.3 + slope_sd * effects[1, g]) * data["x"]
    draw = {"gaussian": rng.normal, "poisson": lambda eta: rng.poisson(np.exp(eta))}
    data["y"] = draw[family](eta) if family in draw else (rng.logistic(eta) > 0).astype(int)
    model = sp.Regression(f"y ~ arm + x + ({'x' if slope_sd else 1} | g)", data, family)
    truth = {"beta[arm]": 0.5, "beta[x]": 0.3, "g_sd[Intercept]": sd}
    if slope_sd:
        truth |= {"g_sd[x]": slope_sd, "g_corr[Intercept, x]": 0}
    if method:
        table = intervals(rng, model, **method)
    else:
        fit = sp.estimate(model)
        table = pd.concat([fit.table.rename("beta[{}]".format), fit.group_table])
    # Where the data give a correlation no interval, none of its values is ruled out.
    table = table.loc[list(truth)].fillna({"lower": -1, "upper": 1})
    return holds(table, np.array(list(truth.values())))


def studies():
    """Every study, by name."""
    found = {}

    def add(name, trial, runs=200, unequal=False, **options):
        found[name] = Study(partial(trial, **options), runs, unequal)

    others = [family for family in COEFFICIENTS if family != "gaussian"]
    for family in COEFFICIENTS:
        add(f"estimate: {family}", of_regression, family=family)
    for family in ("bernoulli", "binomial", "ordinal"):
        add(f"estimate: {family}, probit", of_regression, family=family, link="probit")
    add("estimate: precision weights", of_regression, weights="precision")
    add(
        "estimate: frequency weights, poisson", of_regression, family="poisson", weights="frequency"
    )
    for family in COEFFICIENTS:
        options = {"family": family, "unequal": family == "gaussian"}
        add(f"estimate: survey weights, {family}", of_regression, 400, weights="survey", **options)
        add(f"estimate: clusters, {family}", of_regression, 400, clustered=True, **options)
    for family, groups in [("gaussian", 8), ("bernoulli", 10), ("bernoulli", 50), ("poisson", 10)]:
        options = {"family": family, "groups": groups, "sd": 0.8}
        add(f"estimate: group effects, {family}, {groups} groups", of_groups, 300, **options)
    options = {"family": "gaussian", "groups": 20, "sd": 0.8}
    add("estimate: group effects with slopes, 20 groups", of_groups, 200, slope_sd=0.4, **options)
    add("bootstrap: group effects, parametric", of_groups, 100, resamples=199, **options)
    add("bootstrap: group effects, by group", of_groups, 100, resamples=199, cluster="g", **options)
    for level in (0.1, 0.25, 0.5, 0.9):
        add(f"estimate: quantile {level}", of_quantiles, unequal=True, levels=[level])
    median = {"unequal": True, "levels": [0.5]}
    add("estimate: quantile 0.5, clusters", of_quantiles, clustered=True, **median)
    add("estimate: quantile 0.5, survey weights", of_quantiles, weights="survey", **median)
    for family in ("gaussian", "bernoulli", "binomial", "poisson", "negative_binomial", "gamma"):
        add(f"predict: {family}", of_predictions, family=family)
    add("predict: clusters", of_predictions, unequal=True, family="gaussian", clustered=True)
    add("predict: quantile 0.5", of_predictions, unequal=True, family="gaussian", quantile=0.5)
    for name in (
        "binomial",
        "multinomial",
        "poisson",
        "exponential",
        "normal",
        "normal, known sigma",
    ):
        trial = partial(of_conjugate, name=name)
        add(f"estimate: Conjugate {name}", trial)
        add(f"bootstrap: Conjugate {name}", trial, resamples=999)
        add(f"bootstrap: Conjugate {name}, parametric", trial, resamples=999, scheme="parametric")

    for scheme in ("pairs", "wild", "residual", "parametric"):
        method, unequal = {"resamples": 999, "scheme": scheme}, scheme in ("pairs", "wild")
        add(f"bootstrap: gaussian, {scheme}", of_regression, unequal=unequal, method=method)
        if unequal:
            options = {"unequal": True, "method": method, "clustered": True}
            add(f"bootstrap: gaussian, {scheme}, clusters", of_regression, **options)
    for weights in ("precision", "survey"):
        options = {"unequal": True, "weights": weights, "method": {"resamples": 999}}
        add(f"bootstrap: gaussian, {weights} weights", of_regression, **options)
    # These refit every resample, so they get fewer runs, unless a figure is too near 90% to judge.
    for family in others:
        for scheme in ("pairs", "parametric"):
            method = {"resamples": 199, "scheme": scheme}
            runs = 300 if (family, scheme) == ("binomial", "parametric") else 100
            add(f"bootstrap: {family}, {scheme}", of_regression, runs, family=family, method=method)
    options = {"family": "poisson", "clustered": True, "method": {"resamples": 199}}
    add("bootstrap: poisson, clusters", of_regression, 100, **options)
    for level, runs in ((0.5, 100), (0.9, 400)):
        add(f"bootstrap: quantile {level}", of_quantiles, runs, True, levels=[level], resamples=199)

    lognormal, levels = stats.lognorm(1), [0.1, 0.9]
    add("bootstrap: mean", of_sample, statistic="mean", truth=lognormal.mean())
    add(
        "bootstrap: mean, clusters",
        of_sample,
        statistic="mean",
        truth=lognormal.mean(),
        clustered=True,
    )
    add("bootstrap: median", of_sample, statistic="median", truth=1)
    add(
        "bootstrap: sample quantiles",
        of_sample,
        statistic="quantile",
        truth=lognormal.ppf(levels),
        quantile=levels,
    )
    add("bootstrap: variance", of_sample, statistic="variance", truth=lognormal.var())
    add("bootstrap: sd", of_sample, statistic="sd", truth=lognormal.std())
    add("bootstrap: a function (np.mean)", of_sample, statistic=np.mean, truth=lognormal.mean())
    laws = {"normal": stats.norm(), "lognormal": lognormal, "exponential": stats.expon()}
    for family, law in (
        laws | {"poisson": stats.poisson(2), "bernoulli": stats.bernoulli(0.2)}
    ).items():
        options = {"statistic": "mean", "truth": law.mean(), "law": law, "family": family}
        add(f"bootstrap: mean, parametric {family}", of_sample, **options)
    for statistic, truth in (("median", 0), ("sd", 1)):
        options = {"statistic": statistic, "truth": truth, "law": stats.norm(), "family": "normal"}
        add(f"bootstrap: {statistic}, parametric normal", of_sample, **options)
    for statistic in ("mean", "median"):
        add(
            f"bootstrap: difference of {statistic}s",
            of_two_samples,
            unequal=True,
            statistic=statistic,
        )
    for statistic in ("mean", "slope", "correlation"):
        add(
            f"bootstrap: paired {statistic}",
            of_two_samples,
            unequal=True,
            statistic=statistic,
            paired=True,
        )
    return found


def coverage(study, **options):
    """The coverage of each of the study's intervals."""
    rng = np.random.default_rng(1)
    with warnings.catch_warnings(action="ignore", category=sp.ModelWarning):
        return np.mean([study.trial(rng, **options) for _ in range(study.runs)], axis=0)


def main(words):
    print("| Interval | Runs | Equal spread | Unequal spread |\n|---|---|---|---|")
    lowest = 1.0
    for name, study in studies().items():
        if words and not any(word in name for word in words):
            continue
        equal = coverage(study)
        unequal = coverage(study, unequal=True) if study.allows_unequal_spread else []
        cells = (", ".join(f"{100 * share:.1f}" for share in part) for part in (equal, unequal))
        print(f"| {name} | {study.runs} | {' | '.join(cells)} |", flush=True)
        lowest = min(lowest, *equal, *unequal)
    return int(lowest < LEAST)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
