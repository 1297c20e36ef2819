"""New rows in a PyMC graph, such that no row's prediction depends on the rows beside it.

A summary over the rows, such as `x.mean()`, is part of what was fitted, so it keeps its fitted
value. A running sum, a rank or a lag has no such value, and is refused.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymc.pytensorf import rvs_in_graph
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Variable, ancestors
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, ARange
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp, Unique
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor, Subtensor

from srai_ppl.errors import ModelError

REDUCTIONS = CAReduce | Argmax | LogSumExp
RUNS = {
    CumOp: "a cumulative sum or product (cumsum, cumprod)",
    SortOp: "a sort",
    ArgSortOp: "a ranking (argsort)",
    Softmax: "a softmax",
    LogSoftmax: "a log softmax",
    Unique: "the distinct values (unique)",
}
FILLS = Alloc | ARange | RNGConsumerOp  # they make rows from a length
POSITIONS = "the positions (arange)"
REMEDY = (
    "Compute it outside the model and pass it as a pm.Data of its own. To recompute it from the "
    "new rows, use pm.set_data and pm.sample_posterior_predictive."
)


@dataclass(frozen=True)
class Changed:
    """What a variable becomes under the new data."""

    variable: Variable
    axes: frozenset[int] = frozenset()  # those that run over the new rows
    is_length: bool = False  # it depends only on how many rows there are
    mixed_by: str | None = None  # the operation by which its rows depend on each other


class NewRows:
    """Rebuilds a graph of the fitted data. What it leaves alone stays at its fitted value.

    `shapes` are those of each variable at the fitted data, where the observed variables have
    one of `lengths` rows.
    """

    def __init__(self, shapes: Mapping[Variable, tuple[int, ...]], lengths: set[int]) -> None:
        self.shapes, self.lengths = shapes, lengths
        self.changed: dict[Variable, Changed] = {}
        self.held: list[str] = []  # the summaries kept at their fitted values

    def rebuild(self, outputs: Sequence[Variable], data: Mapping[Variable, Changed]) -> list[Any]:
        """The outputs, with the new data in place of the fitted."""
        self.changed = dict(data)
        for node in toposort(outputs):
            self._visit(node)
        found = [self.changed.get(output, Changed(output)) for output in outputs]
        if mixed_by := next((each.mixed_by for each in found if each.mixed_by), None):
            raise ModelError(
                f"The model takes {mixed_by} over the rows of its pm.Data, so a new row's "
                f"prediction would depend on the rows beside it. {REMEDY}"
            )
        rebuilt = [each.variable for each in found]
        lengths = [each.variable for each in self.changed.values() if each.is_length]
        values = {each.variable for each in data.values() if not each.is_length}
        if self.held and values.isdisjoint(ancestors(rebuilt, blockers=lengths)):
            raise ModelError(
                f"The model uses the new data only through {self.held[0]} over their rows, which "
                f"keeps its fitted value, so they would change nothing. {REMEDY}"
            )
        return rebuilt

    def _visit(self, node: Apply) -> None:
        given = {v: self.changed[v] for v in node.inputs if v in self.changed}
        is_whole = not getattr(node.outputs[0], "dtype", "").startswith("float")
        only_lengths = all(each.is_length for each in given.values())
        if isinstance(node.op, Elemwise | IfElse) and not (is_whole and only_lengths):
            # A length in arithmetic is the n of a mean or a variance.
            given = {v: each for v, each in given.items() if not each.is_length}
        if not given:
            return
        mixed_by = self._inherited(node, given)
        if self._crosses_rows(node, given):
            name, is_summary = self._describe(node, given)
            if is_summary and not rvs_in_graph(node.outputs):
                self.held.append(name)
                return
            mixed_by = mixed_by or name
        inputs = [given[v].variable if v in given else v for v in node.inputs]
        rebuilt = node.clone_with_new_inputs(inputs)
        is_length = isinstance(node.op, Shape | Shape_i) or (
            only_lengths and is_whole and not isinstance(node.op, FILLS)
        )
        for old, new in zip(node.outputs, rebuilt.outputs, strict=True):
            if is_length:
                self.changed[old] = Changed(new, is_length=True)
            else:
                self.changed[old] = Changed(new, self._axes(node, old, given), mixed_by=mixed_by)

    def _inherited(self, node: Apply, given: Mapping[Variable, Changed]) -> str | None:
        """How the node's rows come to depend on each other, short of its own crossing them."""
        if isinstance(node.op, ARange) and self.shapes[node.outputs[0]][0] in self.lengths:
            return POSITIONS
        causes = [each.mixed_by for each in given.values() if each.mixed_by]
        if isinstance(node.op, AdvancedSubtensor) and node.inputs[0] in given:
            # In a[arange(n), column], each row only finds itself.
            causes = [cause for cause in causes if cause != POSITIONS]
        return next(iter(causes), None)

    def _crosses_rows(self, node: Apply, given: Mapping[Variable, Changed]) -> bool:
        crossed = {
            self.shapes[v][axis]
            for place, v in enumerate(node.inputs)
            if v in given
            for axis in given[v].axes & _crossed_axes(node, place)
        }
        kept = set(self.shapes.get(node.outputs[0], ()))
        if isinstance(node.op, AdvancedIncSubtensor):  # totals by group, unless it fills rows
            return bool(crossed) and not kept & self.lengths
        # X @ weights sums over new weights, and still has a value for each observation.
        return bool(crossed & self.lengths or (crossed and not kept & self.lengths))

    def _describe(self, node: Apply, given: Mapping[Variable, Changed]) -> tuple[str, bool]:
        """The name of an operation across rows, and whether it leaves no rows behind."""
        op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
        name = RUNS.get(type(op), f"a {type(op).__name__.lower()}")
        leaves_rows = any(
            given[v].axes - _crossed_axes(node, place)
            for place, v in enumerate(node.inputs)
            if v in given
        )
        if isinstance(op, Dot):
            has_rows = set(self.shapes[node.outputs[0]]) & self.lengths
            return "a matrix product", not (leaves_rows or has_rows)
        if isinstance(op, Subtensor):
            if given[node.inputs[0]].axes & _shifted_axes(node):
                return "a lag or a difference (a shifted slice)", False
            return "one element", not leaves_rows
        if isinstance(op, AdvancedIncSubtensor):
            return "totals by group", True
        return name, isinstance(op, REDUCTIONS) and not leaves_rows

    def _axes(
        self, node: Apply, output: Variable, given: Mapping[Variable, Changed]
    ) -> frozenset[int]:
        """The output's axes of rows: exactly for the commonest operations, else by length."""
        rows = [(v, axis) for v, each in given.items() for axis in each.axes]
        if isinstance(node.op, Elemwise):
            return frozenset(axis for _, axis in rows)
        if isinstance(node.op, DimShuffle):
            axes = {axis for _, axis in rows}
            return frozenset(new for new, old in enumerate(node.op.new_order) if old in axes)
        shape, found = self.shapes.get(output, ()), set()
        for variable, axis in rows:
            alike = [a for a, n in enumerate(shape) if n == self.shapes[variable][axis]]
            found |= {axis} if axis in alike else set(alike[:1])
        of_observations = [axis for axis, n in enumerate(shape) if n in self.lengths]
        return frozenset(found or of_observations[:1] or ([0] if rows and shape else []))


