"""One default prior for the parameters that regressions in a comparison share.

A default follows the model's other columns and its fit. Two models would then give one parameter
priors of different widths, and the ratio of those widths would pass for evidence.
"""

import re
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from srai_ppl.data.terms import parameter_key
from srai_ppl.frontends.regression.template import Regression
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Priors
from srai_ppl.model_evidence.comparable import scale_of
from srai_ppl.numerics.qr import triangular_factor

INTERCEPT = re.compile(r"cutpoints|\w*beta\[Intercept(, .*)?\]")  # of any predictor or category
NORMAL = ("mu", "sigma")


def with_shared_defaults(models: Mapping[Any, Any]) -> dict[Any, Regression]:
    """Of regressions with the same defaulted parameters, all but the widest, under its defaults."""
    alike: dict[tuple[Any, ...], list[Any]] = {}
    for name, model in models.items():
        if isinstance(model, Regression) and model.defaulted:
            labels = frozenset(map(parameter_key, model.defaulted))
            categories = model.layout.coords.get("category", ())
            alike.setdefault((scale_of(model.family), labels, *categories), []).append(name)
    shared: dict[Any, Regression] = {}
    for names in alike.values():
        source = max((models[name] for name in names), key=_width_and_size)
        shared |= {n: _adopting(models[n], source) for n in names if models[n] is not source}
    return shared


def _columns(model: Regression) -> list[str]:
    """What the rows of the priors' `mixing` are about."""
    labels = list(map(parameter_key, model.specification.labels))
    return ["cutpoints", *labels] if model.family.has_cutpoints else labels


def _defaulted_slopes(model: Regression) -> list[int]:
    labels = {parameter_key(label) for label in model.defaulted if not INTERCEPT.fullmatch(label)}
    return [k for k, label in enumerate(_columns(model)) if label in labels]


def _width_and_size(model: Regression) -> tuple[float, int]:
    """The log volume of the default slopes' prior, and then the number of columns."""
    priors = model.specification.priors.coefficients
    volume = sum(np.log(priors[k]["sigma"]) for k in _defaulted_slopes(model))
    return round(volume, 6), len(priors)


def _adopting(model: Regression, source: Regression) -> Regression:
    priors = _with_scales(_with_coefficients(model, source), model, source)
    other = copy(model)
    other._set(specification=replace(model.specification, priors=priors))
    return other


def _with_coefficients(model: Regression, source: Regression) -> Priors:
    own, theirs = model.specification.priors, source.specification.priors
    mixing, priors = own.mixing.copy(), list(own.coefficients)
    columns, place = _columns(model), {label: k for k, label in enumerate(_columns(source))}
    if slopes := _defaulted_slopes(model):
        # The same joint Normal, as a triangle in this model's order of terms.
        there = [place[columns[k]] for k in slopes]
        means, sds = np.transpose([[theirs.coefficients[k][p] for p in NORMAL] for k in there])
        rows = np.column_stack([theirs.mixing[np.ix_(there, there)], means]) / sds[:, None]
        root = triangular_factor([rows])[:-1]
        rows = root / root.diagonal()[:, None]
        mixing[np.ix_(slopes, slopes)] = rows[:, :-1]
        for k, mean, scale in zip(slopes, rows[:, -1], root.diagonal(), strict=True):
            priors[k] = Prior("Normal", mu=mean, sigma=1 / abs(scale))
    for intercept in map(parameter_key, filter(INTERCEPT.fullmatch, model.defaulted)):
        row = columns.index(intercept)
        priors[row] = theirs.coefficients[place[intercept]]
        for k, label in enumerate(columns):  # the centre of the data, where that prior applies
            if label in place:
                mixing[row, k] = theirs.mixing[place[intercept], place[label]]
    return replace(own, mixing=mixing, coefficients=tuple(priors))


def _with_scales(priors: Priors, model: Regression, source: Regression) -> Priors:
    """With the source's defaults for the family's parameters and the groups' sds."""
    theirs, defaulted = source.specification.priors, set(map(parameter_key, model.defaulted))
    families = [(each.family.name, each.family.parameter_names) for each in (model, source)]
    if families[0] == families[1]:
        constants = model.specification.family.parameter_names
        stated = [prior for name in constants for prior in model.stated[name]]
        pairs = zip(stated, theirs.extras, strict=True)
        priors = replace(priors, extras=tuple(own or other for own, other in pairs))
    labels, their_labels = _sd_labels(model), _sd_labels(source)
    by_label = dict(zip(chain(*their_labels), chain(*theirs.sds), strict=True))
    sds, centrings = [], list(priors.centrings)
    for k, (names, own) in enumerate(zip(labels, priors.sds, strict=True)):
        each = zip(names, own, strict=True)
        sds.append(tuple(by_label[name] if name in defaulted else prior for name, prior in each))
        if (
            names in their_labels
            and f"{model.specification.factors[k].name}_corr" in model.defaulted
        ):
            centrings[k] = theirs.centrings[their_labels.index(names)]
    return replace(priors, sds=tuple(sds), centrings=tuple(centrings))


def _sd_labels(model: Regression) -> list[list[str]]:
    return [list(map(parameter_key, factor.sd_labels)) for factor in model.specification.factors]
