"""What `gibbs` and `metropolis` fall back on for a model that offers nothing faster."""

from collections.abc import Iterator

from srai_ppl.density.base import Density, Kernel
from srai_ppl.density.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.kernels.metropolis import metropolis_kernels
from srai_ppl.kernels.own import Gibbs, Metropolis


def gibbs_kernels(density: Density, settings: Settings) -> Iterator[Kernel]:
    """The model's own sweep, or else one from the conditionals found in its PyMC form."""
    try:
        kernel = density.sweep()
    except NotApplicable:
        kernel = Gibbs().bind(density)
    yield kernel


def metropolis_or_walk(density: Density, settings: Settings) -> Iterator[Kernel]:
    """A random walk serves where whole numbers or a missing gradient rule out better proposals."""
    try:
        if density.discrete:
            raise NotApplicable(f"{', '.join(density.discrete)} takes whole numbers")
        yield from metropolis_kernels(density, settings)
    except NotApplicable as reason:
        kernel = Metropolis().bind(density)
        kernel.plan = [*kernel.plan, f"No better proposal, because {reason}."]
        yield kernel
