"""Any `pm.Model` as the engines see it: its log density, and what a search of that has found."""

from functools import cached_property
from typing import Any

import cloudpickle

from srai_ppl.densities.base import Geometry, Layout, Mode, Stats, Values
from srai_ppl.densities.pymc.graph_density import GraphDensity
from srai_ppl.densities.pymc.landscape import Landscape
from srai_ppl.densities.pymc.memo import LOCK
from srai_ppl.densities.pymc.series import Series, series_of


class PyMCDensity(GraphDensity):
    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (cloudpickle.dumps(self.model), self.layout, self.improper)

    @property
    def landscape(self) -> Landscape:
        with LOCK:  # chains on several threads ask at once
            return self._landscape

    @cached_property
    def _landscape(self) -> Landscape:
        return Landscape(self)

    @cached_property
    def series(self) -> Series | None:
        return series_of(self)

    def geometry(self) -> Geometry:
        return Geometry(
            has_known_structure=False,
            is_simple=self.is_simple,
            may_have_funnel=self.may_have_funnel,
            has_funnel=self.landscape.needs_rescaling,
            has_separated_modes=self.landscape.has_traps,
            heavy_modes=self.landscape.contenders,
        )

    def known_modes(self) -> list[Mode]:
        # At a simple model's only mode, Newton's method on all axes at once is more exact.
        return self.landscape.maxima() if self.landscape.has_traps or not self.is_simple else []

    def cautions(self) -> list[str]:
        return self.landscape.cautions()

    def doubts(self, values: Values, stats: Stats) -> list[str]:
        return self.landscape.doubts(values, stats)


def _unpickle(model: bytes, layout: Layout, improper: tuple[str, ...]) -> PyMCDensity:
    return PyMCDensity(cloudpickle.loads(model), layout, improper)
