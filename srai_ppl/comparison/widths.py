"""How the width of a random-walk proposal trades acceptance against effective draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

import srai_ppl as sp
from srai_ppl.comparison.rows import converged_row
from srai_ppl.comparison.runs import Runner, entropy_of
from srai_ppl.comparison.verdict import LEAST_ESS, Sample
from srai_ppl.data.values import as_positive, as_whole
from srai_ppl.execution.seeds import Seed
from srai_ppl.inference.engines import Model
from srai_ppl.results.columns import flatten
from srai_ppl.results.display import Displayed, format_number

# The usual sweep starts from one width, and moves by this factor until it has seen both extremes.
FACTOR, MOST_STEPS = 2.0, 60
HIGH_ACCEPTANCE, LOW_ACCEPTANCE = 0.9, 0.03


@dataclass(frozen=True, repr=False, eq=False)
class ProposalWidths(Displayed):
    """`table` has `acceptance`, the least `ess_bulk` and the largest `r_hat` for each `scale`."""

    table: pd.DataFrame

    @property
    def best(self) -> float:
        """The width that gave the most effective draws."""
        return float(self.table["ess_bulk"].idxmax())

    @property
    def idata(self) -> xr.DataTree:
        return xr.DataTree.from_dict({"proposal_widths": xr.Dataset.from_dataframe(self.table)})

    def plot(self) -> Any:
        """Acceptance and effective size against the width."""
        import matplotlib.pyplot as plt

        figure, panels = plt.subplots(2, 1, sharex=True, figsize=(6, 4.8), layout="constrained")
        labels = {"acceptance": "Share accepted", "ess_bulk": "Least effective size"}
        for axes, (column, label) in zip(panels, labels.items(), strict=True):
            axes.plot(self.table[column], "o-")
            axes.axvline(self.best, color="0.6", linestyle=":", zorder=0)
            axes.set(xscale="log", ylabel=label, ylim=(0, 1 if column == "acceptance" else None))
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_title(self._heading(), fontsize="medium")
        panels[1].set_xlabel("Width of the proposal (scale)")
        return figure

    def _heading(self) -> str:
        accepted = self.table.loc[self.best, "acceptance"]
        return f"The best width is {format_number(self.best)}, which accepts {accepted:.0%}."

    def _rows(self) -> pd.DataFrame:
        table = self.table.round({"acceptance": 3, "ess_bulk": 0, "r_hat": 3})
        return table.rename(format_number)

    def _notes(self) -> list[str]:
        if self.table["ess_bulk"].max() >= LEAST_ESS:
            return []
        return [f"No width gave {LEAST_ESS} effective draws, so the choice is rough."]


def proposal_widths(
    model: Model,
    scales: ArrayLike | None = None,
    *,
    draws: int = 2000,
    chains: int = 4,
    init: Mapping[str, ArrayLike] | Sequence[Mapping[str, ArrayLike]] | None = None,
    seed: Seed = None,
) -> ProposalWidths:
    """Run random-walk Metropolis, unthinned, at each of several fixed widths.

    A narrow proposal is nearly always accepted and hardly moves; a wide one is hardly ever
    accepted. The best accepts about 44% of its proposals in one dimension, and 23% in many.

    Args:
        model: A template or a `pm.Model`.
        scales: The widths, as for `Metropolis(scale=)`. By default, powers of two from one that
            accepts over 90% to one that accepts under 3%.
        draws: How many draws each chain keeps, at each width.
        chains: How many chains run at each width.
        init: Starting values, as for `fit`.
        seed: The same seed gives the same answer.

    Returns:
        A `ProposalWidths`: print it, or read its `table`, `best` and `plot()`.

    Examples:
        >>> import srai_ppl as sp
        >>> standard_normal = sp.Conjugate([0.0], "normal", sigma=1, prior="flat")
        >>> sp.proposal_widths(standard_normal, [0.1, 2.4, 50], seed=1).best
        2.4
    """
    options = {"draws": as_whole(draws, "draws", 4), "chains": chains, "init": init, "thin": 1}
    runner = Runner(model, entropy_of(seed), 0.95, options)
    if scales is None:
        rows = _sweep(runner)
    else:
        rows = {scale: _measure(runner, scale) for scale in as_positive(scales, "scales").tolist()}
    return ProposalWidths(pd.DataFrame.from_dict(rows, "index").sort_index().rename_axis("scale"))


def _sweep(runner: Runner) -> dict[float, dict[str, float]]:
    rows = {1.0: _measure(runner, 1.0)}
    for _ in range(MOST_STEPS):
        if rows[min(rows)]["acceptance"] < HIGH_ACCEPTANCE:
            scale = min(rows) / FACTOR
        elif rows[max(rows)]["acceptance"] > LOW_ACCEPTANCE:
            scale = max(rows) * FACTOR
        else:
            break
        rows[scale] = _measure(runner, scale)
    # Of the widths that were passed on the way, keep one beyond each extreme.
    low = max((s for s, row in rows.items() if row["acceptance"] >= HIGH_ACCEPTANCE), default=0)
    high = min(
        (s for s, row in rows.items() if row["acceptance"] <= LOW_ACCEPTANCE), default=np.inf
    )
    return {scale: row for scale, row in rows.items() if low <= scale <= high} or rows


def _measure(runner: Runner, scale: float) -> dict[str, float]:
    run = runner.run(repr(scale), sp.Metropolis(scale=scale))
    if run.error is not None:
        raise run.error
    assert run.tree is not None
    columns = flatten(run.posterior)
    row = converged_row(Sample(columns), fixed=set(columns.labels))
    acceptance = float(run.tree["sample_stats"]["accepted"].mean())
    return {"acceptance": acceptance, "ess_bulk": row.ess_bulk, "r_hat": row.r_hat}
