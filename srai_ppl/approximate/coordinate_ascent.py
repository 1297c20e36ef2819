"""Coordinate ascent."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from srai_ppl.densities.base import Values


class MeanField(Protocol):
    """Coordinate ascent with closed updates."""

    plan: Sequence[str]

    def ascend(self) -> Iterator[float]:
        """Update every factor in turn, for ever, and yield the ELBO after each round."""

    def draw(self, rng: np.random.Generator, count: int) -> Values: ...

    def moments(self) -> tuple[list[str], np.ndarray, np.ndarray]:
        """Labels, means, and the variances or the covariance matrix."""
