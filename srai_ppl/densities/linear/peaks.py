"""The modes of a regression, for engines that climb or wander from a starting point."""

from dataclasses import dataclass

from srai_ppl.densities.base import Mode, Target
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.mixed import GroupMarginal
from srai_ppl.densities.modes import find_modes
from srai_ppl.errors import NotApplicable

MOST_ROUTINE_SIZE = 150  # of the dense matrix behind a marginal


@dataclass(frozen=True)
class Peaks:
    """The modes of `target`, heaviest first. Its points are these `axes` of the regression's."""

    target: Target
    axes: slice
    modes: list[Mode]


def top_modes(density: LinearDensity) -> Peaks | None:
    """The modes with any group effects integrated out, if they can be found at a fair cost.

    Large crossed factors make that dear, so then only a conflict of prior and data is worth it.
    """
    coordinates = density.coordinates
    is_large = (
        bool(coordinates.scales)
        and coordinates.ordering.size(coordinates.width) > MOST_ROUTINE_SIZE
    )
    if is_large and not coordinates.in_conflict:
        return None
    try:
        target = density.collapsed() if coordinates.scales else density
        axes = target.axes if isinstance(target, GroupMarginal) else slice(coordinates.size)
        return Peaks(target, axes, find_modes(target))
    except NotApplicable:
        return None
