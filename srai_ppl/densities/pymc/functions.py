"""PyTensor graphs as functions of a flat vector, all with the signature that `Compiled` takes.

Data travel in two buffers, so new values and new numbers of rows need no new compilation. Whatever
depends on the data alone is worked out once, while the buffers are filled.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
from numba.core.errors import NumbaError
from pytensor.compile import SharedVariable, get_mode
from pytensor.graph import Constant, ancestors, graph_replace
from pytensor.graph.traversal import toposort
from pytensor.graph.type import HasShape
from pytensor.sparse.type import SparseTensorType
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape

from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.pymc.calling import SIGNATURE
from srai_ppl.densities.pymc.memo import LOCK, Memo
from srai_ppl.densities.pymc.packing import Packing, is_whole, tensor
from srai_ppl.errors import ModelError
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.linking import PrivateCallees

type Data = Mapping[Any, np.ndarray]  # values by symbolic variable


def without_c(mode: str) -> Any:
    """Inner graphs follow PyTensor's flags, and would otherwise wait for a C compiler."""
    return pytensor.config.change_flags(mode=mode, cxx="")


def build(inputs: Sequence[Any], outputs: Sequence[Any], mode: str, **options: Any) -> Any:
    """`pytensor.function`, with invalid parameters giving a log density of −inf."""
    rewrites = get_mode(mode).including("local_check_parameter_to_ninf_switch")
    # A merged index would run on from one variable's part of the vector into the next, unchecked.
    rewrites = rewrites.excluding("local_subtensor_merge_integer")
    with LOCK, without_c(mode), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Loop fusion failed")  # no user can act on it
        function = pytensor.function(
            list(inputs), list(outputs), mode=rewrites, on_unused_input="ignore", **options
        )
    if mode == "NUMBA":
        function.vm.jit_fn._compiler.pipeline_class = PrivateCallees  # it compiles on first use
    return function


