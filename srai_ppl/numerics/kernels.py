"""Compile our own functions with less work than numba spends on a function that it doesn't know.

Numba optimises every function, gives it an entry from Python and turns it into machine code, and
then does so again inside each of its callers. Here a callee stops at LLVM's intermediate code, and
is finished only as part of the function that Python called.
"""

from typing import Any

from numba import types
from numba.core import compiler, event, typing
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering

from srai_ppl.numerics.borrowing import BorrowingLowering
from srai_ppl.numerics.linking import PrivateLibrary


class _Entry(PrivateLibrary):
    """The code of a function that Python calls, or that is called by its address."""

    def _optimize_functions(self, module: Any) -> None:
        """As numba does, but it also builds its passes for each function that is only declared."""
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _Callee(_Entry):
    """Code that is only ever copied into its callers."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _SharedFlags(compiler.Flags):
    """Numba compiles its own `np.empty` or `rng.random` anew for each set of a caller's flags."""

    __hash__ = object.__hash__  # it looks them up for every operation, and the usual hash is slow


_SHARED = _SharedFlags()
_SHARED.nrt, _SHARED.error_model = True, "numpy"


class _Passes(PassManager):
    def run(self, state: Any) -> None:
        with ConfigStack().enter(_SHARED):
            super().run(state)


class _Pipeline(compiler.Compiler):
    def define_pipelines(self) -> list[PassManager]:
        state, passes = self.state, _Passes("nopython")
        library = _Callee if state.flags.no_compile else _Entry
        state.library = library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_cfunc_wrapper = True  # none is passed as a value
        for step, description in super().define_pipelines()[0].passes:
            passes.add_pass(BorrowingLowering if step is NativeLowering else step, description)
        passes.finalize()
        return [passes]


class Function(CPUDispatcher):
    """A numba function that is compiled in one way for Python, and in another for its callers."""

    def __init__(self, py_func: Any, locals: dict[str, Any], targetoptions: dict[str, Any]) -> None:
        super().__init__(py_func, locals, targetoptions, _Pipeline)
        self._as_callee: dict[tuple[Any, ...], Any] = {}

    @global_compiler_lock
    def get_call_template(self, args: Any, kws: Any) -> tuple[Any, ...]:
        parameters, args = self.fold_argument_types(args, kws)
        args = tuple(map(types.unliteral, args))  # or each constant would get its own copy
        if args not in self._as_callee:
            with event.trigger_event("numba:compile", data={"dispatcher": self, "args": args}):
                self._as_callee[args] = self._compile_callee(args)
        name = self.__name__
        template = typing.make_concrete_template(name, name, [self._as_callee[args]])
        return template, parameters, args, {}

    def _compile_callee(self, args: tuple[Any, ...]) -> Any:
        flags = self.targetdescr.options.parse_as_flags(compiler.Flags(), self.targetoptions)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        result = compiler.compile_extra(
            self.typingctx, self.targetctx, self.py_func, args, None, flags, {}, None, _Pipeline
        )
        self.targetctx.insert_user_function(
            self.get_overload(args), result.fndesc, [result.library]
        )
        return result.signature

    def get_overload(self, sig: Any) -> Any:
        """The key under which a caller finds the code to link."""
        return self, tuple(sig)
