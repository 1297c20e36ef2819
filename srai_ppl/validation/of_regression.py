"""The rows of a regression's fit, scored from the fit alone."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from srai_ppl.data.columns import Columns
from srai_ppl.data.expressions import Evaluator, label_of
from srai_ppl.data.layout import match_columns
from srai_ppl.data.syntax import Name, names_in
from srai_ppl.densities.base import Values
from srai_ppl.errors import DataError
from srai_ppl.frontends.regression import Regression
from srai_ppl.frontends.regression.columns import kept_columns
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.frontends.restored import fitted_response, role_columns
from srai_ppl.model.families.extra_zeros import ExtraZeros
from srai_ppl.model.families.partly_observed import is_censored, with_bounds
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.predictors import stacked
from srai_ppl.model.rows import FLOOR
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.new_groups import NewGroups, OwnLevels
from srai_ppl.validation.scorer import Response, Scorer, Scores

STEP = 1e-6  # of the differences that give a transform's slope, relative to the response


class RegressionScorer(Scorer):
    def __init__(self, fit: xr.DataTree, predictor: RegressionPredictor, model: Any) -> None:
        super().__init__(fit, model)
        self.predictor, self.family, plain = predictor, predictor.family, predictor.plain_family
        rows, known = predictor.fitted_rows(), role_columns(fit)
        predictor.values_for(rows, np.random.default_rng(0))  # which refuses a partial posterior
        y = fitted_response(fit, predictor.recipe)
        given = with_bounds(plain, rows.given._replace(y=y), known)
        self.rows, censored = replace(rows, given=given), is_censored(given)
        is_probability = censored | plain.is_discrete
        if isinstance(plain, ExtraZeros):
            is_probability |= y == 0
        self.response = Response(
            label_of(predictor.formulas[0].left if y.ndim > 1 else predictor.formulas[0].response),
            y,
            known.get("frequency_weights", np.ones(len(y))),
            is_probability,
            given.trials if "trials" in known or plain.response == "binary" else None,
            predictor.categories,
            given.bounds[:, :FLOOR] if censored.any() else None,
        )
        self.groupings = [factor for factor in rows.factors if not factor.shares_sd]
        self._totals = [np.bincount(f.codes, self.response.weights) for f in self.groupings]

    def log_likelihood(self, values: Values, rows: np.ndarray) -> np.ndarray:
        return self.family.log_likelihood(*self._arguments(values, rows))

    def replicate(self, rng: np.random.Generator, values: Values, rows: np.ndarray) -> np.ndarray:
        return self.family.draw(rng, *self._arguments(values, rows))

    def expected(self, values: Values, rows: np.ndarray) -> np.ndarray:
        """E[y] of a response without levels, shaped (m, rows)."""
        return self.family.mean(*self._arguments(values, rows))

    def _arguments(self, values: Values, rows: Any) -> tuple[Any, ...]:
        return *self.rows.at(self.family, values, rows), self.family.stacked_extras(values)

    def left_out(self, folds: Folds) -> Scores:
        """Folds go together if they lose levels of the same factors: each factor adds an axis."""
        kinds = np.zeros(len(folds), int)
        for bit, own in enumerate(self._own(folds).values()):
            kinds[own.folds] |= 1 << bit
        parts = []
        for kind in np.unique(kinds):
            chosen = np.flatnonzero(kinds == kind)
            scorer = self._in_new_groups if kind else super().left_out
            parts.append((chosen, scorer(folds.take(chosen))))

        def scores(values: Values) -> np.ndarray:
            found = np.empty((len(next(iter(values.values()))), len(folds)))
            for chosen, part in parts:
                found[:, chosen] = part(values)
            return found

        return parts[0][1] if len(parts) == 1 else scores

    def width(self, folds: Folds) -> int:
        own = self._own(folds)
        size = sum(own[f.name].most * f.Z.shape[1] for f in self.groupings if f.name in own)
        return self.family.predictors * (len(folds.rows) + len(folds) * size**2)

    def _own(self, folds: Folds) -> dict[str, OwnLevels]:
        """By factor, the levels that leave with the folds."""
        pairs = zip(self.groupings, self._totals, strict=True)
        found = {f.name: OwnLevels.of(f.codes[folds.rows], totals, folds) for f, totals in pairs}
        return {name: own for name, own in found.items() if own.most}

    def _in_new_groups(self, folds: Folds) -> Scores:
        predictors = [each.take(folds.rows) for each in self.rows.predictors]
        factors, rows, own = (
            predictors[0].factors,
            self.rows.given.take(folds.rows),
            self._own(folds),
        )
        if isinstance(self.family, Stacked):
            _, rows, factors = stacked(self.family, predictors, rows)
        pairs = [(factor, own[factor.name]) for factor in factors if factor.name in own]
        groups = NewGroups(self.family, rows, pairs, folds)
        return lambda values: groups.log_likelihood(values, self._arguments(values, folds.rows)[0])

    def without(self, fold: Folds) -> Regression:
        return self.model._with_frequencies(fold.remaining(self.response.weights))

    def column(self, name: str) -> Any:
        if self._model is not None:
            table = match_columns(self._model.data, [name]).rename(columns=str)
            if name in table:
                return table[name].iloc[self._model.design.rows]
        by_factor = {f.name: pd.Index(f.levels)[f.codes] for f in self.groupings}
        return (by_factor | kept_columns(self.fit, [name])).get(name)

    def on_original_scale(self) -> tuple[Response, np.ndarray]:
        """p(y) = p(f(y)) |f′(y)|, if f is smooth and one to one. A probability needs no factor."""
        node, response = self.predictor.formulas[0].response, self.response
        names = list(dict.fromkeys(names_in(node)))
        columns = kept_columns(self.fit, names)
        is_plain = isinstance(node, Name) or self.predictor.recipe.response_kind != "numeric"
        if is_plain or not names or len(columns) < len(names):
            return super().on_original_scale()
        name = min(names, key=lambda name: name in self.predictor.predictor_columns)
        if columns[name].dtype.kind not in "iuf":
            return super().on_original_scale()

        def transformed(y: np.ndarray) -> np.ndarray:
            table = Columns(pd.DataFrame(columns | {name: y}), names, drop=False, predicting=True)
            return Evaluator(table, self.predictor.recipe.learnt, False).numbers(node)

        y = columns[name].astype(float)
        size, spread = np.abs(y), y.std() or 1.0
        step = np.maximum(STEP * np.where((size > 0) & (size < spread), size, spread), 1e-10 * size)
        try:
            slope = (transformed(y + step) - transformed(y - step)) / ((y + step) - (y - step))
        except DataError:  # some y is at the end of f's domain, as 0 is of a square root's
            return super().on_original_scale()
        if not ((slope > 0).all() or (slope < 0).all()):
            return super().on_original_scale()
        log_jacobian = np.where(response.is_probability, 0, np.log(np.abs(slope)))
        return replace(response, name=name, y=y), log_jacobian
