"""Walk a PyTensor graph in NumPy, without rewriting or compiling it.

`Interpreter` works out whatever depends on the data alone. A subclass says what each operation does
to its own kind of value: `AllDraws` carries an array for every draw at once.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, partial, reduce
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pymc.logprob.utils import CheckParameterValue
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant
from pytensor.tensor.basic import Join, MakeVector, ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from srai_ppl.errors import NotApplicable

type Index = np.ndarray  # for each element of a result, a place among the operands' elements

# Operations that only pick and arrange the elements of their first input.
_ARRANGEMENTS = {
    "DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", "SpecifyShape", "Repeat",
    "ExtractDiag", "Split", "JoinDims", "SplitDims", "ViewOp", "DeepCopyOp", "Assert",
    "CheckAndRaise", "CheckParameterValue",
}  # fmt: skip


def _sigmoid(x: np.ndarray) -> np.ndarray:
    """In place, and by NumPy's exp, which is several times quicker than SciPy's."""
    out = np.negative(x, out=np.empty_like(x, float))
    np.exp(out, out=out)
    out += 1
    return np.reciprocal(out, out=out)


_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Second": lambda first, second: np.broadcast_arrays(first, second)[1],
    "Identity": np.asarray,
    "Cast": np.asarray,
    "Clip": np.clip,
    "Sigmoid": _sigmoid,
    "Softplus": partial(np.logaddexp, 0),
    "Log1mexp": lambda x: np.where(x < -1, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "Reciprocal": partial(np.divide, 1),
}


def kind_of(op: Any) -> str:
    """The name of an operation's class, or of what it does to each element or matrix."""
    if isinstance(op, Elemwise):
        return type(op.scalar_op).__name__
    return type(getattr(op, "core_op", op)).__name__


def numpy_function(scalar_op: Any) -> Callable[..., np.ndarray]:
    """What an operation on single numbers does to whole arrays."""
    if known := _FUNCTIONS.get(type(scalar_op).__name__):
        return known
    if spec := getattr(scalar_op, "nfunc_spec", None):
        return _named(spec[0])
    return np.vectorize(scalar_op.impl)


@cache
def _named(name: str) -> Callable[..., np.ndarray]:
    return resolve_name(name if "." in name else f"numpy.{name}")


