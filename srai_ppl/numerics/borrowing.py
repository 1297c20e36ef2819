"""Count no references to a function's arguments, or to their parts and views.

The caller holds those until the call returns. Numba counts them all the same, for every array in a
tuple each time that the tuple is named, and much of its compilation goes on taking that out again.
"""

from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

_PLAIN = types.Number | types.Boolean  # these hold no references


class _Lower(Lower):
    def init(self) -> None:
        """Find the variables that only ever hold something borrowed."""
        super().init()
        steps = [step for block in self.blocks.values() for step in block.find_insts(ir.Assign)]
        self.borrowed = {step.target.name for step in steps}
        while True:
            owners = {step.target.name for step in steps if not self._is_borrowed(step.value)}
            if owners.isdisjoint(self.borrowed):
                return
            self.borrowed -= owners

    def _is_borrowed(self, value: Any) -> bool:
        match value:
            case ir.Arg():
                return True
            case ir.Var(name=name):
                return name in self.borrowed or isinstance(self.typeof(name), _PLAIN)
            case ir.Expr(op="build_tuple"):
                return all(map(self._is_borrowed, value.items))
            case ir.Expr(op="getattr" | "getitem" | "static_getitem" | "exhaust_iter"):
                return value.value.name in self.borrowed and self._is_part(value)
        return False

    def _is_part(self, expression: ir.Expr) -> bool:
        """Whether it is a tuple's item, a generator's method or an array's view, and no copy."""
        whole = self.typeof(expression.value.name)
        if not isinstance(whole, types.Array):
            return isinstance(whole, types.BaseTuple | types.NumPyRandomGeneratorType)
        signature = self.fndesc.calltypes.get(expression)
        if signature is None or not expression.op.endswith("getitem"):
            return False
        index = signature.args[1]
        axes = index if isinstance(index, types.BaseTuple) else [index]
        return all(isinstance(axis, types.Integer | types.SliceType) for axis in axes)

    def lower_inst(self, inst: Any) -> None:
        assigns = isinstance(inst, ir.Assign) and inst.target.name in self.borrowed
        deletes = isinstance(inst, ir.Del) and inst.value in self.borrowed
        self.context.enable_nrt = not (assigns or deletes)  # the context is this function's own
        super().lower_inst(inst)
        self.context.enable_nrt = True


@register_pass(mutates_CFG=True, analysis_only=False)
class BorrowingLowering(NativeLowering):
    _name = "borrowing_lowering"
    lowering_class = _Lower
