"""Every public verb at a usual size and at ten times that: seconds, and peak memory.

python benchmarks/verbs.py [WORD ...]    # only jobs whose name has one of the words
python benchmarks/verbs.py bambi         # effects beside Bambi's
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import cache, partial
from itertools import product
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from simulated import regression_table, unit_table
from timing import one_core, seconds

import srai_ppl as sp

ROWS = 2000  # with 5 columns, and a group or unit for every 20 rows
BAMBI_ROWS = 10_000  # it holds every row's draws, so ten times as many need tens of gigabytes
PRIOR = sp.Prior("Normal", mu=0, sigma=2.5)


class Inputs:
    """What the verbs work on at one size. Each is made before the clock starts."""

    def __init__(self, rows, folder):
        self.rows, self.folder = rows, folder
        self.formula, self.table = regression_table("gaussian", rows, 5, groups=[rows // 20])
        self.binary = regression_table("bernoulli", rows, 5)
        self.mixed = sp.Regression(self.formula, self.table)
        self.logistic = sp.Regression(*self.binary, "bernoulli", prior=PRIOR)
        self.smaller = sp.Regression(
            "y ~ x0 + x1 + x2 + x3", self.binary[1], "bernoulli", prior=PRIOR
        )
        self.linear = sp.Regression(self.binary[0], self.table)
        self.counts, self.trials = unit_table("binomial", rows // 20)
        self.arms = sp.Conjugate(
            [rows // 10, rows // 9], "binomial", trials=rows, groups=["a", "b"]
        )
        self.x, self.z = np.random.default_rng(0).normal(size=(2, rows))
        self.fit = sp.fit(self.mixed, seed=1)
        self.saved, self.csv = folder / "fit.nc", folder / "table.csv"
        sp.save(self.fit, self.saved)
        self.logistic_fit = sp.fit(self.logistic, seed=1)
        self.saved_logistic = sp.save(self.logistic_fit, folder / "logistic.nc")
        self.table.to_csv(self.csv, index=False)

    @cache  # noqa: B019
    def comparison(self):
        return compare(self)

    def command(self, *words):
        command = [Path(sys.executable).with_name("srai-ppl"), *words]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


def compare(i):
    return sp.compare(i.mixed, ["gibbs", "metropolis", "laplace", "vi"], seed=1)


def decide(i):
    payoffs = {arm: lambda posterior, arm=arm: posterior["p"].sel(unit=arm) for arm in "ab"}
    return sp.decide(sp.fit(i.arms, seed=1), payoffs).evsi(i.rows, of="a")


def check(i):
    return sp.check(sp.Conjugate(i.counts, "poisson"), sp.Metropolis(), seed=1)


JOBS = {
    "Regression": lambda i: sp.Regression(i.formula, i.table),
    **{
        f"fit, {method}": lambda i, method=method: sp.fit(i.mixed, method, seed=1)
        for method in ("auto", "gibbs", "laplace", "vi", "quadrature")
    },
    "fit, Hierarchical": lambda i: sp.fit(sp.Hierarchical(i.counts, "binomial", trials=i.trials)),
    "fit, EmpiricalBayes": lambda i: sp.fit(
        sp.EmpiricalBayes(i.counts, "binomial", trials=i.trials)
    ),
    "fit, log_likelihood": lambda i: sp.fit(i.mixed, log_likelihood=True, seed=1),
    "explain": lambda i: sp.explain(i.mixed),
    "summary": lambda i: sp.summary(i.fit),
    "predict": lambda i: sp.predict(i.fit, seed=1),
    "means": lambda i: sp.means(i.logistic_fit, {"x0": [-1, 0, 1]}),
    "effects": lambda i: sp.effects(i.logistic_fit, "x0"),
    "log_likelihood(fit)": lambda i: sp.log_likelihood(i.logistic_fit),
    "cross_validate": lambda i: sp.cross_validate(i.logistic_fit, seed=1),
    "cross_validate, groups": lambda i: sp.cross_validate(i.fit, by="g0", seed=1),
    "report(fit)": lambda i: sp.report(i.fit, i.folder / "fit.html"),
    "simulate": lambda i: sp.simulate(i.mixed, seed=1),
    "save": lambda i: sp.save(i.fit, i.saved),
    "load": lambda i: sp.load(i.saved),
    "compare, four methods": compare,
    "the report": lambda i: i.comparison().to_html(i.folder / "report.html"),
    "check": check,
    "evidence": lambda i: sp.evidence(i.logistic, seed=1),
    "bayes_factor": lambda i: sp.bayes_factor(i.logistic, i.smaller, seed=1),
    "bayes_test": lambda i: sp.bayes_test(i.logistic, null={"beta[x4]": 0}, seed=1),
    "decide, evsi": decide,
    "estimate": lambda i: sp.estimate(sp.Regression(*i.binary, "bernoulli")),
    "estimate, quantile": lambda i: sp.estimate(i.linear, quantile=0.5),
    "lr_test": lambda i: sp.lr_test(i.logistic, i.smaller),
    "bootstrap, median": lambda i: sp.summary(sp.bootstrap(i.x, "median", seed=1)),
    "bootstrap, linear model": lambda i: sp.bootstrap(i.linear, seed=1),
    "bootstrap_test": lambda i: sp.bootstrap_test((i.x, i.z), "mean", seed=1),
    "t_test": lambda i: sp.t_test(i.x, i.z),
    "proportion_test": lambda i: sp.proportion_test([i.rows // 10, i.rows // 9], [i.rows] * 2),
    "chi_squared_test": lambda i: sp.chi_squared_test(np.bincount(i.counts), "poisson"),
    "ks_test": lambda i: sp.ks_test(i.x, i.z),
    "adjust_pvalues": lambda i: sp.adjust_pvalues(np.abs(np.tanh(i.x))),
    "srai-ppl fit": lambda i: i.command("fit", i.csv, "--formula", i.formula),
    "srai-ppl fit, rivals": lambda i: i.command(
        "fit", i.csv, "--formula", i.formula, "--formula", i.binary[0]
    ),
    "srai-ppl estimate": lambda i: i.command("estimate", i.csv, "--formula", i.binary[0]),
    "srai-ppl predict": lambda i: i.command("predict", i.saved, i.csv),
    "srai-ppl effects": lambda i: i.command("effects", i.saved_logistic, "x0"),
    "srai-ppl effects --means": lambda i: i.command(
        "effects", i.saved_logistic, "--means", "--at", "x0=-1,0,1"
    ),
}


def peak_megabytes(job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def million_rows():
    """The whole process's peak, in a process of its own."""
    script = (
        "import time, srai_ppl as sp; from simulated import regression_table;"
        "table = regression_table('gaussian', 10**6, 5, groups=[10**4]); began = time.time();"
        "sp.fit(sp.Regression(*table), seed=1);"
        "status = open('/proc/self/status').read();"
        "print(time.time() - began, int(status.split('VmHWM:')[1].split()[0]) / 1e3)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    took, peak = map(float, printed.split())
    return {"Job": "fit, 1,000,000 rows in 10,000 groups", "Seconds": took, "Peak MB": peak}


def slopes_beside_bambi():
    """An average slope from 4,000 draws, in CPU seconds. Bambi is given our draws."""
    import bambi as bmb

    def cpu_seconds(job):
        job()  # this compiles
        with one_core():
            began = time.process_time()
            job()
            return time.process_time() - began

    rows = []
    for family, count in product(("bernoulli", "gaussian"), (BAMBI_ROWS, 100_000)):
        formula, table = regression_table(family, count, 5)
        fit = sp.fit(sp.Regression(formula, table, family), seed=1)
        ours = partial(sp.effects, fit, "x0")
        row = {"Model": f"{family}, {count:,} rows", "Seconds": cpu_seconds(ours)}
        row["Peak MB"] = peak_megabytes(ours)
        if count == BAMBI_ROWS:
            draws = fit["posterior"].to_dataset()
            draws = draws["beta"].to_dataset("term").merge(draws.drop_dims("term"))
            observed = fit["observed_data"].to_dataset().rename(obs="__obs__")
            given = xr.DataTree.from_dict({"posterior": draws, "observed_data": observed})
            model = bmb.Model(formula, table, family, center_predictors=False)
            model.build()
            theirs = partial(bmb.interpret.slopes, model, given, "x0", average_by="all")
            row |= {"Bambi, seconds": cpu_seconds(theirs), "Bambi, MB": peak_megabytes(theirs)}
            row["Ratio"] = row["Bambi, seconds"] / row["Seconds"]
        rows.append(row)
    return rows


def run(words=()):
    matplotlib.use("agg")
    rows = []
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        sizes = {"": Inputs(ROWS, Path(first)), ", ×10": Inputs(10 * ROWS, Path(second))}
        for name, job in JOBS.items():
            if words and not any(word in name for word in words):
                continue
            row = {"Job": name}
            for suffix, inputs in sizes.items():
                once = partial(job, inputs)
                first_time = seconds(once, 1)  # this also compiles
                row[f"Seconds{suffix}"] = seconds(once, 3 if first_time < 5 else 1)
                if not name.startswith("srai-ppl"):
                    row[f"Peak MB{suffix}"] = peak_megabytes(once)
            print(row, file=sys.stderr)
            rows.append(row)
    return rows if words else [*rows, million_rows()]


if __name__ == "__main__":
    found = slopes_beside_bambi() if sys.argv[1:] == ["bambi"] else run(sys.argv[1:])
    print(pd.DataFrame(found).to_string(index=False, float_format="{:.3g}".format))
