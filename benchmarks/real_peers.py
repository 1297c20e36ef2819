"""nutpie and lme4 on a regression with default priors, in CPU seconds on one thread."""

import subprocess
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import nutpie
import pandas as pd
from peer_models import with_default_priors
from real_runs import Run, median_run

LONGEST_CHAIN = 12.0  # seconds, after which a chain is given up
CLOSE = 2.0  # a form within this factor of the best, on one chain, is also run in full
MOST_DIVERGING = 0.1
LME4_CALLS = {
    "gaussian": "lmer(y ~ {}, table)",
    "lognormal": "lmer(log(y) ~ {}, table)",
    "bernoulli": "glmer(y ~ {}, table, binomial('{}'))",
    "binomial": "glmer(cbind(y, trials - y) ~ {}, table, binomial('{}'))",
    "poisson": "glmer(y ~ {}, table, poisson)",
    "gamma": "glmer(y ~ {}, table, Gamma('log'))",
    "negative_binomial": "glmer.nb(y ~ {}, table)",
}


def _sample(compiled, names, adaptation, chains, limit, seed):
    began = time.process_time()
    sampler = nutpie.sample(
        compiled, draws=1000, tune=400, chains=chains, cores=1, seed=seed, save_warmup=False,
        progress_bar=False, adaptation=adaptation, blocking=False,
    )  # fmt: skip
    while time.process_time() < began + limit:
        with suppress(TimeoutError):
            fit = sampler.wait(timeout=0.2)
            seconds = time.process_time() - began
            diverging = float(fit["sample_stats"]["diverging"].mean())
            return Run.of({name: fit["posterior"][name] for name in names}, seconds, diverging)
    sampler.cancel()
    raise TimeoutError


def best_nutpie(template, names):
    """With its label. Where the plain probit makes it diverge, it gets a careful one."""
    family = template.family
    label, run = _best_form(template, names, family.link)
    if family.link == "probit" and not family.has_cutpoints and run.diverging > MOST_DIVERGING:
        return _best_form(template, names, "probit in logs")
    return label, run


def _best_form(template, names, link):
    """The best of both metrics and both centrings. One chain of each is the heat.

    Where no chain finishes, the peer is credited with an effective draw for each of its draws.
    """
    heats, forms = {}, {"non-centred": False, "centred": True}
    for form in forms if template.design.factors else [""]:
        compiled = nutpie.compile_pymc_model(with_default_priors(template, forms.get(form), link))
        for metric, adaptation in [("diagonal", "diag"), ("low-rank", "low_rank")]:
            sample = partial(_sample, compiled, names, adaptation)
            best = max((run.speed for run, _ in heats.values()), default=1e-9)
            with suppress(TimeoutError, RuntimeError):
                # Beyond this it can't win, even with two effective draws for each draw.
                heat = sample(1, min(LONGEST_CHAIN, 2000 / best), seed=0)
                heats[f"{metric} {form}".strip()] = heat, sample
    if not heats:
        return "none finished", Run(1000 / LONGEST_CHAIN, 4 * LONGEST_CHAIN, {})
    best = max(run.speed for run, _ in heats.values())
    finals = {}
    for label, (heat, sample) in heats.items():
        is_quick = heat.seconds < 1
        if heat.speed == best or (is_quick and heat.speed > best / CLOSE):
            finals[label] = heat
            with suppress(TimeoutError, RuntimeError):
                finals[label] = median_run(partial(sample, 4, 4 * LONGEST_CHAIN))
    return max(finals.items(), key=lambda final: final[1].speed)


def lme4_seconds(template):
    """Its least time in three runs, from our design matrix. None if it can't fit the model."""
    model = template.specification
    if not model.factors or model.family.name not in LME4_CALLS:
        return None
    table = pd.DataFrame(model.X).add_prefix("x")
    terms = ["0", *table.columns, "offset(offset)"]
    for k, factor in enumerate(model.factors):
        columns = pd.DataFrame(factor.Z).add_prefix(f"z{k}_")
        table = table.join(columns).assign(**{f"g{k}": factor.codes})
        terms.append(f"(0 + {' + '.join(columns)} | g{k})")
    table = table.assign(y=model.rows.y, trials=model.rows.trials, offset=model.rows.offset)
    call = LME4_CALLS[model.family.name].format(" + ".join(terms), model.family.link)
    repeats = 1 if model.family.name == "negative_binomial" else 3
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        script = Path(__file__).with_name("mixed_peer.R").as_posix()
        setup = f"table <- read.csv('table.csv'); source('{script}')"
        command = ["Rscript", "-e", setup, str(repeats), call]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return None if done.returncode else float(np.array(done.stdout.split()[0], float))
