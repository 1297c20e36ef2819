"""Effective draws per second of `auto` on smooths, beside nutpie.

python benchmarks/smooths.py [WORD ...]    # only workloads whose name has one of the words
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from samplers import race
from timing import one_core
from workloads import Workload

import srai_ppl as sp
from srai_ppl import Prior

GOAL = 10
SHAPES = {"a": lambda x: np.sin(6 * x), "b": lambda x: 4 * (x - 0.5) ** 2, "c": lambda x: x / 2}


def peer_model(template, centred):
    """The same basis and priors, in one matrix product. The named smooths are centred."""
    design = template.design
    curves = np.hstack([factor.Z for factor in design.factors])
    with pm.Model() as model:
        effects = []
        for factor in design.factors:
            name, shape = factor.name, (1, len(factor.terms))
            sd = pm.HalfNormal(f"{name}_sd", 2.5)
            if name in centred:
                effects.append(pm.Normal(f"{name}_effect", 0, sd, shape=shape))
            else:
                z = pm.Normal(f"{name}_z", shape=shape)
                effects.append(pm.Deterministic(f"{name}_effect", sd * z))
        beta = pm.Normal("beta", 0, 2.5, shape=len(design.terms))
        eta = pt.dot(
            np.hstack([design.X, curves]), pt.concatenate([beta, *(e[0] for e in effects)])
        )
        if template.family.name == "gaussian":
            pm.Normal("y", eta, pm.HalfNormal("sigma", 2.5), observed=design.y)
        else:
            pm.Poisson("y", pt.exp(eta), observed=design.y)
    return model


def smooths(family, rows, count):
    """A wave, and then a parabola and a straight line."""
    rng, names = np.random.default_rng(0), list(SHAPES)[:count]
    data = pd.DataFrame(rng.uniform(size=(rows, count)), columns=names)
    eta = sum(SHAPES[name](data[name]) for name in names)
    data["y"] = rng.normal(eta, 0.5) if family == "gaussian" else rng.poisson(np.exp(eta + 0.5))
    scales = [f"s({name})_sd" for name in names] + (["sigma"] if family == "gaussian" else [])
    prior = dict.fromkeys(scales, Prior("HalfNormal", sigma=2.5))
    prior["beta"] = Prior("Normal", sigma=2.5)
    formula = "y ~ " + " + ".join(f"s({name})" for name in names)
    template = partial(sp.Regression, formula, data, family, prior=prior)
    forms = {", non-centred": [], ", centred where curved": ["s(a)", "s(b)"]}
    return Workload(template, lambda: {k: peer_model(template(), c) for k, c in forms.items()})


WORKLOADS = {
    f"{family}, {rows:,} rows, {name}": partial(smooths, family, rows, count)
    for rows in (200, 20_000)
    for family in ("gaussian", "poisson")
    for name, count in (("one smooth", 1), ("three smooths", 3))
}


def run(words=()):
    chosen = [name for name in WORKLOADS if not words or any(word in name for word in words)]
    with one_core():
        return [race(name, WORKLOADS[name](), GOAL) for name in chosen]


if __name__ == "__main__":
    print(pd.DataFrame(run(sys.argv[1:])).to_string(index=False, float_format="{:.4g}".format))
