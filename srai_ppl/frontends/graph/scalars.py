"""The prior of a function of one unknown: the engines' own if they have it, and else a stand-in."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.algebra import lone_unknowns
from srai_ppl.frontends.graph.functions import (
    EXP,
    LOG,
    Chain,
    Curve,
    Line,
    inverse,
    simplified,
    spelt,
    through,
)
from srai_ppl.frontends.graph.parts import Element
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.unknowns import ONE, Unknowns
from srai_ppl.frontends.pymc_priors import side_by_side
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.transforms import Interval

STATED_ON = {0.5: "variance", -0.5: "precision"}  # by the power that gives the scale
REAL = (-np.inf, np.inf)
UNIFORM = (Prior("Uniform"), Prior("Beta", alpha=1, beta=1))
SHARES = np.array([0.001, 0.16, 0.5, 0.84, 0.999])


@dataclass(frozen=True)
class Scalar:
    """A template's parameter that is `chain` of one of the model's own unknowns."""

    unknown: int
    chain: Chain
    label: str
    prior: Prior
    is_stand_in: bool

    def part(self, name: str, place: int = 0) -> Element:
        stand_ins = ((name, place, self.prior),) if self.is_stand_in else ()
        return Element(
            name, np.array([self.unknown]), inverse(self.chain), place, stand_ins=stand_ins
        )


def as_scalar(linear: np.ndarray | Polynomial | None, link: str) -> Scalar | None:
    """The parameter whose link is `linear`, if that is offset + slope · unknown in every row."""
    if not isinstance(linear, Polynomial):
        return None
    offset = linear.column(ONE)
    varying = linear.plus(-offset) if offset.any() else linear
    own, slopes = lone_unknowns(varying), varying.stored.data
    if own is None or np.ptp(own) or np.ptp(slopes) or np.ptp(offset):
        return None
    chain = Line(float(offset[0]), float(slopes[0])), Curve(link).inverse
    return scalar_of(linear.unknowns, int(own[0]), chain)


def scalar_of(unknowns: Unknowns, unknown: int, then: Chain = ()) -> Scalar:
    """`then` leads to a positive parameter or a probability. Without it, this is a coefficient."""
    root, chain = unknowns.root(unknown)
    chain = simplified((*chain, *then))
    prior, label = _known_prior(unknowns.priors[root], chain), spelt(chain, unknowns.label(root))
    if unknowns.sources[root].is_ordered:
        raise NotApplicable(f"{label} is held in order")
    if prior and (then or prior.support == REAL):
        return Scalar(root, chain, label, prior, is_stand_in=False)
    if not unknowns.priors[root] and root not in unknowns.other_priors:
        raise NotApplicable(f"{label} is drawn from a population that no template has")
    if prior and not prior.proper and not chain:
        stand_in = Prior("Flat")
    elif not then:
        mu, sigma = covering(unknowns, root, chain)
        stand_in = Prior("Normal", mu=mu, sigma=sigma)
    elif then[-1] == EXP:
        mu, sigma = covering(unknowns, root, (*chain, LOG))
        stand_in = Prior("LogNormal", mu=mu, sigma=sigma)
    else:
        stand_in = UNIFORM[1]
    return Scalar(root, chain, label, stand_in, is_stand_in=True)


def _known_prior(prior: Prior | None, chain: Chain) -> Prior | None:
    if not (prior and chain):
        return prior
    name, given = prior.name, prior.parameters
    match name, chain:
        case "LogNormal", (Curve("log"), *rest):
            return _known_prior(Prior("Normal", **given), tuple(rest))
        case "Normal", (Line(offset, slope), *rest):
            moved = Prior(name, mu=offset + slope * given["mu"], sigma=abs(slope) * given["sigma"])
            return _known_prior(moved, tuple(rest))
        case "Normal", (Curve("exp"),):
            return Prior("LogNormal", **given)
        case "Flat", (Curve("exp"),):
            return Prior("LogFlat")
        case _, (Curve("log"), Line(0, power), Curve("exp")) if power in STATED_ON:
            return Prior(name, on=STATED_ON[power], **given)
        case "Exponential", (Curve("log"), Line(0, -1), Curve("exp")):
            return Prior("InverseGamma", alpha=1, beta=given["lam"])
        case "Gamma" | "InverseGamma", (Curve("log"), Line(0, -1), Curve("exp")):
            return Prior("InverseGamma" if name == "Gamma" else "Gamma", **given)
        case _, (Curve("logit"),) if prior in UNIFORM:
            return Prior("Logistic")
        case _, (Curve("logit"), Line(0, -1), Curve("expit")) if prior in UNIFORM:
            return prior
        case "Beta", (Curve("logit"), Line(0, -1), Curve("expit")):
            return Prior(name, alpha=given["beta"], beta=given["alpha"])
    return None


def covering(unknowns: Unknowns, root: int, chain: Chain) -> tuple[float, float]:
    """The mean and sd of a Normal that is wider than the prior of this function of an unknown."""
    prior = unknowns.priors[root]
    if prior and not prior.proper:
        raise NotApplicable(f"the prior of {spelt(chain, unknowns.label(root))} is improper")
    quantiles = prior.quantile(SHARES) if prior else _quantiles(unknowns, root)
    lowest, low, median, high, highest = through(chain, np.where(quantiles, quantiles, 1e-300))
    reach = max(abs(highest - median), abs(median - lowest))
    return float(median), float(max(0.75 * abs(high - low), reach / 3))


def _quantiles(unknowns: Unknowns, root: int) -> np.ndarray:
    """Rough ones, from a grid that is refined where the mass lies."""
    lower, upper = unknowns.supports[root]
    steps = np.linspace(-25, 25, 500)
    edges = np.sinh(steps)
    if lower > -np.inf:
        edges = Interval(lower, upper).constrain(steps)
    elif upper < np.inf:
        edges = upper - np.exp(-steps)
    for _ in range(3):
        log_p = unknowns.log_prior(root)((edges[1:] + edges[:-1]) / 2)
        below = np.append(0, np.cumsum(np.exp(log_p - log_p.max()) * np.diff(edges)))
        quantiles = np.interp(SHARES, below / below[-1], edges)
        edges = np.union1d(edges, np.interp(np.linspace(0, 1, 200), below / below[-1], edges))
    return quantiles


def common_prior(priors: Sequence[Prior | None]) -> Prior | None:
    """The priors `side_by_side`, if they are all known and of one kind."""
    known = [prior for prior in priors if prior]
    are_alike = len(known) == len(priors) and len({(each.name, each.on) for each in known}) == 1
    return side_by_side(known) if are_alike else None
