"""Compile a part of a kernel only when a model first reaches it."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_type_hints

from numba import types
from numba.core import cgutils
from numba.extending import as_numba_type, intrinsic

from srai_ppl.numerics.addresses import address_of, call_of
from srai_ppl.numerics.jit import compiled

_FUNCTIONS: dict[str, Any] = {}  # by name, which is all that a caller's cached code can hold


def on_demand(function: Callable[..., Any]) -> Any:
    """Like `inner`, for a branch that most models never take. It is cached on its own.

    Its callers are compiled without it, so its annotation must say which numbers it returns.
    """
    name = f"{function.__module__}.{function.__qualname__}"
    _FUNCTIONS[name] = compiled(function, no_cpython_wrapper=True)

    @intrinsic
    def call(typing: Any, *kinds: Any) -> Any:
        result = as_numba_type(get_type_hints(function)["return"])

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            signature = result(*kinds)
            address = _asked_once(context, builder, partial(_address, name, signature))
            _, generate_call = call_of(signature)
            return generate_call(context, builder, None, (address, values[0]))

        return result(types.StarArgTuple.from_types(kinds)), generate

    return call


def _address(name: str, signature: Any) -> int:
    return address_of(_FUNCTIONS[name], signature)


def _asked_once(context: Any, builder: Any, ask: Callable[[], int]) -> Any:
    """Generate code that calls Python's `ask` the first time through, and keeps its answer."""
    integer = context.get_value_type(types.int64)
    answer = cgutils.add_global_variable(builder.module, integer, "address")
    answer.linkage, answer.initializer = "private", integer(0)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(answer))):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        function = python.unserialize(python.serialize_object(ask))
        found = python.call_function_objargs(function, ())
        python.decref(function)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, found)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        builder.store(python.long_as_longlong(found), answer)
        python.decref(found)
        python.gil_release(lock)
    return builder.load(answer)
