"""Hypotheses about named parameters, as the user writes them."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any

import numpy as np

from srai_ppl.data.terms import find_parameters, parameter_key
from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError
from srai_ppl.model_evidence.regions import Range

type Hypothesis = dict[str, Range]  # by label; all of its conditions hold


def read_hypothesis(given: Any, names: Mapping[str, Collection[str]], role: str) -> Hypothesis:
    """`names` gives the labels that each name stands for."""
    if not isinstance(given, Mapping) or not given:
        raise ModelError(
            f"{role} must be a dict of values or ranges by parameter, such as {{'p': 0.5}} or "
            f"{{'beta[x]': (0, None)}}; got {given!r}."
        )
    hypothesis = {}
    for name, limits in given.items():
        spellings = [known for known in names if parameter_key(known) == parameter_key(str(name))]
        known = name if name in names or not spellings else spellings[0]
        coefficients = list(names.get("beta", ()))
        labels: Collection[str] = [
            coefficients[k] for k in find_parameters(str(known), "beta", coefficients)
        ] or names[one_of(known, [*names], f"A parameter in {role}")]
        by_element = np.iterable(limits) and len([*limits]) == len(labels) > 2  # two make a range
        each = limits if by_element else [limits] * len(labels)
        for label, own in zip(labels, each, strict=True):
            hypothesis[label] = _read_range(own, f"{role}[{name!r}]")
    return hypothesis


def _read_range(given: Any, name: str) -> Range:
    if isinstance(given, Real) and math.isfinite(given):
        return float(given), float(given)
    if isinstance(given, tuple | list | np.ndarray) and np.shape(given) == (2,):
        lower = -math.inf if given[0] is None else given[0]
        upper = math.inf if given[1] is None else given[1]
        if isinstance(lower, Real) and isinstance(upper, Real) and float(lower) < float(upper):
            return float(lower), float(upper)
    raise ModelError(
        f"{name} must be a finite number, or a range (lower, upper) with lower below upper, in "
        f"which None leaves an end open; got {given!r}."
    )


def points_of(hypothesis: Hypothesis) -> dict[str, float]:
    return {label: lower for label, (lower, upper) in hypothesis.items() if lower == upper}


def ranges_of(hypothesis: Hypothesis) -> Hypothesis:
    return {label: ends for label, ends in hypothesis.items() if ends[0] < ends[1]}


def complement(hypothesis: Hypothesis, whole: Collection[str]) -> list[Hypothesis]:
    """Everything else, as separate boxes. A point has no mass, so it leaves the whole model."""
    if points_of(hypothesis):
        return [{}]
    boxes: list[Hypothesis] = []
    inside: Hypothesis = {}
    for label, (lower, upper) in hypothesis.items():
        # A range holds its ends, which matters for whole numbers, so the rest must not.
        below, above = math.nextafter(lower, -math.inf), math.nextafter(upper, math.inf)
        outside = (
            [(-math.inf, below), (above, math.inf)]
            if label in whole
            else [(-math.inf, lower), (upper, math.inf)]
        )
        boxes += [inside | {label: ends} for ends in outside if ends[0] < ends[1]]
        inside[label] = lower, upper
    return boxes


def describe(hypothesis: Hypothesis) -> str:
    return " and ".join(_condition(label, *ends) for label, ends in hypothesis.items())


def _condition(label: str, lower: float, upper: float) -> str:
    if lower == upper:
        return f"{label} = {lower:g}"
    if math.isinf(lower) != math.isinf(upper):
        return f"{label} < {upper:g}" if math.isinf(lower) else f"{label} > {lower:g}"
    return f"{lower:g} < {label} < {upper:g}"
