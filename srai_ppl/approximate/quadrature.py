"""The posterior by numerical integration over the few parameters that need it."""

from collections.abc import Sequence

import numpy as np

from srai_ppl.approximate.lattice import MOST_DIMENSIONS, Integral, integrate
from srai_ppl.densities.base import Density, Target
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import NotApplicable

MOST_ERROR = 0.01
USUAL_NODES = {1: 300, 2: 10_000, 3: 100_000}
QUICK_SECONDS = 3.0


def reduced(target: Target) -> Target:
    """The target with whatever has a closed form integrated out."""
    smallest = target.smallest()
    return smallest if smallest.is_exact else target


def integrands(target: Target) -> Sequence[Target]:
    """Independent pieces, each small enough to integrate, whose integrals multiply."""
    target.require_continuous()
    pieces = target.parts or [reduced(target)]
    if not 0 < pieces[0].size <= MOST_DIMENSIONS:
        raise NotApplicable(
            f"it has {pieces[0].size} parameters to integrate over, and a grid serves 1 to "
            f"{MOST_DIMENSIONS}"
        )
    return pieces


def is_quick(target: Target) -> bool:
    """Whether quadrature applies, and takes seconds at most."""
    try:
        pieces = integrands(target)
    except NotApplicable:
        return False
    return sum(piece.cost * USUAL_NODES[piece.size] for piece in pieces) < QUICK_SECONDS


def grid_problems(integrals: Sequence[Integral]) -> list[str]:
    error = sum(integral.error for integral in integrals)
    problem = f"the finest grid still changed the integral by {error:.1%}"
    return [problem] if error > MOST_ERROR else []


def quadrature(density: Density, settings: Settings) -> Draws:
    """Integrate over a grid that follows the mass, in up to three dimensions once all that has a
    closed form is integrated out, and draw independently from the result.
    """
    pieces, rng = integrands(density), settings.rng()
    integrals = [integrate(piece) for piece in pieces]
    drawn = [integral.draw(rng, settings.chains * settings.draws) for integral in integrals]
    points = np.stack(drawn, axis=2).reshape(len(drawn[0]), -1)
    nodes = sum(integral.nodes for integral in integrals)
    rule = f"{', '.join(pieces[0].labels())}: the trapezoid rule on {nodes:,} nodes"
    plan = [rule, *pieces[0].description.splitlines()]
    values, _ = (density if density.parts else pieces[0]).complete(rng, points)
    return Draws(
        settings.by_chain(values),
        attrs={"plan": "\n".join(plan), "nodes": nodes},
        independent=True,
        problems=grid_problems(integrals),
    )
