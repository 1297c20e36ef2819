"""Prediction for a regression, from a fit's DataTree alone."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from srai_ppl.alerts import advice
from srai_ppl.data.columns import require_columns
from srai_ppl.data.design import Recipe
from srai_ppl.data.factors import Factor
from srai_ppl.data.formula import read_formula
from srai_ppl.data.layout import match_columns
from srai_ppl.data.limits import check_limit
from srai_ppl.data.response import ORDERED
from srai_ppl.data.syntax import names_in
from srai_ppl.data.values import Table, as_frame, require
from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.densities.linear.natural import has_one_row_a_level
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.frontends.base import Prediction
from srai_ppl.frontends.regression.censoring import declared_family
from srai_ppl.frontends.regression.columns import kept_columns
from srai_ppl.frontends.regression.experiment import RowExperiment
from srai_ppl.frontends.regression.formulas import (
    FIRST,
    for_categories,
    on_common_rows,
    predictors_of,
    with_levels,
)
from srai_ppl.frontends.regression.rows import ROLES, precision_of, read_rows
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.distributional import Distributional
from srai_ppl.model.families.partly_observed import with_bounds
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.predictors import Predictor, all_coefficients, stacked
from srai_ppl.model.rows import Rows
from srai_ppl.model.specification import linear_predictor
from srai_ppl.results.draws import SAMPLE_DIMS, flat_draws, has_marginal_likelihood

GROUP_EFFECTS = ("fitted", "zero", "new")
_ANY_GROUP = 0.5  # a label that any grouping can read, for rows whose own group doesn't matter

type GroupEffects = Literal["fitted", "zero", "new"]


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Rows to predict. A code beyond the fitted levels stands for a new group."""

    predictors: tuple[Predictor, ...]
    given: Rows  # without a response
    labels: np.ndarray
    constants: Values

    @property
    def factors(self) -> list[Factor]:
        return [factor for each in self.predictors for factor in each.factors]

    def at(self, family: Family, values: Values, part: slice) -> tuple[np.ndarray, Rows]:
        """The `eta` and the `rows` that the family's methods take, for some of the rows."""
        predictors, rows = [each.take(part) for each in self.predictors], self.given.take(part)
        X, factors = predictors[0].X, predictors[0].factors
        if isinstance(family, Stacked):
            X, rows, factors = stacked(family, predictors, rows)
            values = values | {"beta": all_coefficients(predictors, values)}
        return linear_predictor(X, factors, rows.offset, values), rows


