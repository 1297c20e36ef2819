"""The `state` that a user's function reads, and where its variables lie in a chain's vector."""

from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.neighbours import bounds


class Named(SimpleNamespace):
    """Values by name, as `state.mu` or `state["mu"]`."""

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"There is no {name!r} here, only {', '.join(vars(self))}.")


class StateLayout:
    """The vector holds the natural values, room for a trial point, and the auxiliary variables.

    Its second half mirrors the first, and holds the whole numbers as integers for compiled code.
    """

    def __init__(
        self, density: PyMCDensity, auxiliary: Mapping[str, np.ndarray] | None = None
    ) -> None:
        packing, auxiliary = density.natural.packing, auxiliary or {}
        self.shapes, self.slices = dict(packing.shapes), dict(packing.slices)
        self.discrete = [*density.discrete, *(n for n, v in auxiliary.items() if v.dtype == int)]
        self.trial, self.half = packing.size, 2 * packing.size + density.size
        for name, value in auxiliary.items():
            self.shapes[name] = value.shape
            self.slices[name] = slice(self.half, self.half + value.size)
            self.half += value.size
        self.initial = np.zeros(2 * self.half)
        for name, value in auxiliary.items():
            self.initial[self.slices[name]] = value.ravel()
        self.lower, self.upper = np.full(self.half, -np.inf), np.full(self.half, np.inf)
        self.lower[: packing.size], self.upper[: packing.size] = bounds(density.natural)

    def positions(self, names: Iterable[str]) -> np.ndarray:
        return np.r_[(slice(0), *(self.slices[name] for name in names))].astype(np.int64)

    def named(self, x: np.ndarray) -> Named:
        """A copy of the variables in x, as a plain Python function gets them."""
        values = {}
        for name, shape in self.shapes.items():
            where, kind = self.slices[name], np.int64 if name in self.discrete else np.float64
            values[name] = x[where].astype(kind).reshape(shape) if shape else kind(x[where.start])
        return Named(**values)

    def record(self) -> np.dtype:
        """The type of a record that lies over x, as a compiled function gets the variables."""
        fields: Any = {
            name: (
                np.dtype((np.int64 if name in self.discrete else np.float64, shape)),
                8 * (self.slices[name].start + self.half * (name in self.discrete)),
            )
            for name, shape in self.shapes.items()
        }
        return np.dtype(fields)
