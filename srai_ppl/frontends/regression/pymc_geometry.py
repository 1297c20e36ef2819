"""The axes along which PyMC's samplers see a regression.

These are value transforms: each has its Jacobian, so they change a sampler's speed and never the
posterior. That is why rough estimates are good enough to set them.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.model.priors.horseshoe import Horseshoe, is_horseshoe
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Specification
from srai_ppl.numerics.qr import triangular_factor

OWN_SHARE = 1e-13  # of a column's length: what rounding leaves of a collinear column


class RoughFit:
    """Weighted least squares on a rough η for each row, with the priors as further rows."""

    def __init__(self, model: Specification) -> None:
        response, self.precision = model.family.working_data(model.rows)
        columns = [np.ones(len(response)), model.X] if model.has_cutpoints else [model.X]
        noise = 1.0
        if model.family.is_linear_gaussian:
            noise = _noise(model, response, self.precision)
            self.precision = self.precision / noise**2
        priors = model.priors
        centres, widths = np.reshape([*map(_extent, priors.coefficients)], (-1, 2)).T
        units = np.where(priors.relative, noise, 1)
        if model.has_cutpoints:
            widths[0] = _extent(priors.extras[0])[1]
        stated = np.column_stack([priors.mixing, priors.shift + centres * units])
        data = triangular_factor([*columns, response], self.precision)
        ridge = np.diag(OWN_SHARE * np.linalg.norm(data, axis=0) + 1e-150)
        both = triangular_factor([np.vstack([data, stated / (widths * units)[:, None], ridge])])
        self.root = both[:-1, :-1]  # of the coefficients' precision
        self.estimate = solve_triangular(self.root, both[:-1, -1])

    def information(self, factor: Factor) -> np.ndarray:
        """The data's precision for each effect, shaped (levels, terms)."""
        count = len(factor.levels)
        return np.column_stack(
            [np.bincount(factor.codes, self.precision * z**2, count) for z in factor.Z.T]
        )


def _noise(model: Specification, response: np.ndarray, weights: np.ndarray) -> float:
    """σ from the residuals within the groups of whichever factor leaves least."""
    table, rows = np.column_stack([model.X, response]), model.rows.weights.sum()
    tables = [(table, rows - model.X.shape[1])]
    for factor in model.factors:
        _, codes = np.unique(factor.codes, return_inverse=True)
        totals = np.column_stack([np.bincount(codes, weights * column) for column in table.T])
        means = totals / np.bincount(codes, weights)[:, None]
        tables.append((table - means[codes], rows - len(means) - model.X.shape[1]))
    found = [abs(triangular_factor([t], weights)[-1, -1]) / df**0.5 for t, df in tables if df > 1]
    size = np.sqrt(weights @ response**2 / rows) or 1.0
    return min((noise for noise in found if noise > OWN_SHARE * size), default=size)


def _extent(prior: Prior) -> tuple[float, float]:
    """A prior's rough centre and width."""
    if not prior.proper:
        return 0.0, np.inf
    if is_horseshoe(prior):
        return 0.0, prior["slab"]
    if not prior.native:
        return prior.parameters.get("mu", 0.0), prior.parameters.get("sigma", np.inf)
    low, middle, high = prior.quantile(np.array([0.16, 0.5, 0.84]))
    return (middle, (high - low) / 2) if 0 < high - low < np.inf else (0.0, np.inf)


