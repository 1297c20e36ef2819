"""The estimate of a regression with several linear predictors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from srai_ppl.data.values import Table, as_frame
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frequentist.estimate.kinds import GeneralisedEstimate
from srai_ppl.frequentist.estimate.regression import (
    ends_on,
    on_link_scale,
    predictions,
    simulated_ends,
)
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS, Estimate
from srai_ppl.frequentist.estimate.solution import row_lengths
from srai_ppl.frontends.regression import Regression
from srai_ppl.frontends.regression.predictor import GroupEffects, RegressionPredictor
from srai_ppl.model.families.distributional import Distributional
from srai_ppl.model.links import LINKS
from srai_ppl.results.tree import tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STEP = 1e-4  # of a difference, in standard errors


@dataclass(frozen=True, repr=False, eq=False)
class StackedEstimate(GeneralisedEstimate):
    """The table's rows are such as `x` and `sigma_beta[x]`, or `x, b` for the category b."""

    @property
    def ratios(self) -> pd.DataFrame:
        """exp(β) and its interval, for the response's own formula."""
        return self._ratios_of(self.model.stacking.first.terms)

    @cached_property
    def fitted(self) -> np.ndarray:
        """E[y] in each row. With categories, the expected count of each."""
        problem = self.solution.problem
        means = problem.family.mean(self.solution.eta, problem.rows, self._extra)[0]
        fitted = np.zeros((len(self.model.rows.y), *means.shape[1:]))  # a row may have no trials
        fitted[problem.positions] = means
        return fitted

    @cached_property
    def residuals(self) -> np.ndarray:
        """y − `fitted`. A row's category is a count of 1 in it."""
        y = self.model.rows.y
        if y.ndim < self.fitted.ndim:
            y = np.equal.outer(y, np.arange(self.fitted.shape[1]))
        return y - self.fitted

    def hat_matrix(self) -> np.ndarray:
        raise NotApplicable("With several linear predictors there is no hat_matrix. See .leverage.")

    def plot(self) -> "Figure":
        """Each estimate with its interval."""
        return Estimate.plot(self)

    def predict(
        self, data: Table | None = None, interval: str | None = None, prob: float | None = None
    ) -> pd.DataFrame:
        """E[y] as `estimate, se, lower, upper` beside each modelled parameter, for any rows.

        A `"prediction"` interval is for a new response, and is simulated. A model of categories
        gives each level's probability instead.
        """
        solution, root = self.solution, np.nan_to_num(self.root)
        centre, level = np.append(solution.beta, solution.extra), self._level(interval, prob)

        def points(noise: np.ndarray) -> xr.Dataset:
            moved = centre + noise @ root.T
            for k, transform in solution.bounded():
                moved[:, k] = on_link_scale(transform, centre[k], moved[:, k])
            return solution.layout.dataset(moved)

        source = Displaced(self.model, points, root.shape[1])
        return source.predict(data, interval, level, self.df, self.seed)

    def _heading(self) -> str:
        return f"Maximum likelihood, {self.model.family.name}: {'; '.join(self.model.formulas)}"

    def _cautions(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class Displaced:
    """An estimate's variables, which `points` moves by rows of so many standard normal errors."""

    model: Regression
    points: Callable[[np.ndarray], xr.Dataset]
    errors: int
    group_effects: GroupEffects = "fitted"

    def predict(
        self, data: Table | None, interval: str | None, prob: float, df: float, seed: Any
    ) -> pd.DataFrame:
        """The table of `StackedEstimate.predict`, by the delta method."""
        model, steps = self.model, STEP * np.eye(self.errors)
        frame = model.data.iloc[model.design.rows] if data is None else as_frame(data)
        predictor = self._predictor(np.vstack([0 * steps[:1], steps, -steps]))
        rows = predictor.new_rows(frame, self.group_effects)
        if any(len(f.levels) > predictor.draws[f"{f.name}_effect"].shape[1] for f in rows.factors):
            raise ModelError(
                "With several linear predictors an estimate can't predict for a new group. Use "
                "group_effects='zero', or fit(model)."
            )
        index, family = frame.index[rows.labels], predictor.family
        expected = predictor.expected(rows, predictor.draws, slice(None))
        if not isinstance(family, Distributional):
            if interval is not None:
                raise ModelError(
                    "A prediction of categories is each one's probability: no interval."
                )
            return pd.DataFrame(expected[0], index, predictor.categories)
        above, below = np.split(expected[1:], 2)
        mean, se = expected[0], row_lengths((above - below).T / (2 * STEP))
        margin = stdtrit(df, (1 + prob) / 2) * se
        is_positive = family.needs_positive_eta or family.link in family.base.ratio_names
        if interval == "prediction":
            ends = self._simulated_ends(frame, prob, np.random.default_rng(seed))
        elif family.link == "identity" and not is_positive:
            ends = ends_on(LINKS["identity"], mean, margin)
        else:  # on the scale on which a probability, or a positive mean, is free
            scale = "logit" if family.base.predicted == "p" or family.link == "logit" else "log"
            sizes = np.maximum(rows.given.trials, 1)
            ends = sizes * ends_on(LINKS[scale], mean / sizes, margin / sizes)
        at_estimate = {name: value[:1] for name, value in predictor.draws.items()}
        modelled = predictor.modelled(rows.at(family, at_estimate, slice(None))[0])
        columns = {"estimate": mean, "se": se, "lower": ends[0], "upper": ends[1]}
        columns |= {name: values[0] for name, values in modelled.items()}
        return predictions(columns, index, interval, prob)

    def _predictor(self, noise: np.ndarray) -> RegressionPredictor:
        fit = tree({"posterior": self.points(noise)}, {})
        return RegressionPredictor(self.model._declaration(), fit)

    def _simulated_ends(
        self, frame: pd.DataFrame, prob: float, rng: np.random.Generator
    ) -> np.ndarray:
        predictor = self._predictor(rng.standard_normal((SAMPLING_DRAWS, self.errors)))
        rows, family = predictor.new_rows(frame, self.group_effects), predictor.family
        extra = family.stacked_extras(predictor.draws)

        def draw(part: slice) -> np.ndarray:
            return family.draw(rng, *rows.at(family, predictor.draws, part), extra)

        return simulated_ends(draw, len(rows.labels), prob)
