"""When a ratio of evidences means something: the same data, and priors that someone chose."""

from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np

from srai_ppl.data.censoring import INTERVAL
from srai_ppl.data.terms import parameter_key
from srai_ppl.densities.base import Density, Layout
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.empirical_bayes import EmpiricalBayes
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.model.families.base import Family
from srai_ppl.results.checks import APPROXIMATIONS, require_posterior, require_same_data
from srai_ppl.results.labels import cell_labels

# One parameter, as different templates call it.
_SYNONYMS = {"grand mean": "beta[Intercept]", "mu": "beta[Intercept]"}


def element_labels(layout: Layout, name: str, shape: tuple[int, ...] = ()) -> list[str]:
    """Such as `beta[x]`, in C order. Axes without coordinates take their length from `shape`."""
    dims = layout.dims.get(name) or ("",) * len(shape)
    levels = [
        layout.coords.get(dim, range(shape[axis] if shape else 0)) for axis, dim in enumerate(dims)
    ]
    return cell_labels(name, levels)


def require_full_model(model: Any) -> None:
    if isinstance(model, EmpiricalBayes):
        raise ModelError(
            "EmpiricalBayes fits its prior to the data, so it has no evidence: the data would "
            "count twice. Use Hierarchical, with priors on the hyperparameters."
        )


def require_own_fit(density: Density, fit: Any) -> None:
    require_posterior(fit, "fit=")
    if missing := [name for name in density.layout.variables if name not in fit["posterior"]]:
        raise ModelError(f"fit is not of this model: it has no draws of {', '.join(missing)}.")
    if fit.attrs.get("method") in APPROXIMATIONS:
        raise ModelError(
            f"fit must hold draws from the posterior itself, and {fit.attrs['method']} only "
            "approximates it. Leave fit= out."
        )
    require_same_data(fit, density.layout.observed)


def require_comparable(models: Mapping[str, Any], densities: Mapping[str, Density]) -> None:
    for model in models.values():
        require_full_model(model)
    first, *others = models
    for other in others:
        if difference := _difference(densities[first].layout, densities[other].layout):
            raise DataError(
                f"{first} and {other} are models of different data: {difference}. Evidences "
                "compare only for the same observations on the same scale. Drop missing rows for "
                "both alike, and don't transform the response in one alone."
            )
    for own, other in permutations(models, 2):
        _require_shared_improper(own, other, models, densities)
        present = _parameters(densities[other].layout)
        defaulted = models[own].defaulted if isinstance(models[own], Template) else ()
        if unshared := [label for label in defaulted if _common(label) not in present]:
            raise ModelError(default_refusal(unshared, f"{own} has and {other} lacks"))


def default_refusal(labels: list[str], role: str) -> str:
    return (
        f"A Bayes factor needs a stated prior on {', '.join(labels)}, which {role}: it depends on "
        "that prior's width however much data there is, so a default won't do. Give prior=, with "
        "the sizes of effect that you would expect."
    )


def _common(label: str) -> str:
    return parameter_key(_SYNONYMS.get(label, label))


def _parameters(layout: Layout) -> set[str]:
    labels = (label for name in layout.variables for label in (name, *element_labels(layout, name)))
    return set(map(_common, labels))


def _difference(first: Layout, second: Layout) -> str | None:
    one, two = _observations(first), _observations(second)
    if len(one) != len(two):
        return f"they have {len(one):,} and {len(two):,} observed values"
    if not np.allclose(one, two, rtol=1e-12, atol=0, equal_nan=True):
        return "their observed values differ"
    if not np.array_equal(_censored_rows(first), _censored_rows(second)):
        return "their rows are not censored alike"
    trials = [layout.constants.get("trials") for layout in (first, second)]
    if trials[0] is None or trials[1] is None or np.size(trials[0]) != np.size(trials[1]):
        return None
    same = np.array_equal(np.sort(trials[0], axis=None), np.sort(trials[1], axis=None))
    return None if same else "their trials differ"


def _censored_rows(layout: Layout) -> np.ndarray:
    """The distinct kinds and ends of the censoring intervals, sorted."""
    kind = layout.constants.get("censored", np.zeros(0))
    if not kind.any():
        return np.zeros((0, 3))
    upper = np.where(kind == INTERVAL, layout.constants.get("upper", 0), 0)
    return np.unique(np.column_stack([kind, layout.observed["y"], upper])[kind != 0], axis=0)


def _observations(layout: Layout) -> np.ndarray:
    """Every observed value, sorted: neither names nor the order of rows matter."""
    values = np.concatenate([np.empty(0), *layout.observed.values()], axis=None)
    if (repeats := layout.constants.get("frequency_weights")) is not None:
        values = np.repeat(values, repeats.astype(int))
    return np.sort(values)


def _require_shared_improper(
    own: str, other: str, models: Mapping[str, Any], densities: Mapping[str, Density]
) -> None:
    theirs = {_common(label): _form(models[other], label) for label in densities[other].improper}
    for label in densities[own].improper:
        if theirs.get(_common(label)) != _form(models[own], label):
            raise ModelError(
                f"The prior of {label} in {own} is improper, and {other} does not have the same "
                "parameter under the same prior, so its arbitrary constant doesn't cancel. State a "
                "proper prior, or the same improper one in both. (The null model of a JZS "
                "regression takes prior='flat'.)"
            )


def scale_of(family: Family) -> str:
    """The scale of η against the response: its link, or `log` where η is the mean of log y."""
    return "log" if family.link == "identity" and "identity" in family.ratio_names else family.link


def _form(model: Any, label: str) -> tuple[Any, ...]:
    """An improper prior, and the scale on which it is flat."""
    if not isinstance(model, Template):
        return model[label].owner.op.name, *model[label].type.shape
    name, family = label.partition("[")[0], model.family  # type: ignore[attr-defined]
    scale = (
        {"normal": "identity"}.get(family, family) if isinstance(family, str) else scale_of(family)
    )
    if name in ("beta", "grand mean", "mu", "cutpoints"):
        return scale, "Flat"
    if name.endswith("_beta"):  # on the scale of its parameter's link
        return name, "Flat"
    if isinstance(model, UnitTemplate):
        prior = model.priors[name]
    else:
        linear = model.specification  # type: ignore[attr-defined]
        sds = zip(linear.factors, linear.priors.sds, strict=True)
        by_label = {
            name: prior
            for factor, priors in sds
            for name, prior in zip(factor.sd_labels, priors, strict=True)
        }
        prior = by_label.get(label) or linear.priors.extras[0]
    return (scale, "LogFlat", 1) if prior.name == "JZS" else (scale, prior.name, prior.power)