class Bounded(Transform):
    """A vector whose elements each have their own bounds: by a logit, a log, or not at all."""

    name = "bounded"
    ndim_supp = 1

    def __init__(self, bounds: np.ndarray) -> None:
        has_lower, has_upper = np.isfinite(bounds).T
        lower, upper = np.where(np.isfinite(bounds), bounds, 0).T
        self.two, self.one = has_lower & has_upper, has_lower ^ has_upper
        self.edge = np.where(has_lower, lower, upper)
        self.span = np.where(self.two, upper - lower, np.where(has_upper, -1.0, 1.0))
        self.middle = self.edge + self.span * np.where(self.two, 0.5, self.one)

    def forward(self, value: Any, *inputs: Any) -> Any:
        share = (value - self.edge) / self.span
        unbounded = pt.switch(self.one, pt.log(share), share)
        return pt.switch(self.two, pt.log(share) - pt.log1p(-share), unbounded)

    def backward(self, value: Any, *inputs: Any) -> Any:
        unbounded = pt.switch(self.one, pt.exp(self.one * value), value)
        return self.edge + self.span * pt.switch(self.two, pt.sigmoid(value), unbounded)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        logistic = pt.softplus(value) + pt.softplus(-value)
        return (np.log(np.abs(self.span)) + self.one * value - self.two * logistic).sum(axis=-1)


class Whitened(Transform):
    """β = origin + basis γ, with γ roughly standard normal in the posterior.

    A coefficient that is bounded or `shrunk` keeps an axis of its own, and the others are whitened
    given it.
    """

    name = "whitened"
    ndim_supp = 1

    def __init__(
        self, estimate: np.ndarray, root: np.ndarray, bounds: np.ndarray, shrunk: np.ndarray
    ) -> None:
        is_bounded = np.isfinite(bounds).any(axis=1)
        self.bounded = Bounded(bounds) if is_bounded.any() else None
        is_apart = is_bounded | np.isin(np.arange(len(root)), shrunk)
        order, free = np.argsort(is_apart, kind="stable"), int((~is_apart).sum())
        triangle = triangular_factor([root[:, order]])
        triangle[free:] = np.eye(len(root))[free:]
        self.log_volume = -np.log(np.abs(triangle.diagonal())).sum()
        back = np.ix_(np.argsort(order), np.argsort(order))
        self.root, self.basis = triangle[back], solve_triangular(triangle, np.eye(len(root)))[back]
        self.offset = estimate - self.basis @ (estimate * is_apart)
        inside = (bounds[:, 0] < estimate) & (estimate < bounds[:, 1])
        start = np.where(inside, estimate, Bounded(bounds).middle)
        self.origin = self.offset + self.basis @ (start * is_bounded)

    def forward(self, value: Any, *inputs: Any) -> Any:
        white = pt.dot(value - self.offset, self.root.T)
        return self.bounded.forward(white) if self.bounded else white

    def backward(self, value: Any, *inputs: Any) -> Any:
        white = self.bounded.backward(value) if self.bounded else value
        return self.offset + pt.dot(white, self.basis.T)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        own = self.bounded.log_jac_det(value) if self.bounded else pt.zeros(value.shape[:-1])
        return own + self.log_volume


