"""Every public verb at a usual size and at ten times that: CPU seconds, and peak memory.

python benchmarks/verbs.py [WORD ...]    # only jobs whose name has one of the words
python benchmarks/verbs.py bambi         # effects beside Bambi's
"""

import resource
import subprocess
import sys
import time
import tracemalloc
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from simulated import regression_table, unit_table
from timing import one_core

import srai_ppl as sp
from srai_ppl.data.tables import read_table

ROWS = 2000  # with 5 columns, and a group or unit for every 20 rows
BAMBI_ROWS = 10_000  # it holds every row's draws, so ten times as many need tens of gigabytes
PRIOR = sp.Prior("Normal", mu=0, sigma=2.5)


class Inputs:
    """What the verbs work on at one size."""

    def __init__(self, rows, folder):
        self.rows, self.folder = rows, folder
        self.formula, self.table = regression_table("gaussian", rows, 5, groups=[rows // 20])
        self.binary = regression_table("bernoulli", rows, 5)
        self.mixed = sp.Regression(self.formula, self.table)
        self.smaller_mixed = sp.Regression(self.formula.replace(" + x4", ""), self.table)
        self.mixed_logistic = sp.Regression(
            *regression_table("bernoulli", rows, 5, groups=[rows // 20]), "bernoulli"
        )
        self.logistic = sp.Regression(*self.binary, "bernoulli", prior=PRIOR)
        self.smaller = sp.Regression(
            "y ~ x0 + x1 + x2 + x3", self.binary[1], "bernoulli", prior=PRIOR
        )
        self.linear = sp.Regression(self.binary[0], self.table)
        self.counts, self.trials = unit_table("binomial", rows // 20)
        self.rate = sp.Conjugate(self.counts, "poisson")
        self.arms = sp.Conjugate(
            [rows // 10, rows // 9], "binomial", trials=rows, groups=["a", "b"]
        )
        self.x, self.z = np.random.default_rng(0).normal(size=(2, rows))
        self.csv, self.long_csv = folder / "table.csv", folder / "long.csv"
        self.table.to_csv(self.csv, index=False)
        regression_table("gaussian", 5 * rows, 9)[1].round(6).to_csv(self.long_csv, index=False)
        self.fit = sp.fit(self.mixed, seed=1)
        self.logistic_fit = sp.fit(self.logistic, seed=1)
        self.saved = sp.save(self.fit, folder / "fit.nc")
        self.saved_logistic = sp.save(self.logistic_fit, folder / "logistic.nc")

    @cached_property
    def comparison(self):
        """That of the job before, if it ran."""
        return compare(self)

    @cached_property
    def pymc_model(self):
        import pymc as pm

        with pm.Model() as model:
            beta, sd = pm.Normal("beta", 0, 2.5, shape=5), pm.HalfNormal("sd", 1)
            level = pm.Normal("level", pm.Normal("mu", 0, 5), sd, shape=self.rows // 20)
            mean = self.table.filter(like="x").to_numpy() @ beta + level[self.table["g0"].values]
            pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=self.table["y"].values)
        return model

    def command(self, *words):
        command = [Path(sys.executable).with_name("srai-ppl"), *words]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


def random_walk(rng, draws, target):
    """A user's own sampler, in plain Python, for a rate that is known to about 1%."""
    x, kept = target.start(rng), []
    log_p = target.log_density(x)
    for _ in range(500 + 2 * draws):
        new = x + 0.02 * rng.standard_normal(target.size)
        if np.log(rng.random()) < (log_p_new := target.log_density(new)) - log_p:
            x, log_p = new, log_p_new
        kept.append(x)
    return np.array(kept[500::2])


def compare(i):
    i.comparison = sp.compare(i.mixed, ["gibbs", "metropolis", "laplace", "vi"], seed=1)
    return i.comparison


def decide(i):
    payoffs = {arm: lambda posterior, arm=arm: posterior["p"].sel(unit=arm) for arm in "ab"}
    return sp.decide(sp.fit(i.arms, seed=1), payoffs).evsi(i.rows, of="a")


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
    "fit, a recognised pm.Model": lambda i: sp.fit(i.pymc_model, seed=1),
    "explain": lambda i: sp.explain(i.mixed),
    "summary": lambda i: sp.summary(i.fit),
    "predict": lambda i: sp.predict(i.fit, seed=1),
    "predict, new groups": lambda i: sp.predict(i.fit, group_effects="new", seed=1),
    "means, at three values, logistic": lambda i: sp.means(i.logistic_fit, {"x0": [-1, 0, 1]}),
    "effects, logistic": lambda i: sp.effects(i.logistic_fit, "x0"),
    "log_likelihood": lambda i: sp.log_likelihood(i.fit),
    "cross_validate": lambda i: sp.cross_validate(i.fit, seed=1),
    "cross_validate, logistic": lambda i: sp.cross_validate(i.logistic_fit, seed=1),
    "cross_validate, by group": lambda i: sp.cross_validate(i.fit, by="g0", seed=1),
    "report": lambda i: sp.report(i.fit, i.folder / "fit.html"),
    "simulate": lambda i: sp.simulate(i.mixed, seed=1),
    "save": lambda i: sp.save(i.fit, i.saved),
    "load": lambda i: sp.load(i.saved),
    "compare, four methods": compare,
    "compare, its report": lambda i: i.comparison.to_html(i.folder / "report.html"),
    "compare, a user's sampler": lambda i: sp.compare(i.rate, sp.Sampler(random_walk), seed=1),
    "check, Metropolis": lambda i: sp.check(i.rate, sp.Metropolis(), seed=1),
    "check, a user's sampler": lambda i: sp.check(i.rate, sp.Sampler(random_walk), seed=1),
    "evidence": lambda i: sp.evidence(i.logistic, seed=1),
    "bayes_factor": lambda i: sp.bayes_factor(i.logistic, i.smaller, seed=1),
    "bayes_test": lambda i: sp.bayes_test(i.logistic, null={"beta[x4]": 0}, seed=1),
    "decide, evsi": decide,
    "estimate, group effects": lambda i: sp.summary(sp.estimate(i.mixed)),
    "estimate, group effects, logistic": lambda i: sp.summary(sp.estimate(i.mixed_logistic)),
    "estimate, logistic": lambda i: sp.estimate(sp.Regression(*i.binary, "bernoulli")),
    "estimate, quantile": lambda i: sp.estimate(i.linear, quantile=0.5),
    "lr_test, group effects": lambda i: sp.lr_test(i.mixed, i.smaller_mixed),
    "lr_test, logistic": lambda i: sp.lr_test(i.logistic, i.smaller),
    "bootstrap, median": lambda i: sp.summary(sp.bootstrap(i.x, "median", seed=1)),
    "bootstrap, linear model": lambda i: sp.bootstrap(i.linear, seed=1),
    "bootstrap, group effects, 200 resamples": lambda i: sp.bootstrap(
        i.mixed, resamples=200, seed=1
    ),
    "bootstrap_test": lambda i: sp.bootstrap_test((i.x, i.z), "mean", seed=1),
    "t_test": lambda i: sp.t_test(i.x, i.z),
    "proportion_test": lambda i: sp.proportion_test([i.rows // 10, i.rows // 9], [i.rows] * 2),
    "chi_squared_test": lambda i: sp.chi_squared_test(np.bincount(i.counts), "poisson"),
    "ks_test": lambda i: sp.ks_test(i.x, i.z),
    "adjust_pvalues": lambda i: sp.adjust_pvalues(np.abs(np.tanh(i.x))),
    "reading a CSV of 10,000 × 10": lambda i: read_table(i.long_csv),
    "srai-ppl fit": lambda i: i.command("fit", i.csv, "--formula", i.formula),
    "srai-ppl fit, two rival formulas": lambda i: i.command(
        "fit", i.csv, "--formula", i.formula, "--formula", i.binary[0]
    ),
    "srai-ppl estimate": lambda i: i.command("estimate", i.csv, "--formula", i.formula),
    "srai-ppl predict": lambda i: i.command("predict", i.saved, i.csv),
    "srai-ppl effects": lambda i: i.command("effects", i.saved_logistic, "x0"),
    "srai-ppl effects --means": lambda i: i.command(
        "effects", i.saved_logistic, "--means", "--at", "x0=-1,0,1"
    ),
}


def cpu_seconds(job):
    """Of this process and of those that the job starts."""

    def used():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    began = used()
    job()
    return used() - began


def least_seconds(job):
    """The least of up to five runs, which stop once they have taken half a second."""
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        times.append(cpu_seconds(job))
    return min(times)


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
        "table = regression_table('gaussian', 10**6, 5, groups=[10**4]);"
        "began = time.process_time();"
        "sp.fit(sp.Regression(*table), seed=1);"
        "status = open('/proc/self/status').read();"
        "print(time.process_time() - began, int(status.split('VmHWM:')[1].split()[0]) / 1e3)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent)
    took, peak = map(float, printed.split())
    return {
        "Job": "fit, 1,000,000 rows in 10,000 groups",
        "Seconds, ×10": took,
        "Peak MB, ×10": peak,
    }


def slopes_beside_bambi():
    """An average slope from 4,000 draws, in CPU seconds. Bambi is given our draws."""
    import bambi as bmb

    def warm_seconds(job):
        job()  # this compiles
        with one_core():
            return cpu_seconds(job)

    rows = []
    for family, count in product(("bernoulli", "gaussian"), (BAMBI_ROWS, 100_000)):
        formula, table = regression_table(family, count, 5)
        fit = sp.fit(sp.Regression(formula, table, family), seed=1)
        ours = partial(sp.effects, fit, "x0")
        row = {"Model": f"{family}, {count:,} rows", "Seconds": warm_seconds(ours)}
        row["Peak MB"] = peak_megabytes(ours)
        if count == BAMBI_ROWS:
            draws = fit["posterior"].to_dataset()
            draws = draws["beta"].to_dataset("term").merge(draws.drop_dims("term"))
            observed = fit["observed_data"].to_dataset().rename(obs="__obs__")
            given = xr.DataTree.from_dict({"posterior": draws, "observed_data": observed})
            model = bmb.Model(formula, table, family, center_predictors=False)
            model.build()
            theirs = partial(bmb.interpret.slopes, model, given, "x0", average_by="all")
            row |= {"Bambi, seconds": warm_seconds(theirs), "Bambi, MB": peak_megabytes(theirs)}
            row["Ratio"] = row["Bambi, seconds"] / row["Seconds"]
        rows.append(row)
    return rows


def run(words=()):
    matplotlib.use("agg")
    rows = []
    with one_core(), TemporaryDirectory() as first, TemporaryDirectory() as second:
        usual, large = Inputs(ROWS, Path(first)), Inputs(10 * ROWS, Path(second))
        for name, job in JOBS.items():
            if words and not any(word in name for word in words):
                continue
            job(usual)  # this compiles
            row = {"Job": name, "Seconds": least_seconds(partial(job, usual))}
            if name.startswith("srai-ppl"):
                row["Seconds, ×10"] = least_seconds(partial(job, large))
            else:
                peak = peak_megabytes(partial(job, large))  # first, since it may compile too
                row |= {"Seconds, ×10": least_seconds(partial(job, large)), "Peak MB, ×10": peak}
            print(row, file=sys.stderr)
            rows.append(row)
        return rows if words else [*rows, million_rows()]


if __name__ == "__main__":
    found = slopes_beside_bambi() if sys.argv[1:] == ["bambi"] else run(sys.argv[1:])
    print(pd.DataFrame(found).to_string(index=False, float_format="{:.3g}".format))
