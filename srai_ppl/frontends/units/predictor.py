"""Prediction for the templates of units, from a fit's DataTree alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_column, as_labels
from srai_ppl.densities.base import Values
from srai_ppl.densities.conjugate.unit import PARAMETERS
from srai_ppl.densities.hierarchy.whole import MARGINALS
from srai_ppl.densities.units import Units
from srai_ppl.errors import DataError
from srai_ppl.frontends.base import Prediction
from srai_ppl.frontends.units.data import SIZED_BY, find_unit, new_sizes, read_sizes, unit_position
from srai_ppl.frontends.units.experiment import Experiment
from srai_ppl.results.draws import flat_draws, has_marginal_likelihood

KEYWORDS = ("groups", "trials", "exposure", "sigma")


class UnitPredictor:
    """`declaration` is the template's own; `fit` may have been loaded from a file."""

    def __init__(self, declaration: dict[str, Any], fit: Any) -> None:
        self.declaration, self.family = declaration, declaration["family"]
        self.is_hierarchy = declaration["template"] != "Conjugate"
        self.name = "theta" if self.is_hierarchy else PARAMETERS[self.family]
        self.draws, self.units = flat_draws(fit), self._units_of(fit)
        self.is_marginal = has_marginal_likelihood(fit)

    def _units_of(self, fit: Any) -> Units:
        posterior, y = fit["posterior"], fit["observed_data"]["y"]
        constants = fit["constant_data"].data_vars if "constant_data" in fit.children else {}
        known = {name: np.asarray(constants[name], float) for name in KEYWORDS if name in constants}
        if "sigma" in self.declaration.get("hyperparameters", ()):
            known["sigma"] = np.full(len(y), self.declaration["hyperparameters"]["sigma"])
        labels = {
            dim: posterior[dim].values.tolist() if dim in posterior.dims else None
            for dim in ("unit", "category")
        }
        if "unit_index" in constants:
            codes = np.asarray(constants["unit_index"])
        else:
            codes = np.arange(len(y)) * (y.dims[0] == "unit")
        return Units(
            self.family,
            np.asarray(y, float),
            codes,
            labels["unit"],
            **known,
            categories=labels["category"],
            row_dim=y.dims[0],
        )

    def predict(self, rng: np.random.Generator, data: Mapping[str, Any] | None) -> Prediction:
        """Draws of y for the fitted rows, or of y, y_mean and any theta for new ones."""
        units = self.units if data is None else self._new_rows(data)
        parameter, sigma = self.draws[self.name], self.draws.get("sigma")
        check_limit("stored_values", len(parameter) * units.y.size)
        if data is None and self.is_marginal and self.declaration.get("pooled_at") is None:
            parameter = self._given_other_rows(rng)
            units = replace(units, codes=np.arange(len(units.y)))
        if data is not None and units.levels is not None:
            positions = find_unit(self.units.levels or [], units.levels)
            parameter = parameter[:, positions]
            sigma = sigma[:, positions] if sigma is not None and sigma.ndim > 1 else sigma
            if (new := positions < 0).any():
                parameter[:, new] = self._from_population(rng, int(new.sum()))
        values = {"y": units.draw(rng, parameter, sigma)}
        if data is not None:
            values["y_mean"] = units.expectation(parameter)
            values |= {"theta": parameter} if self.is_hierarchy else {}
        layout = units.layout({"theta": ("unit",)})
        dims = {**layout.dims, "y_mean": layout.dims["y"]}
        return values, dims, dict(layout.coords), {} if data is None else dict(layout.constants)

    def _new_rows(self, data: Mapping[str, Any]) -> Units:
        if unknown := [key for key in data if key not in (*KEYWORDS, "y")]:
            own = [None if self.units.levels is None else "groups", SIZED_BY.get(self.family)]
            listed = " and ".join(filter(None, own)) or "nothing"
            raise DataError(f"data has the key {unknown[0]!r}, but new rows take {listed}.")
        given = {key: data[key] for key in KEYWORDS if data.get(key) is not None}
        rows = max((len(as_column(values, key)) for key, values in given.items()), default=1)
        codes, levels = self._new_units(given.pop("groups", None), rows)
        usual = self.declaration["usual_size"]
        sizes = new_sizes(self.family, given, usual, known="sigma" not in self.draws)
        return replace(
            self.units,
            y=np.zeros((len(codes), *self.units.y.shape[1:])),
            codes=codes,
            levels=levels,
            row_dim="obs",
            **read_sizes(self.family, sizes, len(codes)),
        )

    def _new_units(self, groups: Any, rows: int) -> tuple[np.ndarray, list[Any] | None]:
        """Each new row's unit, and those units in the order in which they first appear."""
        known = self.units.levels
        if groups is None and known is None:
            return np.zeros(rows, dtype=np.int64), None
        if groups is None and self.is_hierarchy:
            taken = {str(level) for level in known or ()}
            names = [f"new {k}" for k in range(1, rows + len(taken) + 1) if f"new {k}" not in taken]
            return np.arange(rows), names[:rows]
        if groups is None:
            raise DataError("This model has groups, so new rows need groups too.")
        codes, labels = as_labels(groups, "groups")
        if len(codes) not in (1, rows):
            raise DataError(f"groups has {len(codes)} labels for {rows} rows. Give one per row.")
        if not self.is_hierarchy:  # without a population, an unseen unit has no distribution
            for label in labels:
                unit_position(known, label)
        order = np.argsort(np.unique(codes, return_index=True)[1])
        return np.resize(np.argsort(order)[codes], rows), [labels[code] for code in order]

    def _from_population(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.declaration.get("pooled_at") is not None:
            return np.full((len(self.draws["theta"]), count), self.declaration["pooled_at"])
        return self._draw_theta(rng, MARGINALS[self.family].population(self._values), count)

    def _given_other_rows(self, rng: np.random.Generator) -> np.ndarray:
        """A theta for each row that has not seen that row, as in the marginal likelihood."""
        # An estimated sigma is among the values, so it must not weigh the rows as well.
        units = replace(self.units, sigma=None) if "sigma" in self._values else self.units
        parameters = MARGINALS[self.family](units, None).left_out(self._values)
        return self._draw_theta(rng, parameters, len(units.y))

    @property
    def _values(self) -> Values:
        """The draws, with the hyperparameters that empirical Bayes has fixed."""
        fixed = self.declaration.get("hyperparameters", {})
        return self.draws | {name: np.array([value]) for name, value in fixed.items()}

    def _draw_theta(
        self, rng: np.random.Generator, parameters: tuple[np.ndarray, ...], count: int
    ) -> np.ndarray:
        shape = len(self.draws["theta"]), count
        columns = (np.broadcast_to(column, shape) for column in parameters)
        return MARGINALS[self.family].draw_theta(rng, *columns)

    def experiment(self, fit: Any, n: float, of: Any = None) -> Experiment:
        """n more observations of the unit `of`, of each unit in a list, or by default of all.

        An observation is one trial, one unit of exposure, one wait or one measurement.
        """
        draws, units = flat_draws(fit), self.units
        chosen = list(range(units.count))
        if of is not None:
            labels = of if isinstance(of, list | tuple | np.ndarray) else [of]
            chosen = list(dict.fromkeys(map(self._position, labels)))
        parameter = draws[self.name] if units.levels is not None else draws[self.name][:, None]
        sigma = draws.get("sigma")
        if sigma is not None:
            sigma = sigma[:, chosen] if sigma.ndim > 1 else sigma[:, None]
        elif units.sigma is not None:  # that of a row of the unit's average precision
            sigma = np.sqrt(units.sizes / units.normal.weights)[None, chosen]
        return Experiment(self.family, n, parameter[:, chosen], sigma, "sigma" in draws)

    def _position(self, label: Any) -> int:
        """Of a unit, by its own label or by its variable's, such as `p[b]`."""
        names = self.units.labels(self.name)
        return names.index(label) if label in names else unit_position(self.units.levels, label)
