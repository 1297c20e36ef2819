"""Race each model of `pymc_corpus.py` against nutpie, and check that the two agree.

    python benchmarks/pymc_race.py nutpie FOLDER [NAME ...]   # once for each model; it resumes
    python benchmarks/pymc_race.py ours FOLDER [NAME ...]     # prints the table
    python benchmarks/pymc_race.py long FOLDER NAME ...       # against ten times as many draws
    python benchmarks/pymc_race.py first FOLDER NAME          # one fit in this new process
    python benchmarks/pymc_race.py first-pymc FOLDER NAME

Both sides keep 4 chains of 1,000 draws, on one thread. Times are CPU seconds. nutpie's leave out
its compilation, and ours include reading the graph of a model that was just built.
"""

import gc
import json
import sys
import time
import warnings
from copy import copy
from pathlib import Path

import arviz_stats as azs
import numpy as np
import pandas as pd
import pymc as pm
from pymc_corpus import MODELS, OTHERS

import srai_ppl as sp
from srai_ppl.errors import NotApplicable


def timed(job):
    gc.collect()  # or the garbage of earlier models is charged to this one
    began = time.process_time()
    return job(), time.process_time() - began


def summaries(model, fit):
    """For each element of each free variable: its mean and sd, their errors, and its bulk ESS."""
    draws = fit["posterior"].to_dataset()[[rv.name for rv in model.free_RVs]]
    found = {
        "mean": draws.mean(["chain", "draw"]),
        "sd": draws.std(["chain", "draw"]),
        "mean_error": azs.mcse(draws),
        "sd_error": azs.mcse(draws, method="sd"),
        "ess": azs.ess(draws),
    }
    return {
        key: np.concatenate([np.ravel(own[name]) for name in draws.data_vars]).tolist()
        for key, own in found.items()
    }


def distances(ours, theirs):
    """The largest difference in a mean and in an sd, in Monte Carlo standard errors."""
    errors = {key: np.hypot(ours[f"{key}_error"], theirs[f"{key}_error"]) for key in ("mean", "sd")}
    return {
        f"{key}_z": float(np.max(np.abs(np.subtract(ours[key], theirs[key])) / error))
        for key, error in errors.items()
    }


def run_long(name):
    """For a model on which nutpie's usual run diverges or mixes slowly."""
    model, options = MODELS[name](), {"draws": 10_000, "chains": 4}
    theirs = pm.sample(
        model=model, target_accept=0.95, cores=1, random_seed=2, quiet=True, **options
    )
    ours = sp.fit(model, seed=2, **options)
    print(name, distances(summaries(model, ours), summaries(model, theirs)), flush=True)


def run_nutpie(name, folder):
    import nutpie

    model = MODELS[name]()
    compiled, compiling = timed(lambda: nutpie.compile_pymc_model(model))
    fit, seconds = timed(
        lambda: nutpie.sample(compiled, chains=4, cores=1, seed=1, progress_bar=False)
    )
    found = summaries(model, fit) | {"seconds": seconds, "compiling": compiling}
    found["divergences"] = int(fit["sample_stats"]["diverging"].sum())
    (folder / f"{name}.json").write_text(json.dumps(found))
    print(f"{name}: compiled in {compiling:.1f} s, sampled in {seconds:.1f} s", flush=True)


def run_ours(name, folder):
    from srai_ppl.frontends.graph.reading import read

    try:
        template = read(MODELS[name]()).match.template
    except NotApplicable as reason:
        print(f"{name} is not recognised, because {reason}.", flush=True)
        return None
    warm, model, other = (MODELS[name]() for _ in range(3))
    _, first = timed(lambda: sp.fit(warm, seed=1, threads=1))  # loads the kernels
    fit, seconds = timed(lambda: sp.fit(model, seed=1, threads=1))
    _, alone = timed(lambda: sp.fit(copy(template), seed=1, threads=1))
    ours = {key: np.array(value) for key, value in summaries(model, fit).items()}
    row = {"method": fit.attrs["method"], "converged": fit.attrs["converged"], "seconds": seconds}
    row["recognised"] = fit.attrs["recognised"]
    row |= {"reading": timed(lambda: read(other))[1], "template": alone, "ess": ours["ess"].min()}
    if (path := folder / f"{name}.json").exists():
        theirs = json.loads(path.read_text())
        row |= distances(ours, theirs)
        row["divergences"] = theirs["divergences"]
        row |= {"nutpie": theirs["seconds"], "nutpie_ess": min(theirs["ess"])}
        row["ratio"] = (row["ess"] / seconds) / (row["nutpie_ess"] / row["nutpie"])
    print(f"{name}: {first:.2f} s at first, then {seconds:.3f} s", flush=True)
    return row


def report(rows):
    table = pd.DataFrame.from_dict({k: row for k, row in rows.items() if row}, "index")
    print(table.round(3).to_string())
    eligible = set(rows) - OTHERS
    print(f"Recognised: {len(eligible & set(table.index))} of {len(eligible)}")
    ratios = table["ratio"].dropna()
    print(f"Times nutpie: geometric mean {np.exp(np.log(ratios).mean()):.1f} of {len(ratios)}")
    print("Under 5:", ratios[ratios < 5].round(1).to_dict())
    slow = table["seconds"] > 2 * table["template"] + 0.1
    print("Over twice the template's time plus 0.1 s:", list(table.index[slow]))


def first_fit(name, sample):
    """With data that no cache has seen."""
    import pymc_corpus

    rng, load = np.random.default_rng(), pymc_corpus.data
    pymc_corpus.data = lambda *key: load(*key).drop(rng.choice(load(*key).index, 3))
    model = MODELS[name]()
    print(f"{name}: {timed(lambda: sample(model))[1]:.2f} s")


def main(task, folder, *names):
    warnings.simplefilter("ignore")
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    if task == "nutpie":
        for name in names or [name for name in MODELS if name not in OTHERS]:
            if not (folder / f"{name}.json").exists():
                run_nutpie(name, folder)
    elif task == "ours":
        report({name: run_ours(name, folder) for name in names or MODELS})
    elif task == "long":
        for name in names:
            run_long(name)
    elif task == "first":
        first_fit(names[0], sp.fit)
    else:
        import nutpie  # noqa: F401

        first_fit(names[0], lambda model: pm.sample(model=model, chains=4, cores=1, quiet=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
