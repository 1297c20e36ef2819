"""A model as a `Conjugate` or a `Hierarchical`: each row has one unit's probability or rate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.base import listed
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.conjugate import Conjugate
from srai_ppl.frontends.graph import algebra
from srai_ppl.frontends.graph.algebra import Tensor, linearised, lone_unknowns
from srai_ppl.frontends.graph.functions import LOG, inverse
from srai_ppl.frontends.graph.parts import BetaShapes, Match, Part
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.responses import UNIT, Response
from srai_ppl.frontends.graph.scalars import UNIFORM, Scalar, as_scalar, common_prior, covering
from srai_ppl.frontends.graph.symbolic import Symbolic
from srai_ppl.frontends.graph.unknowns import Source, Unknowns
from srai_ppl.frontends.hierarchical import Hierarchical
from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.prior import Prior

# For each family of a response, the templates' name for it and for a unit's parameter.
FAMILIES = {
    "bernoulli": ("binomial", "p"),
    "binomial": ("binomial", "p"),
    "poisson": ("poisson", "rate"),
    "exponential": ("exponential", "rate"),
}
POPULATIONS = {"binomial": "Beta", "poisson": "Gamma"}


def as_units(graph: Symbolic, responses: Sequence[Response]) -> Match | None:
    """None if the model is not of this kind."""
    first, unknowns = responses[0], graph.unknowns
    if first.probabilities is not None:
        return _dirichlet(graph, first) if len(responses) == 1 else None
    if first.family not in FAMILIES or set(first.columns) - {"trials"}:
        return None
    family, name = FAMILIES[first.family]
    tensors = [each.predicted for each in responses]
    if family == "exponential":
        tensors = [algebra.divide(UNIT, mean) for mean in tensors]
    polynomials = [tensor for tensor in tensors if isinstance(tensor, Polynomial)]
    if len(polynomials) < len(tensors):
        return None
    parameter = Polynomial.joined(polynomials)
    own, factors = lone_unknowns(parameter), parameter.stored.data
    if own is None or not parameter.is_positive or (family != "poisson" and (factors != 1).any()):
        return None
    numbers, codes = np.unique(own, return_inverse=True)
    sources = list(dict.fromkeys(unknowns.sources[unknown] for unknown in numbers))
    y, owners = np.concatenate([each.y for each in responses]), listed([s.name for s in sources])
    sizes: dict[str, Any] = {"exposure": factors} if family == "poisson" else {}
    if first.columns:
        sizes["trials"] = np.concatenate([np.asarray(each.columns["trials"]) for each in responses])
    if len(sources) == 1 and sources[0].law == POPULATIONS.get(family):
        return _hierarchy(unknowns, sources[0], numbers, y, family, codes, sizes)
    if not (prior := common_prior([unknowns.priors[unknown] for unknown in numbers])):
        return None
    template = Conjugate(y, family, codes if len(numbers) > 1 else None, {name: prior}, **sizes)
    lines = [
        f"{family} model without pooling",
        f"{owners}: its {name}",
    ]
    return Match(template, [Part(name, numbers)], lines, {name: owners})


def _hierarchy(
    unknowns: Unknowns, source: Source, numbers: np.ndarray, y: np.ndarray, family: str,
    codes: np.ndarray, sizes: dict[str, Any],
) -> Match:  # fmt: skip
    first, second = source.parameters
    population: dict[str, tuple[Tensor, str]] = {
        "alpha": (first, "log"),
        "beta": (algebra.divide(UNIT, second), "log"),
    }
    if family == "binomial":
        kappa = algebra.add(first, second)
        population = {"mu": (algebra.divide(first, kappa), "logit"), "kappa": (kappa, "log")}
    parts, names, priors = [Part("theta", numbers)], {"theta": source.name}, {}
    lines = [f"{source.law.lower()}-{family} hierarchy of {len(numbers):,} units, {source.name}"]
    found = {name: own for name, each in population.items() if (own := _scalar(*each))}
    shapes = [_scalar(shape, "log") for shape in source.parameters]
    if len(found) == len(population):
        for name, scalar in found.items():
            parts.append(scalar.part(name))
            priors[name], names[name] = scalar.prior, scalar.label
            lines.append(f"{scalar.label}: the population's {name}")
    elif family == "binomial" and shapes[0] and shapes[1]:
        priors, part = _by_shapes(unknowns, shapes[0], shapes[1])
        parts.append(part)
        lines.append(f"{shapes[0].label}, {shapes[1].label}: the population's shapes")
    else:
        raise NotApplicable(f"the population of {source.name} is not set by two single numbers")
    return Match(Hierarchical(y, family, codes, priors, **sizes), parts, lines, names)


def _scalar(tensor: Tensor, link: str) -> Scalar | None:
    return as_scalar(linearised(tensor, LINKS[link].apply), link)


def _by_shapes(unknowns: Unknowns, *shapes: Scalar) -> tuple[dict[str, Prior], Part]:
    """The template's priors are on mu and kappa, so they only stand in for those on the shapes."""
    first, second = (covering(unknowns, each.unknown, (*each.chain, LOG)) for each in shapes)
    mu, sigma = np.logaddexp(first[0], second[0]), max(first[1], second[1])
    priors = {"mu": UNIFORM[1], "kappa": Prior("LogNormal", mu=mu, sigma=sigma)}
    numbers, chains = (
        np.array([each.unknown for each in shapes]),
        [inverse(s.chain) for s in shapes],
    )
    stand_ins = tuple((name, 0, prior) for name, prior in priors.items())
    return priors, BetaShapes("kappa", numbers, (chains[0], chains[1]), stand_ins=stand_ins)


def _dirichlet(graph: Symbolic, response: Response) -> Match | None:
    """One vector of probabilities, for all the rows."""
    try:
        own = lone_unknowns(probabilities := graph(response.probabilities))
    except NotApplicable:
        return None
    if own is None or (source := graph.unknowns.sources[own[0]]).law != "Dirichlet":
        return None
    numbers, count = source.numbers.ravel(), probabilities.shape[-1]
    if len(numbers) != count or (own.reshape(-1, count) != numbers).any():
        return None
    counts = response.y if response.y.ndim > 1 else np.eye(count)[response.y]
    prior = Prior("Dirichlet", a=source.parameters[0].ravel())
    lines = [
        "multinomial model",
        f"{source.name}: its probabilities",
    ]
    template = Conjugate(counts, "multinomial", prior=prior)
    return Match(template, [Part("p", numbers)], lines, {"p": source.name})
