"""Make numba's disk cache notice a change in any of our files that a function draws on.

Numba checks only the function's own file, although its callees are compiled into it. After an
upgrade it would go on running their old code.
"""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching

PACKAGE = Path(__file__).resolve().parents[1]
_IMPORT = re.compile(rb"^from srai_ppl\.([\w.]+) import (\w*)", re.MULTILINE)


@cache
def fingerprint(file: Path) -> bytes:
    """A hash of a module, and of all of ours that it imports."""
    source = file.read_bytes()
    digest = hashlib.sha256(source)
    for module, name in _IMPORT.findall(source):
        path = PACKAGE.joinpath(*module.decode().split("."))
        if path.is_dir():
            path /= name.decode()
        if path.with_suffix(".py").exists():
            digest.update(fingerprint(path.with_suffix(".py")))
    return digest.digest()


class _WithImports:
    """Mixed into each of numba's places for a cache. It claims only this package's functions."""

    _py_file: str

    @classmethod
    def from_function(cls, function: Any, file: str) -> Any:
        is_ours = function.__module__.startswith("srai_ppl.")
        return super().from_function(function, file) if is_ours else None  # type: ignore[misc]

    def get_source_stamp(self) -> bytes:
        return fingerprint(Path(self._py_file))


def watch_imports() -> None:
    places = "UserProvidedCacheLocator", "InTreeCacheLocator", "UserWideCacheLocator"
    caching.CacheImpl._locator_classes[:0] = [
        type(place, (_WithImports, getattr(caching, place)), {}) for place in places
    ]
