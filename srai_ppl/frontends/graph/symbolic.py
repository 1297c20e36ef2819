"""Interpret a model's graph with symbols in place of its free variables."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from pytensor.graph import Constant, ancestors
from pytensor.tensor.elemwise import Elemwise
from scipy import sparse

from srai_ppl.densities.pymc.interpreter import (
    Interpreter,
    Varying,
    arranged_inputs,
    arrangement,
    kind_of,
    numpy_function,
    perform,
)
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph import algebra
from srai_ppl.frontends.graph.algebra import Tensor, as_polynomial, broadcast, places
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.unknowns import Unknowns

MOST_PROBED = 2000  # elements, for an operation whose matrix is found a column at a time

_ARITHMETIC: dict[str, Any] = {
    "Add": lambda *terms: reduce(algebra.add, terms),
    "Mul": lambda *factors: reduce(algebra.multiply, factors),
    "Sub": algebra.subtract,
    "TrueDiv": algebra.divide,
    "Pow": algebra.power,
    "Log": algebra.log,
    "Neg": lambda x: algebra.multiply(x, np.array(-1.0)),
    "Sqr": lambda x: algebra.power(x, np.array(2.0)),
    "Sqrt": lambda x: algebra.power(x, np.array(0.5)),
    "Reciprocal": lambda x: algebra.power(x, np.array(-1.0)),
    "Identity": lambda x: x,
    "Second": lambda like, x: broadcast(x, np.broadcast_shapes(like.shape, x.shape)),
}
# Analytic functions. One with a kink could match a link wherever it was tested, and not elsewhere.
_POSITIVE = {"Exp", "Sigmoid", "Softplus", "Erfc"}
_ANALYTIC = {*_POSITIVE, "Log1p", "Expm1", "Log1mexp", "Erf", "Tanh", "Gamma", "GammaLn"}
_SIGNS = {"Add": " + ", "Sub": " − ", "Mul": "·", "TrueDiv": "/", "Pow": "^", "Dot": " @ "}


class Symbolic(Interpreter):
    """Each value is a `Tensor` of `algebra`."""

    def __init__(self, given: Mapping[Any, Any]) -> None:
        super().__init__(given)
        self.unknowns, self.given = Unknowns(), list(given)

    def give(self, variable: Any, value: Tensor) -> None:
        self.values[variable] = value
        self.given.append(variable)

    def nearest_expression(self, variable: Any) -> Any:
        """The last step towards a variable's parameters that was found not to be linear."""
        behind = ancestors(variable.owner.inputs, blockers=self.given)
        return next((v for v in behind if isinstance(self.values.get(v), algebra.Expression)), None)

    def apply(self, node: Any, inputs: list[Any]) -> list[Any]:
        inputs = [np.asarray(each) if isinstance(each, np.generic) else each for each in inputs]
        try:
            return self._tensors(node, inputs)
        except NotApplicable as reason:
            raise NotApplicable(
                f"{spelt(node.outputs[0])} {str(reason).removeprefix('it ')}"
            ) from None

    def _tensors(self, node: Any, inputs: list[Any]) -> list[Tensor]:
        op, kind, arranged = node.op, kind_of(node.op), arranged_inputs(node)
        varying = [place for place, value in enumerate(inputs) if isinstance(value, Varying)]
        if isinstance(op, Elemwise):
            return [_elementwise(node, inputs)]
        if kind == "CheckParameterValue":  # the comparison of log densities covers its conditions
            return inputs[:1]
        if set(varying) <= set(arranged):
            parts = [inputs[place] for place in arranged]
            return [algebra.gather(parts, index) for index in arrangement(node, inputs)]
        if kind == "Sum":
            return [_summed(as_polynomial(self.unknowns, inputs[0]), op.axis)]
        if kind in ("Dot", "StructuredDot"):
            return [self.matrix_product(*inputs)]
        if kind == "CumOp" and op.mode == "add":
            return [self._probed(node, inputs, [0])]
        if kind in ("IncSubtensor", "AdvancedIncSubtensor") and max(varying) < 2:
            return [self._probed(node, inputs, [0, 1])]
        raise NotApplicable("it is not linear")

    def matrix_product(self, left: Any, right: Any) -> Polynomial:
        """As `numpy.matmul`, for at least two axes each."""
        if sparse.issparse(left):
            linear = sparse.kron(left, sparse.eye_array(right.shape[1]), format="csr")
            shape = left.shape[0], right.shape[1]
            return as_polynomial(self.unknowns, right).mapped(sparse.csr_array(linear), shape)
        # Each element of the result sums over the last axis of these.
        at_left, at_right = np.broadcast_arrays(
            places(left.shape)[..., :, None, :], places(right.shape).mT[..., None, :, :]
        )
        if not (isinstance(left, np.ndarray) or isinstance(right, np.ndarray)):
            terms = algebra.multiply(algebra.take(left, at_left), algebra.take(right, at_right))
            return _summed(as_polynomial(self.unknowns, terms), [at_left.ndim - 1])
        if isinstance(right, np.ndarray):
            left, right, at_left, at_right = right, left, at_right, at_left
        return _combined(as_polynomial(self.unknowns, right), at_right, left.take(at_left))

    def _probed(self, node: Any, inputs: list[Any], operands: list[int]) -> Polynomial:
        """An operation that is linear in these inputs, from what it does to each unit vector."""
        joined = Polynomial.joined([as_polynomial(self.unknowns, inputs[k]) for k in operands])
        if joined.shape[0] > MOST_PROBED:
            raise NotApplicable(f"it has over {MOST_PROBED:,} elements")
        ends, columns = np.cumsum([math.prod(inputs[k].shape) for k in operands]), []
        for unit in np.eye(joined.shape[0]):
            probe = list(inputs)
            for place, part in zip(operands, np.split(unit, ends[:-1]), strict=True):
                probe[place] = part.reshape(inputs[place].shape)
            columns.append(perform(node, probe)[0])
        linear = sparse.csr_array(np.reshape(columns, (len(columns), -1)).T)
        return joined.mapped(linear, columns[0].shape)


