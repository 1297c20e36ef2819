"""Choose the steps for a block of variables, and say why."""

from collections.abc import Callable
from typing import Any

import numpy as np

from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.conditionals import conditional
from srai_ppl.densities.pymc.conjugate import conjugate
from srai_ppl.densities.pymc.hierarchy import centred_effects, hyperparameters
from srai_ppl.densities.pymc.indices import explaining_shapes
from srai_ppl.densities.pymc.neighbours import bounds, factor_of
from srai_ppl.densities.pymc.starts import dispersed
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.samplers.gibbs.blocks import moves
from srai_ppl.samplers.gibbs.blocks.functions import OwnConditional, OwnProposal
from srai_ppl.samplers.gibbs.blocks.state import StateLayout
from srai_ppl.samplers.gibbs.blocks.steps import (
    Carrying,
    Closed,
    Enumeration,
    Jump,
    Searching,
    Walk,
)
from srai_ppl.samplers.gibbs.blocks.sweep import Block

MOST_ENUMERATED = 1_000_000  # values × the terms that each one needs
FEW_VALUES = 20  # are enumerated whatever they cost


def own_conditional(
    density: PyMCDensity, names: tuple[str, ...], function: Callable[..., Any], layout: StateLayout
) -> Block:
    step = OwnConditional(density, names, function, layout)
    return Block(names, (step,), f"drawn by {step.title}", conditional=function)


def own_proposal(
    density: PyMCDensity, names: tuple[str, ...], function: Callable[..., Any], layout: StateLayout
) -> Block:
    step = OwnProposal(density, names, function, layout)
    description = f"Metropolis-Hastings with the proposal {step.title}"
    return Block(names, (step,), description, proposal=function)


def random_walk(density: PyMCDensity, names: tuple[str, ...], scale: np.ndarray | None) -> Block:
    """The continuous variables move together, and then each discrete one."""
    continuous = tuple(name for name in names if name not in density.discrete)
    parts = [continuous] if continuous else []
    parts += [(name,) for name in names if name in density.discrete]
    walks = [_walk(density, part, scale) for part in parts]
    if scale is not None and scale.ndim and [scale.size] != [w.given.size for w, _ in walks]:
        raise ModelError(
            f"scale has {scale.size} widths, but {', '.join(names)} moves in "
            f"{' and '.join(str(walk.given.size) for walk, _ in walks)} dimensions. Give one "
            "number, or one for each dimension of a block that is all continuous."
        )
    width = "adapted in warm-up" if scale is None else "of fixed width"
    how = ", then ".join(
        f"{', '.join(walk.names)} {manner}" if len(walks) > 1 else manner for walk, manner in walks
    )
    steps = tuple(walk for walk, _ in walks)
    return Block(names, steps, f"random-walk Metropolis {how}, {width}")


def _walk(density: PyMCDensity, names: tuple[str, ...], scale: Any) -> tuple[Walk, str]:
    whole = names[0] in density.discrete
    given = conditional(density, names, unconstrained=True, split=whole or scale is None)
    pairs = factor_of(density.natural, names[0]).family.endswith("multinomial")
    manner = "in whole steps" if whole else "on the unconstrained scale" if given.forward else ""
    if pairs:
        manner = "between pairs of cells"
    elif given.groups > 1:
        manner = f"for each independent element {manner}"
    return Walk(density, names, given, scale, pairs), manner.strip() or "on the natural scale"


def automatic(density: PyMCDensity, name: str) -> Block:
    """A closed conditional if there is one, else slice sampling or a random walk."""
    try:
        return _enumerated(density, name) if name in density.discrete else _closed(density, name)
    except NotApplicable as reason:
        why = f"not {'enumerated' if name in density.discrete else 'conjugate'}: {reason}"
    given = conditional(density, (name,), unconstrained=True, split=True)
    if given.size == 1 and name not in density.discrete:
        step = Searching(density, (name,), given, moves.slice_one, looks=8)
        return Block((name,), (step,), f"slice sampling; {why}")
    walk = random_walk(density, (name,), None)
    return Block((name,), walk.steps, f"{walk.description}; {why}")


def _closed(density: PyMCDensity, name: str) -> Block:
    rng = np.random.default_rng(0)
    states = np.array([dispersed(density, rng, {}) for _ in range(3)])
    found = conjugate(density.natural, name, states)
    source = f"conjugate to {', '.join(found.children)}" if found.children else "its prior"
    order = ", drawn until in order" if found.outside else ""
    step = Closed(density, name, found)
    return Block((name,), (step,), f"{found.kind} full conditional ({source}){order}")


def _enumerated(density: PyMCDensity, name: str) -> Block:
    natural = density.natural
    where = natural.packing.slices[name]
    lower, upper = (end[where] for end in bounds(natural))
    if factor_of(natural, name).family.endswith("multinomial"):
        raise NotApplicable("its cells have a fixed total")
    values = (upper - lower).max() + 1
    if not np.isfinite(values):
        raise NotApplicable("its values have no fixed, finite range")
    given = conditional(density, (name,), unconstrained=False, split=True)
    if values > FEW_VALUES and values * given.entries > MOST_ENUMERATED:
        raise NotApplicable(f"its {values:,.0f} values would take too long")
    each = (
        ""
        if given.size == 1
        else " of each independent element"
        if given.groups > 1
        else " of each element in turn"
    )
    step = Enumeration(density, name, given, int(values))
    return Block((name,), (step,), f"full conditional by enumerating the {values:.0f} values{each}")


def joint_moves(density: PyMCDensity) -> list[Block]:
    """What one variable at a time can't do: pass through a funnel's neck, or change modes."""
    natural, blocks = density.natural, []
    if names := tuple(hyperparameters(natural)):
        effects = tuple(effect.name for effect in centred_effects(natural))
        given = conditional(density, names, unconstrained=True, split=False, carried=effects)
        how = f"random-walk Metropolis that shifts and rescales {', '.join(effects)} with them"
        blocks.append(Block(names, (Carrying(density, names + effects, given),), how))
    if (count := len(density.known_modes())) > 1:
        names = tuple(natural.packing.shapes)
        step = Jump(density, names, conditional(density, names, unconstrained=True, split=False))
        blocks.append(Block(names, (step,), f"a Metropolis jump between {count} modes"))
    return blocks


def check_discrete_indices(density: PyMCDensity) -> None:
    """A discrete variable that serves as an index must stay inside its array at both ends."""
    natural = density.natural
    for name in density.discrete:
        where = natural.packing.slices[name]
        for end in bounds(natural):
            if np.isfinite(end[where]).all():
                vector = natural.start.copy()
                vector[where] = end[where]
                with explaining_shapes(density.model):
                    natural.impossible(vector)
