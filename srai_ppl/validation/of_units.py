"""The rows of a `Conjugate`, `Hierarchical` or `EmpiricalBayes` fit, scored from the fit alone."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.densities.base import Values
from srai_ppl.densities.hierarchy.plug_in import best_population
from srai_ppl.densities.hierarchy.whole import MARGINALS
from srai_ppl.densities.units import Units
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.units.predictor import UnitPredictor
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model_evidence.estimators import Effort, estimate
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.scorer import Response, Scorer, Scores

SIZES = ("trials", "exposure", "sigma")


class UnitScorer(Scorer):
    """What the three share."""

    def __init__(self, fit: xr.DataTree, predictor: UnitPredictor, model: Any) -> None:
        super().__init__(fit, model)
        self.units, self.name = predictor.units, predictor.name
        units, count = self.units, len(self.units.y)
        is_probability = np.full(count, fit["observed_data"]["y"].dtype.kind in "iu")
        self.response = Response(
            "y", units.y, np.ones(count), is_probability, units.trials, units.categories
        )

    def log_likelihood(self, values: Values, rows: np.ndarray) -> np.ndarray:
        return _rows_of(self.units, rows).log_likelihood(values[self.name], values.get("sigma"))

    def replicate(self, rng: np.random.Generator, values: Values, rows: np.ndarray) -> np.ndarray:
        return _rows_of(self.units, rows).draw(rng, values[self.name], values.get("sigma"))

    def column(self, name: str) -> Any:
        if name not in ("unit", "groups") or self.units.levels is None:
            return None
        return pd.Index(self.units.levels)[self.units.codes]

    def without(self, fold: Folds) -> Any:
        units, kept = self._others(self.model.units, fold)
        other = self.model._same_data(type(self.model))
        other._adopt(units, self.model._sized)
        return other._state({name: self._of_units(name, kept) for name in self.model.priors})

    def _of_units(self, name: str, kept: np.ndarray) -> Prior:
        """A variable's prior, without the values that it has for units that have left."""
        prior, axes = self.model.priors[name], max(len(self.model.layout.dims[name]), 1)
        by_unit = {key: v[kept] for key, v in prior.parameters.items() if np.ndim(v) == axes}
        if self.units.levels is None or not by_unit:
            return prior
        return Prior(prior.name, on=prior.on, **{**prior.parameters, **by_unit})

    def _others(self, units: Units, fold: Folds) -> tuple[Units, np.ndarray]:
        """The rows outside the fold, and which units they are in."""
        rest = _rows_of(units, np.flatnonzero(fold.remaining(self.response.weights)))
        if not len(rest.y):
            raise NotApplicable("no row would be left")
        return _without_empty_units(rest)


class ConjugateScorer(UnitScorer):
    highest_k = 0.2  # a refit takes no draws

    def closed_form(self, fold: Folds, rng: np.random.Generator) -> float:
        """p(fold | rest) = p(all) / p(rest), and each is exact or an integral over two axes."""
        density, effort = self.model.density, Effort(rng)
        sizes = np.bincount(self.units.codes, fold.remaining(self.response.weights))
        if density.improper and not sizes.all():
            raise NotApplicable("a unit with an improper prior would have no rows left")
        whole = estimate(density, "auto", effort).log_value
        if not sizes.any():
            return whole
        return whole - estimate(self.without(fold).density, "auto", effort).log_value


class HierarchyScorer(UnitScorer):
    """Each theta is integrated out, given the rows of its unit that stay."""

    def left_out(self, folds: Folds) -> Scores:
        return partial(self._integrated, folds)

    def _integrated(self, folds: Folds, values: Values) -> np.ndarray:
        """A fold's rows in one unit merge into one cell, and so do the rows of no fold."""
        units = replace(self.units, sigma=None) if "sigma" in values else self.units
        fold = np.full(len(units.y), len(folds))
        fold[folds.rows] = folds.codes
        near = np.flatnonzero(np.isin(units.codes, units.codes[folds.rows]))
        keys, cell = np.unique(fold[near] * units.count + units.codes[near], return_inverse=True)
        cells = _merged(_rows_of(units, near), cell, keys % units.count)
        marginal = MARGINALS[units.family](_without_empty_units(cells)[0], None)
        # The rows' likelihood differs from their cell's by a term in which theta plays no part.
        theta, sigma = self.draws["theta"][:1], values.get("sigma")
        by_cell = marginal.log_predictive(values) - cells.log_likelihood(theta, sigma)
        starts = np.searchsorted(keys // units.count, np.arange(len(folds) + 1))
        by_fold = np.add.reduceat(by_cell[:, : starts[-1]], starts[:-1], axis=1)
        return by_fold + folds.total(_rows_of(units, folds.rows).log_likelihood(theta, sigma))


class PlugInScorer(HierarchyScorer):
    """Its prior was fitted to all the rows, so it is fitted again without each fold."""

    refits_every_fold = True

    def closed_form(self, fold: Folds, rng: np.random.Generator) -> float:
        population = best_population(self._others(self.model.units, fold)[0])
        values = {name: np.array([value]) for name, value in population.hyperparameters.items()}
        if population.pooled_at is None:
            return float(self._integrated(fold, values)[0, 0])
        rows = _rows_of(self.model.units, fold.rows)
        theta = np.array([population.pooled_at])
        return float(rows.log_likelihood(theta, values.get("sigma")).sum())


def _rows_of(units: Units, rows: np.ndarray) -> Units:
    sizes = {name: size[rows] for name in SIZES if (size := getattr(units, name)) is not None}
    return replace(units, y=units.y[rows], codes=units.codes[rows], row_dim="obs", **sizes)


def _without_empty_units(units: Units) -> tuple[Units, np.ndarray]:
    kept, codes = np.unique(units.codes, return_inverse=True)
    levels = units.levels and [units.levels[k] for k in kept]
    return replace(units, codes=codes, levels=levels), kept


def _merged(units: Units, cell: np.ndarray, codes: np.ndarray) -> Units:
    """A row for each cell, which says as much about theta as the cell's rows do."""
    if units.trials is None and units.exposure is None:
        weights = np.bincount(cell, units.row_weights)
        means = np.bincount(cell, units.row_weights * units.y) / weights
        return replace(units, y=means, codes=codes, sigma=weights**-0.5)
    sizes = {name: size for name in SIZES if (size := getattr(units, name)) is not None}
    totals: dict[str, Any] = {name: np.bincount(cell, size) for name, size in sizes.items()}
    return replace(units, y=np.bincount(cell, units.y), codes=codes, **totals)
