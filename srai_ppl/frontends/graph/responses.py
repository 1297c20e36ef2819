"""From PyMC's distributions to the families of the templates.

To read another distribution, add a line to `FAMILIES`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from pytensor.graph import ancestors

from srai_ppl.densities.pymc.interpreter import Varying, kind_of
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.algebra import (
    Tensor,
    add,
    broadcast,
    divide,
    multiply,
    places,
    subtract,
    take,
)
from srai_ppl.frontends.graph.laws import law_of
from srai_ppl.frontends.graph.symbolic import Symbolic

UNIT = np.array(1.0)


@dataclass(frozen=True)
class Response:
    """An observed variable in a family's terms.

    Attributes:
        family: As `Regression` names it.
        predicted: What the family's link applies to, such as the mean.
        extras: The family's other parameters.
        columns: The data besides y: `trials`, and the bounds of censoring and truncation.
        probabilities: For a response with levels, the part of the graph that gives them.
    """

    family: str
    predicted: Tensor
    extras: dict[str, Tensor] = field(default_factory=dict)
    columns: dict[str, Tensor] = field(default_factory=dict)
    probabilities: Any = None
    name: str = ""
    y: np.ndarray = field(default_factory=lambda: np.empty(0))


def _beta(family: str, alpha: Tensor, beta: Tensor, **columns: Tensor) -> Response:
    kappa = add(alpha, beta)
    return Response(family, divide(alpha, kappa), {"kappa": kappa}, columns)


# From the parameters that PyMC's graph holds, in its order.
FAMILIES: dict[str, Callable[..., Response]] = {
    "Normal": lambda mu, sigma: Response("gaussian", mu, {"sigma": sigma}),
    "TruncatedNormal": lambda mu, sigma, lower, upper: Response(
        "gaussian", mu, {"sigma": sigma}, {"truncated_lower": lower, "truncated_upper": upper}
    ),
    "StudentT": lambda nu, mu, sigma: Response("student_t", mu, {"sigma": sigma, "nu": nu}),
    "LogNormal": lambda mu, sigma: Response("lognormal", mu, {"sigma": sigma}),
    "Gamma": lambda alpha, scale: Response("gamma", multiply(alpha, scale), {"alpha": alpha}),
    "WeibullBeta": lambda alpha, beta: Response("weibull", beta, {"alpha": alpha}),
    "Exponential": lambda scale: Response("exponential", scale),
    "Laplace": lambda mu, b: Response("laplace", mu, {"b": b}),
    "AsymmetricLaplace": lambda b, kappa, mu: Response(
        "asymmetric_laplace", mu, {"b": b, "kappa": kappa}
    ),
    "ExGaussian": lambda mu, sigma, nu: Response("ex_gaussian", mu, {"sigma": sigma, "nu": nu}),
    "Wald": lambda mu, lam, _: Response("inverse_gaussian", mu, {"lam": lam}),
    "Beta": lambda alpha, beta: _beta("beta", alpha, beta),
    "Bernoulli": lambda p: Response("bernoulli", p),
    "Binomial": lambda n, p: Response("binomial", p, columns={"trials": n}),
    "BetaBinomial": lambda n, alpha, beta: _beta("beta_binomial", alpha, beta, trials=n),
    "Poisson": lambda mu: Response("poisson", mu),
    "NegBinomial": lambda n, p: Response(
        "negative_binomial", multiply(n, divide(subtract(UNIT, p), p)), {"alpha": n}
    ),
}
WITH_LEVELS = {"Categorical": "categorical", "Multinomial": "multinomial"}
WITH_ZEROS = {"Mixture": "zero_inflated", "Hurdle": "hurdle"}


def response_of(graph: Symbolic, variable: Any) -> Response:
    """With a value of each parameter and column for each row."""
    y, found = graph(variable), _read(graph, variable.name, variable.owner.op, variable.owner)
    if found.probabilities is not None:
        y = y.reshape(-1, y.shape[-1]) if found.family == "multinomial" else y.ravel()
        return replace(found, name=variable.name, y=y)
    if unknown := [role for role, column in found.columns.items() if isinstance(column, Varying)]:
        raise NotApplicable(f"{variable.name} has an unknown as its {unknown[0].replace('_', ' ')}")

    if law_of(variable.owner.op) in FAMILIES and graph.batch_shape(variable.owner) != y.shape:
        raise NotApplicable(f"{variable.name} does not have the shape of its observations")

    def by_row(tensor: Tensor) -> Tensor:
        return take(broadcast(tensor, y.shape), np.arange(y.size))

    return Response(
        found.family,
        by_row(found.predicted),
        {name: by_row(extra) for name, extra in found.extras.items()},
        {role: by_row(column) for role, column in found.columns.items()},
        name=variable.name,
        y=y.ravel(),
    )


def _read(graph: Symbolic, name: str, op: Any, node: Any) -> Response:
    law = law_of(op)
    if law in FAMILIES:
        return FAMILIES[law](*map(graph, op.dist_params(node)))
    if law in WITH_LEVELS:
        return Response(WITH_LEVELS[law], UNIT, probabilities=op.dist_params(node)[-1])
    if law == "Censored":
        inner, lower, upper = node.inputs
        found = _read(graph, name, inner.owner.op, inner.owner)
        return _bounded(found, "censored", graph(lower), graph(upper))
    if law == "Truncated":
        *inputs, lower, upper = node.inputs
        found = _read(graph, name, op.base_rv_op, op.base_rv_op.make_node(*inputs))
        return _bounded(found, "truncated", graph(lower), graph(upper))
    if law in WITH_ZEROS and len(node.inputs) == 4:
        _, weights, zero, rest = node.inputs
        if law_of(zero.owner.op) == "DiracDelta":
            found, weights = _read(graph, name, rest.owner.op, rest.owner), graph(weights)
            extras = found.extras | {"p_zero": take(weights, places(weights.shape)[..., 0])}
            # A hurdle's counts are truncated below 1, which its family knows.
            columns = {"trials": found.columns["trials"]} if "trials" in found.columns else {}
            return Response(f"{WITH_ZEROS[law]}_{found.family}", found.predicted, extras, columns)
    raise NotApplicable(f"{name} is {law}, which is not the family of any template")


def _bounded(inner: Response, kind: str, lower: Tensor, upper: Tensor) -> Response:
    if f"{kind}_lower" in inner.columns:
        raise NotApplicable(f"a response is {kind} twice")
    return replace(inner, columns=inner.columns | {f"{kind}_lower": lower, f"{kind}_upper": upper})


def matrices_behind(graph: Symbolic, response: Response) -> list[Any]:
    """The linear tensors from which a response's probabilities are made, the nearest first."""
    linear = []
    for variable in ancestors([response.probabilities], blockers=graph.given):
        kind = variable.owner and kind_of(variable.owner.op)
        if kind in ("Clip", "Maximum", "Minimum") and variable.dtype.startswith("float"):
            raise NotApplicable(f"the probabilities of {response.name} are clipped")
        if getattr(variable, "ndim", 0) in (1, 2):
            linear.append(variable)
    return linear
