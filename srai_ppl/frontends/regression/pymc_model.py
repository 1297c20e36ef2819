"""A regression as an ordinary `pm.Model`. Importing this module imports PyMC.

This is the model's second statement, written from the mathematics. It shares no density with the
hand-written engines, which is what makes PyMC's answer a check on theirs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from srai_ppl.densities.base import Layout
from srai_ppl.densities.linear.model import LinearModel
from srai_ppl.frontends.pymc_data import data_variable, new_model, response_variable
from srai_ppl.frontends.regression import pymc_variables as variables
from srai_ppl.frontends.regression.pymc_geometry import RoughFit
from srai_ppl.model.likelihoods import Family


def regression_model(model: LinearModel, layout: Layout) -> Any:
    """The model, with the posterior's variables by name and `y` observed."""
    family, rough = model.family, RoughFit(model)
    with new_model(layout) as pymc_model:
        data = {
            name: data_variable(name, v, layout.dims[name]) for name, v in layout.constants.items()
        }
        y = response_variable(layout)
        extras = []
        if family.extra and not model.is_ordinal:
            extras = [variables.positive(family.extra, model.priors.extras)]
        beta = variables.coefficients(model, rough, *extras) if model.terms else None
        if model.is_ordinal:
            extras = [variables.cutpoints(model.priors, rough, beta)]

        parts = [] if beta is None else [pt.dot(data["X"], beta)]
        parts += [data["offset"]] if "offset" in data else []
        parts += [pt.log(data["exposure"])] if "exposure" in data else []
        priors = model.priors
        for factor, sds, lkj, centring in zip(
            model.factors, priors.sds, priors.lkj, priors.centrings, strict=True
        ):
            by_level = layout.dims[f"{factor.name}_effect"]
            effect = variables.group_effects(rough, factor, sds, lkj, centring, by_level)
            index, design = data[f"{factor.name}_index"], data[f"{factor.name}_design"]
            parts += [effect[:, t][index] * design[:, t] for t in range(len(factor.terms))]
        eta = sum(parts[1:], parts[0]) if parts else pt.zeros(y.shape)
        if model.is_ordinal:
            counts = data.get("frequency_weights")
            _observe_ordinal(family.link, eta, extras[0], counts, y, model.codes)
        else:
            _observe(family, eta, extras, data, y)
    return pymc_model


def _observe(family: Family, eta: Any, extras: list[Any], data: dict[str, Any], y: Any) -> None:
    counts = data.get("frequency_weights")
    law, parameters = _law(family, eta, extras, data)
    if counts is None:
        law("y", **parameters, observed=y, dims="obs")
        return

    def dist(*given: Any) -> Any:
        *own, _counts, size = given
        return law.dist(**dict(zip(parameters, own, strict=True)), size=size)

    def logp(value: Any, *given: Any) -> Any:
        return given[-1] * pm.logp(dist(*given, None), value)

    pm.CustomDist("y", *parameters.values(), counts, dist=dist, logp=logp, observed=y, dims="obs")


def _law(
    family: Family, eta: Any, extras: list[Any], data: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """PyMC's distribution of the response, and its parameters."""
    match family.name:
        case "gaussian" if "precision_weights" in data:
            return pm.Normal, {"mu": eta, "sigma": extras[0] / pt.sqrt(data["precision_weights"])}
        case "gaussian":
            return pm.Normal, {"mu": eta, "sigma": extras[0]}
        case "bernoulli":
            return pm.Bernoulli, {"logit_p": LOG_ODDS[family.link](eta)}
        case "binomial":
            trials = data["trials"].astype("int64")
            return pm.Binomial, {"n": trials, "logit_p": LOG_ODDS[family.link](eta)}
        case "poisson":
            return pm.Poisson, {"mu": pt.exp(eta)}
    return pm.NegativeBinomial, {"mu": pt.exp(eta), "alpha": extras[0]}


def _observe_ordinal(link: str, eta: Any, cutpoints: Any, counts: Any, y: Any, codes: Any) -> None:
    """P(y ≤ k) = F(cutpoint k − η). PyMC's own subtracts probabilities, which fails in a tail."""
    log_odds, noise = LOG_ODDS[link], pm.Logistic if link == "logit" else pm.Normal

    def dist(eta: Any, cutpoints: Any, _counts: Any, size: Any) -> Any:
        rank = (noise.dist(eta, 1, size=size)[..., None] > cutpoints).sum(axis=-1)
        return pt.as_tensor(codes)[rank]

    def logp(value: Any, eta: Any, cutpoints: Any, counts: Any) -> Any:
        # With log odds a < b, the probability between them is σ(b) σ(−a) (1 − exp(a − b)).
        rank, last = pt.eq(value[..., None], codes).argmax(axis=-1), cutpoints.shape[0]
        has_lower, has_upper = rank > 0, rank < last
        a = log_odds(cutpoints[pt.maximum(rank - 1, 0)] - eta)
        b = log_odds(cutpoints[pt.minimum(rank, last - 1)] - eta)
        between = has_lower & has_upper
        gap = pt.log1mexp(pt.switch(between, a - b, -1.0))
        # Switches, since multiplying by a boolean makes PyTensor's rewrites fail aloud.
        tails = pt.switch(has_upper, pt.softplus(-b), 0.0) + pt.switch(
            has_lower, pt.softplus(a), 0.0
        )
        return counts * (pt.switch(between, gap, 0.0) - tails)

    pm.CustomDist(
        "y", eta, cutpoints, 1.0 if counts is None else counts,
        dist=dist, logp=logp, signature="(),(k),()->()", observed=y, dims="obs",
    )  # fmt: skip


def _probit_log_odds(eta: Any) -> Any:
    """log Φ(η) − log Φ(−η), exact in both tails."""
    side = pt.switch(eta < 0, -1.0, 1.0)
    log_tail = pt.log(pt.erfcx(side * eta / np.sqrt(2)) / 2) - eta**2 / 2
    return side * (pt.log1p(-pt.exp(log_tail)) - log_tail)


LOG_ODDS: dict[str, Callable[[Any], Any]] = {"logit": lambda eta: eta, "probit": _probit_log_odds}
