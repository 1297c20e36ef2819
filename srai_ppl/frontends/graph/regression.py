"""A model as a `Regression`: each parameter is a link of something linear, or a single number."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.design import Design
from srai_ppl.data.factors import Factor
from srai_ppl.densities.pymc.interpreter import kind_of
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.algebra import Tensor, as_polynomial, broadcast, linearised, places
from srai_ppl.frontends.graph.parts import Match, Part
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.responses import Response, matrices_behind
from srai_ppl.frontends.graph.scalars import as_scalar, common_prior
from srai_ppl.frontends.graph.symbolic import Symbolic, spelt
from srai_ppl.frontends.graph.terms import Declaration, Predictor, add_coefficients
from srai_ppl.frontends.graph.unknowns import ONE, Unknowns
from srai_ppl.frontends.regression.template import Regression
from srai_ppl.model import families
from srai_ppl.model.extras import Parameter
from srai_ppl.model.families.registry import family_class
from srai_ppl.model.links import LINKS


class RegressionWithBases(Regression):
    """In place of each grouping in `bases`, those columns, with coefficients that share a scale."""

    def __init__(self, bases: dict[str, np.ndarray], *arguments: Any, **options: Any) -> None:
        self._set(bases=bases)
        super().__init__(*arguments, **options)

    def _completed(self, design: Design) -> Design:
        bases = self.__dict__["bases"]
        factors = (
            Factor.penalised(f.name, bases[f.name]) if f.name in bases else f
            for f in design.factors
        )
        return replace(design, factors=tuple(factors))


def as_regression(graph: Symbolic, responses: Sequence[Response]) -> Match:
    """Several observed variables of one family are the rows of one regression."""
    first = responses[0]
    if first.probabilities is not None:
        return _with_levels(graph, responses)
    if first.family not in families.FAMILIES:
        raise NotApplicable(f"no template has the family of {first.name}, {first.family}")
    family, unknowns = family_class(first.family), graph.unknowns
    declaration = Declaration({"y": np.concatenate([each.y for each in responses])})
    for link in family.links:
        if linear := _linear(unknowns, [each.predicted for each in responses], link):
            break
    else:
        raise _not_linear(graph, first, family.predicted, list(family.links))
    predictor, options = Predictor(linear, declaration), _roles(declaration, responses)
    if first.family == "gaussian" and link == "identity" and not options and predictor.scaled:
        sigma = as_scalar(
            _linear(unknowns, [each.extras["sigma"] for each in responses], "log"), "log"
        )
        if sigma and (formula := predictor.conjugate_formula(sigma)):
            return _match(declaration, [f"y ~ {formula}"], first.family, link, options)
    formulas = [f"y ~ {predictor.formula()}"]
    for parameter in family.parameters:
        extra = _linear(
            unknowns, [each.extras[parameter.name] for each in responses], parameter.link
        )
        if not extra:
            raise _not_linear(graph, first, parameter.name, [parameter.link])
        if first.family == "gaussian" and link == "identity":
            extra = _without_known_scales(extra, declaration, options)
        if "sigma" not in options:
            formulas += _extra(parameter, extra, declaration)
    return _match(declaration, formulas, first.family, link, options)


def _match(
    declaration: Declaration, formulas: list[str], family: str, link: str, options: dict[str, Any]
) -> Match:
    formula: Any = formulas if len(formulas) > 1 else formulas[0]
    data, prior = declaration.data, declaration.prior
    template = RegressionWithBases(declaration.bases, formula, data, family, link, prior, **options)
    kinds = [kind for kind in ("censored", "truncated") if kind in options]
    title = f"{' '.join([*kinds, family])} regression with the {link} link"
    lines = [f"{title}, on {len(template.rows.y):,} rows", *declaration.lines]
    return Match(template, declaration.parts, lines, declaration.names)


def _linear(unknowns: Unknowns, tensors: Sequence[Tensor], link: str) -> Polynomial | None:
    """The link of each tensor, end to end, if all are polynomials."""
    parts = []
    for tensor in tensors:
        linear = linearised(tensor, LINKS[link].apply)
        if linear is None:
            return None
        parts.append(as_polynomial(unknowns, linear))
    return Polynomial.joined(parts)


def _not_linear(graph: Symbolic, response: Response, name: str, links: list[str]) -> NotApplicable:
    """Names the nearest part of the graph that is no polynomial."""
    variable = next(each for each in graph.given if each.name == response.name)
    curved = graph.nearest_expression(variable)
    subject = f"the {name} of {response.name}"
    if curved is not None:
        subject += f", made from {spelt(curved)},"
    return NotApplicable(f"{subject} is not linear under the {' or '.join(links)} link")


def _roles(declaration: Declaration, responses: Sequence[Response]) -> dict[str, Any]:
    """The arguments of `Regression` that name further columns."""
    y = declaration.data["y"]
    options: dict[str, Any] = {}
    columns = {
        role: np.concatenate([np.asarray(each.columns[role]) for each in responses])
        for role in responses[0].columns
    }
    if "trials" in columns:
        options["trials"] = declaration.column(columns["trials"])
    if "censored_lower" in columns:
        sides = [y == columns["censored_lower"], y == columns["censored_upper"]]
        if np.any(sides):
            options["censored"] = declaration.column(np.select(sides, ["left", "right"], "none"))
    if "truncated_lower" in columns:
        ends = [columns[f"truncated_{end}"] for end in ("lower", "upper")]
        if np.isfinite(ends).any():
            options["truncated"] = tuple(
                float(end[0]) if (end == end[0]).all() else declaration.column(end) for end in ends
            )
    return options


def _without_known_scales(
    log_sigma: Polynomial, declaration: Declaration, options: dict[str, Any]
) -> Polynomial:
    """A Gaussian's sigma may be known in each row, or known up to a common factor."""
    known = log_sigma.column(ONE)
    rest = log_sigma.plus(-known)
    if not rest.held:
        options["sigma"] = declaration.column(np.exp(known))
    elif known.any() and as_scalar(rest, "log"):
        options["precision_weights"] = declaration.column(np.exp(-2 * known))
        return rest
    return log_sigma


