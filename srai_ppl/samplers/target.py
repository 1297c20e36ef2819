"""`Target`: a model's log density on a flat vector, for Python and for `numba.njit`."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import cloudpickle
import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    box,
    make_attribute_wrapper,
    models,
    overload_method,
    register_model,
    unbox,
)
from numpy.typing import ArrayLike

from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.compiled import Compiled
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.samplers import erased
from srai_ppl.samplers.dispersal import Dispersal
from srai_ppl.samplers.starts import start_point

_PROBE = 2.0**30  # a long move along an axis, so that a far origin doesn't round it away


class _TargetType(types.Type):
    def __init__(self) -> None:
        super().__init__("Target")


class Target:
    """A posterior as a function of one flat vector x of unconstrained numbers.

    Under `numba.njit` it has `size`, `log_density`, `value_and_gradient` and `start`.

    Attributes:
        size: The length of x.
    """

    _numba_type_ = _TargetType()

    def __init__(self, density: Density) -> None:
        self.density, self.size = density, density.size
        self.given: Values | None = None  # the user's `init` for one chain
        self.dispersal = Dispersal(density)
        self._functions = (
            erased.Erased(self.size, lambda: self._compiled(gradient=False)),
            erased.Erased(self.size, lambda: self._compiled(gradient=True)),
        )
        self._value, self._gradient = (function.address for function in self._functions)

    @property
    def labels(self) -> list[str]:
        """What each element of x is, such as `log(sigma)`."""
        return self.density.labels()

    def log_density(self, x: ArrayLike) -> Any:
        """log p(y, x), Jacobian included, or −inf. A matrix gives a value for each of its rows."""
        x = np.array(x, float, order="C")
        if x.shape == (self.size,):
            return erased.value(self._value, x)
        return np.array([erased.value(self._value, row) for row in self._rows(x)])

    __call__ = log_density

    def value_and_gradient(self, x: ArrayLike) -> tuple[float, np.ndarray]:
        """The log density and its gradient. Where the first is −inf, the second is 0."""
        x = np.array(x, float)
        if x.shape != (self.size,):
            raise self._wrong_shape(x)
        return erased.value_and_gradient(self._gradient, x)

    def to_values(self, x: ArrayLike) -> Values:
        """The model's variables on their natural scale. Any leading axes of x lead in each."""
        x = np.array(x, float)
        values = self.density.constrain(self.to_points(self._rows(x[None], any_axes=True)))
        return {name: v.reshape(x.shape[:-1] + v.shape[1:])[()] for name, v in values.items()}

    def from_values(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        """x for these natural values of the free variables. Leading axes are kept."""
        self.require_continuous()
        flat, leading = self.completed(values)
        with np.errstate(all="ignore"):
            points = self.density.unconstrain(flat)
        if np.isnan(points).any():
            raise ModelError(
                f"The values lie outside the model's support: they give no "
                f"{self.labels[np.isnan(points).any(axis=0).argmax()]}."
            )
        return self.from_points(points).reshape(*leading, self.size)

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A new random x within a few standard deviations of one of the posterior's modes."""
        if not isinstance(rng, np.random.Generator):
            raise ModelError(
                f"rng must be a generator, as from np.random.default_rng, not {rng!r}."
            )
        return self.chain_start(rng, self.given)

    def __repr__(self) -> str:
        return f"Target(size={self.size})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._pickled, self.given)

    @cached_property
    def _pickled(self) -> bytes:
        return cloudpickle.dumps(self.density)

    # The rest serves the library's own code, which works with the points of `density`.

    def require_continuous(self) -> None:
        if self.density.discrete:
            raise NotApplicable(
                f"{', '.join(self.density.discrete)} takes whole numbers, but a target is a "
                "function of continuous variables only (sum it out of the model, or use Gibbs or "
                "Metropolis)"
            )

    def chain_start(
        self, rng: np.random.Generator, given: Values | None, turn: int | None = None
    ) -> np.ndarray:
        """As `start`, but at the `given` values where there are any."""
        self.require_continuous()
        point = start_point(self.density, self.density, self.dispersal.point(rng, turn), given)
        return self.from_points(point[None])[0]

    def starting_at(self, given: Values | None) -> "Target":
        """The same target, whose `start` keeps to these values."""
        other = object.__new__(Target)
        vars(other).update(vars(self), given=given)
        return other

    def to_points(self, x: np.ndarray) -> np.ndarray:
        """The density's own points, for rows of x."""
        matrix, origin, _ = self._rotation
        return np.hstack([(x[:, : len(origin)] - origin) @ matrix.T, x[:, len(origin) :]])

    def from_points(self, points: np.ndarray) -> np.ndarray:
        return np.array(self.density.readable(points), float, order="C")

    def completed(self, values: Mapping[str, ArrayLike]) -> tuple[Values, tuple[int, ...]]:
        """Every variable, from the free ones, with their leading axes as one; and those axes."""
        density, shapes = self.density, self._free_shapes
        if missing := [name for name in shapes if name not in values]:
            raise ModelError(
                f"The values lack {', '.join(missing)}. They need each of {', '.join(shapes)}."
            )
        arrays = {name: np.asarray(values[name]) for name in shapes}
        name, first = next(iter(arrays.items()))
        leading = first.shape[: max(first.ndim - len(shapes[name]), 0)]
        for name, array in arrays.items():
            if array.shape != (*leading, *shapes[name]):
                raise ModelError(
                    f"The values of {name} have the shape {array.shape}, but should have "
                    f"{(*leading, *shapes[name])}."
                )
            if name in density.discrete and np.any(array % 1):
                raise ModelError(f"The values of {name} must be whole numbers.")
        flat = {
            name: array.reshape(-1, *shapes[name]).astype(
                int if name in density.discrete else float
            )
            for name, array in arrays.items()
        }
        is_whole = set(flat) >= set(density.layout.variables)
        return flat if is_whole else density.with_derived(flat), leading

    @cached_property
    def _free_shapes(self) -> dict[str, tuple[int, ...]]:
        density, shapes = self.density, self.density.free_shapes()
        if set(shapes) <= set(density.layout.variables):
            return shapes
        # A template's PyMC form may have free variables of its own, which follow from all of ours.
        return Density.free_shapes(density)

    @cached_property
    def _rotation(self) -> erased.Rotation:
        """A regression works in a rotated basis, which is undone so that the labels are true."""
        readable, probe = self.density.readable, np.sqrt(2.0 + np.arange(self.size))[None]
        width = 1 + np.flatnonzero(readable(probe) != probe).max(initial=-1)
        origin = readable(np.zeros((1, self.size)))[0, :width].copy()
        basis = (readable(_PROBE * np.eye(width, self.size))[:, :width] - origin).T / _PROBE
        return np.ascontiguousarray(np.linalg.inv(basis)), origin, -np.linalg.slogdet(basis)[1]

    def _compiled(self, gradient: bool) -> tuple[Compiled, erased.Rotation]:
        self.require_continuous()
        return self.density.compiled(gradient), self._rotation

    def _rows(self, x: np.ndarray, any_axes: bool = False) -> np.ndarray:
        if x.ndim < 2 or x.shape[-1] != self.size or (x.ndim > 2 and not any_axes):
            raise self._wrong_shape(x[0] if any_axes else x)
        return x.reshape(-1, self.size)

    def _wrong_shape(self, x: np.ndarray) -> ModelError:
        return ModelError(
            f"x must be a vector of length target.size, which is {self.size}, but it has the "
            f"shape {x.shape}."
        )


@lru_cache(maxsize=2)
def _shared(pickled: bytes) -> Target:
    """A pool sends the target with every batch of points, and building a density is slow."""
    return Target(cloudpickle.loads(pickled))


def _unpickled(pickled: bytes, given: Values | None) -> Target:
    return _shared(pickled).starting_at(given)


# In compiled code a target is four integers. The last is the `id` of the Python object.
_FIELDS = ("size", "_value", "_gradient")


@register_model(_TargetType)
class _TargetModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [(name, types.int64) for name in ("size", "f", "g", "id")])


