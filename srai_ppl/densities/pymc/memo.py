"""What has been built for a model, kept as long as the model lives and stays as it is."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

# PyTensor's compiler and its interpreted functions are not safe to share between threads.
LOCK = threading.RLock()


class Memo:
    """Graphs and compiled functions by key. None may refer to the model, or it would never die."""

    def __init__(self, fingerprint: tuple[Any, ...]) -> None:
        self.fingerprint = fingerprint
        self.seconds = 0.0  # spent in PyTensor
        self._entries: dict[Hashable, Any] = {}
        self._depth = 0

    def get[T](self, key: Hashable, build: Callable[[], T]) -> T:
        with LOCK:
            if key not in self._entries:
                with self.timing():
                    self._entries[key] = build()
            return self._entries[key]

    @contextmanager
    def timing(self) -> Iterator[None]:
        with LOCK:
            began = time.perf_counter()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                self.seconds += 0 if self._depth else time.perf_counter() - began


_MEMOS: WeakKeyDictionary[Any, Memo] = WeakKeyDictionary()


def memo_of(model: Any) -> Memo:
    """The model's memo: a new one if it has gained variables, transforms or initial values."""
    fingerprint = (
        *model.named_vars.values(),
        *model.rvs_to_transforms.values(),
        *model.rvs_to_initial_values.values(),
    )
    with LOCK:
        memo = _MEMOS.get(model)
        if memo is None or list(map(id, memo.fingerprint)) != list(map(id, fingerprint)):
            memo = _MEMOS[model] = Memo(fingerprint)
        return memo
