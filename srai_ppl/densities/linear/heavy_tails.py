"""A heavy-tailed prior that the data contest, rewritten as a random effect with one level.

Such a posterior has a spike at the prior's centre and a hump at the estimate, and a sampler in one
never sees the other. But Student's t and Laplace's law are Normal(centre, λ²), mixed over λ. So the
coefficient becomes its centre plus an effect whose sd is λ, and the two modes lie on one log scale,
which is scanned like any other.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.model.priors.log_priors import KIND, SCALE, SHAPE, STUDENT
from srai_ppl.model.priors.prior import Prior

PINNED = 1e-4  # the width that the coefficient keeps, as a share of its prior's


class ScaleMixture:
    """The `model` and `cells` with such effects, and the way between their values and ours."""

    def __init__(self, coordinates: Coordinates) -> None:
        model, priors, chosen = (
            coordinates.model,
            coordinates.model.priors,
            np.flatnonzero(coordinates.contested),
        )
        self.coordinates, self.chosen, self.first = coordinates, chosen, int(model.has_cutpoints)
        self.names = [f"prior of {model.labels[k - self.first]}" for k in chosen]
        # Row i changes the quantity that chosen[i]'s prior is stated on, and no other.
        self.moves = solve_triangular(priors.mixing, np.eye(coordinates.width)[:, chosen]).T
        coefficients = list(priors.coefficients)
        for k in chosen:
            coefficients[k] = Prior(
                "Normal", mu=coordinates.locations[k], sigma=PINNED * coordinates.widths[k]
            )
        priors = replace(
            priors,
            coefficients=tuple(coefficients),
            sds=priors.sds + tuple((_mixing_law(coordinates.prior.rows[k]),) for k in chosen),
            lkj=priors.lkj + (1.0,) * len(chosen),
            centrings=priors.centrings + (np.eye(1),) * len(chosen),
        )
        X = np.column_stack([np.ones((len(model.X), self.first)), model.X])
        self.model = replace(model, factors=model.factors + self._factors(X), priors=priors)
        self.cells = replace(
            coordinates.cells,
            factors=coordinates.cells.factors + self._factors(coordinates.cells.X),
        )

    def _factors(self, X: np.ndarray) -> tuple[Factor, ...]:
        codes = np.zeros(len(X), np.int64)
        return tuple(
            Factor(name, codes, ["all"], ["width"], (X @ move)[:, None])
            for name, move in zip(self.names, self.moves, strict=True)
        )

    def reduce(self, rng: np.random.Generator, values: Values) -> Values:
        """The model's own variables."""
        added = {f"{name}_{part}" for name in self.names for part in ("sd", "effect")}
        effects = np.hstack([values[f"{name}_effect"][:, 0] for name in self.names])
        return self._moved({k: v for k, v in values.items() if k not in added}, effects)

    def extend(self, start: Values) -> Values:
        """A user's starting values, with the effects that they imply."""
        coordinates, model = self.coordinates, self.coordinates.model
        if not set(start) >= set(model.named_coefficients(np.zeros(len(model.terms)))):
            return start
        batch = {name: np.asarray(value)[None] for name, value in start.items()}
        stated = model.priors.mixing[self.chosen, self.first :] @ model.coefficients(batch)[0]
        effects = stated - (model.priors.shift + coordinates.locations)[self.chosen]
        values = {name: value[0] for name, value in self._moved(batch, -effects[None]).items()}
        sds = np.hypot(effects, coordinates.widths[self.chosen])
        for name, effect, sd in zip(self.names, effects, sds, strict=True):
            values |= {f"{name}_effect": np.full((1, 1), effect), f"{name}_sd": np.full(1, sd)}
        return values

    def _moved(self, values: Values, effects: np.ndarray) -> Values:
        change, model = effects @ self.moves, self.coordinates.model
        beta = model.coefficients(values) + change[:, self.first :]
        values = values | model.named_coefficients(beta)
        if "cutpoints" in values:
            values["cutpoints"] = values["cutpoints"] - change[..., :1]
        return values


def _mixing_law(row: np.ndarray) -> Prior:
    square, nu = row[SCALE] ** 2, row[SHAPE]
    if row[KIND] == STUDENT:
        return Prior("InverseGamma", alpha=nu / 2, beta=nu * square / 2, on="variance")
    return Prior("Gamma", alpha=1, beta=1 / (2 * square), on="variance")
