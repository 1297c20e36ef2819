"""Which free variables of a `pm.Model` are drawn from a population, and not from a prior."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph import Constant, ancestors
from pytensor.tensor.random.op import RNGConsumerOp

# Operations, by name, that hand on their first input's values, and those that scale them.
SELECTIONS = ("Subtensor", "Index", "DimShuffle", "Transpose", "Reshape", "Identity", "ViewOp")
PRODUCTS = ("Mul", "Dot")


def group_effects(model: pm.Model) -> tuple[str, ...]:
    """Variables that depend on a hyperparameter, and the standard scores of non-centred ones.

    A hyperparameter reaches the data only through other free variables. So coefficients whose
    prior is in units of the noise's own sigma are not effects.
    """
    free = set(model.free_RVs)
    likelihood = set(ancestors(model.observed_RVs + model.potentials, blockers=free)) - free
    direct = {parent for v in likelihood if v.owner for parent in v.owner.inputs} & free
    centred = {rv for rv in free if (free - direct) & {*ancestors(rv.owner.inputs, blockers=free)}}
    scores = {score for variable in likelihood for score in _scaled_scores(variable, free)}
    return tuple(rv.name for rv in model.free_RVs if rv in centred | scores)


def _scaled_scores(variable: Any, free: set[Any]) -> list[Any]:
    """The z of a product such as tau · z[group], whose other factor is made of parameters."""
    if not _is_made_by(variable, PRODUCTS):
        return []
    factors, found = variable.owner.inputs, []
    for place, factor in enumerate(factors):
        while _is_made_by(factor, SELECTIONS):
            factor = factor.owner.inputs[0]
        scale = set(ancestors(factors[:place] + factors[place + 1 :], blockers=free))
        has_data = any(v.owner is None and _is_real_array(v) for v in scale)
        if factor in free and _is_standard(factor) and scale & free - {factor} and not has_data:
            found.append(factor)
    return found


def _is_made_by(variable: Any, kinds: tuple[str, ...]) -> bool:
    if variable.owner is None or isinstance(variable.owner.op, RNGConsumerOp):
        return False
    op = variable.owner.op
    core = getattr(op, "scalar_op", getattr(op, "core_op", op))
    return type(core).__name__.endswith(kinds)


def _is_real_array(variable: Any) -> bool:
    is_real = getattr(variable, "dtype", "").startswith("float")
    return is_real and any(length != 1 for length in variable.type.shape)


def _is_standard(rv: Any) -> bool:
    """Whether it is an array of normals, Student t or zero-sum normals, with the scale 1."""
    op = rv.owner.op
    op = getattr(op, "core_op", op)
    place = {"NormalRV": -1, "StudentTRV": -1, "ZeroSumNormalRV": -2}.get(type(op).__name__)
    if place is None or not rv.ndim:
        return False
    leaves = [v for v in ancestors([rv.owner.inputs[place]]) if v.owner is None]
    return all(isinstance(v, Constant) and np.all(v.data == 1) for v in leaves)
