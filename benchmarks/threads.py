"""Long jobs on one thread and on two, which must give the same draws."""

from functools import partial

import numpy as np
import pandas as pd
from simulated import regression_table, unit_table
from timing import seconds

import srai_ppl as sp


def jobs():
    logistic = sp.Regression(*regression_table("bernoulli", 100_000, 20), "bernoulli")
    crossed = sp.Regression(*regression_table("gaussian", 20_000, 2, groups=[500, 500]))
    sparse = sp.Regression(
        *regression_table("bernoulli", 6000, 2, groups=[2000], sd=1), "bernoulli"
    )
    y, trials = unit_table("binomial", 5000)
    sample = np.random.default_rng(0).exponential(size=100_000)
    return {
        "fit: logistic, 100,000 × 20": partial(sp.fit, logistic),
        "fit: two crossed factors of 500 levels": partial(sp.fit, crossed),
        "fit: 2,000 groups of 3 binary rows": partial(sp.fit, sparse),
        "fit: beta-binomial, 5,000 groups": partial(
            sp.fit, sp.Hierarchical(y, "binomial", trials=trials)
        ),
        "bootstrap: mean of 100,000": partial(sp.bootstrap, sample, "mean"),
    }


def run():
    rows = []
    for name, job in jobs().items():
        one, two = (partial(job, seed=1, threads=threads, progress=False) for threads in (1, 2))
        group = "posterior" if name.startswith("fit") else "bootstrap"
        same = one()[group].equals(two()[group])
        times = np.median([(seconds(one, 1), seconds(two, 1)) for _ in range(9)], axis=0)
        rows.append(
            {
                "Job": name,
                "One thread, seconds": times[0],
                "Two threads, seconds": times[1],
                "Ratio": times[0] / times[1],
                "Goal": 1.6,
                "Same draws": "yes" if same else "NO",
            }
        )
    return rows


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, float_format="{:.3g}".format))
