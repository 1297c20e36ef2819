"""The estimate of a Conjugate template."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from srai_ppl.data.values import as_probability
from srai_ppl.densities.units import Units
from srai_ppl.frequentist.estimate.conjugate import UnitFit, UnknownSpread, unit_fit
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS, Estimate, wald_table
from srai_ppl.frequentist.layout import Layout


def estimate_units(units: Units, prob: float, seed: np.random.SeedSequence) -> "UnitEstimate":
    fit = unit_fit(units)
    return UnitEstimate(
        _unit_table(fit, prob), float(np.fmin.reduce(np.ravel(fit.df))), prob, seed, fit
    )


@np.errstate(divide="ignore", invalid="ignore")
def _unit_table(fit: UnitFit, prob: float) -> pd.DataFrame:
    """Only a mean has a natural null, zero, so the other rows have no test."""
    labels = pd.Index(fit.layout.labels(), name="parameter")
    table = wald_table(*fit.estimates(fit.sums, fit.units.sizes), fit.df, prob, labels)
    table["lower"], table["upper"] = fit.ends((1 - prob) / 2)
    table.loc[~labels.str.startswith("mu"), ["statistic", "pvalue"]] = np.nan
    return table


@dataclass(frozen=True, repr=False, eq=False)
class UnitEstimate(Estimate):
    """Each unit's own estimates, with exact intervals."""

    fit: Any

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def log_likelihood(self) -> float:
        return float(self.fit.log_likelihood())

    @property
    def sigma(self) -> Any:
        """The root of the unbiased variance: a number, or a Series by unit."""
        return self._spread(self.fit.units.sizes - 1)

    @property
    def sigma_ml(self) -> Any:
        """The maximum-likelihood σ, which divides by n."""
        return self._spread(self.fit.units.sizes)

    def table_at(self, prob: float) -> pd.DataFrame:
        return _unit_table(self.fit, as_probability(prob, "prob"))

    @np.errstate(divide="ignore", invalid="ignore")
    def _spread(self, divisor: np.ndarray) -> Any:
        if not isinstance(self.fit, UnknownSpread):
            raise AttributeError("Only a normal model without a known sigma estimates one.")
        spread, levels = np.sqrt(self.fit.squares / divisor), self.fit.units.levels
        return float(spread[0]) if levels is None else pd.Series(spread, levels)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def _root(self) -> np.ndarray:
        if self.fit.units.family != "multinomial":
            return np.diag(self.table["se"])
        # (diag(p) − pp')/n, because a unit's shares add up to one.
        pairs = zip(self.fit.sums / self.fit.trials[:, None], self.fit.trials, strict=True)
        return block_diag(*((np.eye(len(p)) - p[:, None]) * np.sqrt(p / n) for p, n in pairs))

    @np.errstate(divide="ignore", invalid="ignore")
    def _sample(self, rng: np.random.Generator) -> tuple[Layout, np.ndarray, np.ndarray]:
        draws, _ = self.fit.estimates(self.fit.draw_sums(rng, SAMPLING_DRAWS), self.fit.units.sizes)
        return self.fit.layout, self.table["estimate"].to_numpy(), draws

    def _heading(self) -> str:
        return f"Maximum likelihood, {self.fit.units.family}"

    def _notes(self) -> list[str]:
        level = f"lower, upper: {100 * self.prob:g}% confidence interval ({self.fit.method})."
        return [level, *self._cautions()]

    def _cautions(self) -> list[str]:
        fault = self.fit.irregularity()
        return [fault] if fault else []
