"""Which of a model's variables are effects, and which are the scales that govern them."""

import math
from collections.abc import Sequence
from typing import Any

from srai_ppl.densities.pymc.links import reads
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.densities.pymc.neighbours import Factor, factor_of

# Families whose last two parameters are a location and a scale.
LOCATION_SCALE = ("normal", "t", "laplace", "cauchy", "logistic")
FEW_ELEMENTS = 4  # a larger variable is no hyperparameter


def centred_effects(natural: NaturalModel, scales: Sequence[str] = ()) -> list[Factor]:
    """The variables whose prior has a location, and a scale that one of `scales` (or any) sets."""
    symbols = [natural.symbol(name) for name in scales or scale_names(natural)]
    return [factor for factor in _located(natural) if reads(factor.parameters[-1:], symbols)]


def least_scale(location: Any) -> Any:
    """Below it, effects round onto their location or their precision overflows."""
    return 1e-13 * abs(location) + 1e-100


def hyperparameters(natural: NaturalModel) -> list[str]:
    """The small continuous variables that set the locations and scales of the centred effects."""
    effects = {factor.name: factor.parameters[-2:] for factor in centred_effects(natural)}
    return [
        name
        for name in _small(natural)
        if name not in effects
        and any(reads(pair, [natural.symbol(name)]) for pair in effects.values())
    ]


def scale_names(natural: NaturalModel) -> list[str]:
    """The small variables with a bound, any of which may be a scale, and the logs of scales."""
    transforms = natural.model.rvs_to_transforms
    spreads = [factor.parameters[-1] for factor in _located(natural)]
    return [
        name
        for name in _small(natural)
        if getattr(transforms[natural.model[name]], "name", None) in ("log", "interval")
        or (name in _untransformed(natural) and reads(spreads, [natural.symbol(name)]))
    ]


def governs(natural: NaturalModel, name: str) -> bool:
    """Whether the prior of another free variable depends on this one."""
    others = [natural.terms[other] for other in natural.packing.shapes if other != name]
    return reads(others, [natural.symbol(name)])


def top_locations(natural: NaturalModel) -> list[str]:
    """The small variables on the whole line whose prior depends on no other."""
    symbols = natural.packing.variables
    return [
        name
        for name in _untransformed(natural)
        if not reads([natural.terms[name]], [v for other, v in symbols.items() if other != name])
        and name in _small(natural)
    ]


def _located(natural: NaturalModel) -> list[Factor]:
    factors = (factor_of(natural, name) for name in _untransformed(natural))
    return [factor for factor in factors if factor.family in LOCATION_SCALE]


def _untransformed(natural: NaturalModel) -> list[str]:
    model = natural.model
    return [rv.name for rv in model.free_RVs if model.rvs_to_transforms[rv] is None]


def _small(natural: NaturalModel) -> list[str]:
    return [
        name
        for name, shape in natural.packing.shapes.items()
        if math.prod(shape) <= FEW_ELEMENTS and "float" in natural.symbol(name).dtype
    ]
