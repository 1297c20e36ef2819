"""Each free variable as a function of unknowns whose priors depend on nothing else.

A variable that is centred on others is rewritten as mu + tau · z, so that a hierarchy of any depth
unfolds into one sum, however it was written.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pymc.distributions import transforms
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import IntervalTransform, LogOddsTransform, LogTransform
from scipy import sparse

from srai_ppl.densities.pymc.interpreter import Varying, kind_of
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph import algebra
from srai_ppl.frontends.graph.algebra import Tensor, broadcast, places
from srai_ppl.frontends.graph.laws import ScalarLaw, law_of
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.symbolic import Symbolic
from srai_ppl.frontends.graph.unknowns import Source
from srai_ppl.model.priors.prior import Prior

REAL, POSITIVE, SHARE = (-math.inf, math.inf), (0.0, math.inf), (0.0, 1.0)
STANDARD = Prior("Normal", mu=0, sigma=1)

# From the parameters that PyMC's graph holds, in its order, to a prior.
PRIORS: dict[str, Callable[..., Prior]] = {
    "Normal": lambda mu, sigma: Prior("Normal", mu=mu, sigma=sigma),
    "StudentT": lambda nu, mu, sigma: Prior("StudentT", nu=nu, mu=mu, sigma=sigma),
    "Cauchy": lambda alpha, beta: Prior("Cauchy", alpha=alpha, beta=beta),
    "Laplace": lambda mu, b: Prior("Laplace", mu=mu, b=b),
    "Logistic": lambda mu, s: Prior("Logistic", mu=mu, s=s),
    "HalfNormal": lambda _, sigma: Prior("HalfNormal", sigma=sigma),
    "HalfStudentT": lambda nu, sigma: Prior("HalfStudentT", nu=nu, sigma=sigma),
    "HalfCauchy": lambda beta: Prior("HalfCauchy", beta=beta),
    "Exponential": lambda scale: Prior("Exponential", scale=scale),
    "Gamma": lambda alpha, scale: Prior("Gamma", alpha=alpha, beta=1 / scale),
    "InvGamma": lambda alpha, beta: Prior("InverseGamma", alpha=alpha, beta=beta),
    "LogNormal": lambda mu, sigma: Prior("LogNormal", mu=mu, sigma=sigma),
    "Beta": lambda alpha, beta: Prior("Beta", alpha=alpha, beta=beta),
    "Uniform": lambda lower, upper: Prior("Uniform", lower=lower, upper=upper),
    "Flat": lambda: Prior("Flat"),
    "HalfFlat": lambda: Prior("HalfFlat"),
}
# PyMC's densities serve for these, with a prior of the engines' standing in.
OTHER_PRIORS = {
    "TruncatedNormal", "WeibullBeta", "Pareto", "Wald", "Gumbel", "SkewNormal", "SkewStudentT",
    "Triangular", "Kumaraswamy", "AsymmetricLaplace", "ExGaussian", "Moyal", "Rice",
}  # fmt: skip
LOCATIONS = {"Normal": 0, "StudentT": 1, "Cauchy": 0, "Laplace": 0, "Logistic": 0}  # by place
POPULATIONS = {"Beta": SHARE, "Gamma": POSITIVE}  # which `units.py` reads


@dataclass(frozen=True)
class Unfolded:
    """A free variable's value. The product of `stretches` is its Jacobian in its own unknowns."""

    value: Tensor
    stretches: tuple[Tensor, ...] = ()


