"""Arithmetic on a model's tensors, and the test of whether a link makes one linear.

A tensor is an array of constants, a `Polynomial`, or else an `Expression`: some smooth function of
those, element by element.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np
from scipy.special import expit

from srai_ppl.densities.pymc.interpreter import Index, Varying
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.functions import EXP, LOGIT, Function, Line
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.unknowns import ONE, Map, Unknowns

type Tensor = np.ndarray | Polynomial | Expression

MOST_OPERATIONS = 200  # in one expression; more come of a recursion
MOST_ARGUMENTS = 5  # polynomials in an expression whose link is sought
TOLERANCE = 1e-7
SCALE_POWERS = (1, -1, 0.5, -0.5, 2, -2)


@dataclass(frozen=True, eq=False)
class Expression(Varying):
    """`function(*operands)`, where every operand has the expression's shape."""

    function: Callable[..., np.ndarray]
    operands: tuple[Tensor, ...]
    shape: tuple[int, ...]  # type: ignore[misc]
    is_positive: bool = False

    @cached_property
    def operations(self) -> int:
        return 1 + sum(each.operations for each in self.operands if isinstance(each, Expression))

    def take(self, index: Index) -> "Expression":
        operands = tuple(take(operand, index) for operand in self.operands)
        return Expression(self.function, operands, index.shape, self.is_positive)


def take(tensor: Tensor, index: Index) -> Tensor:
    return np.asarray(tensor.take(index)) if isinstance(tensor, np.ndarray) else tensor.take(index)


def places(shape: tuple[int, ...]) -> Index:
    """Each element's serial number."""
    return np.arange(math.prod(shape)).reshape(shape)


