"""A user's own functions: check how they are called, and give each chain a copy."""

import inspect
import io
import pickle
from collections.abc import Callable
from types import FunctionType
from typing import Any

import cloudpickle
from numba.core.dispatcher import Dispatcher

from srai_ppl.errors import ModelError
from srai_ppl.samplers.target import Target


def name_of(function: Callable[..., Any]) -> str:
    """A function that is simply called `step` is known by its module."""
    name = getattr(function, "__name__", type(function).__name__)
    module = function.__module__.rpartition(".")[2] if name == "step" else "__main__"
    return name if module == "__main__" else f"{module}.{name}"


def require_function(function: Any, name: str, *arguments: str) -> None:
    try:
        signature = inspect.signature(getattr(function, "py_func", function))
        bound = signature.bind(*arguments).arguments
    except TypeError:
        raise ModelError(
            f"{name} must be a function of ({', '.join(arguments)}), not "
            f"{getattr(function, '__name__', repr(function))}."
        ) from None
    if any(own in arguments and own != given for own, given in bound.items()):
        raise ModelError(
            f"{name} is called with ({', '.join(arguments)}) in that order, but "
            f"{name_of(function)} takes ({', '.join(bound)})."
        )


def copied[T](functions: T) -> T:
    """A deep copy that reaches into closures too. What has no copy, as a file, is shared."""
    buffer = io.BytesIO()
    writer = _Writer(buffer)
    writer.dump(functions)
    buffer.seek(0)
    return _Reader(buffer, writer.shared).load()


class _Writer(cloudpickle.Pickler):
    def __init__(self, buffer: io.BytesIO) -> None:
        super().__init__(buffer)
        self.shared: list[Any] = []

    def persistent_id(self, item: Any) -> int | None:
        if isinstance(item, Dispatcher | Target | type) or not self._can_copy(item):
            self.shared.append(item)
            return len(self.shared) - 1
        return None

    def _can_copy(self, item: Any) -> bool:
        if isinstance(item, io.IOBase):
            return False
        if isinstance(item, FunctionType) or type(item) in self.dispatch_table:
            return True
        try:
            item.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:  # each library refuses in its own way
            return False
        return True


class _Reader(pickle.Unpickler):
    def __init__(self, buffer: io.BytesIO, shared: list[Any]) -> None:
        super().__init__(buffer)
        self.shared = shared

    def persistent_load(self, index: int) -> Any:
        return self.shared[index]
