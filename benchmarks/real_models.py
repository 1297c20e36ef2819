"""Default fits of real regressions that a rule chose, beside nutpie and lme4.

    python benchmarks/real_models.py DRAW [NAME ...] [--peers FILE] [--only-peers] [--named]

The models are the first 40 of a draw of the sweep. The peers' runs are slow, so they are kept in
the file and not made again. `--named` also times `gibbs` and `metropolis`, beside `auto`.
"""

import argparse
import json
import sys
import time
import warnings
from dataclasses import asdict
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from real_runs import Run, median_run
from sweep_cases import cases

import srai_ppl as sp
from srai_ppl.execution.tasks import single_threaded_blas

MODELS = 40
NAMED = ("gibbs", "metropolis")


def relatives(case):
    """The families beyond the sweep's six that could take the response."""
    y = case.data[case.columns[0]].dropna()
    if case.family == "binomial":
        return ["beta_binomial"]
    if case.family in ("poisson", "negative_binomial") and y.min() == 0:
        return [f"zero_inflated_{case.family}", f"hurdle_{case.family}"]
    if case.family != "gaussian":
        return []
    if y.min() > 0:
        return ["student_t", "gamma", "lognormal", "weibull"] + (["beta"] if y.max() < 1 else [])
    return ["student_t", "hurdle_gamma", "hurdle_lognormal"] if y.min() == 0 else ["student_t"]


def templates(draw):
    """By table, what declares its model. Half of those that can take a relative of their family."""
    for case in cases(draw):
        rng = np.random.default_rng(list(case.name.encode())[::-1])
        if (families := relatives(case)) and rng.random() < 0.5:
            case.family = str(rng.choice(families))
            case.options.pop("link", None)
        template = partial(sp.Regression, case.formula(), case.data, case.family, **case.options)
        try:
            if template().specification.terms:
                yield case.name, template
        except (sp.ModelError, sp.DataError) as refusal:
            print(case.name, "is refused:", refusal, file=sys.stderr)


def ours(template, method, seed):
    began = time.process_time()
    fit = sp.fit(template(), method, seed=seed, threads=1, progress=False)
    run = Run.of(dict(fit["posterior"].data_vars), time.process_time() - began)
    run.r_hat = run.r_hat if fit.attrs["converged"] else np.inf
    return run


def peers(template):
    from real_peers import best_nutpie, lme4_seconds

    model = template()
    names = list(sp.simulate(model, draws=1, seed=0)["prior"].data_vars)
    label, run = best_nutpie(model, names)
    return {"label": label, "run": asdict(run), "lme4": lme4_seconds(model)}


def quickest_named(template):
    """The seconds of the named engine that is quickest to a converged fit."""
    times = []
    for method in NAMED:
        try:
            sp.fit(template(), method, draws=10, chains=1, seed=0, progress=False)  # to compile
        except sp.ModelError:
            continue
        run = median_run(partial(ours, template, method))
        times += [run.seconds] if np.isfinite(run.r_hat) else []
    return min(times, default=np.nan)


def race(name, template, peer, named):
    model = template().specification
    ours(template, "auto", seed=0)  # which compiles
    us, them = median_run(partial(ours, template, "auto")), Run(**peer["run"])
    return {
        "Table": name,
        "Family": model.family.name,
        "Rows": len(model.X),
        "Groups": " ".join(f"{len(f.levels)}×{len(f.terms)}" for f in model.factors),
        "Ratio": us.speed / them.speed,
        "Seconds": us.seconds,
        "ESS": us.speed * us.seconds,
        "Converged": bool(np.isfinite(us.r_hat)),
        "Peer": peer["label"],
        "Peer's R-hat": them.r_hat,
        "Diverging": them.diverging,
        "Gap": us.disagreement(them),
        "Over lme4": us.seconds / (peer["lme4"] or np.nan),
        "Over named": us.seconds / quickest_named(template) if named else np.nan,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draw", type=int)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--only-peers", action="store_true")
    parser.add_argument("--named", action="store_true")
    given, rows = parser.parse_args(), []
    kept = json.loads(given.peers.read_text()) if given.peers and given.peers.exists() else {}
    for name, template in islice(templates(given.draw), MODELS):
        if given.names and name not in given.names:
            continue
        if name not in kept:
            kept[name] = peers(template)
            if given.peers:
                given.peers.write_text(json.dumps(kept))
        if not given.only_peers:
            rows.append(race(name, template, kept[name], given.named))
        print(name, "is done", file=sys.stderr, flush=True)
    if rows:
        table = pd.DataFrame(rows)
        print(table.to_string(index=False, float_format="{:.3g}".format))
        ratios = table[["Ratio", "Over lme4", "Over named"]]
        summary = {"geometric mean": np.exp(np.log(ratios).mean())}
        print(pd.DataFrame(summary | {"least": ratios.min(), "most": ratios.max()}).round(2))


if __name__ == "__main__":
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        main()
