"""How an expression depends on one variable v, read off its graph one operation at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import equal_computations
from pytensor.graph.traversal import toposort, walk
from pytensor.graph.type import HasShape
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.exceptions import NotScalarConstantError
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

NOBODY = -1
_REARRANGE = (Subtensor, AdvancedSubtensor, DimShuffle, Reshape, Alloc, SpecifyShape)
_POWERS = {ps.Sqrt: 0.5, ps.Sqr: 2.0, ps.Reciprocal: -1.0, ps.Abs: 1.0, ps.Sign: 0.0, ps.Neg: 1.0}


def reads(graphs: Sequence[Any], variables: Collection[Any]) -> bool:
    """Whether the graphs use the variables' values, and not merely their shapes."""

    def parents(variable: Any) -> list[Any]:
        node = variable.owner
        return node.inputs if node and not isinstance(node.op, Shape | Shape_i) else []

    return any(variable in variables for variable in walk(graphs, parents))


@dataclass(frozen=True)
class Link:
    """What is known of an expression. Its tensors broadcast against the expression."""

    owner: Any = None  # the one element of v that each entry reads, or NOBODY; None if several
    linear: Any = None  # if the expression is affine in v, its linear part
    power: float | None = None  # if each entry that has an owner is c × v^power, for positive v
    copy: bool = False  # if each entry that has an owner equals it


class Tracer:
    """Finds the links to one variable. Owners hold only if every one of `clashes` is false."""

    def __init__(self, variable: Any, shape: tuple[int, ...]) -> None:
        self.size = int(np.prod(shape))
        self.owners = pt.constant(np.arange(self.size).reshape(shape), dtype="int64")
        self.clashes: list[Any] = []
        self._links = {variable: Link(self.owners, variable, 1.0, copy=True)}

    def link(self, expression: Any) -> Link | None:
        """None if the expression doesn't depend on the variable."""
        for node in toposort([expression], blockers=self._links):
            links = [self._links.get(argument) for argument in node.inputs]
            if any(links) and not isinstance(node.op, Shape | Shape_i):
                link = self._follow(node, links)
                for output in node.outputs:
                    lone = (
                        self.size == 1 and link.owner is None and isinstance(output.type, HasShape)
                    )
                    only = pt.zeros((1,) * output.ndim, "int64") if lone else link.owner
                    self._links[output] = replace(link, owner=only)
        return self._links.get(expression)

    def merge(self, owners: Sequence[Any]) -> Any:
        """The owner of entries that are computed from entries with these owners."""
        if any(owner is None for owner in owners):
            return None
        return reduce(self._merge_two, owners)

    def _merge_two(self, first: Any, second: Any) -> Any:
        if equal_computations([first], [second]):
            return first
        if self.size > 1:
            self.clashes.append((pt.neq(first, second) & (pt.minimum(first, second) >= 0)).any())
        return pt.maximum(first, second)

    def collapse(self, owner: Any, axes: Sequence[int] | None) -> Any:
        """The owner of entries that are computed from all the entries along these axes."""
        if owner is None or (axes is not None and not axes):
            return owner
        self._merge_two(owner, owner.max(axis=axes, keepdims=True))
        return owner.max(axis=axes)

    def _follow(self, node: Any, links: list[Any]) -> Link:
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        if any(not isinstance(output.type, pt.TensorType) for output in node.outputs):
            return Link()
        if isinstance(op, ViewOp | DeepCopyOp):
            return links[0]
        if isinstance(op, Elemwise):
            return self._elementwise(node, links)
        if isinstance(node.op, _REARRANGE):
            return self._look_up(node, links) if any(links[1:]) else _select(node, links, [0])
        if isinstance(node.op, Join | MakeVector):
            rank = node.outputs[0].ndim if isinstance(op, Join) else 0
            return _select(node, links, [i for i, v in enumerate(node.inputs) if v.ndim == rank])
        if isinstance(node.op, CAReduce):
            linear = _linear(node, links) if isinstance(op, Sum) else None
            return Link(self.collapse(links[0].owner, op.axis), linear)
        if isinstance(op, Dot) and not all(links):
            return Link(linear=_linear(node, links))
        return Link()

    def _look_up(self, node: Any, links: list[Any]) -> Link:
        """v is the index, as the labels of a mixture are."""
        if links[0] or not isinstance(node.op, AdvancedSubtensor):
            return Link()
        skipped = [entry for entry in node.op.idx_list if isinstance(entry, slice)]
        leading = list(node.op.idx_list[: len(skipped)]) == skipped
        owner = self.merge([link.owner for link in links if link])
        if owner is None or not leading or any(index.dtype == "bool" for index in node.inputs[1:]):
            return Link()
        trailing = node.inputs[0].ndim - len(node.op.idx_list)
        return Link(pt.atleast_Nd(pt.shape_padright(owner, trailing), n=node.outputs[0].ndim))

    def _elementwise(self, node: Any, links: list[Any]) -> Link:
        op, used = node.op.scalar_op, [link for link in links if link]
        if isinstance(op, ps.Identity) or (isinstance(op, ps.Cast) and "float" in op.o_type.dtype):
            return links[0]
        if isinstance(op, ps.Second) and links[1]:
            return links[1]
        if isinstance(op, ps.Switch) and not links[0]:
            return _select(node, links, [1, 2])
        owner = self.merge([link.owner for link in used])
        alike = owner is not None and all(link.owner is not None for link in used)
        alike = alike and all(equal_computations([owner], [link.owner]) for link in used)
        return Link(owner, _affine(node, links), _power(node, links) if alike else None)