def broadcast(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    if not isinstance(tensor, Varying):
        return np.broadcast_to(np.asarray(tensor, float), shape)
    if tensor.shape == shape:
        return tensor
    return tensor.take(np.broadcast_to(places(tensor.shape), shape))


def _aligned(*tensors: Tensor) -> list[Tensor]:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [broadcast(tensor, shape) for tensor in tensors]


def is_positive(tensor: Tensor) -> bool:
    return tensor.is_positive if isinstance(tensor, Varying) else bool((tensor > 0).all())


def applied(
    function: Callable[..., np.ndarray], *operands: Tensor, positive: bool = False
) -> Tensor:
    """Any function of single numbers."""
    aligned = _aligned(*operands)
    if not any(isinstance(operand, Varying) for operand in aligned):
        return np.asarray(function(*aligned))
    found = Expression(function, tuple(aligned), aligned[0].shape, positive)
    if found.operations > MOST_OPERATIONS:
        raise NotApplicable("it is a long chain of functions that are not linear")
    return found


def add(first: Tensor, second: Tensor) -> Tensor:
    match _aligned(first, second):
        case [Polynomial() as one, Polynomial() | np.ndarray() as other]:
            return one.plus(other)
        case [np.ndarray() as other, Polynomial() as one]:
            return one.plus(other)
    return applied(np.add, first, second, positive=is_positive(first) and is_positive(second))


def multiply(first: Tensor, second: Tensor) -> Tensor:
    if _has_signed_unknowns(first):
        second = _as_scale(second)
    elif _has_signed_unknowns(second):
        first = _as_scale(first)
    match _aligned(first, second):
        case [Polynomial() as one, Polynomial() | np.ndarray() as other]:
            return one.times(other)
        case [np.ndarray() as other, Polynomial() as one]:
            return one.times(other)
    return applied(np.multiply, first, second, positive=is_positive(first) and is_positive(second))


def subtract(first: Tensor, second: Tensor) -> Tensor:
    return add(first, multiply(second, np.array(-1.0)))


def divide(first: Tensor, second: Tensor) -> Tensor:
    return multiply(first, power(second, np.array(-1.0)))


def power(base: Tensor, exponent: Tensor) -> Tensor:
    if isinstance(base, Polynomial) and not isinstance(exponent, Varying) and exponent.size == 1:
        if exponent.item() == 1:
            return base
        if base.has_single_terms and base.is_positive and exponent.item():
            return base.power(exponent.item())
    return applied(np.power, base, exponent, positive=is_positive(base))


def log(tensor: Tensor) -> Tensor:
    if isinstance(tensor, Polynomial) and tensor.has_single_terms and tensor.is_positive:
        return tensor.log()
    return applied(np.log, tensor)


def select(choice: np.ndarray, options: Sequence[Tensor]) -> Tensor:
    """Each element from the option that `choice` names."""
    choice, *options = _aligned(choice, *options)  # type: ignore[assignment]
    chosen = [(choice == k, option) for k, option in enumerate(options) if (choice == k).any()]
    if len(chosen) == 1:
        return chosen[0][1]
    if not any(isinstance(option, Expression) for _, option in chosen):
        return reduce(add, (multiply(option, where * 1.0) for where, option in chosen))
    return applied(_choose, choice, *options, positive=all(map(is_positive, options)))


def _choose(choice: np.ndarray, *options: np.ndarray) -> np.ndarray:
    return np.choose(choice.astype(int), options)


def gather(parts: Sequence[Tensor], index: Index) -> Tensor:
    """Elements by their places among those of all the parts, laid end to end."""
    if len(parts) == 1:
        return take(parts[0], index)
    if not any(isinstance(part, Expression) for part in parts):
        unknowns = next(part.unknowns for part in parts if isinstance(part, Polynomial))
        return Polynomial.joined([as_polynomial(unknowns, part) for part in parts]).take(index)
    starts = np.cumsum([0, *(math.prod(part.shape) for part in parts)])
    choice = np.searchsorted(starts, index, side="right") - 1
    options = [
        take(part, np.where(choice == k, index - starts[k], 0)) for k, part in enumerate(parts)
    ]
    return select(choice, options)


def as_polynomial(unknowns: Unknowns, tensor: Tensor) -> Polynomial:
    linear = linearised(tensor, np.asarray)
    if linear is None:
        raise NotApplicable("it is not linear")
    if isinstance(linear, Polynomial):
        return linear
    return Polynomial.of_constants(unknowns, linear.astype(float))


def evaluated(tensor: Tensor, value_of: Callable[[Polynomial], np.ndarray]) -> np.ndarray:
    """Shaped (elements, draws), as `value_of` gives each polynomial in it."""
    if isinstance(tensor, Polynomial):
        return value_of(tensor)
    if isinstance(tensor, Expression):
        return tensor.function(*(evaluated(operand, value_of) for operand in tensor.operands))
    return tensor.reshape(-1, 1)


def _polynomials_in(tensor: Tensor) -> Iterator[Polynomial]:
    if isinstance(tensor, Polynomial):
        yield tensor
    elif isinstance(tensor, Expression):
        for operand in tensor.operands:
            yield from _polynomials_in(operand)


def linearised(tensor: Tensor, link: Map) -> np.ndarray | Polynomial | None:
    """link(tensor) as a polynomial, or None if it is none.

    The test is numerical, so it doesn't matter how the link's inverse was spelt. Its functions are
    analytic, so what holds about zero holds everywhere.
    """
    if not isinstance(tensor, Varying):
        return link(tensor)
    if isinstance(tensor, Polynomial) and link is np.asarray:
        return tensor
    arguments: list[Polynomial] = []
    relations = {each: _relation(arguments, each) for each in _polynomials_in(tensor)}
    if len(arguments) > MOST_ARGUMENTS:
        return None
    # The origin, a step along each argument, and some points that test the plane through those.
    count, size = len(arguments), math.prod(tensor.shape)
    points = np.hstack([np.zeros((count, 1)), np.eye(count), np.sin(7.0 + places((count, 3)) * 2)])
    for spellings in product(*map(_spellings, arguments)):
        at = [inverse(row)[None] for (inverse, _), row in zip(spellings, points, strict=True)]
        values = {each: shift + ratio * at[k] for each, (k, shift, ratio) in relations.items()}
        found = link(evaluated(tensor, values.__getitem__))
        origin, slopes = found[:, :1], found[:, 1 : count + 1] - found[:, :1]
        if np.abs(origin + slopes @ points - found).max() < TOLERANCE:
            columns = np.broadcast_to(_tidied(np.hstack([origin, slopes])), (size, count + 1))
            offset, *factors = (column.reshape(tensor.shape) for column in columns.T)
            pairs = zip(spellings, factors, strict=True)
            terms = [linear().times(factor) for (_, linear), factor in pairs if factor.any()]
            return reduce(Polynomial.plus, terms).plus(offset) if terms else offset
    return None


def _relation(known: list[Polynomial], polynomial: Polynomial) -> tuple[int, float, float]:
    """k, shift and ratio, such that it is shift + ratio · known[k]. It is added if need be."""
    for place, other in enumerate(known):
        if other is polynomial:
            return place, 0.0, 1.0
        for ratio in (1.0, -1.0) if other.held == polynomial.held else ():
            rest = polynomial.plus(other.times(np.full(other.shape, -ratio)))
            if not rest.held and not np.ptp(shift := rest.column(ONE)):
                return place, float(shift[0]), ratio
    known.append(polynomial)
    return len(known) - 1, 0.0, 1.0


def _tidied(numbers: np.ndarray) -> np.ndarray:
    """Without the rounding that keeps them from being halves or whole."""
    halves = np.round(2 * numbers) / 2
    return np.where(np.abs(numbers - halves) < TOLERANCE / 100, halves, numbers)


def _spellings(argument: Polynomial) -> list[tuple[Map, Callable[[], Polynomial]]]:
    """The ways to write it as a function of something linear: that function, and the something."""
    found: list[tuple[Map, Callable[[], Polynomial]]] = [(np.asarray, lambda: argument)]
    if argument.has_single_terms and argument.is_positive:
        found.insert(0, (np.exp, argument.log))
    unknowns, constant = argument.unknowns, argument.column(ONE)
    if not all(map(unknowns.is_positive, argument.held)):
        return found
    varying = argument.plus(-constant)
    if (own := lone_unknowns(varying)) is None:
        return found
    slopes = varying.stored.data

    def derived(function: Function) -> Polynomial:
        distinct, which = np.unique(own, return_inverse=True)
        numbers = np.array([unknowns.derived(function, unknown) for unknown in distinct.tolist()])
        return Polynomial.of_unknowns(unknowns, numbers).take(which.reshape(argument.shape))

    is_share = all(unknowns.supports[unknown][1] <= 1 for unknown in argument.held)
    if is_share and np.isin(constant, (0, 1)).all() and (slopes == 1 - 2 * constant).all():
        found.append((expit, lambda: derived(LOGIT).times(slopes)))  # p or 1 − p
    shifts = constant / slopes
    if argument.is_positive and shifts[0] and not np.ptp(shifts):  # such as nu_minus_one + 1
        found.append((np.exp, lambda: derived(Line(shifts[0])).times(slopes).log()))
    return found


def lone_unknowns(tensor: Tensor) -> np.ndarray | None:
    """The unknown in each element, if each is just a number times one."""
    if not (isinstance(tensor, Polynomial) and tensor.has_single_terms):
        return None
    numbers = np.zeros(tensor.stored.shape[1], np.int64)
    for used in tensor.used:
        match tensor.unknowns.products[used]:
            case ((unknown, 1),):
                numbers[used] = unknown
            case _:
                return None
    return numbers[tensor.stored.indices]


def _has_signed_unknowns(tensor: Tensor) -> bool:
    return isinstance(tensor, Polynomial) and not all(map(tensor.unknowns.is_positive, tensor.held))


def _as_scale(tensor: Tensor) -> Tensor:
    """exp(a) as an unknown of its own, so that exp(a) · z is a polynomial."""
    if not (isinstance(tensor, Expression) and tensor.is_positive):
        return tensor
    if not isinstance(linear := linearised(tensor, np.log), Polynomial):
        return tensor
    constant, unknowns = linear.column(ONE), linear.unknowns
    varying = linear.plus(-constant)
    own, powers = lone_unknowns(varying), varying.stored.data
    if own is None or not np.isin(powers, SCALE_POWERS).all():
        return tensor
    pairs = zip(own.tolist(), powers.tolist(), strict=True)
    products = [unknowns.number_of(((unknowns.derived(EXP, u), p),)) for u, p in pairs]
    return Polynomial.of_terms(unknowns, tensor.shape, np.exp(constant), np.array(products))
