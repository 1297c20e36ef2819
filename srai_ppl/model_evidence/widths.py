"""A Bayes factor as a function of the width of the tested parameters' prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.values import as_positive
from srai_ppl.errors import ModelError
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model_evidence.comparable import element_labels

USUAL_WIDTHS = 2.0 ** np.arange(-4, 4.1, 0.5)
# The power of the width by which each parameter grows. A Beta or Gamma keeps its mean.
_POWERS: dict[str, dict[str, float]] = {
    "Cauchy": {"beta": 1},
    "HalfCauchy": {"beta": 1},
    "Laplace": {"b": 1},
    "Logistic": {"s": 1},
    "Exponential": {"lam": -1},
    "Beta": {"alpha": -2, "beta": -2},
    "Gamma": {"alpha": -2, "beta": -2},
    "Dirichlet": {"a": -2},
    "JZS": {"scale": 1},
    "Horseshoe": {"scale": 1, "slab": 1},
    "Zellner": {"g": 2},
    "NormalInverseGamma": {"precision": -2},
}


@dataclass(frozen=True, eq=False)
class WidthCurve:
    """`ratio(*models)` gives the Bayes factor, and `tested[i]` are the labels to widen in each."""

    ratio: Callable[..., Any]
    models: Sequence[Any]
    tested: Sequence[Sequence[str]]

    @classmethod
    def between(
        cls, ratio: Callable[..., Any], model1: Any, model0: Any, options: Mapping[str, Any]
    ) -> "WidthCurve":
        """Widen what the models don't share or, if they share everything, all of `model1`."""
        one, zero = _labels(model1), _labels(model0)
        tested = [[x for x in one if x not in zero], [x for x in zero if x not in one]]
        return cls(
            partial(ratio, **options), (model1, model0), tested if any(tested) else [one, []]
        )

    @property
    def labels(self) -> list[str]:
        return [label for labels in self.tested for label in labels]

    def table(self, widths: Sequence[float] | None) -> pd.DataFrame:
        if not all(isinstance(model, Template) for model in self.models):
            raise ModelError(
                "Only a template's prior can be widened for you. For a pm.Model, compute the Bayes "
                "factor under each prior in turn."
            )
        factors = USUAL_WIDTHS if widths is None else as_positive(widths, "widths")
        found = [
            self.ratio(*map(partial(widened, factor=factor), self.models, self.tested))
            for factor in factors
        ]
        rows = [(each.value, each.log_value, each.se) for each in found]
        return pd.DataFrame(rows, pd.Index(factors, name="width"), ["value", "log_value", "se"])


def _labels(model: Any) -> list[str]:
    """Those of a template's parameters that have a prior of their own."""
    if not isinstance(model, Template):
        return []
    names = [name for name in model.layout.variables if name != "theta"]
    names = [name for name in names if not name.endswith(("_effect", "_corr"))]
    return [label for name in names for label in element_labels(model.layout, name)]


def stated_priors(template: Any) -> dict[str, Any]:
    """What `with_prior` takes to give the same template again."""
    if isinstance(template, UnitTemplate):
        return {k: prior for k, prior in template.priors.items() if k not in template.defaulted}
    if "joint" in template.stated:
        return {"beta": template.stated["joint"]}
    found = {}
    for name, priors in template.stated.items():
        if isinstance(priors, list):
            terms = [label[len(name) + 1 : -1] for label in element_labels(template.layout, name)]
            by_term = name.endswith("beta") or (name.endswith("_sd") and template.layout.dims[name])
            keys = terms if by_term else map(str, range(len(priors)))
            priors = {key: prior for key, prior in zip(keys, priors, strict=True) if prior}
        found[name] = priors
    return found


def widened(template: Any, labels: Sequence[str], factor: float) -> Any:
    """The template with the priors of these parameters `factor` times as wide."""
    if not labels:
        return template
    if set(labels) <= set(template.defaulted):
        raise ModelError(f"{', '.join(labels)} has no stated prior to widen. Give prior=.")
    priors = stated_priors(template)
    for name, given in dict(priors).items():
        chosen = np.array([label in labels for label in element_labels(template.layout, name)])
        if isinstance(given, dict):
            priors[name] = {
                key: _wider(prior, factor) if {name, f"{name}[{key}]"} & set(labels) else prior
                for key, prior in given.items()
            }
        elif chosen.any():
            whole = chosen.all() or given.name in ("JZS", "Zellner", "Dirichlet")
            wider = _wider(given, factor if whole else np.where(chosen, factor, 1))
            is_joint = given.name in ("JZS", "NormalInverseGamma")
            priors |= {k: wider for k in priors if k == name or (is_joint and priors[k] == given)}
    return template.with_prior(priors)


def _wider(prior: Prior, factor: Any) -> Prior:
    parameters = dict(prior.parameters)
    powers = _POWERS.get(prior.name, {"sigma": 1})
    if not prior.proper and prior.name not in _POWERS:
        return prior
    if not set(powers) <= set(parameters):
        raise ModelError(f"{prior} has no scale to widen. Compute a Bayes factor for each prior.")
    parameters |= {key: parameters[key] * factor**power for key, power in powers.items()}
    return Prior(prior.name, on=prior.on, **parameters)