def spread(value: Any, like: Any) -> Any:
    """Broadcast only where needed, which keeps most results independent of the parameters."""
    same = value.type.broadcastable == like.type.broadcastable
    return value if same else pt.broadcast_to(value, like.shape)


def _select(node: Any, links: list[Any], sources: list[int]) -> Link:
    """An operation that only moves the entries of some of its arguments."""
    used = [link for link in links if link]

    def moved(field: str, blank: Any) -> Any:
        if any(getattr(link, field) is None for link in used):
            return None
        arguments = list(node.inputs)
        for i in sources:
            value = getattr(links[i], field) if links[i] else pt.constant(blank, dtype=blank.dtype)
            elementwise = isinstance(node.op, Elemwise)
            arguments[i] = value if elementwise else spread(value, arguments[i])
        return node.op(*arguments)

    powers = {link.power for link in used}
    return Link(
        moved("owner", np.int64(NOBODY)),
        moved("linear", np.float64(0)),
        powers.pop() if len(powers) == 1 else None,
        all(link.copy for link in used),
    )


def _linear(node: Any, links: list[Any]) -> Any:
    """The linear part after an operation that is linear in its one dependent argument."""
    if any(link and link.linear is None for link in links):
        return None
    pairs = zip(links, node.inputs, strict=True)
    return node.op(*(spread(link.linear, given) if link else given for link, given in pairs))


def _affine(node: Any, links: list[Any]) -> Any:
    op, parts = node.op.scalar_op, [link.linear for link in links if link]
    if any(part is None for part in parts):
        return None
    if isinstance(op, ps.Add):
        return reduce(pt.add, parts)
    if isinstance(op, ps.Sub):
        return parts[0] - parts[1] if all(links) else parts[0] if links[0] else -parts[0]
    scaled = isinstance(op, ps.Mul | ps.Neg) or (isinstance(op, ps.TrueDiv) and links[0])
    return _linear(node, links) if scaled and len(parts) == 1 else None


def _power(node: Any, links: list[Any]) -> float | None:
    op, powers = node.op.scalar_op, [link.power if link else 0.0 for link in links]
    if None in powers:
        return None
    if type(op) in _POWERS:
        return powers[0] * _POWERS[type(op)]
    if isinstance(op, ps.Mul):
        return sum(powers)
    if isinstance(op, ps.TrueDiv):
        return powers[0] - powers[1]
    if isinstance(op, ps.Add | ps.Sub) and len(set(powers)) == 1:
        return powers[0]
    if isinstance(op, ps.Pow) and not links[1]:
        try:
            return powers[0] * float(pt.get_underlying_scalar_constant_value(node.inputs[1]))
        except NotScalarConstantError:
            return None
    return None