def unfold(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    """Add the variable's unknowns to the graph's. Its parents must have been unfolded."""
    law = law_of(variable.owner.op)
    if law in OTHER_PRIORS:
        return _other(graph, variable, transform)
    if law not in PRIORS and law not in _MULTIVARIATE:
        raise NotApplicable(f"{variable.name} is {law}, which no template takes as a prior")
    return _MULTIVARIATE.get(law, _univariate)(graph, variable, transform)


def _parameters(graph: Symbolic, variable: Any) -> list[Any]:
    return [graph(each) for each in variable.owner.op.dist_params(variable.owner)]


def _priors(law: str, parameters: list[np.ndarray], shape: tuple[int, ...]) -> list[Prior]:
    """One for each element."""
    if all(np.ptp(np.asarray(each, float)) == 0 for each in parameters):
        return [PRIORS[law](*(float(each.flat[0]) for each in parameters))] * math.prod(shape)
    columns = [np.broadcast_to(each, shape).astype(float).ravel().tolist() for each in parameters]
    return list(map(PRIORS[law], *columns))


def _new(graph: Symbolic, source: Source, priors: list[Any], support: Any = REAL) -> Polynomial:
    if not priors:
        raise NotApplicable(f"{source.name} has no elements")
    graph.unknowns.add(source, priors, support)
    return Polynomial.of_unknowns(graph.unknowns, source.numbers)


def _standard(graph: Symbolic, variable: Any, shape: tuple[int, ...]) -> Polynomial:
    source = Source(variable, graph.unknowns.next_numbers(shape))
    return _new(graph, source, [STANDARD] * math.prod(shape))


def _univariate(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    law, parameters = law_of(variable.owner.op), _parameters(graph, variable)
    shape = graph.batch_shape(variable.owner)
    numbers = graph.unknowns.next_numbers(shape)
    varying = [place for place, each in enumerate(parameters) if isinstance(each, Varying)]
    if not varying:
        priors = _priors(law, parameters, shape)
        lowers, uppers = np.array([prior.support for prior in set(priors)]).T
        support = lowers.min(), uppers.max()
        is_ordered = _orders(transform) and len(shape) == 1 and support == REAL
        if not is_ordered:
            _require_reach(graph, variable, transform, priors)
        return Unfolded(
            _new(graph, Source(variable, numbers, is_ordered=is_ordered), priors, support)
        )
    if law in POPULATIONS:
        _require_reach(graph, variable, transform, [PRIORS[law](1.0, 1.0)])
        source = Source(variable, numbers, law, tuple(parameters))
        return Unfolded(_new(graph, source, [None] * numbers.size, POPULATIONS[law]))
    if varying == [LOCATIONS.get(law)]:
        _require_reach(graph, variable, transform, [STANDARD])
        location, parameters[varying[0]] = parameters[varying[0]], np.zeros(())
        deviation = _new(graph, Source(variable, numbers), _priors(law, parameters, shape))
        return Unfolded(algebra.add(location, deviation))
    if law not in ("Normal", "LogNormal"):
        raise _not_normal(variable)
    _require_reach(graph, variable, transform, [PRIORS[law](0.0, 1.0)])
    mu, sigma = parameters
    _require_positive(variable, sigma)
    value = algebra.add(mu, algebra.multiply(_standard(graph, variable, shape), sigma))
    if law == "Normal":
        return Unfolded(value, (broadcast(sigma, shape),))
    value = algebra.applied(np.exp, value, positive=True)
    return Unfolded(value, (broadcast(sigma, shape), value))


def _other(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    parameters, shape = _parameters(graph, variable), graph.batch_shape(variable.owner)
    if any(isinstance(each, Varying) for each in parameters):
        raise _not_normal(variable)
    usual = _reach(graph, variable, _default_transform(variable.owner.op, variable))
    lowers, uppers = (np.broadcast_to(end, shape).ravel() for end in usual)
    _require_covered(graph, variable, transform, lowers, uppers)
    source = Source(variable, graph.unknowns.next_numbers(shape))
    value = _new(graph, source, [None] * len(lowers))
    columns = [np.broadcast_to(each, shape).ravel() for each in parameters]
    for k, unknown in enumerate(source.numbers.ravel().tolist()):
        own = [column[k] for column in columns]
        graph.unknowns.supports[unknown] = float(lowers[k]), float(uppers[k])
        graph.unknowns.other_priors[unknown] = partial(ScalarLaw.of(variable, own).log_density, own)
    return Unfolded(value)


def _not_normal(variable: Any) -> NotApplicable:
    law = law_of(variable.owner.op)
    return NotApplicable(f"{variable.name} is {law} given other variables, and not Normal")


def _require_positive(variable: Any, scale: Tensor) -> None:
    if not algebra.is_positive(scale):
        raise NotApplicable(f"the scale of {variable.name} may be negative")


def _orders(transform: Any) -> bool:
    return type(transform) is transforms.Ordered and transform.ascending and not transform.positive


def _require_reach(graph: Symbolic, variable: Any, transform: Any, priors: list[Prior]) -> None:
    if transform is not None:
        supports = {prior: prior.support for prior in set(priors)}
        _require_covered(graph, variable, transform, *np.array([supports[p] for p in priors]).T)


def _require_covered(
    graph: Symbolic, variable: Any, transform: Any, lowers: np.ndarray, uppers: np.ndarray
) -> None:
    """A transform changes the model if it can't reach all of the prior's support."""
    lower, upper = _reach(graph, variable, transform)
    if not ((np.ravel(lower) <= lowers) & (np.ravel(upper) >= uppers)).all():
        raise NotApplicable(f"the transform of {variable.name} may confine it to part of its prior")


def _reach(graph: Symbolic, variable: Any, transform: Any) -> Any:
    """The least and the greatest values that a transform gives, or NaN if they aren't known."""
    if type(transform) in (IntervalTransform, transforms.Interval):
        bounds = zip(transform.args_fn(*variable.owner.inputs), REAL, strict=True)
        return [end if bound is None else _bound(graph, bound) for bound, end in bounds]
    known = {type(None): REAL, LogTransform: POSITIVE, transforms.LogExpM1: POSITIVE}
    return (known | {LogOddsTransform: SHARE}).get(type(transform), (math.nan, math.nan))


def _bound(graph: Symbolic, bound: Any) -> Any:
    value = bound if isinstance(bound, int | float | np.ndarray) else graph(bound)
    return math.nan if isinstance(value, Varying) else value


def _require_transform(variable: Any, transform: Any, usual: type) -> None:
    if type(transform) is not usual:
        raise NotApplicable(f"{variable.name} has an unusual transform")


def _batch(graph: Symbolic, variable: Any, *implied: tuple[int, ...]) -> tuple[int, ...]:
    """The shape before a multivariate distribution's own axes."""
    size = graph(variable.owner.op.size_param(variable.owner))
    return np.broadcast_shapes(*implied) if size is None else tuple(map(int, size))


def _zero_sum(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    """sigma · H z, where the columns of H are orthonormal and sum to zero."""
    _require_transform(variable, transform, transforms.ZeroSumTransform)
    sigma, lengths = _parameters(graph, variable)
    _require_positive(variable, sigma)
    batch = _batch(graph, variable, sigma.shape[: -len(lengths)])
    shape = (*batch, *(lengths - 1).tolist())
    basis = sparse.eye_array(math.prod(batch), format="csr")
    for length in lengths.tolist():
        basis = sparse.kron(basis, _haar_basis(length), format="csr")
    value = _standard(graph, variable, shape).mapped(basis, (*batch, *lengths.tolist()))
    return Unfolded(algebra.multiply(value, sigma), (broadcast(sigma, shape),))


def _haar_basis(length: int) -> sparse.csr_array:
    """Each column contrasts the two halves of a run, so that a row has few entries."""
    basis, runs = np.zeros((length, length - 1)), [(0, length)]
    for column in basis.T:
        start, stop = runs.pop()
        middle = (start + stop) // 2
        column[start:middle], column[middle:stop] = 1 / (middle - start), -1 / (stop - middle)
        column /= np.linalg.norm(column)
        runs += [run for run in ((start, middle), (middle, stop)) if run[1] - run[0] > 1]
    return sparse.csr_array(basis)


def _multivariate_normal(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    """mu + L z, for a lower triangle with L L' the covariance."""
    _require_transform(variable, transform, type(None))
    mu, covariance = variable.owner.op.dist_params(variable.owner)
    mu, root = graph(mu), _root_of(graph, variable, covariance)
    size = root.shape[0]
    shape = (*_batch(graph, variable, mu.shape[:-1]), size)
    z = _standard(graph, variable, shape).take(places(shape).reshape(-1, size))
    scaled = graph.matrix_product(z, algebra.take(root, places(root.shape).T))
    diagonal = algebra.take(root, places(root.shape).diagonal())
    _require_positive(variable, diagonal)
    return Unfolded(algebra.add(mu, scaled.take(places(shape))), (broadcast(diagonal, shape),))


def _root_of(graph: Symbolic, variable: Any, covariance: Any) -> Tensor:
    while covariance.ndim > 2 and kind_of(covariance.owner and covariance.owner.op) == "DimShuffle":
        covariance = covariance.owner.inputs[0]
    value = graph(covariance)
    if math.prod(value.shape[:-2]) == 1:
        square = places(value.shape[-2:])
        if not isinstance(value, Varying):
            return np.linalg.cholesky(value.take(square))
        if kind_of(covariance.owner.op) == "Dot":
            root = graph(covariance.owner.inputs[0])
            if isinstance(root, Polynomial) and root.shape == square.shape:
                above = root.take(square[np.triu_indices(len(square), 1)])
                if not above.stored.nnz:
                    return root
    raise NotApplicable(f"the covariance of {variable.name} is not given by its Cholesky factor")


def _cholesky(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    """The packed lower triangle of `LKJCholeskyCov`."""
    _require_transform(variable, transform, transforms.CholeskyCovPacked)
    *numbers, sd = variable.owner.op.dist_params(variable.owner)
    size, eta = map(graph, numbers)
    law = law_of(sd.owner.op)
    parameters = _parameters(graph, sd) if law in PRIORS else []
    if law not in PRIORS or any(isinstance(each, Varying) for each in [eta, *parameters]):
        raise NotApplicable(f"the prior of {variable.name} is not one that a template takes")
    rows, columns = np.tril_indices(int(size))
    settings = float(eta), _priors(law, parameters, (int(size),))
    source = Source(variable, graph.unknowns.next_numbers(rows.shape), "LKJ", settings)
    value = _new(graph, source, [None] * len(rows))
    for diagonal in source.numbers[rows == columns]:
        graph.unknowns.supports[diagonal] = POSITIVE
    return Unfolded(value)


def _dirichlet(graph: Symbolic, variable: Any, transform: Any) -> Unfolded:
    _require_transform(variable, transform, transforms.SimplexTransform)
    (a,) = _parameters(graph, variable)
    if isinstance(a, Varying):
        raise NotApplicable(f"{variable.name} is Dirichlet given other variables")
    shape = (*_batch(graph, variable, a.shape[:-1]), a.shape[-1])
    source = Source(
        variable, graph.unknowns.next_numbers(shape), "Dirichlet", (broadcast(a, shape),)
    )
    return Unfolded(_new(graph, source, [None] * math.prod(shape), SHARE))


_MULTIVARIATE = {
    "ZeroSumNormal": _zero_sum,
    "MvNormal": _multivariate_normal,
    "LKJCholeskyCov": _cholesky,
    "Dirichlet": _dirichlet,
}
