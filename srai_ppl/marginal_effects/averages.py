"""The expected response averaged over rows, at each of a source's points, in little memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from srai_ppl.data.values import as_numbers
from srai_ppl.densities.base import Values
from srai_ppl.errors import DataError
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.frontends.regression.predictor import GroupEffects, PredictedRows, RegressionPredictor
from srai_ppl.marginal_effects.population import Population
from srai_ppl.marginal_effects.variables import values_option
from srai_ppl.model.families.von_mises import VonMises

BLOCK_VALUES = 2**16  # points × rows at a time, which stay in the processor's cache
BLOCK_WIDTH = 1000  # the most rows that `in_chunks` is told of, so a thread takes 500 points
STEP, LEAST_STEP = 1e-4, 1e-9  # of a slope's differences, in the column's standard deviations

type Setting = Mapping[str, Any]  # a value, or one for each row, of some columns


class Averages:
    """Averages over one population, each shaped (points, subsets, categories or 1).

    A response with trials is averaged for one trial, unless every setting states the column
    `trials`. Directions are averaged as unit vectors, so that 3.1 and −3.1 give π and not 0.
    """

    def __init__(
        self,
        predictor: RegressionPredictor,
        population: Population,
        group_effects: GroupEffects,
        seed: np.random.SeedSequence,
        trials: str | None,
    ) -> None:
        self.predictor, self.trials = predictor, trials
        self.population, self.group_effects, self.seed = population, group_effects, seed
        self.drew_groups = False  # whether any row was in a group that the model has not seen
        self.is_circular = isinstance(predictor.plain_family, VonMises)

    def mean(self, setting: Setting) -> np.ndarray:
        """Σ wᵢ E[yᵢ], with the columns of `setting` changed in every row."""
        total = self._total(setting, self.population.weights)
        return _directions(total) if self.is_circular else total

    def difference(self, after: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Of two means. Between directions it is the shorter way round."""
        return _directions(np.exp(1j * (after - before))) if self.is_circular else after - before

    def slope(self, setting: Setting, name: str, spread: float) -> np.ndarray:
        """Σ wᵢ ∂E[yᵢ]/∂x for the column `name`, by central differences."""
        table = self.population.table
        x = np.broadcast_to(as_numbers(setting.get(name, table.get(name)), name), len(table))
        # Near zero the step shrinks, so that log(x) stays defined and nearly straight across it.
        step = np.clip(1e-3 * np.abs(x), LEAST_STEP * spread, STEP * spread)
        step = np.maximum(np.where(x == 0, STEP * spread, step), 16 * np.spacing(np.abs(x)))
        above, below = x + step, x - step
        weights = self.population.weights / (above - below)
        try:
            totals = [self._total({**setting, name: end}, weights) for end in (above, below)]
        except DataError as error:
            raise DataError(
                f"The model has no slope at some values of {name}, as sqrt({name}) has none at 0. "
                f"Give two values to compare, as in {values_option(1, 2)}."
            ) from error
        change = totals[0] - totals[1]
        if self.is_circular:  # the slope of arg z is Im(z′/z)
            return (change / self._total(setting, self.population.weights)).imag
        return change

    def _total(self, setting: Setting, weights: np.ndarray) -> np.ndarray:
        rows = self.predictor.new_rows(
            with_setting(self.population.table, setting), self.group_effects
        )
        # One seed for every setting, so that a comparison is made within the same new groups.
        values = self.predictor.values_for(rows, np.random.default_rng(self.seed))
        self.drew_groups |= any(v.shape != self.predictor.draws[k].shape for k, v in values.items())
        if self.trials is not None:
            weights = weights * setting[self.trials]
        if self.predictor.family.is_linear_gaussian:
            return self._linear_sum(rows, weights, values)
        return self._weighted_sum(rows, weights, values)

    def _linear_sum(self, rows: PredictedRows, weights: np.ndarray, values: Values) -> np.ndarray:
        """Where the response is linear in the coefficients, their columns are summed first."""
        (linear,), subsets = rows.predictors, self.population.subsets
        by_subset = csr_array((weights, (subsets, np.arange(len(subsets)))))
        total = np.tile(by_subset @ rows.given.offset, (len(next(iter(values.values()))), 1))
        if linear.terms:
            total += values["beta"] @ (by_subset @ linear.X).T
        for factor in linear.factors:
            effects = values[f"{factor.name}_effect"]
            for term, column in enumerate(factor.Z.T):
                shape = total.shape[1], effects.shape[1]
                by_level = csr_array((weights * column, (subsets, factor.codes)), shape)
                total += effects[:, :, term] @ by_level.T
        return total[..., None]

    def _weighted_sum(self, rows: PredictedRows, weights: np.ndarray, values: Values) -> np.ndarray:
        subsets, width = self.population.subsets, len(self.predictor.categories or [None])

        def at_points(points: slice) -> Values:
            some = {name: value[points] for name, value in values.items()}
            count = points.stop - points.start
            shape = count, len(self.population.labels), width
            total = np.zeros(shape, complex if self.is_circular else float)
            size = max(BLOCK_VALUES // count, 1)
            for part in (slice(start, start + size) for start in range(0, len(subsets), size)):
                expected = self.predictor.expected(rows, some, part).reshape(count, -1, width)
                if self.is_circular:
                    expected = np.exp(1j * expected)
                own = subsets[part]
                if own[0] == own[-1]:
                    total[:, own[0]] += weights[part] @ expected
                else:
                    starts = np.flatnonzero(np.diff(own, prepend=-1))
                    weighted = expected * weights[part, None]
                    total[:, own[starts]] += np.add.reduceat(weighted, starts, axis=1)
            return {"total": total}

        count = len(next(iter(values.values())))
        return in_chunks(at_points, count, min(len(subsets), BLOCK_WIDTH), threads=None)["total"]


def _directions(vectors: np.ndarray) -> np.ndarray:
    """Their angles, with no break of a whole turn among the points on the first axis."""
    centre = vectors.sum(axis=0)
    return np.angle(centre) + np.angle(vectors * centre.conj())


def with_setting(table: pd.DataFrame, setting: Setting) -> pd.DataFrame:
    """A copy of the table with some columns changed, or added."""
    changed = table.copy(deep=False)
    for name, value in setting.items():
        changed[name] = value
    return changed
