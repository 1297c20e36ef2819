"""The compiled loop around a user's `numba.njit` step.

Numba builds a dict on the heap, which takes longer than a typical step, and can't return one that
mixes types. So the step is compiled again with `return x, {"a": a, "b": b}` as `return x, (a, b)`.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils, compiler, ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import IRProcessing
from numba.extending import intrinsic, overload, register_jitable
from numba.np.numpy_support import as_dtype
from numba.np.unsafe.ndarray import to_fixed_tuple

from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.pointers import borrowed

RETURN_RULE = 'must return the state and a dict of statistics, as in `return x, {"accepted": True}`'
LAST, MEAN, ANY = range(3)  # what a kept draw records of the steps since the one before
_NO_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
POOLING = {"accepted": MEAN, "diverging": ANY}


@dataclass(frozen=True)
class Loop:
    """`run(rng, state, target, rows, table, thin, iteration)` returns the last state.

    It fills `rows` with positions and `table` with statistics. It adapts if `iteration` ≥ 0.
    """

    run: Any
    statistics: dict[str, np.dtype]


def compiled_loop(step: Any, adapt: Any, rng: np.random.Generator, state: Any, target: Any) -> Loop:
    """`adapt` is a compiled function too, or None. The state and `rng` may be changed."""
    fast, names = _without_dicts(step)
    arguments = tuple(map(numba.typeof, (rng, state, target)))
    result = fast.typingctx.resolve_function_type(numba.typeof(fast), arguments, {}).return_type
    if not (isinstance(result, types.BaseTuple) and len(result) == 2):
        raise ModelError(f"The step {step.__name__} {RETURN_RULE}, not {result}.")
    kinds = result[1]
    if isinstance(kinds, types.DictType):  # its keys are known only once it has run
        names = tuple(fast(rng, state, target)[1])
        fast, kinds = _reading_dict(fast, names), [kinds.value_type] * len(names)
    elif isinstance(kinds, types.BaseNamedTuple):
        names = tuple(kinds.fields)
    elif names is None:
        raise ModelError(f"The step {step.__name__} {RETURN_RULE}, not {result}.")
    statistics = {}
    for name, kind in zip(names, map(types.unliteral, kinds), strict=True):
        if not isinstance(kind, types.Boolean | types.Integer | types.Float):
            raise ModelError(f"Under njit a statistic must be a number, but {name!r} is {kind}.")
        statistics[name] = as_dtype(kind)
    return Loop(_loop(fast, adapt, names), statistics)


@lru_cache(maxsize=64)
def _loop(step: Any, adapt: Any, names: tuple[str, ...]) -> Any:
    count = len(names)
    record = np.dtype([(name, float) for name in names or ["none"]])
    pooling = (*(POOLING.get(name, LAST) for name in names), LAST)
    adapt = adapt or _unchanged

    def run(rng, state, target, rows, table, thin, iteration):  # type: ignore[no-untyped-def]
        rng, latest = borrowed(rng), np.zeros(max(count, 1))  # the caller holds the generator
        statistics = latest.view(record)[0]
        for row in range(len(rows)):
            for _ in range(thin):
                state, values = step(rng, state, target)
                numbers = _as_floats(values)  # type: ignore[call-arg]
                for j in range(count):
                    latest[j] = numbers[j]
                    table[row, j] = latest[j] + (0.0 if pooling[j] == LAST else table[row, j])
            x = _position(state)
            if len(x) != rows.shape[1]:
                raise ModelError("The step returned a position whose length is not target.size.")
            for j in range(len(x)):
                rows[row, j] = x[j]
            if iteration >= 0:
                state = adapt(state, statistics, iteration + row)
        return state

    # The user's functions inherit this, and should raise on a division by zero as they would alone.
    return njit(nogil=True, error_model="python")(run)


@register_jitable
def _unchanged(state: Any, statistics: Any, iteration: int) -> Any:
    return state


def _position(state: Any) -> Any:
    """It exists only in numba."""
    raise NotImplementedError


@overload(_position, jit_options={"forceinline": True})
def _position_for(state):  # type: ignore[no-untyped-def]  # numba compares the signatures
    if isinstance(state, types.Array):
        return lambda state: state
    return lambda state: state.position


@intrinsic
def _as_floats(typing: Any, values: Any) -> Any:
    """A tuple of numbers of any types as one of floats, and a 0 so that it is never empty."""
    floats = types.UniTuple(types.float64, len(values) + 1)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pairs = zip(cgutils.unpack_tuple(builder, arguments[0], len(values)), values, strict=True)
        cast = [context.cast(builder, value, kind, types.float64) for value, kind in pairs]
        return context.make_tuple(builder, floats, [*cast, context.get_constant(types.float64, 0)])

    return floats(values), generate


@lru_cache(maxsize=64)
def _reading_dict(step: Any, names: tuple[str, ...]) -> Any:
    count = len(names)

    def read(rng, state, target):  # type: ignore[no-untyped-def]
        state, statistics = step(rng, state, target)
        return state, to_fixed_tuple(np.array([statistics[name] for name in names]), count)

    return njit(error_model="python")(read)


@lru_cache(maxsize=64)
def _without_dicts(step: Any) -> tuple[Any, tuple[str, ...] | None]:
    """The step, returning its statistics as a tuple if they are written out; and their names."""
    found = _returned_dicts(compiler.run_frontend(step.py_func))
    if not found:
        return step, None
    names = tuple(found[0][1])
    if any(set(items) != set(names) for _, items in found):
        raise ModelError(f"The step {step.__name__} must return the same statistics every time.")
    options = step.targetoptions | {"forceinline": True, "inline": "never", **_NO_WRAPPERS}
    return numba.jit(step.py_func, locals=step.locals, pipeline_class=_Compiler, **options), names


def _returned_dicts(function: Any) -> list[tuple[ir.Assign, dict[str, ir.Var]]]:
    """Where each returned dict is built, and its items. Empty unless all are plain literals."""
    statements = [line for block in function.blocks.values() for line in block.body]
    assignments = [line for line in statements if isinstance(line, ir.Assign)]
    found = []
    try:
        for line in (line for line in statements if isinstance(line, ir.Return)):
            result = ir_utils.get_definition(function, line.value).value
            _, statistics = ir_utils.find_build_sequence(function, result)[0]
            built = ir_utils.get_definition(function, statistics)
            ir_utils.require(isinstance(built, ir.Expr) and built.op == "build_map")
            (place,) = (each for each in assignments if each.value is built)
            uses = [each for each in statements if place.target in each.list_vars()]
            ir_utils.require(len(uses) == 2)  # its making and its return
            items = {ir_utils.find_const(function, key): value for key, value in built.items}
            found.append((place, items))
    except (ir_utils.GuardException, ValueError):
        return []
    return found


@register_pass(mutates_CFG=False, analysis_only=False)
class _DictsToTuples(FunctionPass):
    _name = "srai_dicts_to_tuples"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        found = _returned_dicts(state.func_ir)
        for place, items in found:
            place.value = ir.Expr.build_tuple([items[name] for name in found[0][1]], place.loc)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_DictsToTuples, IRProcessing)
        passes.finalize()
        return [passes]
