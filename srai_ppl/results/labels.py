"""What each element of a variable is called."""

from collections.abc import Iterable
from itertools import product
from typing import Any


def cell_labels(name: str, levels: Iterable[Iterable[Any]]) -> list[str]:
    """Such as `effect[a, x]`, in C order, from the levels of each axis. A scalar has its name."""
    return [f"{name}[{', '.join(map(str, cell))}]" if cell else name for cell in product(*levels)]
