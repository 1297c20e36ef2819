"""The disk cache of our compiled functions. Other libraries' functions keep numba's own.

Numba checks only a function's own file, although its callees are compiled into it, so after an
upgrade it would go on running their old code. It also fails for good on a damaged cache file.
"""

import hashlib
import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

PACKAGE = Path(__file__).resolve().parents[1]
_IMPORT = re.compile(r"^from srai_ppl\.([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


class DiskCache(FunctionCache):
    """A function's cache, which is stale once any file that it draws on has changed."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = fingerprint(Path(inspect.getfile(function)))

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise nearly anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):  # a full disk costs only the next run's time
            super().save_overload(signature, code)


@cache
def fingerprint(file: Path) -> bytes:
    """A hash of a module, and of all of ours that it imports."""
    source = file.read_bytes()
    digest = hashlib.sha256(source)
    for imported in _imported_files(source.decode()):
        if imported != file:
            digest.update(fingerprint(imported))
    return digest.digest()


def _imported_files(source: str) -> Iterator[Path]:
    for module, names in _IMPORT.findall(source):
        path = PACKAGE.joinpath(*module.split("."))
        if not path.is_dir():
            yield path.with_suffix(".py")
            continue
        for name in re.findall(r"(?:^|[(,])\s*(\w+)", re.sub("#.*", "", names)):
            if (path / f"{name}.py").exists():
                yield path / f"{name}.py"
            else:
                yield path / "__init__.py"
