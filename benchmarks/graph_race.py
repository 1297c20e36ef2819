"""Race each model of `graph_models.py` against nutpie, and check that the two agree.

    python benchmarks/graph_race.py nutpie FOLDER [NAME ...]   # once for each model; it resumes
    python benchmarks/graph_race.py ours FOLDER [NAME ...]     # likewise, and prints the table

Both sides keep 4 chains of 1,000 draws, on one thread. The measure is the least bulk effective
size for each CPU second, compilation aside. Ours is that of the median of three seeds.
"""

import json
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from graph_models import MODELS
from pymc_race import summaries, timed

import srai_ppl as sp

SEEDS = (1, 2, 3)


def run_nutpie(model):
    import nutpie

    compiled = nutpie.compile_pymc_model(model)
    sample = partial(nutpie.sample, compiled, cores=1, seed=1, progress_bar=False)
    sample(chains=1, tune=5, draws=5)  # loads what it imports late
    fit, seconds = timed(lambda: sample(chains=4))
    divergences = int(fit["sample_stats"]["diverging"].sum())
    return summaries(model, fit) | {"seconds": seconds, "divergences": divergences}


def run_ours(model):
    sp.fit(model, seed=0, threads=1)  # compiles
    runs = []
    for seed in SEEDS:
        fit, seconds = timed(partial(sp.fit, model, seed=seed, threads=1))
        stated = {key: fit.attrs[key] for key in ("method", "converged", "thin")}
        runs.append(summaries(model, fit) | stated | {"seconds": seconds})
    return sorted(runs, key=speed)[len(runs) // 2]


def speed(run):
    return min(run["ess"]) / run["seconds"]


def compared(ours, theirs):
    row = {key: ours[key] for key in ("method", "converged", "thin", "seconds")}
    row |= {"ESS/s": speed(ours), "nutpie seconds": theirs["seconds"]}
    row |= {"nutpie ESS/s": speed(theirs), "ratio": speed(ours) / speed(theirs)}
    for key in ("mean", "sd"):  # the largest difference, in Monte Carlo standard errors
        error = np.hypot(ours[f"{key}_error"], theirs[f"{key}_error"])
        row[f"{key} z"] = np.max(np.abs(np.subtract(ours[key], theirs[key])) / error)
    return row


def stored(side, name, folder):
    path = folder / f"{name}.{side}.json"
    if not path.exists():
        run = {"nutpie": run_nutpie, "ours": run_ours}[side](MODELS[name]())
        path.write_text(json.dumps(run))
        print(f"{name}: {min(run['ess']):.0f} effective in {run['seconds']:.2f} s", flush=True)
    return json.loads(path.read_text())


def main(side, folder, *names):
    warnings.simplefilter("ignore")
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    runs = {name: stored(side, name, folder) for name in names or MODELS}
    if side == "ours":
        rows = {name: compared(run, stored("nutpie", name, folder)) for name, run in runs.items()}
        table = pd.DataFrame.from_dict(rows, "index")
        print(table.round(2).to_string())
        print(f"Times nutpie: geometric mean {np.exp(np.log(table['ratio']).mean()):.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
