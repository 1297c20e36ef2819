"""A small model with stated priors for every family: name -> (build, an example response)."""

from functools import partial

import numpy as np
from family_examples import LINKS, example, roles, stated_priors

import srai_ppl as sp
from srai_ppl import Prior
from srai_ppl.model.families.registry import family_named

ROWS = 36
TABLE = example("gaussian", None, ROWS)[1]
SIZES = TABLE["n"].to_numpy()[:8] * 3
NORMAL, HALF_NORMAL = Prior("Normal"), Prior("HalfNormal")
GAMMA = Prior("Gamma", alpha=4, beta=2)


def regression(name, link, effects, y):
    family = family_named(name, link)
    if family.has_cutpoints and len(np.unique(y)) < 3:
        raise sp.DataError("a level is absent, which would change the number of cutpoints")
    prior = stated_priors(family) | ({"g_sd": HALF_NORMAL} if effects else {})
    prior |= {"g_corr": Prior("LKJCorr", eta=2)} if "x" in effects else {}
    data = TABLE.assign(y=y)
    try:
        model = sp.Regression(f"y ~ x{effects}", data, name, link, prior, **roles(family))
        assert model.density
    except sp.ModelError as refusal:
        if "winds round" not in str(refusal):
            raise
        raise sp.DataError("these directions are refused, which the data alone decide") from None
    return model


def _regression_case(name, link, effects):
    y = example(name, link, ROWS)[1]["y"].to_numpy()
    return partial(regression, name, link, effects), y


def horseshoe(name, effects, y):
    """Five columns, of which three are nearly alike, and one far from zero."""
    noise = np.random.default_rng(1).normal(size=(4, ROWS))
    x = TABLE["x"].to_numpy()
    table = TABLE.assign(
        y=y, a=x + 0.1 * noise[0], b=0.3 * noise[1] - x, c=noise[2], d=3 + noise[3]
    )
    family = family_named(name, None)
    if family.has_cutpoints and len(np.unique(y)) < 3:
        raise sp.DataError("a level is absent, which would change the number of cutpoints")
    prior = stated_priors(family) | ({"g_sd": HALF_NORMAL} if effects else {})
    prior["slopes"] = Prior("Horseshoe", scale=0.2, slab=1)
    return sp.Regression(f"y ~ x + a + b + c + d{effects}", table, name, prior=prior)


def smooth(name, effects, y):
    prior = stated_priors(family_named(name, None)) | ({"g_sd": HALF_NORMAL} if effects else {})
    prior["s(x)_sd"] = HALF_NORMAL
    return sp.Regression(f"y ~ s(x, k=6){effects}", TABLE.assign(y=y), name, prior=prior)


def modelled_sigma(effects, y):
    prior = {"beta": NORMAL, "sigma_beta": Prior("Normal", sigma=0.5)}
    prior |= {"g_sd": HALF_NORMAL, "sigma_g_sd": Prior("HalfNormal", sigma=0.5)} if effects else {}
    formulas = [f"y ~ x{effects}", f"sigma ~ x{effects}"]
    return sp.Regression(formulas, TABLE.assign(y=y), prior=prior)


def categories(family, effects, y):
    """A response of three levels, or of counts in three."""
    if y.ndim == 1 and len(np.unique(y)) < 3:
        raise sp.DataError("a level is absent, which would change the number of coefficients")
    columns = {"y": y} if y.ndim == 1 else dict(zip("abc", y.T, strict=True))
    prior = {"beta": NORMAL}
    prior |= {"g_sd": HALF_NORMAL, "g_corr": Prior("LKJCorr", eta=2)} if effects else {}
    formula = f"{'y' if y.ndim == 1 else 'cbind(a, b, c)'} ~ x{effects}"
    return sp.Regression(formula, TABLE.assign(**columns), family, prior=prior)


def _stacked_cases(effects):
    counts = np.arange(3 * ROWS).reshape(ROWS, 3) % 4
    examples = {"categorical": np.arange(ROWS) % 3, "multinomial": counts}
    examples["dirichlet_multinomial"] = counts
    cases = {k + effects: (partial(categories, k, effects), y) for k, y in examples.items()}
    return cases | {f"modelled sigma{effects}": (partial(modelled_sigma, effects), counts[:, 0])}


