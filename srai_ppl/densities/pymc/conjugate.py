"""Find a variable's closed full conditional from the table of rules, and verify it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import graph_replace, vectorize_graph

from srai_ppl.densities.pymc.functions import GraphFunction
from srai_ppl.densities.pymc.links import Link, spread
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.densities.pymc.neighbours import Factor, Neighbourhood
from srai_ppl.densities.pymc.rules import CHILDREN, PRIORS, Rule
from srai_ppl.errors import NotApplicable
from srai_ppl.model.priors.conjugacy import (
    beta_update,
    dirichlet_update,
    gamma_update,
    normal_update,
)

MOST_JOINT = 500  # elements of a normal block that is drawn through a Cholesky factor


@dataclass(frozen=True)
class Conjugate:
    """`parameters` gives two vectors: mean and precision, shape and rate, or alpha and beta. For a
    Dirichlet it gives one; for an MvNormal, precision × mean and the precision matrix.
    """

    kind: str
    parameters: GraphFunction
    children: tuple[str, ...]
    outside: GraphFunction | None  # whether a draw breaks the order that a transform imposes


def conjugate(natural: NaturalModel, name: str, states: np.ndarray) -> Conjugate:
    """Raises `NotApplicable` with the reason. `states` are natural values to verify it at."""
    near = Neighbourhood(natural, name)
    kind, prior = _prior(near)
    rules = [_rule(near, kind, child) for child in near.children]
    links = [_link(near, kind, *pair) for pair in zip(near.children, rules, strict=True)]
    if not (all(link.owner is not None for link in links) and near.owners_hold()):
        if "Normal" not in kind:
            raise NotApplicable("its elements meet in one observation")
        kind = "MvNormal"
    if kind == "MvNormal" and near.tracer.size > MOST_JOINT:
        raise NotApplicable(
            f"its {near.tracer.size} dependent elements are too many to draw jointly"
        )
    update = _UPDATES[kind]
    children = list(zip(near.children, rules, links, strict=True))
    found = Conjugate(
        kind,
        natural.function(("conjugate", name, kind), lambda: update(near, prior, children)),
        tuple(child.name for child in near.children),
        natural.function(("outside", name), lambda: [natural.outside(name)])
        if name in natural.restricted
        else None,
    )
    _verify(natural, name, found, states)
    return found


def _title(factor: Factor) -> str:
    return factor.family.replace("_", " ")


def _prior(near: Neighbourhood) -> tuple[str, tuple[Any, ...]]:
    natural, factor = near.natural, near.prior
    if factor.family == "uniform" and _is_unit_interval(factor):
        return "Beta", (1.0, 1.0)
    if factor.family not in PRIORS or (factor.ranks == [1, 2] and len(near.shape) > 1):
        family = "" if factor.family == "other" else f"{_title(factor)} "
        raise NotApplicable(f"no rule covers its {family}prior")
    transform = natural.model.rvs_to_transforms[natural.model[near.name]]
    if near.name in natural.restricted and transform.name != "ordered":
        raise NotApplicable(f"its transform ({transform.name}) may cut off part of its prior")
    kind, parameters = PRIORS[factor.family]
    return kind, parameters(*(given.astype("float64") for given in factor.parameters))


def _is_unit_interval(factor: Factor) -> bool:
    ends = [
        pt.get_underlying_scalar_constant_value(end, raise_not_constant=False)
        for end in factor.parameters
    ]
    return [end if isinstance(end, np.ndarray | np.number) else None for end in ends] == [0, 1]


def _rule(near: Neighbourhood, kind: str, child: Factor) -> Rule:
    if child.family == "potential":
        raise NotApplicable(f"it appears in the potential {child.name}")
    if child.family not in CHILDREN[kind]:
        raise NotApplicable(f"the distribution of {child.name} is not conjugate to a {kind} prior")
    rule = CHILDREN[kind][child.family]
    if [i for i, link in enumerate(near.links(child)) if link] != [rule.parameter]:
        raise NotApplicable(f"it enters {child.name} other than through its {rule.role} alone")
    return rule


def _link(near: Neighbourhood, kind: str, child: Factor, rule: Rule) -> Link:
    link = near.links(child)[rule.parameter]
    assert link is not None
    fits, needed = {
        "Gamma": (link.power == rule.power, "proportional to it"),
        "InverseGamma": (link.power == -rule.power, "inversely proportional to it"),
        "Beta": (link.copy, "equal to it"),
        "Dirichlet": (link.copy, "equal to it"),
    }.get(kind, (link.linear is not None, "linear in it"))
    if not fits:
        raise NotApplicable(f"the {rule.role} of {child.name} is not {needed}")
    return link


type Children = list[tuple[Factor, Rule, Link]]


def _filled_in(near: Neighbourhood, graphs: list[Any], value: float) -> list[Any]:
    filled = near.symbol.type.filter_variable(pt.constant(np.full(near.shape, value), dtype=float))
    return graph_replace(graphs, {near.symbol: filled}, strict=False)


def _statistics(near: Neighbourhood, child: Factor, rule: Rule, value: float) -> tuple[Any, ...]:
    parameters = [
        parameter.astype("float64") for parameter in _filled_in(near, child.parameters, value)
    ]
    return rule.statistics(child.value, *parameters)


def _each(near: Neighbourhood, parameters: tuple[Any, ...]) -> list[Any]:
    return [pt.broadcast_to(parameter, near.shape).ravel() for parameter in parameters]


def _adding(update: Any) -> Any:
    def updated(near: Neighbourhood, prior: tuple[Any, ...], children: Children) -> list[Any]:
        parameters = _each(near, prior)
        for child, rule, link in children:
            statistics = _statistics(near, child, rule, value=1.0)
            sums = [near.collect(link.owner, part, like=child.value) for part in statistics]
            parameters = update(*parameters, *sums)
        return list(parameters)

    return updated


def _dirichlet(near: Neighbourhood, prior: tuple[Any, ...], children: Children) -> list[Any]:
    (concentration,) = _each(near, prior)
    for child, rule, link in children:
        owner, chosen = spread(link.owner, child.parameters[rule.parameter]), child.value
        if child.family == "categorical":
            owner = pt.atleast_Nd(owner, n=chosen.ndim + 1)
            owner = pt.take_along_axis(owner, chosen[..., None], axis=-1)[..., 0]
        counts = near.collect(owner, _statistics(near, child, rule, value=1.0)[0], like=chosen)
        concentration = dirichlet_update(concentration, counts)
    return [concentration]


def _normal(near: Neighbourhood, prior: tuple[Any, ...], children: Children) -> list[Any]:
    weighted_sum = total_weight = pt.zeros(1)
    for child, rule, link in children:
        residual, weight = _statistics(near, child, rule, value=0.0)
        (slope,) = _filled_in(near, [link.linear], 1.0)
        weighted_sum += near.collect(link.owner, slope * weight * residual, like=child.value)
        total_weight += near.collect(link.owner, slope**2 * weight, like=child.value)
    return list(normal_update(*_each(near, prior), weighted_sum, total_weight))


def _joint_normal(near: Neighbourhood, prior: tuple[Any, ...], children: Children) -> list[Any]:
    """Precision Q = Q₀ + XᵀWX, and Q × mean = Q₀m₀ + XᵀW(y − b)."""
    size = near.tracer.size
    if near.prior.family == "multivariate_normal":
        shift, precision = prior[1] @ prior[0], prior[1]
    else:
        mean, diagonal = _each(near, prior)
        shift, precision = diagonal * mean, pt.diag(diagonal)
    units = pt.constant(np.eye(size).reshape(size, *near.shape))
    for child, rule, link in children:
        residual, weight = _statistics(near, child, rule, value=0.0)
        linear = spread(link.linear, child.value).ravel()
        design = vectorize_graph(linear, {near.symbol: units})  # Xᵀ
        shift += design @ spread(weight * residual, child.value).ravel()
        if all(weight.type.broadcastable):  # then XᵀX is worked out once, with the data
            precision += weight.sum() * (design @ design.T)
        else:
            precision += (design * spread(weight, child.value).ravel()) @ design.T
    return [shift, precision]


_UPDATES = {
    "Normal": _normal,
    "MvNormal": _joint_normal,
    "Gamma": _adding(gamma_update),
    "InverseGamma": _adding(gamma_update),
    "Beta": _adding(beta_update),
    "Dirichlet": _dirichlet,
}
_LOG_KERNELS: dict[str, Any] = {
    "Normal": lambda v, mean, precision: -precision * (v - mean) ** 2 / 2,
    "MvNormal": lambda v, shift, precision: v * (shift - precision @ v / 2),
    "Gamma": lambda v, shape, rate: (shape - 1) * np.log(v) - rate * v,
    "InverseGamma": lambda v, shape, scale: -(shape + 1) * np.log(v) - scale / v,
    "Beta": lambda v, alpha, beta: (alpha - 1) * np.log(v) + (beta - 1) * np.log1p(-v),
    "Dirichlet": lambda v, concentration: (concentration - 1) * np.log(v),
}


def _verify(natural: NaturalModel, name: str, found: Conjugate, states: np.ndarray) -> None:
    """Between two values of the variable, the conditional must change as the joint density does."""
    where = natural.packing.slices[name]
    touched = np.isin(list(natural.terms), [name, *found.children])
    for state, other in zip(states, np.roll(states, 1, axis=0), strict=True):
        parameters = found.parameters.interpret(natural.data, state)
        moved = state.copy()
        moved[where] = other[where]
        joint = np.array([natural.totals.interpret(natural.data, x)[0] for x in (state, moved)])
        closed = np.array([_LOG_KERNELS[found.kind](x[where], *parameters) for x in (state, moved)])
        sides = np.hstack([joint[:, touched], -closed])
        if not abs(np.diff(sides, axis=0).sum()) <= 1e-9 * np.abs(sides).sum():
            raise NotApplicable(f"the {found.kind} that the rules give fails the numerical check")
