"""What `means` and `effects` return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from srai_ppl.marginal_effects.observed import Observed
from srai_ppl.results.display import Displayed, format_number

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Displayed):
    """Means or effects with their intervals.

    Attributes:
        table: `estimate, se, lower, upper`. From a fit, these are the posterior's mean, standard
            deviation and equal-tailed interval.
        idata: The group `table`, and from a fit or a bootstrap the draws of `mean` or `effect`,
            whose dimension `row` follows the table.
        title: What the numbers are, in words.
    """

    table: pd.DataFrame
    idata: xr.DataTree
    title: str
    prob: float
    notes: tuple[str, ...]
    _null: float | None  # the value of no effect
    _numeric: list[str]  # the levels of the index that are numbers, and can be a curve's axis
    _observed: Observed | None
    _groups: str  # whose response is meant, if the model has group effects

    def plot(self, ax: "Axes | None" = None, *, data: bool = True) -> "Figure":
        """Draw curves with bands along a number, or else an interval for each level.

        The first of `at` and `by` that holds several numbers makes the axis, and the others make
        the colours.

        Args:
            ax: The axes to draw on, in place of a new figure.
            data: Whether to draw the observed response behind means.

        Returns:
            The figure.
        """
        from srai_ppl.marginal_effects.plots import Picture

        observed = self._observed if data else None
        picture = Picture(
            self.table,
            self.title,
            self._interval,
            self._null,
            self._numeric,
            observed,
            self._groups,
        )
        return picture.draw(ax)

    @property
    def _interval(self) -> str:
        return f"{100 * self.prob:g}% {self.table.attrs['interval']} interval"

    def _heading(self) -> str:
        return self.title[0].upper() + self.title[1:]

    def _titled_table(self) -> str:
        return f"{self._heading()}\n{self.table.to_string(float_format=format_number)}"

    def _notes(self) -> list[str]:
        return [f"lower, upper: {self._interval}.", *self.notes]
