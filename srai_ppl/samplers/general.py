"""What `gibbs` and `metropolis` fall back on for a model that offers nothing faster."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.kernel import Kernel
from srai_ppl.samplers.own import Gibbs, Metropolis, Names
from srai_ppl.samplers.proposals_choice import metropolis_kernels

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.adapter import PyMCDensity
    from srai_ppl.samplers.gibbs.blocks.sweep import Block


class EachVariable(Gibbs):
    """The same kind of update for each variable in turn, and then moves of several together."""

    def __init__(self, update: Any) -> None:
        super().__init__()
        self.update = update

    def assignments(self, density: "PyMCDensity") -> Mapping[Names, Any]:
        return dict.fromkeys(super().assignments(density), self.update)

    def planned(self, density: "PyMCDensity") -> list["Block"]:
        from srai_ppl.samplers.gibbs.blocks.planning import joint_moves

        return super().planned(density) + joint_moves(density)


def gibbs_kernels(density: Density, settings: Settings) -> Iterator[Kernel]:
    """The model's own sweep, or else one from the conditionals found in its PyMC form."""
    from srai_ppl.samplers.gibbs.choice import own_sweep

    try:
        kernel = own_sweep(density)
    except NotApplicable:
        kernel = EachVariable("auto").bind(density)
    yield kernel


def metropolis_or_walk(density: Density, settings: Settings) -> Iterator[Kernel]:
    """Walks serve in a funnel, between modes, and where there is no gradient to follow."""
    landscape = getattr(density, "landscape", None)  # which only a PyMC model needs
    in_funnel = landscape and landscape.needs_rescaling
    if in_funnel:
        yield _walk(density, "the effects lie in a funnel", EachVariable(Metropolis()))
    try:
        if density.discrete:
            raise NotApplicable(f"{', '.join(density.discrete)} takes whole numbers")
        yield from metropolis_kernels(density, settings)
    except NotApplicable as reason:
        yield _walk(density, str(reason), Metropolis())
    if landscape and landscape.has_traps and not in_funnel:
        yield _walk(density, "it has separated modes", EachVariable(Metropolis()))


def _walk(density: Density, reason: str, sampler: Gibbs | Metropolis) -> Kernel:
    kernel = sampler.bind(density)
    kernel.plan = [*kernel.plan, f"No better proposal, because {reason}."]
    return kernel