def _crossed_axes(node: Apply, place: int) -> set[int]:
    """The axes of one input along which the operation combines or moves elements."""
    op: Any = node.op
    variable = node.inputs[place]
    axes = range(getattr(variable, "ndim", 0))
    if type(op) in RUNS or isinstance(op, REDUCTIONS):
        named = axes if op.axis is None else np.atleast_1d(op.axis)
        return {axes[axis] for axis in named}
    if isinstance(getattr(op, "core_op", op), Dot):
        return {axes[-1] if place == 0 else axes[-2]}
    if isinstance(op, Blockwise):
        return set(axes[len(axes) - len(op.inputs_sig[place]) :])
    if isinstance(op, Subtensor) and place == 0:
        picked = {axis for axis, entry in enumerate(op.idx_list) if isinstance(entry, int)}
        return picked | _shifted_axes(node)
    if isinstance(op, AdvancedIncSubtensor) and place > 0:
        return {0}
    if isinstance(op, Scan) and variable in op.outer_seqs(node.inputs):
        return {0} if op.info.n_sit_sot + op.info.n_mit_sot else set()
    return set()


def _shifted_axes(node: Apply) -> set[int]:
    """The axes on which a slice moves elements from their places, as `x[1:]` does."""

    def differs(place: int | None, usual: int) -> bool:
        return place is not None and getattr(node.inputs[1 + place], "data", None) != usual

    return {
        axis
        for axis, entry in enumerate(node.op.idx_list)
        if isinstance(entry, slice) and (differs(entry.start, 0) or differs(entry.step, 1))
    }
