"""The `metropolis` engine's choice of proposals, from the cheapest to the most general."""

from collections.abc import Iterator

from srai_ppl.densities.base import Density, Target
from srai_ppl.densities.modes import find_modes
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.hamiltonian import HamiltonianSampler
from srai_ppl.samplers.independence import IndependenceSampler
from srai_ppl.samplers.kernel import Kernel
from srai_ppl.samplers.proposal import can_follow_bends


def metropolis_kernels(density: Density, settings: Settings) -> Iterator[Kernel]:
    """Kernels to try in turn. A later one is built only if the earlier ones failed."""
    target: Target
    try:
        target = density.collapsed() if density.collapses_cheaply else density
    except NotApplicable:
        target = density
    reasons, modes = [], target.known_modes()
    try:
        if not target.has_cheap_hessian:
            raise NotApplicable("it has too many parameters to approximate at a mode")
        modes = modes or find_modes(target)
        independent = IndependenceSampler(density, target, modes, settings)
        yield independent
        for _ in range(1 + can_follow_bends(target) if settings.thin is None else 0):
            independent = independent.strengthened(settings.rng())
            yield independent
    except NotApplicable as reason:
        reasons = [f"Not independent proposals, because {reason}."]
    mode = modes[0] if modes and target is density else None
    kernel = HamiltonianSampler(density, mode, settings.target_accept)
    kernel.plan = [*kernel.plan, *reasons]
    yield kernel
    if settings.target_accept is None:
        # Where the curvature varies, steps must suit the stiffest region, and warm-up must find it.
        careful = HamiltonianSampler(density, mode, 0.985)
        careful.tune = 2000
        careful.plan = [*kernel.plan, "Short steps, because longer ones did not converge."]
        yield careful
