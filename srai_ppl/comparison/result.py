"""What `compare` returns. Matplotlib is imported only when a picture is asked for."""

from pathlib import Path
from typing import TYPE_CHECKING

from srai_ppl.comparison.findings import Findings
from srai_ppl.results.columns import Names, flatten
from srai_ppl.results.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Comparison(Findings):
    """Several fits of one model, each held against a reference: the tables, and their pictures."""

    def plot(self, var_names: Names = None) -> "Figure":
        """Overlaid posteriors with their intervals: by default, of the main and worst variables."""
        from srai_ppl.comparison.panels import plot_posteriors, series_of

        labels = self.featured(6)
        if var_names is not None and labels:
            first = next(run for run in self.runs.values() if run.draws is not None)
            labels = [
                label
                for label in flatten(first.draws, var_names).labels
                if label in first.intervals.index
            ]
        caption = f"Estimates and {100 * self.prob:g}% intervals. Methods that differ are dashed."
        return plot_posteriors(
            series_of(self.runs.values(), labels, self.differing), labels, caption
        )

    def to_html(self, path: PathLike) -> Path:
        """Write the report as one file that needs no network, and return its path."""
        from srai_ppl.comparison.report import comparison_report

        return comparison_report(self, path)