class Shrunk(Whitened):
    """Under the horseshoe, a coefficient with prior sd s is seen as β √(1/s² + I).

    I is the data's information. That is non-centred where they are weak, and centred elsewhere.
    """

    name = "shrunk"

    def __init__(
        self, estimate: np.ndarray, root: np.ndarray, bounds: np.ndarray, horseshoe: Horseshoe
    ) -> None:
        super().__init__(estimate, root, bounds, horseshoe.places)
        variances = (solve_triangular(root, np.eye(len(root)))[horseshoe.places] ** 2).sum(axis=1)
        self.horseshoe = horseshoe
        self.information = np.maximum(1 / variances - horseshoe.slab**-2, 0)

    def _stretch(self, inputs: tuple[Any, ...]) -> Any:
        # A CustomDist's inputs are its size, its parameters and its generators.
        stretch = pt.sqrt(self.horseshoe.precisions(*inputs[1:4]) + self.information)
        return pt.ones(len(self.root))[self.horseshoe.places].set(stretch)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return super().forward(value) * self._stretch(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return super().backward(value / self._stretch(inputs))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return super().log_jac_det(value) - pt.log(self._stretch(inputs)).sum()


class AsMatrix(Transform):
    """A vector's transform, for the matrix that holds its elements row by row."""

    ndim_supp = 2

    def __init__(self, vector: Whitened, shape: tuple[int, ...]) -> None:
        self.vector, self.shape, self.name = vector, shape, vector.name

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self.vector.forward(value.ravel(), *inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.vector.backward(value, *inputs).reshape(self.shape)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.vector.log_jac_det(value, *inputs)


class Rising(Transform):
    """The first cutpoint, less the part that follows β, and then the logs of the gaps."""

    name = "rising"
    ndim_supp = 1

    def __init__(self, slopes: np.ndarray) -> None:
        self.slopes = slopes

    def _following(self, inputs: tuple[Any, ...]) -> Any:
        # A CustomDist's inputs are its size, its parameters and its generators.
        return pt.dot(self.slopes, inputs[1]) if len(self.slopes) else 0.0

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.concatenate([value[:1] - self._following(inputs), pt.log(value[1:] - value[:-1])])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.concatenate([value[:1], pt.exp(value[1:])]).cumsum() + self._following(inputs)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return value[1:].sum()


class Correlation(Transform):
    """R = LL', where L is a unit triangle of sinh(u) with its rows scaled to length 1."""

    name = "correlation"
    ndim_supp = 2

    def __init__(self, count: int) -> None:
        self.count, self.below = count, np.tril_indices(count, -1)

    def _triangle(self, value: Any) -> tuple[Any, Any]:
        triangle = pt.as_tensor(np.eye(self.count))[self.below].set(pt.sinh(value))
        return triangle, pt.sqrt((triangle**2).sum(axis=1))

    def forward(self, value: Any, *inputs: Any) -> Any:
        root = pt.linalg.cholesky(value)
        return pt.arcsinh((root / pt.diagonal(root)[:, None])[self.below])

    def backward(self, value: Any, *inputs: Any) -> Any:
        triangle, lengths = self._triangle(value)
        root = triangle / lengths[:, None]
        return pt.switch(np.eye(self.count, dtype=bool), 1.0, pt.dot(root, root.T))

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        lengths = self._triangle(value)[1]
        return pt.log(pt.cosh(value)).sum() - (self.count + 1) * pt.log(lengths).sum()


class PartlyCentred(Transform):
    """Effects are non-centred where their data are weak, and centred where they are strong.

    Given the earlier terms, an effect's prior is Normal(m, s). With information I from the data it
    is seen as w, where effect = m/k + w s/√k and k = 1 + s²I.
    """

    name = "scaled"
    ndim_supp = 1

    def __init__(self, information: np.ndarray) -> None:
        self.information = information

    def _walk(self, value: Any, spread: Any, to_effects: bool) -> tuple[Any, Any]:
        """The other form of the value, and each level's log Jacobian."""
        count = self.information.shape[1]
        root = spread.reshape((count, count))  # a Normal's sd, or else a covariance
        root = root if count == 1 else pt.linalg.cholesky(root)
        standard: list[Any] = []
        found, jacobian = [], 0.0
        for term in range(count):
            mean = sum(root[term, earlier] * z for earlier, z in enumerate(standard))
            shrinkage = 1 + root[term, term] ** 2 * self.information[:, term]
            centre, width = mean / shrinkage, root[term, term] / pt.sqrt(shrinkage)
            effect = centre + width * value[:, term] if to_effects else value[:, term]
            found.append(effect if to_effects else (effect - centre) / width)
            standard.append((effect - mean) / root[term, term])
            jacobian += pt.log(width)
        return pt.stack(found, axis=1), jacobian

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, inputs[-1], to_effects=False)[0]

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, inputs[-1], to_effects=True)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._walk(value, inputs[-1], to_effects=True)[1]


class SharedScale(Transform):
    """`PartlyCentred` for independent effects with one standard deviation."""

    name = "scaled"
    ndim_supp = 0

    def __init__(self, information: np.ndarray) -> None:
        self.information = information

    def _widths(self, sd: Any) -> Any:
        return sd / pt.sqrt(1 + sd**2 * self.information)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / self._widths(inputs[-1])

    def backward(self, value: Any, *inputs: Any) -> Any:
        return value * self._widths(inputs[-1])

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self._widths(inputs[-1]))
