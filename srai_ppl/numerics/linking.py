"""Make compiled code round alike, whether it is fresh or comes from the disk cache.

Numba copies each callee into its caller and optimises it again, which may reorder its sums. All
copies share a name, and every caller runs whichever the process loaded first. A last bit is enough
to send a chain another way, so here each function keeps its copies to itself.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_MANGLED = "_ZN"  # starts the names of compiled functions, and not those of numba's runtime


class PrivateLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        super()._optimize_final_module()
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr" and function.name.startswith(_MANGLED):
                # An "internal" copy keeps its name, so others could call it, with the wrong ABI.
                function.linkage = "private"


class PrivateCallees(Compiler):
    """Numba's usual pipeline, with the linking above."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = PrivateLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
