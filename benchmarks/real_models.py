"""Default fits of real regressions that a rule chose, beside nutpie, lme4 and our named engines.

    python benchmarks/real_models.py DRAW [TABLE ...] [--peers FILE] [--only-peers]

The models are the first 40 of a draw of the sweep. The peers' runs are slow, so they are kept in
the file and not made again.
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
from scipy.stats import gmean
from sweep_cases import cases

import srai_ppl as sp
from srai_ppl.execution.tasks import single_threaded_blas
from srai_ppl.execution.timing import compilation_timer

MODELS = 40
DRAWS = (2, 3)
MOST_R_HAT = 1.02  # of a peer whose answer can judge ours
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


def ours(template, method, seed, draws=1000):
    """A fit that has not converged gets an infinite R-hat."""
    began = time.process_time()
    fit = sp.fit(template(), method, draws, seed=seed, threads=1, progress=False)
    run = Run.of(dict(fit["posterior"].data_vars), time.process_time() - began)
    run.r_hat = run.r_hat if fit.attrs["converged"] else np.inf
    return run


def timed(template, method):
    """The run of median speed. One that had to compile is made again."""

    def once(seed):
        with compilation_timer() as compiling:
            found = ours(template, method, seed)
        return ours(template, method, seed) if compiling() else found

    try:
        sp.fit(template(), method, draws=10, chains=1, seed=0, progress=False)  # loads its code
    except sp.ModelError:  # the method doesn't apply
        return Run(0.0, np.inf, {})
    return median_run(once)


def peers(template):
    from real_peers import best_nutpie, lme4_seconds

    model = template()
    names = list(sp.simulate(model, draws=1, seed=0)["prior"].data_vars)
    label, run = best_nutpie(model, names)
    return {"label": label, "run": asdict(run), "lme4": lme4_seconds(model)}


def race(name, template, peer):
    """`Gap` is to the peer's answer, or to a long `gibbs` run where the peer has not converged."""
    model, them = template().specification, Run(**peer["run"])
    us, *named = (timed(template, method) for method in ("auto", *NAMED))
    is_judge = them.r_hat < MOST_R_HAT and them.moments
    return {
        "Table": name,
        "Family": model.family.name,
        "Rows": len(model.X),
        "Groups": " ".join(f"{len(f.levels)}×{len(f.terms)}" for f in model.factors),
        "Ratio": us.speed / them.speed,
        "Seconds": us.seconds,
        "Converged": bool(np.isfinite(us.r_hat)),
        "Peer": peer["label"],
        "Peer converged": bool(is_judge),
        "Gap": us.disagreement(them if is_judge else ours(template, "gibbs", 0, draws=4000)),
        "Over lme4": us.seconds / (peer["lme4"] or np.nan),
        "Over named": us.seconds
        / min(r.seconds if np.isfinite(r.r_hat) else np.inf for r in named),
    }


def races(draw, names=(), file=None, only_peers=False):
    kept, rows = json.loads(file.read_text()) if file and file.exists() else {}, []
    with single_threaded_blas(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, template in islice(templates(draw), MODELS):
            if names and name not in names:
                continue
            if name not in kept:
                kept[name] = peers(template)
            if file:
                file.write_text(json.dumps(kept))
            if not only_peers:
                rows.append(race(name, template, kept[name]))
            print(name, "is done", file=sys.stderr, flush=True)
    return pd.DataFrame(rows)


def summary(draw, table):
    """A row for all the models, and one for each kind."""
    has_groups, rows = table["Groups"] != "", []
    for kind, some in [
        ("all", table),
        ("no groups", table[~has_groups]),
        ("groups", table[has_groups]),
    ]:
        ratios, over_lme4 = some["Ratio"], some["Over lme4"].dropna()
        rows.append(
            {
                "Models": f"draw {draw}, {kind} ({len(some)})",
                "Ratio": gmean(ratios),
                "Median": ratios.median(),
                "Least": ratios.min(),
                "Under 8": (ratios < 8).sum(),
                "Ours, median seconds": some["Seconds"].median(),
            }
        )
        if kind == "groups":
            rows[-1] |= {"Over lme4": gmean(over_lme4), "Most over lme4": over_lme4.max()}
    return rows


def run():
    return [row for draw in DRAWS for row in summary(draw, races(draw))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("draw", type=int)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--peers", type=Path)
    parser.add_argument("--only-peers", action="store_true")
    given = parser.parse_args()
    found = races(given.draw, given.tables, given.peers, given.only_peers)
    if len(found):
        for shown in (found, pd.DataFrame(summary(given.draw, found))):
            print(shown.to_string(index=False, float_format="{:.3g}".format))