class Interpreted:
    """Graphs run by NumPy: ready at once, slow, and with every index checked."""

    def __init__(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        outputs = [tensor(output) for output in outputs]
        self.sources = _sources(outputs, inputs)
        shared = {v: v.type() for v in self.sources if isinstance(v, SharedVariable)}
        outputs = graph_replace(outputs, shared) if shared else outputs
        arguments = [*inputs, *(shared.get(source, source) for source in self.sources)]
        self._function = build(arguments, outputs, "FAST_COMPILE", allow_input_downcast=True)

    def __call__(self, data: Data, *arguments: Any) -> list[np.ndarray]:
        with LOCK, np.errstate(all="ignore"):
            return self._function(*arguments, *(data[source] for source in self.sources))


class GraphFunction:
    """The outputs, flattened and joined, as a function of the packed vector.

    `derive(outputs, vector)` may turn the outputs into others, such as their gradient.
    """

    def __init__(
        self,
        memo: Memo,
        packing: Packing,
        outputs: Sequence[Any],
        derive: Callable[[list[Any], Any], list[Any]] | None = None,
    ) -> None:
        self._memo, self._vector = memo, pt.dvector("x")
        views = packing.views(self._vector)
        self._outputs = graph_replace([tensor(out) for out in outputs], views, strict=False)
        if derive:
            self._outputs = derive(self._outputs, self._vector)

    def interpret(self, data: Data, vector: np.ndarray) -> list[np.ndarray]:
        """Each output at one vector, in its own shape, without waiting for numba."""
        return self._interpreted(data, vector)

    def compiled(self, data: Data) -> Compiled:
        with LOCK:
            return Compiled(self._jitted, self._buffers(data))

    def evaluate(self, data: Data, vectors: np.ndarray) -> list[np.ndarray]:
        """Each output at each of the vectors."""
        first = self.interpret(data, vectors[0])
        shapes = Packing(dict(enumerate(first)), [out.shape for out in first])  # type: ignore[arg-type]
        return list(shapes.split(self.compiled(data).evaluate(vectors)).values())

    @cached_property
    def _interpreted(self) -> Interpreted:
        with self._memo.timing():
            return Interpreted([self._vector], self._outputs)

    @cached_property
    def _joined(self) -> Any:
        flat = [out.astype("float64").ravel() for out in self._outputs]
        return pt.concatenate(flat) if len(flat) > 1 else flat[0]

    @cached_property
    def _fixed(self) -> list[Any]:
        return _fixed_parts(self._joined, self._vector)

    @cached_property
    def _work_out(self) -> Interpreted | None:
        with self._memo.timing():
            return Interpreted([], self._fixed) if any(v.owner for v in self._fixed) else None

    def _buffers(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The integers start with a header: (start, stop, *shape) of each fixed part."""
        values = self._work_out(data) if self._work_out else [data[part] for part in self._fixed]
        header: list[int] = []
        parts: dict[bool, list[Any]] = {False: [np.empty(0)], True: [header]}
        used = {False: 0, True: sum(2 + part.ndim for part in self._fixed)}
        for part, value in zip(self._fixed, values, strict=True):
            whole = is_whole(part)
            header += [used[whole], used[whole] + value.size, *value.shape]
            used[whole] += value.size
            parts[whole].append(value.ravel())
        integers = np.concatenate(parts[True], dtype=np.int64, casting="unsafe")
        return np.concatenate(parts[False], dtype=float), integers

    @cached_property
    def _jitted(self) -> Any:
        floats, integers = pt.dvector("floats"), pt.lvector("integers")
        inputs = [self._vector, floats, integers]
        with self._memo.timing():
            views = _buffer_views(self._fixed, floats, integers)
            output = graph_replace(self._joined, views, strict=False) if views else self._joined
        try:
            with self._memo.timing():
                entry = build(inputs, [output], "NUMBA").vm.jit_fn  # internal to PyTensor
            jitted = entry
            if not inspect.getfullargspec(entry.py_func).varargs:  # a graph that can't be cached
                # The graph inherits this error model, which is the one it has when cached.
                jitted = njit(lambda *arguments: entry(*arguments), error_model="python")
            jitted.compile(SIGNATURE)
        except (NumbaError, NotImplementedError, TypeError):
            with self._memo.timing():
                jitted = _through_python(build(inputs, [output], "FAST_COMPILE"))
        return jitted


def _through_python(function: Any) -> Any:
    """Let compiled loops call a graph that numba can't compile."""

    def call(x: np.ndarray, floats: np.ndarray, integers: np.ndarray) -> np.ndarray:
        with LOCK, np.errstate(all="ignore"):
            return np.array(function(x, floats, integers)[0])

    def entry(*arguments: np.ndarray) -> tuple[np.ndarray]:
        x, floats, integers = arguments
        with numba.objmode(vector="float64[:]"):
            vector = call(x, floats, integers)
        return (vector,)

    jitted = njit(entry)
    jitted.compile(SIGNATURE)
    return jitted


def _sources(outputs: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The data that the outputs read. Sparse matrices stay inside the graph."""
    roots = [v for v in ancestors(outputs) if not (v.owner or isinstance(v, Constant))]
    if any(isinstance(root.type, RandomType) for root in roots):
        raise ModelError(
            "The model draws random numbers while its density or a Deterministic is evaluated, as "
            "pm.Minibatch and pm.Simulator do. Give it the whole data and a fixed log density."
        )
    return [root for root in roots if root not in inputs and is_dense(root)]


def is_dense(variable: Any) -> bool:
    return isinstance(variable.type, HasShape) and not isinstance(variable.type, SparseTensorType)


def _fixed_parts(output: Any, vector: Any) -> list[Any]:
    """The largest parts of the graph that read data and not the vector."""
    sources = set(_sources([output], [vector]))
    varying, reading = {vector}, set(sources)
    for node in toposort([output]):
        for marked in (varying, reading):
            if not marked.isdisjoint(node.inputs):
                marked.update(node.outputs)

    def is_part(variable: Any) -> bool:
        if variable in varying or variable not in reading:
            return False
        # Views, shapes and comparisons cost nothing where they are, and guide PyTensor's rewrites.
        return variable in sources or (
            type(variable.type) is pt.TensorType
            and (variable.dtype == "float64" or (variable.dtype == "int64" and variable.ndim > 0))
            and not isinstance(variable.owner.op, DimShuffle | MakeVector | Shape)
        )

    parts = [variable for variable in ancestors([output]) if is_part(variable)]
    return [variable for variable in ancestors([output], blockers=parts) if is_part(variable)]


def _buffer_views(parts: Sequence[Any], floats: Any, integers: Any) -> dict[Any, Any]:
    views, first = {}, 0
    for part in parts:
        buffer = integers if is_whole(part) else floats
        view = (
            buffer[integers[first] : integers[first + 1]] if part.ndim else buffer[integers[first]]
        )
        if part.ndim > 1:
            view = view.reshape([integers[first + 2 + axis] for axis in range(part.ndim)])
        views[part] = part.type.filter_variable(view.astype(part.dtype))
        first += 2 + part.ndim
    return views
