"""Let compiled code reach Python objects and raw memory, without counting references."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


@intrinsic
def call_python(typing: Any, address: Any) -> Any:
    """Call the Python object with this `id`, which returns a float. Its exceptions pass through."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(values[0], python.pyobj), ())
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        value = python.float_as_double(result)
        python.decref(result)
        python.gil_release(lock)
        return value

    return types.float64(types.int64), generate


@intrinsic
def borrowed(typing: Any, value: Any) -> Any:
    """An array or generator whose references are not counted, which costs more than a step does."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        fields = cgutils.create_struct_proxy(value)(context, builder, value=values[0])
        fields.meminfo = fields.meminfo.type(None)
        return fields._getvalue()

    return value(value), generate


def pointer_to(kind: Any) -> Any:
    """A compiled function that reads an address as this pointer or record type."""

    @intrinsic
    def cast(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return cast