def _elementwise(node: Any, inputs: list[Any]) -> Tensor:
    kind, first = kind_of(node.op), inputs[0]
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](*inputs)
    if kind in _ANALYTIC:
        return algebra.applied(numpy_function(node.op.scalar_op), first, positive=kind in _POSITIVE)
    if kind == "Cast" and node.outputs[0].dtype == "float64":
        return first
    if kind == "Switch" and not isinstance(first, Varying):
        return algebra.select(first == 0, inputs[1:])
    if kind in ("Abs", "Sign") and algebra.is_positive(first):  # PyMC's way from tau to sigma
        return first if kind == "Abs" else np.ones(first.shape)
    if not any(isinstance(other, Varying) for other in inputs[1:]):
        if kind == "EQ" and isinstance(first, algebra.Expression):  # Bambi's guard against rounding
            return np.zeros(np.broadcast_shapes(first.shape, inputs[1].shape), bool)
        if kind in ("GT", "GE") and algebra.is_positive(first) and not inputs[1].any():
            return np.ones(first.shape, bool)
    raise NotApplicable("it is neither linear nor part of a link")


def _summed(terms: Polynomial, axes: Any) -> Polynomial:
    index = places(terms.shape)
    axes = list(range(index.ndim) if axes is None else axes)
    kept = [length for axis, length in enumerate(index.shape) if axis not in axes]
    index = np.moveaxis(index, axes, range(-len(axes), 0)).reshape(*kept, -1)
    return _combined(terms, index, np.ones(index.shape))


def _combined(terms: Polynomial, index: np.ndarray, weights: np.ndarray) -> Polynomial:
    """Σ weights · terms[index], over the last axis."""
    starts = np.arange(0, index.size + 1, index.shape[-1])
    size = len(starts) - 1, math.prod(terms.shape)
    linear = sparse.csr_array((weights.ravel(), index.ravel(), starts), size, dtype=float)
    return terms.mapped(linear, index.shape[:-1])


def spelt(variable: Any, depth: int = 4) -> str:
    """A part of the graph, roughly as its author wrote it."""
    node = variable.owner
    if variable.name and (depth < 4 or node is None or kind_of(node.op) != "ViewOp"):
        return variable.name
    if isinstance(variable, Constant) or node is None:
        data = getattr(variable, "data", ())
        return f"{np.ravel(data)[0]:.4g}" if np.size(data) == 1 else "data"
    kind = kind_of(node.op)
    if not any(each.name for each in ancestors([variable])) and not arranged_inputs(node):
        return "data"
    if arranged_inputs(node) == [0]:
        return spelt(node.inputs[0], depth) + ("[…]" if kind.endswith("Subtensor") else "")
    if not depth:
        return "…"
    operands = [spelt(operand, depth - 1) for operand in node.inputs]
    if kind not in _SIGNS:
        return f"{kind.lower()}({', '.join(operands)})"
    return f"({_SIGNS[kind].join(operands)})" if depth < 4 else _SIGNS[kind].join(operands)
