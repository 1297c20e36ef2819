"""Laplace's approximation (Tierney and Kadane 1986): a Gaussian at the posterior's mode.

About the mode m the gradient vanishes, so with H the Hessian there,

    log p(x) ≈ log p(m) + (x − m)' H (x − m)/2,

which is the density of Normal(m, (−H)⁻¹). Here x is unconstrained, so a scale enters by its log.
"""

import numpy as np

from srai_ppl.approximate.gaussian import approximation_group, modes_left_out
from srai_ppl.densities.base import Density, Mode, Target, listed
from srai_ppl.densities.modes import climb, find_modes
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.newton import inverse_root

MOST_PARAMETERS = 2000


def laplace(density: Density, settings: Settings) -> Draws:
    """Independent draws x = m + L z, for standard normal z and L L' = (−H)⁻¹."""
    target, rng = laplace_target(density), settings.rng()
    mode, doubts = laplace_mode(target)
    m, L = mode.point, mode.root
    z = rng.standard_normal((settings.chains * settings.draws, target.size))
    values, _ = target.complete(rng, m + z @ L.T)  # back to the parameters' own scales

    # Report m and L L' on the axes that `labels` names, such as beta[x] and log(sigma).
    shown = (target.readable(L.T) - target.readable(np.zeros((1, target.size)))).T
    group = approximation_group(target.labels(), target.readable(m[None])[0], shown @ shown.T)
    return Draws(
        settings.by_chain(values),
        groups={"approximation": group},
        attrs={"plan": "\n".join(_plan(target))},
        independent=True,
        problems=doubts,
    )


def laplace_mode(target: Target) -> tuple[Mode, list[str]]:
    """The mode m that holds the most mass, with its L, and any reason to doubt it."""
    modes = find_modes(target)
    mode = climb(target, modes[0].point, tolerance=1e-5)
    for axis, (lower, upper) in target.bounds().items():
        room = min(mode.point[axis] - lower, upper - mode.point[axis])
        if room < 2 * np.linalg.norm(modes[0].root[axis]):
            raise NotApplicable(f"{target.labels()[axis]} presses against a bound of its prior")
    L, is_concave = inverse_root(target.hessian(mode.point))
    if not is_concave:
        raise NotApplicable("its density is flat in some direction at the mode")
    return Mode(mode.point, mode.value, L, True), modes_left_out(modes)


def laplace_target(density: Density) -> Target:
    """What to approximate. A hierarchy's joint mode misleads, so its scales' marginal stands in."""
    density.require_continuous()
    target = density.smallest() if density.is_hierarchy else density
    if target.size > MOST_PARAMETERS:
        raise NotApplicable(f"its Hessian would have more than {MOST_PARAMETERS} rows")
    return target


def plan(density: Density) -> list[str]:
    return _plan(laplace_target(density))


def _plan(target: Target) -> list[str]:
    gaussian = f"{listed(target.labels())}: a Gaussian at the mode, with the exact Hessian"
    return [gaussian, *target.description.splitlines()]
