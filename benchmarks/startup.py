"""Time to an answer: a new process imports, fits the wells data and prints a summary."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from real_data import real_path
from timing import seconds

OURS = """
import sys, pandas as pd, srai_ppl as sp
model = sp.Regression("switched ~ dist100 + arsenic + educ4", pd.read_csv(sys.argv[1]), "bernoulli")
print(sp.summary(sp.fit(model, seed=1)))
"""
PYMC = """
import sys, pandas as pd, pymc as pm, arviz_stats as az
data = pd.read_csv(sys.argv[1])
X = data[["dist100", "arsenic", "educ4"]]
with pm.Model():
    slopes = pm.Normal("slopes", 0, 2.5, shape=3)
    eta = pm.Normal("middle", 0, 2.5) + pm.math.dot((X - X.mean()).values, slopes)
    pm.Bernoulli("y", logit_p=eta, observed=data["switched"])
    print(az.summary(pm.sample(chains=4, random_seed=1, quiet=True, {})))
"""
PEERS = {
    "PyMC, nutpie": PYMC.format("nuts_sampler='nutpie'"),
    "PyMC's NUTS": PYMC.format("nuts_sampler='pymc'"),
    "PyMC's NUTS, C backend": PYMC.format("nuts_sampler='pymc', backend='c'"),
}


def cold_and_warm(script):
    """Seconds with empty compilation caches, and with the caches that the first run left."""
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        command = [sys.executable, "-c", script, real_path("posterior_wells")]

        def job():
            subprocess.run(command, env=os.environ | caches, check=True, capture_output=True)

        return seconds(job, 1), seconds(job, 3)


def run():
    command = [Path(sys.executable).with_name("srai-ppl"), "--help"]
    rows = [
        {
            "Job": "`srai-ppl --help`",
            "Ours, seconds": seconds(lambda: subprocess.check_output(command)),
        }
    ]
    if not real_path("posterior_wells").exists():
        return rows
    ours, peers = (
        cold_and_warm(OURS),
        {name: cold_and_warm(script) for name, script in PEERS.items()},
    )
    for index, (caches, goal) in enumerate([("cold", 1), ("warm", 3)]):
        best = min(peers, key=lambda name: peers[name][index])
        rows.append(
            {
                "Job": f"wells, {caches} caches",
                "Ours, seconds": ours[index],
                "Best peer": best,
                "Peer, seconds": peers[best][index],
                "Ratio": peers[best][index] / ours[index],
                "Goal": goal,
            }
        )
    return rows


if __name__ == "__main__":
    print(pd.DataFrame(run()).to_string(index=False, float_format="{:.3g}".format))
