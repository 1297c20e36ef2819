"""A regression with more columns than rows, rewritten with no more than the data can see.

Let the coefficients that have Normal priors be standard normals z, which add Az to η. With
A = U S V', the likelihood holds only V'z, which is standard normal too. So samplers run on a model
whose columns are US, and the rest of z is drawn from its prior afterwards.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.model.cells import Cells
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import centred

ROUNDING = 1e-13  # as a share of the largest singular value


def has_unseen_directions(coordinates: Coordinates) -> bool:
    """Whether there are more Normal coefficients than rows, and no cheaper way round them."""
    model = coordinates.model
    if model.family.is_linear_gaussian and not model.factors:  # they are integrated out at once
        return False
    return bool(coordinates.is_normal.sum() > len(model.X))


class RowSpace:
    """The smaller `model` with its `cells`, and the way between their values and ours.

    Its coefficients are the quantities on which the other priors are stated, and then V'z.
    """

    def __init__(self, coordinates: Coordinates) -> None:
        model, priors = coordinates.model, coordinates.model.priors
        first = int(model.has_cutpoints)
        own = slice(first, None)
        self.mixing, self.means = priors.mixing[own, own], priors.mixing[:first, own]
        self.is_normal = is_normal = coordinates.is_normal[own]
        self.centre = priors.shift[own] + np.where(is_normal, coordinates.locations[own], 0)
        self.sds = coordinates.widths[own][is_normal]

        # The cutpoints' prior is about η at the centre of the data, which the columns take over.
        X = model.X - self.means.sum(axis=0)
        columns = solve_triangular(self.mixing, X.T, trans="T").T
        left, sizes, axes = np.linalg.svd(columns[:, is_normal] * self.sds, full_matrices=False)
        is_seen = sizes >= ROUNDING * sizes[0]
        self.axes, kept = axes[is_seen], np.flatnonzero(~is_normal)
        X = np.hstack([columns[:, kept], (left * sizes)[:, is_seen]])
        rows = model.rows._replace(offset=model.rows.offset + columns @ self.centre)

        width, seen = first + X.shape[1], len(self.axes)
        others = [priors.coefficients[k] for k in np.flatnonzero(~coordinates.is_normal)]
        priors = replace(
            priors,
            coefficients=(*others, *[Prior("Normal")] * seen),
            mixing=np.eye(width),
            shift=np.zeros(width),
            relative=np.zeros(width, dtype=bool),
        )
        terms = [model.terms[k] for k in kept] + [f"direction {k + 1}" for k in range(seen)]
        self.whole = model
        self.model = replace(model, X=X, terms=terms, rows=rows, priors=priors, predictors=())
        factors = tuple(map(centred, model.factors, priors.centrings))
        self.cells = Cells.of(model.family, X, rows, factors)
        self.description = (
            f"beta: sampled along the {seen} directions that the rows see, and drawn from its "
            f"prior along the other {len(self.sds) - seen}"
        )

    def reduce(self, rng: np.random.Generator, values: Values) -> Values:
        """The model's own variables."""
        others, seen = np.split(values["beta"], [-len(self.axes)], axis=1)
        z = rng.standard_normal((len(seen), len(self.sds)))
        z += (seen - z @ self.axes.T) @ self.axes
        stated = np.tile(self.centre, (len(z), 1))
        stated[:, self.is_normal] += z * self.sds
        stated[:, ~self.is_normal] += others
        beta = solve_triangular(self.mixing, stated.T, check_finite=False).T
        values = values | self.whole.named_coefficients(np.ascontiguousarray(beta))
        if len(self.means):
            values["cutpoints"] = values["cutpoints"] + beta @ self.means.T
        return values

    def extend(self, start: Values) -> Values:
        """A user's starting values, as far as the rows can see them."""
        centres = self.whole.named_coefficients(solve_triangular(self.mixing, self.centre))
        if not centres.keys() & start.keys():
            return start
        beta = self.whole.coefficients({k: v[None] for k, v in (centres | start).items()})[0]
        stated = self.mixing @ beta - self.centre
        seen = self.axes @ (stated[self.is_normal] / self.sds)
        values = start | {"beta": np.append(stated[~self.is_normal], seen)}
        if "cutpoints" in start:
            values["cutpoints"] = start["cutpoints"] - self.means @ beta
        return values
