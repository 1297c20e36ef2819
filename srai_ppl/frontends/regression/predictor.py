"""Prediction for a regression, from a fit's DataTree alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from srai_ppl.data.design import Recipe
from srai_ppl.data.factors import Factor
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import require
from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.densities.linear.natural import has_one_row_a_level
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.frontends.base import Prediction
from srai_ppl.frontends.regression.experiment import RowExperiment
from srai_ppl.frontends.regression.rows import read_rows
from srai_ppl.model.families.registry import family_named
from srai_ppl.model.rows import Rows
from srai_ppl.model.specification import linear_predictor
from srai_ppl.results.draws import SAMPLE_DIMS, flat_draws, has_marginal_likelihood

ROLES = ("trials", "exposure", "precision_weights")  # those that shape one observation


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows to predict. A code beyond the fitted levels stands for a new group."""

    X: np.ndarray
    factors: tuple[Factor, ...]
    given: Rows  # without a response
    labels: np.ndarray
    constants: Values

    def predictor(self, values: Values, part: slice) -> np.ndarray:
        factors = tuple(replace(f, codes=f.codes[part], Z=f.Z[part]) for f in self.factors)
        return linear_predictor(self.X[part], factors, self.given.offset[part], values)


class RegressionPredictor:
    """`declaration` is the template's own; `fit` may have been loaded from a file."""

    def __init__(self, declaration: dict[str, Any], fit: Any) -> None:
        self.family = family_named(declaration["family"], declaration["link"])
        self.recipe = Recipe.from_json(declaration["recipe"])
        self.columns = {k: name for k, name in declaration["columns"].items() if k in ROLES}
        self.fit, self.draws = fit, flat_draws(fit)

    def predict(self, rng: np.random.Generator, data: Any) -> Prediction:
        """Draws of y for the fitted rows, or of y and y_mean for new ones."""
        rows = self._fitted_rows() if data is None else self._new_rows(data)
        draws, count = len(next(iter(self.draws.values()))), len(rows.labels)
        levels = self.recipe.response_levels if self.family.has_cutpoints else None
        codes = self.recipe.response_codes
        check_limit("stored_values", draws * count * (1 if data is None else 2 + len(levels or ())))
        values, extra = self._values_for(rows, rng), self.family.stacked_extras(self.draws)

        def outcomes(part: slice) -> Values:
            eta, given = rows.predictor(values, part), rows.given.take(part)
            y = self.family.draw(rng, eta, given, extra)
            if data is None:
                return {"y": y if codes is None else codes[y]}
            if levels and codes is not None:
                scores = codes if isinstance(levels[0], str) else np.array(levels)
                chances = self.family.probabilities(eta, extra)
                return {"y": scores[y], "y_mean": chances @ scores, "y_probability": chances}
            return {"y": y, "y_mean": self.family.mean(eta, given, extra)}

        found = in_chunks(outcomes, count, draws, axis=1)
        dims: dict[str, tuple[str, ...]] = dict.fromkeys([*found, *rows.constants], ("obs",))
        dims |= {"X": ("obs", "term"), "y_probability": ("obs", "category")}
        coords = {"obs": rows.labels, "term": self._labels("term"), "category": levels}
        return found, dims, coords, rows.constants

    def experiment(self, fit: Any, n: int, of: Any = None) -> RowExperiment:
        """n more observations of each row of the table `of`."""
        if of is None:
            raise ModelError(
                "More data for a regression need their predictors. Pass of=, a table whose rows "
                "are each observed n times."
            )
        rows = self._new_rows(of)
        check_limit("stored_values", len(next(iter(self.draws.values()))) * len(rows.labels))
        # A new group's effect is one more unknown, so each draw keeps one value of it.
        eta = rows.predictor(self._values_for(rows, np.random.default_rng(0)), slice(None))
        return RowExperiment(
            self.family, n, eta, rows.given, self.family.stacked_extras(self.draws)
        )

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

    def _fitted_rows(self) -> _Rows:
        if "observed_data" not in self.fit.children or (
            "constant_data" not in self.fit.children
            and set(self.draws) != set(self.family.parameter_names)
        ):
            raise DataError("This fit no longer holds its rows. Pass the rows to predict as data=.")
        labels = self.fit["observed_data"]["obs"].values
        constants = self.fit["constant_data"] if "constant_data" in self.fit.children else {}
        known = {str(name): variable.values for name, variable in constants.items()}
        factors = tuple(
            Factor(name, known[f"{name}_index"], self._groups(name), [], known[f"{name}_design"])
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
        trials, precision = known.get("trials", ones), known.get("precision_weights", ones)
        given = Rows.of(np.empty(0), len(ones), trials=trials, precision=precision, offset=offset)
        return _Rows(known.get("X", np.empty((len(labels), 0))), factors, given, labels, {})

    def _new_rows(self, data: Any) -> _Rows:
        design = self.recipe.apply(data, columns=self.columns)
        if design.terms != self._labels("term"):
            raise _incomplete(f"beta for the terms {', '.join(design.terms)}")
        if (weights := design.columns.get("precision_weights")) is not None:
            name = self.columns["precision_weights"]
            require(weights > 0, weights, name, "must be positive", rows=design.rows)
        rows = read_rows(self.family, design, self.columns)
        constants = ({"X": design.X} if design.terms else {}) | design.columns
        constants |= {
            self._group_dimension(f.name): np.array(f.levels)[f.codes] for f in design.factors
        }
        return _Rows(design.X, design.factors, rows, design.rows, constants)

    def _values_for(self, rows: _Rows, rng: np.random.Generator) -> Values:
        """The draws, with an effect from the population for each new group."""
        values = dict(self.draws)
        needed = list(self.family.parameter_names)
        if rows.X.shape[1]:
            needed.append("beta")
        for f in rows.factors:
            needed += [f"{f.name}_effect", f"{f.name}_sd"]
            if f.Z.shape[1] > 1:
                needed.append(f"{f.name}_corr")
        if absent := [name for name in needed if name not in values]:
            raise _incomplete(str(absent[0]))
        learnt = [
            np.array(levels).astype(str).tolist() for levels in self.recipe.learnt.levels.values()
        ]
        for factor in rows.factors:
            name, fitted = factor.name, self._groups(factor.name)
            if np.array(fitted).astype(str).tolist() not in learnt:
                raise _incomplete(f"every level of {name}, in the fitted order")
            if new := len(factor.levels) - len(fitted):
                own = Effects.read(values, name)
                z = rng.standard_normal((len(own.sds), new, own.sds.shape[1]))
                values[f"{name}_effect"] = np.hstack([own.effects, z @ own.covariance_roots.mT])
        return values


def _incomplete(needed: str) -> DataError:
    return DataError(
        f"Prediction needs {needed} in the posterior. Select only chains and draws from a fit."
    )
