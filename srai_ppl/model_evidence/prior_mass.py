"""How much of a PyMC model's prior is left once its transforms and potentials have cut it down.

PyMC does not renormalise a prior that `ordered`, a narrowed interval or a potential of 0 and −∞
restricts. No posterior notices, but the evidence does.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pymc.distributions.transforms import Ordered
from pytensor.graph import ancestors
from pytensor.graph.basic import Constant

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.errors import ModelError

SCOUTING_DRAWS, DRAWS = 1000, 1_000_000
SINGLE_DRAWS = 20_000  # where each takes a call of its own
FEWEST_INSIDE = 50


@dataclass(frozen=True)
class PriorMass:
    log_value: float
    se: float
    notes: tuple[str, ...]


def prior_mass(density: PyMCDensity, rng: np.random.Generator) -> PriorMass:
    model, restricted = density.model, density.natural.restricted
    forbidding = constraints(density, rng)
    notes = [
        f"The potential {potential.name!r} counts as part of the likelihood, as it is written."
        for potential in model.potentials
        if potential.name not in forbidding
    ]
    if not (cuts := [*restricted, *forbidding]):
        return PriorMass(0.0, 0.0, tuple(notes))
    notes.append(f"The prior was renormalised for the restriction of {', '.join(cuts)}.")
    if not forbidding and all(_is_exchangeable(model, model[name]) for name in restricted):
        shapes = [density.natural.packing.shapes[name] for name in restricted]
        orders = sum(math.prod(shape[:-1]) * math.lgamma(shape[-1] + 1) for shape in shapes)
        return PriorMass(-orders, 0.0, tuple(notes))
    if density.improper:
        raise ModelError(
            f"The restriction of {', '.join(cuts)} can't be normalised while the prior of "
            f"{', '.join(density.improper)} is improper. State a proper prior."
        )
    most = DRAWS if _has_no_parents(model) else SINGLE_DRAWS
    count = int(np.clip(min(2 / density.cost, 2e7 / density.size), SCOUTING_DRAWS, most))
    terms = _terms_under_prior(density, rng, count)
    inside = np.all([terms[name] > -np.inf for name in cuts], axis=0).sum()
    if inside < FEWEST_INSIDE:
        raise ModelError(
            f"Only {inside} of {count:,} draws from the prior respect the restriction of "
            f"{', '.join(cuts)}, so its constant is unknown. Use a truncated distribution, or give "
            "ordered elements one and the same prior."
        )
    return PriorMass(math.log(inside / count), math.sqrt(1 / inside - 1 / count), tuple(notes))


def constraints(density: PyMCDensity, rng: np.random.Generator) -> list[str]:
    """Potentials that hold no data, and only ever allow or forbid."""
    model = density.model
    if not model.potentials or density.improper:
        return []
    data = {*model.observed_RVs, *model.data_vars}
    terms = _terms_under_prior(density, rng, SCOUTING_DRAWS)
    return [
        potential.name
        for potential in model.potentials
        if np.isin(terms[potential.name], [0, -np.inf]).all()
        and not data.intersection(ancestors([potential], blockers=model.free_RVs))
    ]


def _terms_under_prior(
    density: PyMCDensity, rng: np.random.Generator, count: int
) -> dict[str, np.ndarray]:
    """Each term of the log density, at draws that ignore every restriction."""
    natural, free = density.natural, density.model.free_RVs
    if _has_no_parents(density.model):
        stacked = [change_dist_size(rv, count, expand=True) for rv in free]
        drawn = pm.draw(stacked, random_seed=rng, mode="FAST_COMPILE")
    else:
        drawn = pm.draw(free, draws=count, random_seed=rng, mode="FAST_COMPILE")
    vectors = natural.packing.join({rv.name: own for rv, own in zip(free, drawn, strict=True)})
    totals = natural.totals.compiled(natural.data).evaluate(vectors)
    return dict(zip(natural.terms, totals.T, strict=True))


def _has_no_parents(model: Any) -> bool:
    parameters = [given for rv in model.free_RVs for given in rv.owner.inputs]
    return set(model.free_RVs).isdisjoint(ancestors(parameters))


def _is_exchangeable(model: Any, rv: Any) -> bool:
    """Whether an ordered variable's elements have one prior, so that all k! orders are alike."""
    transform = model.rvs_to_transforms[rv]
    *earlier, last = getattr(transform, "transform_list", [transform])
    default = pm.distributions.transforms._default_transform(rv.owner.op, rv)
    if not isinstance(last, Ordered) or last.positive or rv.owner.op.ndim_supp:
        return False
    return all(step is default for step in earlier) and all(
        not parameter.ndim
        or parameter.type.broadcastable[-1]
        or (isinstance(parameter, Constant) and not np.ptp(parameter.data, axis=-1).any())
        for parameter in rv.owner.op.dist_params(rv.owner)
    )