for _member, _name in zip(("size", "f", "g"), _FIELDS, strict=True):
    make_attribute_wrapper(_TargetType, _member, _name)


@unbox(_TargetType)
def _unbox(kind: Any, python_object: Any, c: Any) -> Any:
    target = cgutils.create_struct_proxy(kind)(c.context, c.builder)
    for index, name in enumerate(_FIELDS):
        number = c.pyapi.object_getattr_string(python_object, name)
        target[index] = c.pyapi.long_as_longlong(number)
        c.pyapi.decref(number)
    target.id = c.builder.ptrtoint(python_object, target.size.type)
    return NativeValue(target._getvalue())


@box(_TargetType)
def _box(kind: Any, value: Any, c: Any) -> Any:
    target = cgutils.create_struct_proxy(kind)(c.context, c.builder, value=value)
    python_object = c.builder.inttoptr(target.id, c.pyapi.pyobj)
    c.pyapi.incref(python_object)
    return python_object


def _overload(name: str, function: Any, address: str) -> None:
    is_gradient = address == "_gradient"

    @overload_method(_TargetType, name, jit_options={"forceinline": True})
    def choose(target, x):  # type: ignore[no-untyped-def]  # numba compares the signatures
        if not isinstance(x, types.Array) or x.ndim != 1:
            raise numba.TypingError(f"target.{name} takes a vector, not {x}.")
        if x == types.float64[::1]:
            return lambda target, x: function(target._gradient if is_gradient else target._value, x)
        return lambda target, x: function(
            target._gradient if is_gradient else target._value, x.astype(np.float64)
        )


_overload("log_density", erased.value, "_value")
_overload("value_and_gradient", erased.value_and_gradient, "_gradient")


@overload_method(_TargetType, "start")
def _start(target, rng):  # type: ignore[no-untyped-def]
    def start(target, rng):  # type: ignore[no-untyped-def]
        with numba.objmode(x="float64[::1]"):
            x = target.start(rng)
        return x

    return start