class RegressionPredictor:
    """`declaration` is the template's own; `fit` may have been loaded from a file."""

    def __init__(self, declaration: dict[str, Any], fit: Any) -> None:
        self.recipe = Recipe.from_json(declaration["recipe"])
        self.parameters = declaration.get("parameters", {})  # those that have a formula
        self.recipes = {FIRST: self.recipe}
        self.recipes |= {k: Recipe.from_json(own["recipe"]) for k, own in self.parameters.items()}
        self.formulas = [read_formula(each.formula, each.dot) for each in self.recipes.values()]
        family = declared_family(declaration)
        self.plain_family = self.family = with_levels(family, self.recipe.response_levels)
        if self.parameters:
            self.family = Distributional(family.link, family, tuple(self.parameters))
        self.columns = {k: name for k, name in declaration["columns"].items() if k in ROLES}
        self.fit, self.draws = fit, flat_draws(fit)

    @property
    def predictor_columns(self) -> list[str]:
        """The columns that the formulas' right sides use."""
        names = (name for each in self.formulas for name in each.columns(with_response=False))
        return list(dict.fromkeys(names))

    @property
    def grouping_columns(self) -> list[str]:
        """Those that only say which group a row is in."""
        others = set(self.columns.values())
        for formula in self.formulas:
            ungrouped = replace(formula, terms=formula.all_terms, groups=[])
            others.update(ungrouped.columns(with_response=False))
        groupings = [group.grouping for each in self.formulas for group in each.groups]
        names = (name for grouping in groupings for node in grouping for name in names_in(node))
        return [name for name in dict.fromkeys(names) if name not in others]

    @property
    def categories(self) -> list[Any] | None:
        """The response's levels, if it is expected as the probability of each."""
        return None if self.family.response == "binary" else self.recipe.response_levels

    def expected(self, rows: PredictedRows, values: Values, part: slice) -> np.ndarray:
        """The expected response of some rows, which `predict`, `means` and `effects` all use.

        It is E[y], shaped (draws, rows), or the probabilities of any `categories`, shaped
        (draws, rows, categories).
        """
        return self._expected(
            *rows.at(self.family, values, part), self.family.stacked_extras(values)
        )

    def _expected(self, eta: np.ndarray, given: Rows, extra: np.ndarray) -> np.ndarray:
        if self.categories:
            return self.family.probabilities(eta, extra)
        return self.family.mean(eta, given, extra)

    def modelled(self, eta: np.ndarray) -> Values:
        """Each row's own value of the parameters that have a formula."""
        if not isinstance(self.family, Distributional):
            return {}
        pairs = zip(self.family.varying, self.family.blocks(eta)[1:], strict=True)
        return {each.name: each.transform.constrain(block) for each, block in pairs}

    def predict(
        self, rng: np.random.Generator, data: Table | None, group_effects: GroupEffects = "fitted"
    ) -> Prediction:
        """Draws of y and its expectation, for the fitted rows or for new ones."""
        if data is None:
            rows = self._regrouped(self.fitted_rows(), group_effects)
        else:
            rows = self.new_rows(data, group_effects)
        draws, count = len(next(iter(self.draws.values()))), len(rows.labels)
        levels, codes = self.categories, self.recipe.response_codes
        check_limit("stored_values", draws * count * (1 if data is None else 2 + len(levels or ())))
        values, extra = self.values_for(rows, rng), self.family.stacked_extras(self.draws)

        is_unordered = bool(levels) and self.recipe.response_kind not in ORDERED

        def outcomes(part: slice) -> Values:
            eta, given = rows.at(self.family, values, part)
            y = self.family.draw(rng, eta, given, extra)
            expected = self._expected(eta, given, extra)
            if is_unordered:
                found = {"y": y if codes is None else codes[y]}
                found["y_mean"] = expected * rows.given.trials[part, None]
                return found if data is None else found | {"y_probability": expected}
            if not levels or codes is None:
                return {"y": y, "y_mean": expected} | ({} if data is None else self.modelled(eta))
            if data is None:
                return {"y": codes[y], "y_mean": expected @ codes}
            scores = codes if isinstance(levels[0], str) else np.array(levels)
            return {"y": scores[y], "y_mean": expected @ scores, "y_probability": expected}

        found = in_chunks(outcomes, count, draws, axis=1)
        dims: dict[str, tuple[str, ...]] = dict.fromkeys([*found, *rows.constants], ("obs",))
        dims |= {"X": ("obs", "term"), "y_probability": ("obs", "category")}
        coords = {"obs": rows.labels, "term": self._labels("term"), "category": levels}
        if is_unordered:
            by_level = ("obs", "y_category" if data is None else "category")  # as in observed_data
            dims |= {name: by_level for name in ("y", "y_mean") if found[name].ndim > 2}
            coords["y_category"] = levels
        return found, dims, coords, rows.constants

    def experiment(self, fit: Any, n: int, of: Any = None) -> RowExperiment:
        """n more observations of each row of the table `of`."""
        if of is None:
            raise ModelError(
                "More data for a regression need their predictors. Pass of=, a table whose rows "
                "are each observed n times."
            )
        rows = self.new_rows(of)
        check_limit("stored_values", len(next(iter(self.draws.values()))) * len(rows.labels))
        # A new group's effect is one more unknown, so each draw keeps one value of it.
        values = self.values_for(rows, np.random.default_rng(0))
        eta, given = rows.at(self.family, values, slice(None))
        return RowExperiment(self.family, n, eta, given, self.family.stacked_extras(self.draws))

    def numeric_predictors(self, data: Table | None) -> Values:
        """The user's own columns of numbers, in the fitted rows or in new ones, to plot against."""
        grouping = self.grouping_columns
        names = [name for name in self.predictor_columns if name not in grouping]
        if data is None:
            columns = kept_columns(self.fit, names)
        else:
            table = match_columns(as_frame(data), names).rename(columns=str)
            columns = {name: table[name] for name in names}
        return {name: np.asarray(v) for name, v in columns.items() if v.dtype.kind in "iuf"}

    def _labels(self, dim: str) -> list[Any]:
        posterior = self.fit["posterior"]
        return posterior[dim].values.tolist() if dim in posterior.dims else []

    def _group_dimension(self, name: str) -> str:
        if f"{name}_effect" not in self.draws:
            raise _incomplete(f"{name}_effect")
        dims = self.fit["posterior"][f"{name}_effect"].dims
        return next((dim for dim in dims if dim not in SAMPLE_DIMS), name)

    def _groups(self, name: str) -> list[Any]:
        return self._labels(self._group_dimension(name))

    def _fitted_factor(self, name: str, codes: np.ndarray, Z: np.ndarray) -> Factor:
        is_smooth = f"{name}_sd" in self.draws and self.draws[f"{name}_sd"].ndim == 1
        return Factor(name, codes, self._groups(name), [], Z, shares_sd=is_smooth)

    def fitted_rows(self) -> PredictedRows:
        if "observed_data" not in self.fit.children or (
            "constant_data" not in self.fit.children
            and set(self.draws) != set(self.family.parameter_names)
        ):
            raise DataError("This fit no longer holds its rows. Pass the rows to predict as data=.")
        labels = self.fit["observed_data"]["obs"].values
        constants = self.fit["constant_data"] if "constant_data" in self.fit.children else {}
        known = {str(name): variable.values for name, variable in constants.items()}
        factors = tuple(
            self._fitted_factor(name, known[f"{name}_index"], known[f"{name}_design"])
            for name in (key.removesuffix("_index") for key in known if key.endswith("_index"))
        )
        ones = np.ones(len(labels))
        if has_marginal_likelihood(self.fit):  # it averages over these effects, and so must y
            frequencies = known.get("frequency_weights", ones)
            factors = tuple(
                replace(f, codes=f.codes + len(f.levels), levels=2 * f.levels)
                if has_one_row_a_level(f, frequencies)
                else f
                for f in factors
            )
        offset = known.get("offset", 0) + np.log(known.get("exposure", ones))
        trials, precision = known.get("trials", ones), precision_of(self.plain_family, known, ones)
        given = Rows.of(np.empty(0), len(ones), trials=trials, precision=precision, offset=offset)
        given = with_bounds(self.plain_family, given, known)
        owners = {f"{k}_{name}": k for k, own in self.parameters.items() for name in own["factors"]}
        predictors = []
        for name, formula in zip(self.recipes, self.formulas, strict=True):
            prefix = name and f"{name}_"
            X = (
                known[f"{prefix}X"]
                if formula.terms and f"{prefix}X" in known
                else ones[:, None][:, :0]
            )
            own = tuple(f for f in factors if owners.get(f.name, FIRST) == name)
            if name != FIRST:
                offset = known[f"{prefix}offset"] if formula.offsets else np.zeros(len(ones))
            predictors.append(for_categories(self.family, Predictor(name, X, [], own, offset)))
        return PredictedRows(tuple(predictors), given, labels, {})

    def new_rows(self, data: Table, group_effects: GroupEffects = "fitted") -> PredictedRows:
        """A table's rows. With no column for a grouping, they are all in one `"new"` group."""
        table, unlabelled = match_columns(as_frame(data), self.predictor_columns), []
        if group_effects == "fitted":
            self._require_groups(table)
        else:
            given = set() if group_effects == "zero" else set(map(str, table.columns))
            unlabelled = [name for name in self.grouping_columns if name not in given]
            table = _in_any_group(table, unlabelled)
        builders = {
            k: partial(each.apply, columns=self.columns) for k, each in self.recipes.items()
        }
        design = (designs := on_common_rows(builders, table))[FIRST]
        if (weights := design.columns.get("precision_weights")) is not None:
            name = self.columns["precision_weights"]
            require(weights > 0, weights, name, "must be positive", rows=design.rows)
        rows = read_rows(self.plain_family, design, self.columns)
        predictors = predictors_of(self.family, designs, rows)
        for each in predictors:
            if each.terms != self._labels(f"{each.prefix}term"):
                raise _incomplete(f"{each.prefix}beta for the terms {', '.join(each.terms)}")
            if each.terms and each.categories and list(each.categories) != self._labels("category"):
                raise _incomplete("beta for every category, in the fitted order")
        constants = ({"X": design.X} if design.terms else {}) | design.columns
        found = PredictedRows(predictors, rows, design.rows, constants)
        for f in () if unlabelled else found.factors:
            if not f.shares_sd:
                constants[self._group_dimension(f.name)] = np.array(f.levels)[f.codes]
        return self._regrouped(found, group_effects)

    def _require_groups(self, table: pd.DataFrame) -> None:
        try:
            require_columns(self.grouping_columns, list(map(str, table.columns)))
        except DataError as error:
            remedy = advice(
                "Rows need no group under group_effects='zero', for a typical one, or 'new', for "
                "one not yet seen.",
                "For a new group, give it a label that the fit has not seen.",
            )
            raise DataError(f"{error} {remedy}") from None

    def _regrouped(self, rows: PredictedRows, group_effects: GroupEffects) -> PredictedRows:
        """The rows without their groups (`"zero"`), or with a new one in place of each."""
        regrouped = (
            replace(each, factors=self._regrouped_factors(each.factors, group_effects))
            for each in rows.predictors
        )
        return replace(rows, predictors=tuple(regrouped))

    def _regrouped_factors(
        self, given: tuple[Factor, ...], group_effects: GroupEffects
    ) -> tuple[Factor, ...]:
        factors = []
        for factor in given:
            if group_effects == "fitted" or factor.shares_sd:
                factors.append(factor)
            elif group_effects == "new":
                fitted = self._groups(factor.name)
                present, codes = np.unique(factor.codes, return_inverse=True)
                levels = fitted + [factor.levels[code] for code in present]
                factors.append(replace(factor, codes=len(fitted) + codes, levels=levels))
        return tuple(factors)

    def values_for(self, rows: PredictedRows, rng: np.random.Generator) -> Values:
        """The draws, with an effect from the population for each new group."""
        values = dict(self.draws)
        needed = list(self.family.parameter_names)
        needed += [f"{each.prefix}beta" for each in rows.predictors if each.X.shape[1]]
        for f in rows.factors:
            needed += [f"{f.name}_effect", f"{f.name}_sd"]
            if f.is_correlated:
                needed.append(f"{f.name}_corr")
        if absent := [name for name in needed if name not in values]:
            raise _incomplete(str(absent[0]))
        learnt = [
            np.array(levels).astype(str).tolist()
            for recipe in self.recipes.values()
            for levels in recipe.learnt.levels.values()
        ]
        for factor in rows.factors:
            name, fitted = factor.name, self._groups(factor.name)
            if factor.shares_sd:
                if values[f"{name}_effect"].shape[1:] != (1, factor.Z.shape[1]):
                    raise _incomplete(f"every coefficient of {name}")
                continue
            if np.array(fitted).astype(str).tolist() not in learnt:
                raise _incomplete(f"every level of {name}, in the fitted order")
            if new := len(factor.levels) - len(fitted):
                own = Effects.read(values, name)
                z = rng.standard_normal((len(own.sds), new, own.sds.shape[1]))
                values[f"{name}_effect"] = np.hstack([own.effects, z @ own.covariance_roots.mT])
        return values


def _in_any_group(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The table with one label throughout each named column. A wholly empty row stays empty."""
    label = np.where(table.isna().all(axis=1) & (table.shape[1] > 0), np.nan, _ANY_GROUP)
    return table.rename(columns=str).assign(**dict.fromkeys(names, label))


def _incomplete(needed: str) -> DataError:
    return DataError(
        f"Prediction needs {needed} in the posterior. Select only chains and draws from a fit."
    )
