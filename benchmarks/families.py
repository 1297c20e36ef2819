"""Effective draws per second for each fast family, beside nutpie on a hand-written model.

python benchmarks/families.py [WORD ...] [--results FILE] [--ours]

Only cases whose name has every word run, as in `hurdle 200x`. The peer's runs are slow, so they are
kept in the results file and not made again; ours are always timed. `--ours` makes no new ones.
Times are CPU seconds on one thread, without compilation.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from arviz_stats.base import array_stats
from peer_models import observe, variable
from stacked_workloads import categories, modelled_sigma

import srai_ppl as sp
from srai_ppl.execution.tasks import single_threaded_blas
from srai_ppl.model.families.registry import family_named
from srai_ppl.model.rows import Rows

COLUMNS, REPEAT_SECONDS, MOST_RUNS = 5, 1.0, 7
MOST_DISAGREEMENT = 5  # Monte Carlo standard errors
SIZES = {"200x5": (200, 0, 10), "20000x5": (20_000, 0, 30), "50 groups of 20": (1000, 50, 10)}
PRIOR = {"Intercept": sp.Prior("Normal", sigma=5), "slopes": sp.Prior("Normal", sigma=2.5)}


@dataclass(frozen=True)
class Case:
    """`peer` builds the same posterior in PyMC from the template, with the same variables."""

    template: Callable[[], sp.Regression]
    peer: Callable[[sp.Regression], object]
    goal: float


def hand_written(template, observe=observe):
    """Centred predictors, and group effects centred on the intercept, which suits 20 rows each."""
    design, priors, family = template.design, template.specification.priors, template.family
    means = design.X[:, 1:].mean(axis=0)
    with pm.Model() as model:
        middle, slopes = pm.Flat("middle"), variable("slopes", PRIOR["slopes"], shape=len(means))
        intercept, level = middle - means @ slopes, middle
        pm.Potential("prior", pm.logp(PRIOR["Intercept"].pymc_distribution(), intercept))
        pm.Deterministic("beta", pm.math.concatenate([intercept[None], slopes]))
        for factor, (prior,) in zip(design.factors, priors.sds, strict=True):
            sd = variable(f"{factor.name}_sd", prior)
            levels = pm.Normal("levels", middle, sd, shape=len(factor.levels))
            pm.Deterministic(f"{factor.name}_effect", levels - middle)
            level = levels[factor.codes]
        eta = level + pm.math.dot(design.X[:, 1:] - means, slopes)
        pairs = zip(family.parameter_names, priors.extras, strict=True)
        # PyMC would start a wide LogNormal at its mean, thousands away, where chains can stick.
        extras = {
            name: variable(name, prior, initval=prior.quantile(np.array([0.5]))[0])
            for name, prior in pairs
        }
        y, trials = design.y.astype(family.dtype), template.rows.trials.astype(int)
        observe(family.name, eta, y, trials, **extras)
    return model


def simulated(name, truth, rows, groups):
    """What builds the template, for a table drawn from the family at these values of its extras."""
    rng, family = np.random.default_rng(0), family_named(name)
    table = pd.DataFrame(rng.normal(size=(rows, COLUMNS))).add_prefix("x")
    formula = f"y ~ {' + '.join(table.columns)}{' + (1 | g)' if groups else ''}"
    eta = table.to_numpy() @ rng.normal(0, 0.3, COLUMNS) + (1 if family.link == "log" else 0)
    if groups:
        table["g"] = np.arange(rows) % groups
        eta += rng.normal(0, 0.7, groups)[table["g"]]
    roles = dict.fromkeys(family.required_roles, "n")
    table["n"] = rng.integers(5, 25, rows) if roles else 1
    given = Rows.of(np.empty(0), rows, trials=table["n"].to_numpy(float))
    table["y"] = family.draw(rng, eta[None], given, np.array([truth], dtype=float))[0]
    return partial(sp.Regression, formula, table, name, prior=PRIOR, **roles)


TRUTHS = {
    "student_t": [1, 4],
    "gamma": [2],
    "lognormal": [0.7],
    "weibull": [1.5],
    "exponential": [],
    "beta": [10],
    "beta_binomial": [8],
    "zero_inflated_poisson": [0.3],
    "zero_inflated_negative_binomial": [3, 0.3],
    "zero_inflated_binomial": [0.3],
    "hurdle_poisson": [0.3],
    "hurdle_negative_binomial": [3, 0.3],
    "hurdle_gamma": [2, 0.3],
    "hurdle_lognormal": [0.7, 0.3],
}


def family_case(name, rows, groups, goal):
    return Case(simulated(name, TRUTHS[name], rows, groups), hand_written, goal)


def observe_censored(name, eta, y, trials, alpha=1.0, sigma=None):
    """Each kind of row by itself, on the log scale, which is much quicker than `pm.Censored`."""
    seen, cut = np.flatnonzero(y < y.max()), np.flatnonzero(y == y.max())
    y = y if name == "gaussian" else np.log(y)
    if sigma is None:
        z = alpha * (y - eta)
        pm.Potential("y", len(seen) * pm.math.log(alpha) + z[seen].sum() - pm.math.exp(z).sum())
    else:
        pm.Normal("y", eta[seen], sigma, observed=y[seen])
        pm.Potential("cut", pm.logccdf(pm.Normal.dist(eta[cut], sigma), y[cut]).sum())


def censored_case(name, rows, groups, goal):
    """The largest 30% of the responses are right-censored."""
    whole = simulated(name, TRUTHS.get(name, [1]), rows, groups)
    formula, table, _ = whole.args
    limit = table["y"].quantile(0.7)
    table = table.assign(y=table["y"].clip(upper=limit), cut=table["y"] >= limit)
    template = partial(sp.Regression, formula, table, name, prior=PRIOR, censored="cut")
    return Case(template, partial(hand_written, observe=observe_censored), goal)


# By name, a function that makes the case. Any other model may add its own.
def stacked_case(make, rows, goal):
    return Case(*make(rows), goal)


CASES = {
    f"{name}, {size}": partial(family_case, name, *shape)
    for size, shape in SIZES.items()
    for name in TRUTHS
}
CASES |= {
    f"censored {name}, {size}": partial(censored_case, name, *shape)
    for size, shape in SIZES.items()
    for name in ("gaussian", "lognormal", "weibull", "exponential")
}
CASES |= {
    f"{name}, {rows}x{COLUMNS}": partial(stacked_case, make, rows, goal)
    for name, make, goals in [
        ("categorical", partial(categories, "categorical"), (10, 30)),
        ("multinomial", partial(categories, "multinomial"), (10, 30)),
        ("modelled sigma", modelled_sigma, (10, 10)),
    ]
    for rows, goal in zip((200, 20_000), goals, strict=True)
}


def measured(sample):
    """The run of median speed, where `sample(seed)` returns a posterior."""
    runs = []
    while len(runs) < MOST_RUNS and sum(seconds for _, seconds, _ in runs) < REPEAT_SECONDS:
        began = time.process_time()
        posterior = sample(len(runs) + 1)
        seconds = time.process_time() - began
        parts = [posterior[name].values for name in sorted(posterior)]
        draws = np.vstack([np.moveaxis(v.reshape(*v.shape[:2], -1), -1, 0) for v in parts])
        runs.append((array_stats.ess(draws, method="bulk").min() / seconds, seconds, draws))
    speed, seconds, draws = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    means, errors = draws.mean(axis=(1, 2)).tolist(), array_stats.mcse(draws).tolist()
    return {"speed": float(speed), "seconds": seconds, "means": means, "errors": errors}


def ours(case, seed):
    return dict(
        sp.fit(case.template(), seed=seed, threads=1, progress=False)["posterior"].data_vars
    )


def peer(case, names):
    """Chains are alike and run in turn, so on many rows one of them gives the speed of four."""
    template = case.template()
    compiled = nutpie.compile_pymc_model(case.peer(template))
    chains = 4 if len(template.rows.y) <= 5000 else 1

    def sample(seed):
        fit = nutpie.sample(
            compiled, draws=1000, tune=400, chains=chains, cores=1, seed=seed, save_warmup=False,
            progress_bar=False,
        )  # fmt: skip
        return {name: fit["posterior"][name] for name in names}

    return measured(sample)


def race(name, kept, may_run_peer):
    case = CASES[name]()
    names = list(ours(case, seed=0))  # this also compiles
    if name not in kept and may_run_peer:
        kept[name] = peer(case, names)
    us = measured(partial(ours, case))
    row = {"Workload": name, "Goal": case.goal}
    row |= {"Ours, ESS/s": us["speed"], "Ours, seconds": us["seconds"]}
    if them := kept.get(name):
        gaps = np.abs(np.subtract(us["means"], them["means"]))
        agree = (gaps < MOST_DISAGREEMENT * np.hypot(us["errors"], them["errors"])).all()
        row |= {"Ratio": us["speed"] / them["speed"], "nutpie, ESS/s": them["speed"]}
        row["Answers agree"] = "yes" if agree else "NO"
    return row


def run(words=(), results=None, may_run_peer=True):
    kept = json.loads(results.read_text()) if results and results.exists() else {}
    rows = []
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.simplefilter("ignore", sp.ModelWarning)
        for name in (name for name in CASES if all(word in name for word in words)):
            rows.append(race(name, kept, may_run_peer))
            print(
                *(f"{v:.4g}" if isinstance(v, float) else v for v in rows[-1].values()),
                file=sys.stderr,
            )
            if results:
                results.write_text(json.dumps(kept))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--results", type=Path)
    parser.add_argument("--ours", action="store_true")
    given = parser.parse_args()
    table = pd.DataFrame(run(given.words, given.results, not given.ours))
    print(table.to_string(index=False, float_format="{:.4g}".format))
