"""Laplace's approximation: a Gaussian at the mode of the unconstrained density."""

import numpy as np

from srai_ppl.approximate.gaussian import approximation_group, modes_left_out
from srai_ppl.densities.base import Collapsed, Density, Target
from srai_ppl.densities.modes import climb, find_modes
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import Maximum, inverse_root
from srai_ppl.numerics.normals import standard_normals

MOST_PARAMETERS = 2000


def laplace_target(density: Density) -> Target:
    """What to approximate. A hierarchy's joint mode misleads, so its scales' marginal stands in."""
    if density.discrete:
        raise NotApplicable(f"{', '.join(density.discrete)} is discrete")
    if density.is_hierarchy:
        try:
            return density.collapsed()
        except NotApplicable:
            pass
    if density.size > MOST_PARAMETERS:
        raise NotApplicable(f"its Hessian would have more than {MOST_PARAMETERS} rows")
    return density


def laplace_mode(target: Target) -> tuple[Maximum, list[str]]:
    """The heaviest mode with the exact Hessian, and any reason to doubt it."""
    modes = find_modes(target)
    mode = climb(target, modes[0].point, tolerance=1e-5)
    for axis, (lower, upper) in target.bounds().items():
        room = min(mode.point[axis] - lower, upper - mode.point[axis])
        if room < 2 * np.linalg.norm(modes[0].root[axis]):
            raise NotApplicable(f"{target.labels()[axis]} presses against a bound of its prior")
    root, concave = inverse_root(target.hessian(mode.point))
    if not concave:
        raise NotApplicable("its density is flat in some direction at the mode")
    return Maximum(mode.point, mode.value, root, True), modes_left_out(modes)


def laplace(density: Density, settings: Settings) -> Draws:
    target = laplace_target(density)
    mode, doubts = laplace_mode(target)
    rng = settings.rng()
    noise = standard_normals(rng, (settings.chains * settings.draws, target.size))
    points = mode.point + noise @ mode.root.T
    plan = ["a Gaussian at the mode, with the exact Hessian, on the unconstrained scale"]
    if isinstance(target, Collapsed):
        values = target.complete(rng, points)[0]
        plan = [f"{', '.join(target.labels())}: {plan[0]}", target.description]
    else:
        values = density.constrain(points)
    root = (target.readable(mode.root.T) - target.readable(np.zeros((1, target.size)))).T
    group = approximation_group(
        target.labels(), target.readable(mode.point[None])[0], root @ root.T
    )
    return Draws(
        settings.by_chain(values),
        groups={"approximation": group},
        attrs={"plan": "\n".join(plan)},
        independent=True,
        problems=doubts,
    )
