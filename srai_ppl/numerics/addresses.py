"""Call a compiled function by its address, so that one cached loop can serve any of them."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def address_of(function: Any, signature: Any) -> int:
    """Compile a numba function if need be. The address is good while the function lives."""
    if signature.args not in function.overloads:
        function.compile(signature)
    result = function.overloads[signature.args]
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def caller(signature: Any) -> Any:
    """`call(address, arguments)`, for compiled code to call functions of this signature."""
    return intrinsic(lambda typing, address, arguments: call_of(signature))


def call_of(signature: Any) -> tuple[Any, Any]:
    """What such an intrinsic returns: its own signature, and what generates its code."""
    result, kinds = signature.return_type, signature.args

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(result, kinds).as_pointer()
        status, value = convention.call_function(
            builder,
            builder.inttoptr(values[0], pointer),
            result,
            kinds,
            cgutils.unpack_tuple(builder, values[1]),
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    return result(types.int64, types.Tuple(kinds)), generate