def elementwise(node: Any, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """In double precision, although PyTensor stores a constant such as 2.5 in single."""
    dtype = node.outputs[0].dtype
    if dtype.startswith("float") and kind_of(node.op) != "Cast":
        arrays, dtype = [np.asarray(array, float) for array in arrays], "float64"
    return np.asarray(numpy_function(node.op.scalar_op)(*arrays), dtype)


def perform(node: Any, inputs: Sequence[Any]) -> list[Any]:
    """The node's outputs, by the operation's own Python code."""
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    node.op.perform(node, list(inputs), storage)
    return [cell[0] for cell in storage]


def arranged_inputs(node: Any) -> list[int]:
    """The inputs whose elements the node only picks and arranges. Any others say how."""
    kind = type(node.op).__name__
    if kind in ("Join", "MakeVector"):
        return list(range(len(node.inputs)))
    if kind in ("IncSubtensor", "AdvancedIncSubtensor") and node.op.set_instead_of_inc:
        return [0, 1]
    return [0] if kind in _ARRANGEMENTS else []


def arrangement(node: Any, inputs: Sequence[Any]) -> list[Index]:
    """Where each output's elements come from, found by arranging their serial numbers."""
    numbered, first = list(inputs), 0
    for place in arranged_inputs(node):
        shape = inputs[place].shape
        numbered[place] = np.arange(first, first + math.prod(shape), dtype=float).reshape(shape)
        first += math.prod(shape)
    return [np.asarray(output, np.int64) for output in perform(node, numbered)]


class Varying:
    """A tensor that depends on the free variables."""

    shape: tuple[int, ...]


class Interpreter:
    """Gives each variable's value when it is first asked for, starting from those `given`."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        self.values = dict(given)

    def __call__(self, variable: Any) -> Any:
        if variable not in self.values:
            if node := variable.owner:
                self.values.update(zip(node.outputs, self._outputs(node), strict=True))
            elif isinstance(variable, Constant):
                self.values[variable] = variable.data
            elif isinstance(variable, SharedVariable):
                self.values[variable] = variable.get_value()
            else:
                raise NotApplicable(f"{variable} has no value")
        return self.values[variable]

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        """The outputs of a node of which some input is `Varying`."""
        raise NotImplementedError

    def random(self, node: Any) -> list[Any]:
        """The outputs of a node that draws random numbers."""
        raise NotApplicable(f"{node.outputs[-1]} is random, and no variable of the model")

    def inside(self, op: Any, inputs: list[Any]) -> list[Any]:
        """The outputs of an operation that is itself a graph."""
        inner = copy(self)
        inner.values = dict(zip(op.inner_inputs, inputs, strict=True))
        return [inner(output) for output in op.inner_outputs]

    def shape_of(self, variable: Any) -> tuple[int, ...]:
        """A distribution that is part of another has a shape, but no value."""
        if None not in variable.type.shape:
            return variable.type.shape
        op = variable.owner and variable.owner.op
        is_plain = (
            isinstance(op, RNGConsumerOp) and op.ndims_params is not None and not op.ndim_supp
        )
        if variable in self.values or not is_plain:
            return self(variable).shape
        return self.batch_shape(variable.owner)

    def batch_shape(self, node: Any) -> tuple[int, ...]:
        """The shape of a distribution's draws, before any axes of its own."""
        size = node.op.size_param(node)
        if size is not None and self(size) is not None:
            return tuple(map(int, self(size)))
        shapes = map(self.shape_of, node.op.dist_params(node))
        pairs = zip(shapes, node.op.ndims_params, strict=True)
        return np.broadcast_shapes(*(shape[: len(shape) - own] for shape, own in pairs))

    def _outputs(self, node: Any) -> list[Any]:
        op = node.op
        is_elementwise = type(op) is Elemwise
        if not is_elementwise:
            if any(isinstance(variable.type, RandomType) for variable in node.inputs):
                return self.random(node)
            if isinstance(op, Shape | Shape_i):
                shape = np.array(self.shape_of(node.inputs[0]), dtype=np.int64)
                return [shape if isinstance(op, Shape) else np.asarray(shape[op.i])]
        inputs = [self(variable) for variable in node.inputs]
        if is_elementwise and len({value.shape for value in inputs}) > 1:
            _refuse_stretching(node, inputs)
        if not is_elementwise and isinstance(op, OpFromGraph):
            return self.inside(op, inputs)
        if any(isinstance(value, Varying) for value in inputs):
            return self.apply(node, inputs)
        return [elementwise(node, inputs)] if is_elementwise else perform(node, inputs)


def _refuse_stretching(node: Any, inputs: list[Any]) -> None:
    """NumPy would stretch data that happen to have one row, which PyTensor takes for a slip."""
    shape = np.broadcast_shapes(*(value.shape for value in inputs))
    for variable, value in zip(node.inputs, inputs, strict=True):
        for stated, own, common in zip(variable.type.shape, value.shape, shape, strict=True):
            if own != common and stated != 1:
                raise ValueError(f"{variable} has one row, where others have {common}")


@dataclass(frozen=True)
class Batch(Varying):
    """A tensor's value at each draw, which is the first axis."""

    draws: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.draws.shape[1:]


class AllDraws(Interpreter):
    """Evaluates a graph at many draws at once. A rare operation is repeated for each draw."""

    def __init__(self, constants: Mapping[Any, Any], draws: Mapping[Any, np.ndarray]) -> None:
        super().__init__({**constants, **{key: Batch(value) for key, value in draws.items()}})
        self.count = len(next(iter(draws.values())))

    def draws_of(self, variable: Any) -> np.ndarray:
        """Its value at each draw, even if they are all the same."""
        return self.stacked(self(variable))

    def parameters_of(self, node: Any, axes: int) -> list[np.ndarray]:
        """A distribution's, ready to broadcast over the draws and this many further axes."""
        pairs = zip(node.op.dist_params(node), node.op.ndims_params, strict=True)
        return [self.padded(parameter, axes + own) for parameter, own in pairs]

    def padded(self, variable: Any, axes: int) -> np.ndarray:
        """Its value, ready to broadcast over the draws and this many further axes."""
        if not isinstance(value := self(variable), Batch):
            return value
        return np.expand_dims(value.draws, tuple(range(1, 1 + axes - len(value.shape))))

    def stacked(self, value: Any) -> np.ndarray:
        if isinstance(value, Batch):
            return value.draws
        return np.repeat(np.asarray(value)[None], self.count, axis=0)

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        return [Batch(output) for output in self._arrays(node, inputs)]

    def _arrays(self, node: Any, inputs: list[Any]) -> list[np.ndarray]:
        op = node.op
        arrays = [value.draws if isinstance(value, Batch) else value for value in inputs]
        if isinstance(op, Elemwise):
            return [elementwise(node, arrays)]
        if isinstance(op, CheckParameterValue):
            holds = np.all([self.stacked(condition) for condition in inputs[1:]], axis=0)
            return [np.where(holds, self.stacked(inputs[0]).T, -np.inf).T]
        if isinstance(op, DimShuffle):
            order = [0, *(axis + 1 for axis in [*op.shuffle, *op.drop])]
            shape = [1 if axis == "x" else inputs[0].shape[axis] for axis in op.new_order]
            return [arrays[0].transpose(order).reshape(self.count, *shape)]
        if isinstance(op, CAReduce) and (ufunc := _REDUCTIONS.get(type(op.scalar_op).__name__)):
            axes = range(len(inputs[0].shape)) if op.axis is None else op.axis
            return [_reduced(ufunc, arrays[0], [axis + 1 for axis in axes], node.outputs[0].dtype)]
        if isinstance(op, ScalarFromTensor | TensorFromScalar):
            return arrays
        if isinstance(op, Join):
            return [
                np.concatenate(list(map(self.stacked, inputs)), op.axis % node.outputs[0].ndim + 1)
            ]
        if isinstance(op, MakeVector):
            return [np.column_stack(list(map(self.stacked, inputs))).astype(op.dtype)]
        if kind_of(op) == "Dot" and min(len(value.shape) for value in inputs) > 1:
            return [_matrix_product(*arrays)]
        arranged = arranged_inputs(node)
        how = [value for place, value in enumerate(inputs) if place not in arranged]
        is_double = getattr(node.outputs[0], "dtype", "") == "float64"
        if (arranged == [0] or (arranged and is_double)) and not any(
            isinstance(value, Batch) for value in how
        ):
            parts = [self.stacked(inputs[place]).reshape(self.count, -1) for place in arranged]
            elements = np.hstack(parts, dtype=float) if len(parts) > 1 else parts[0]
            return [elements.take(index, axis=1) for index in arrangement(node, inputs)]
        each = (
            perform(node, [v.draws[draw, ...] if isinstance(v, Batch) else v for v in inputs])
            for draw in range(self.count)
        )
        return [np.array(output) for output in zip(*each, strict=True)]


_REDUCTIONS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Mul": np.multiply,
    "AND": np.logical_and,
    "OR": np.logical_or,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
}


def _reduced(ufunc: np.ufunc, array: np.ndarray, axes: list[int], dtype: str) -> np.ndarray:
    """NumPy is slow to reduce a short axis, such as that of a few categories."""
    if len(axes) == 1 and 0 < array.shape[axes[0]] < 10:
        return reduce(ufunc, np.moveaxis(array.astype(dtype, copy=False), axes[0], 0))
    return ufunc.reduce(array, tuple(axes), dtype)


def _matrix_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Data times each draw's coefficients is one large product, and not many small ones."""
    if left.ndim == 2 and right.ndim == 3:
        return np.tensordot(right, left, (1, 1)).mT
    if left.ndim == 3 and right.ndim == 2:
        return np.tensordot(left, right, 1)
    return left @ right