def _extra(parameter: Parameter, linear: Polynomial, declaration: Declaration) -> list[str]:
    """Declare a parameter beyond the first, and give its formula if it needs one."""
    name = parameter.name
    if not (scalar := as_scalar(linear, parameter.link)):
        return [f"{name} ~ {Predictor(linear, declaration, f'{name}_').formula()}"]
    declaration.prior[name], declaration.names[name] = scalar.prior, scalar.label
    declaration.parts.append(scalar.part(name))
    declaration.lines.append(f"{scalar.label}: the family's {name}")
    return []


def _with_levels(graph: Symbolic, responses: Sequence[Response]) -> Match:
    """From the linear tensor behind the probabilities. The check of densities covers the rest."""
    response, *others = responses
    if not others:
        for variable in matrices_behind(graph, response):
            if variable.owner and kind_of(variable.owner.op) == "Softmax":
                return _categorical(graph, response, graph(variable.owner.inputs[0]))
            with suppress(NotApplicable):
                if not isinstance(linear := graph(variable), Polynomial):
                    continue
                sources = {graph.unknowns.sources[unknown] for unknown in linear.held}
                ordered = [source.numbers for source in sources if source.is_ordered]
                if not (len(ordered) == 1 and linear.shape == (len(response.y), len(ordered[0]))):
                    continue
                break
        else:
            linear = None
        if linear is not None:
            return _ordinal(graph, response, linear, ordered[0])
    raise NotApplicable(
        f"the probabilities of {response.name} come neither of a softmax nor of ordered cutpoints"
    )


def _ordinal(
    graph: Symbolic, response: Response, distances: Polynomial, cutpoints: np.ndarray
) -> Match:
    """`distances` is cutpoints − η for each row, or its negative."""
    unknowns, rows = graph.unknowns, len(response.y)
    first = Polynomial.of_unknowns(unknowns, cutpoints[:1])
    gaps = distances.take(places(distances.shape)[:, 0])
    eta = gaps.times(-gaps.column(first.used[0])).plus(broadcast(first, (rows,)))  # type: ignore[arg-type]
    levels = pd.Categorical(response.y, range(len(cutpoints) + 1), ordered=True)
    declaration, name = Declaration({"y": levels}), unknowns.sources[cutpoints[0]].name
    formula = f"y ~ {Predictor(eta, declaration).formula(has_intercept=True)}"
    declaration.prior["cutpoints"] = common_prior([unknowns.priors[k] for k in cutpoints])
    declaration.parts.append(Part("cutpoints", cutpoints))
    declaration.lines.append(f"{name}: the cutpoints")
    declaration.names["cutpoints"] = name
    kinds = {v.owner and kind_of(v.owner.op) for v in matrices_behind(graph, response)}
    link = "probit" if kinds & {"Erf", "Erfc", "Erfcx"} else "logit"
    found = _match(declaration, [formula], "ordinal", link, {})
    found.log_mass = found.template.specification.priors.log_ordered  # type: ignore[attr-defined]
    return found


def _categorical(graph: Symbolic, response: Response, scores: Tensor) -> Match:
    """One level's score must be zero, and the others must have the same columns."""
    unknowns, count = graph.unknowns, scores.shape[-1]
    linear = as_polynomial(unknowns, broadcast(scores, (len(response.y), count)))
    by_level = [linear.take(index) for index in places(linear.shape).T]
    order = sorted(range(count), key=lambda level: bool(by_level[level].used))
    if by_level[order[0]].used:
        raise NotApplicable(f"no level of {response.name} is a reference, whose score is zero")
    declaration = Declaration()
    predictors = [Predictor(by_level[level], declaration) for level in order[1:]]
    numbers, designs = zip(*(each.fixed_columns() for each in predictors), strict=True)
    if any(each.scaled or each.offset.any() for each in predictors) or not all(
        np.array_equal(design, designs[0]) for design in designs
    ):
        raise NotApplicable(f"the levels of {response.name} differ in more than their coefficients")
    if response.y.ndim == 1:
        left = declaration.column(pd.Categorical(response.y, order), "y")
    else:
        left = f"cbind({', '.join(declaration.column(response.y[:, k], 'y') for k in order)})"
    columns = [declaration.column(column) for column in designs[0].T]
    formula = " + ".join([f"{left} ~ 0", *columns])
    levels = order[1:] if response.y.ndim == 1 else list(declaration.data)[1:count]
    labels = [f"{column}, {level}" for column in columns for level in levels]
    add_coefficients(unknowns, declaration, "", np.transpose(numbers).ravel(), labels)
    return _match(
        declaration, [formula], response.family, next(iter(family_class(response.family).links)), {}
    )
