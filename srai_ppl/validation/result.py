"""What `cross_validate` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import table_group, tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

NEGLIGIBLE = 4.0  # a smaller difference matters little, whatever its error (Sivula and others 2025)
CLEAR = 2.0  # standard errors


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Displayed):
    """Models ranked by how well they predict what they have not seen.

    Attributes:
        table: By name, the best first. `elpd` is the sum of the log predictive densities of what
            was left out, and `se` its standard error. `difference` is the elpd less the best
            model's, with its own `difference_se`. `refits` counts the exact refits.
        pointwise: By model and by row or group: its `elpd`; its `influence`, which is how much
            higher its log density is when the fit has seen it; `pareto_k`, which is missing where
            the weights are nearly equal; and whether it was `refitted`.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    title: str
    notes: tuple[str, ...]

    @property
    def idata(self) -> xr.DataTree:
        """The group `table`."""
        return tree({"table": table_group(self.table, "model")})

    @property
    def sentence(self) -> str:
        """Which models the data tell apart from the best."""
        best, others = self.table.index[0], self.table.iloc[1:]
        if others.empty:
            return ""
        is_clear = -others["difference"] > np.maximum(NEGLIGIBLE, CLEAR * others["difference_se"])
        if is_clear.all():
            return f"{best} predicts best, and clearly so."
        close = ", ".join(map(str, others.index[~is_clear]))
        return f"{best} predicts best, but not clearly better than {close}."

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw each model's difference from the best, with bars of one and two standard errors.

        Args:
            ax: The axes to draw on, in place of a new figure.

        Returns:
            The figure.
        """
        import matplotlib.pyplot as plt

        if ax is None:
            ax = plt.figure(figsize=(6.8, 1.2 + 0.4 * len(self.table)), layout="constrained").gca()
        places = np.arange(len(self.table))
        centre, error = self.table["difference"], self.table["difference_se"]
        ax.axvline(0, color="0.55", linewidth=1, linestyle="--")
        for errors, width in ((2, 1.2), (1, 3.5)):
            ax.hlines(places, centre - errors * error, centre + errors * error, linewidth=width)
        ax.plot(centre, places, "o", mec="white", ms=9)
        ax.set_yticks(places, [str(name).replace("$", r"\$") for name in self.table.index])
        ax.set(xlabel="elpd less the best model's (±1 and ±2 se)", ylim=(len(places) - 0.5, -0.5))
        ax.spines[["top", "right"]].set_visible(False)
        return ax.figure  # type: ignore[return-value]

    def _heading(self) -> str:
        return self.title

    def _notes(self) -> list[str]:
        return list(filter(None, [self.sentence, *self.notes]))
