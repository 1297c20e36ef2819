"""The estimate of a regression with several linear predictors, and group effects in some."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from srai_ppl.data.values import Table, one_of
from srai_ppl.frequentist.estimate.mixed.result import MixedEstimate
from srai_ppl.frequentist.estimate.stacked import Displaced, StackedEstimate
from srai_ppl.frontends.regression.predictor import GroupEffects


@dataclass(frozen=True, repr=False, eq=False)
class StackedMixedEstimate(StackedEstimate, MixedEstimate):
    """It has the tables of a mixed model, and predicts as one with several predictors does."""

    def predict(
        self,
        data: Table | None = None,
        interval: str | None = None,
        prob: float | None = None,
        *,
        group_effects: GroupEffects = "fitted",
    ) -> pd.DataFrame:
        """As `StackedEstimate.predict`, in each row's own groups or in typical ones."""
        one_of(group_effects, ("fitted", "zero"), "With several linear predictors, group_effects")
        source = Displaced(self.model, self.points, self.solution.sources_of_error, group_effects)
        return source.predict(data, interval, self._level(interval, prob), np.inf, self.seed)

    def _heading(self) -> str:
        heading = super()._heading()
        return heading.replace("Maximum", "Restricted maximum") if self.reml else heading
