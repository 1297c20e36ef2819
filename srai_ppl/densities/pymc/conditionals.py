"""A block's log density given all other variables, for steps that need no closed form."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.functions import GraphFunction
from srai_ppl.densities.pymc.hierarchy import least_scale
from srai_ppl.densities.pymc.links import reads, spread
from srai_ppl.densities.pymc.neighbours import Factor, Neighbourhood, factor_of
from srai_ppl.densities.pymc.packing import Packing, is_whole, tensor


@dataclass(frozen=True)
class Conditional:
    """`function` takes all the natural values and then a trial point for the block. It returns the
    log density of each of `groups` independent parts of the block, and the point's natural values.
    """

    function: GraphFunction
    forward: GraphFunction | None  # from natural values to the block's point, if they differ
    size: int  # of a point
    groups: int  # 1, or `size`
    entries: int  # of the terms that it sums, as a measure of its cost


def conditional(
    density: PyMCDensity,
    names: Sequence[str],
    *,
    unconstrained: bool,
    split: bool,
    carried: Sequence[str] = (),
) -> Conditional:
    """With `split`, a variable whose elements are independent gets a density for each.

    Variables that are `carried` keep (value − location) / scale as the block moves, and their
    natural values follow the block's.
    """
    natural, model = density.natural, density.model
    moved = [n for n in names if unconstrained and model.rvs_to_transforms[model[n]] is not None]
    shapes = [
        density.packing.shapes[model.rvs_to_values[model[name]].name]
        if name in moved
        else natural.packing.shapes[name]
        for name in names
    ]
    size = int(sum(np.prod(shape) for shape in shapes))
    alone = Neighbourhood(natural, names[0]) if split and len(names) == 1 and size > 1 else None
    apart = alone if alone and alone.separable and _is_elementwise(density, names[0]) else None
    symbols = [natural.symbol(name) for name in (*names, *carried)]
    touched = [name for name, term in natural.terms.items() if reads([term], symbols)]

    def build() -> GraphFunction:
        trials = {
            name: (model.rvs_to_values[model[name]] if name in moved else model[name]).type()
            for name in names
        }
        packing = Packing(
            {**natural.packing.variables, **{f"/{name}": trials[name] for name in names}},
            [*natural.packing.shapes.values(), *shapes],
        )
        outputs = _outputs(density, trials, moved, carried, touched, apart)
        return GraphFunction(natural.memo, packing, outputs)

    def forward() -> list[Any]:
        return [natural.forward(name) if name in moved else natural.symbol(name) for name in names]

    return Conditional(
        natural.remember(("conditional", *names, bool(moved), bool(apart), *carried), build),
        natural.function(("forward", *names), forward) if moved else None,
        size,
        size if apart else 1,
        sum(density.term_sizes[name] for name in touched),
    )


def _is_elementwise(density: PyMCDensity, name: str) -> bool:
    transform = density.model.rvs_to_transforms[density.model[name]]
    return transform is None or getattr(transform, "ndim_supp", None) in (0, None)


def _outputs(
    density: PyMCDensity,
    trials: dict[str, Any],
    moved: list[str],
    carried: Sequence[str],
    touched: list[str],
    apart: Neighbourhood | None,
) -> list[Any]:
    natural, model = density.natural, density.model
    new: dict[Any, Any] = {}
    jacobians = []
    for rv in model.free_RVs:  # parents first, since a transform may depend on them
        value = trials.get(rv.name)
        if rv.name in moved:
            transform, inputs = model.rvs_to_transforms[rv], rv.owner.inputs
            pair = [transform.backward(value, *inputs), transform.log_jac_det(value, *inputs)]
            value, jacobian = _replaced(natural.given(pair), new)
            jacobians.append(tensor(jacobian))
        elif rv.name in carried:
            value, jacobian = _carried(factor_of(natural, rv.name), new)
            jacobians.append(jacobian)
        if value is not None:
            new[natural.symbols[rv]] = rv.type.filter_variable(value)
    if apart:
        log_p, jacobian = natural.terms[apart.name].ravel(), sum(j.ravel() for j in jacobians)
        for child in apart.children:
            term = natural.terms[child.name]
            log_p += apart.collect(apart.owner(child), term, like=term)
    else:
        log_p = pt.add(0.0, *(natural.terms[name].sum() for name in touched))
        jacobian = sum(part.sum() for part in jacobians)
    values = [new[natural.symbol(name)] for name in (*trials, *carried)]
    return [_within_arrays(log_p, new) + jacobian, *values]


def _carried(effect: Factor, new: dict[Any, Any]) -> tuple[Any, Any]:
    """An effect at the same standardised place z under its new prior, and log |d effect / dz|."""
    location, scale = effect.parameters[-2:]
    new_location, new_scale = _replaced([location, scale], new)
    # Once z is lost to rounding, the scale's own conditional would run on to zero. The current
    # scale must stay possible, or any proposal at all would be accepted.
    least = pt.minimum(least_scale(new_location), scale / 2)
    log_scale = pt.switch(new_scale > least, pt.log(new_scale), -np.inf)
    jacobian = spread(pt.atleast_Nd(log_scale, n=effect.value.ndim), effect.value)
    return new_location + new_scale / scale * (effect.value - location), jacobian


def _within_arrays(log_p: Any, new: dict[Any, Any]) -> Any:
    """The log density at the new values; −inf, unread, where they index past an array."""
    whole, escapes = [symbol for symbol in new if is_whole(symbol)], []
    for variable in ancestors([log_p]) if whole else ():
        if variable.owner and isinstance(variable.owner.op, Subtensor | AdvancedSubtensor):
            array, *indices = variable.owner.inputs
            for axis, entry in enumerate(variable.owner.op.idx_list):
                index = indices[entry] if isinstance(entry, int) else None
                if index is not None and index.dtype != "bool" and reads([index], whole):
                    index, length = pt.as_tensor(index), array.shape[axis]
                    escapes.append(((index >= length) | (index < -length)).any())
    if not escapes:
        return _replaced(log_p, new)
    escaped = _replaced(pt.any(escapes), new)
    # The current value is known to be safe.
    safe = {old: old.type.filter_variable(pt.switch(escaped, old, new[old])) for old in whole}
    return pt.switch(escaped, -np.inf, _replaced(log_p, new | safe))


def _replaced(graphs: Any, new: dict[Any, Any]) -> Any:
    """Stand-ins keep the replacement from recurring where a new value reads an old one."""
    stand_ins = {old: old.type() for old in new}
    graphs = graph_replace(graphs, stand_ins, strict=False)
    return graph_replace(graphs, {stand_ins[old]: new[old] for old in new}, strict=False)