def censored(name, effects, y):
    """Each row has its own limit: a third from above, a third from below, and a third rounded."""
    limit, part = 1 + TABLE["n"].to_numpy() / 4, np.arange(ROWS) % 3
    cases = [(part == 0) & (y >= limit), (part == 1) & (y <= limit), (part == 2) & (y < 1e9)]
    table = TABLE.assign(
        y=np.select(cases, [limit, limit, np.floor(y)], y),
        upper=np.floor(y) + 1,
        kind=np.select(cases, ["right", "left", "interval"], "none"),
    )
    prior = stated_priors(family_named(name, None)) | ({"g_sd": HALF_NORMAL} if effects else {})
    return sp.Regression(
        f"y ~ x{effects}", table, name, None, prior, censored="kind", upper="upper"
    )


def truncated(name, effects, y):
    prior = stated_priors(family_named(name, None)) | ({"g_sd": HALF_NORMAL} if effects else {})
    table = TABLE.assign(y=y, entry=TABLE["n"] // 4)
    return sp.Regression(f"y ~ x{effects}", table, name, None, prior, truncated=("entry", None))


def known_sigma(effects, y):
    prior = {"beta": NORMAL} | ({"g_sd": HALF_NORMAL} if effects else {})
    table = TABLE.assign(y=y, se=TABLE["n"] / 4)
    return sp.Regression(f"y ~ x{effects}", table, prior=prior, sigma="se")


def _partly_observed_cases(effects):
    builds = {f"censored {k}": partial(censored, k) for k in ("weibull", "lognormal", "gaussian")}
    builds |= {f"truncated {k}": partial(truncated, k) for k in ("weibull", "poisson")}
    builds["known sigma"] = known_sigma
    y = 2.0 + np.arange(ROWS) % 5
    return {name + effects: (partial(build, effects), y) for name, build in builds.items()}


def _unit_case(template, family, prior, **options):
    return partial(template, family=family, prior=prior, **options), 1 + np.arange(8) % 2


SHRUNK = {
    "": ("gaussian", "bernoulli", "ordinal", "student_t"),
    " + (1 | g)": ("gaussian", "bernoulli"),
}
BETA = Prior("Beta", alpha=2, beta=3)
MODELS = {
    **{
        f"{family} {link}{effects}": _regression_case(family, link, effects)
        for effects in ("", " + (1 | g)", " + (1 + x | g)")
        for family, link in LINKS
    },
    **{
        f"{family} horseshoe{effects}": (
            partial(horseshoe, family, effects),
            example(family, None, ROWS)[1]["y"].to_numpy(),
        )
        for effects, families in SHRUNK.items()
        for family in families
    },
    **{
        f"{family} smooth{effects}": (partial(smooth, family, effects), np.arange(ROWS) % 5)
        for effects in ("", " + (1 | g)")
        for family in ("gaussian", "poisson")
    },
    **_stacked_cases(""),
    **_stacked_cases(" + (1 | g)"),
    **_partly_observed_cases(""),
    **_partly_observed_cases(" + (1 | g)"),
    "conjugate binomial": _unit_case(sp.Conjugate, "binomial", BETA, trials=SIZES),
    "conjugate poisson": _unit_case(sp.Conjugate, "poisson", GAMMA, exposure=SIZES),
    "conjugate exponential": _unit_case(sp.Conjugate, "exponential", GAMMA),
    "conjugate normal": _unit_case(sp.Conjugate, "normal", {"mu": NORMAL, "sigma": GAMMA}),
    "hierarchical normal": _unit_case(
        sp.Hierarchical, "normal", {"mu": NORMAL, "tau": HALF_NORMAL}, sigma=6 / SIZES
    ),
    "hierarchical binomial": _unit_case(
        sp.Hierarchical,
        "binomial",
        {"mu": BETA, "kappa": Prior("Gamma", alpha=6, beta=0.3)},
        trials=SIZES,
    ),
    "hierarchical poisson": _unit_case(
        sp.Hierarchical, "poisson", {"alpha": GAMMA, "beta": GAMMA}, exposure=SIZES
    ),
}
