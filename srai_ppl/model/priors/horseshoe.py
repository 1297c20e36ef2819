"""The regularised horseshoe (Piironen and Vehtari 2017, equations 2.8 and 2.11).

    βⱼ ~ Normal(0, sⱼ),    1/sⱼ² = 1/(scaleⱼ τ λⱼ)² + 1/(slabⱼ c)²
    λⱼ, τ ~ HalfCauchy(1),    c² ~ InverseGamma(2, 2)

The global τ pulls every coefficient towards zero, and its local λⱼ lets one escape. Those that do
escape meet the slab, a Student's t with 4 degrees of freedom. A model has one τ and one c.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.model.priors.prior import Prior

LOCAL, GLOBAL, SLAB = "horseshoe_local", "horseshoe_global", "horseshoe_slab"
SHRUNK = "horseshoe_term"  # the dimension of the local scales
SCALE_PRIORS = {
    LOCAL: Prior("HalfCauchy", beta=1),
    GLOBAL: Prior("HalfCauchy", beta=1),
    SLAB: Prior("InverseGamma", alpha=2, beta=2, on="variance"),
}
DEFAULT_SLAB = 2.0  # in units of η, for a column of unit spread


class Horseshoe(NamedTuple):
    """The coefficients that have this prior: their places among all, and their two widths."""

    places: np.ndarray
    scale: np.ndarray
    slab: np.ndarray

    @classmethod
    def among(cls, priors: Sequence[Prior]) -> "Horseshoe":
        places = horseshoe_places(priors)
        scale, slab = (np.array([priors[k][key] for k in places]) for key in ("scale", "slab"))
        return cls(np.array(places, dtype=np.int64), scale, slab)

    def precisions(self, local: Any, overall: Any, slab: Any) -> Any:
        """Each 1/sⱼ², from arrays or PyTensor variables that broadcast against the columns."""
        return (local * overall * self.scale) ** -2 + (slab * self.slab) ** -2

    def precisions_at(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """Each 1/sⱼ² for each draw."""
        return self.precisions(values[LOCAL], values[GLOBAL][:, None], values[SLAB][:, None])

    def draw_scales(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        shapes = {LOCAL: (count, len(self.places)), GLOBAL: (count,), SLAB: (count,)}
        return {name: prior.draw(rng, shapes[name]) for name, prior in SCALE_PRIORS.items()}


def is_horseshoe(prior: object) -> bool:
    return isinstance(prior, Prior) and prior.name == "Horseshoe"


def horseshoe_places(priors: Sequence[Prior | None]) -> list[int]:
    return [k for k, prior in enumerate(priors) if is_horseshoe(prior)]


def defaulted_scales(priors: Sequence[Prior | None]) -> list[str]:
    """The variables whose width some horseshoe among these leaves to the data."""
    stated = [prior.parameters for prior in priors if prior and is_horseshoe(prior)]
    widths = {GLOBAL: "scale", SLAB: "slab"}
    return [name for name, key in widths.items() if any(key not in each for each in stated)]


def with_default_widths(
    priors: Sequence[Prior], spreads: np.ndarray, unit: float, error: float, rows: float
) -> list[Prior]:
    """The priors, with any horseshoe's missing `scale` and `slab` filled in.

    The scale expects p₀ of its p coefficients to be far from zero (equation 3.12).

    Args:
        priors: One for each column.
        spreads: Each column's standard deviation.
        unit: The size of a large change in η.
        error: The standard error of the coefficient of a lone column of unit spread.
        rows: How many observations there are.
    """
    filled, places = list(priors), horseshoe_places(priors)
    expected = min(math.sqrt(len(places)), len(places) / 2, rows / 2)
    for k in places:
        scale = expected / (len(places) - expected) * error
        defaults = {"scale": scale / spreads[k], "slab": DEFAULT_SLAB * unit / spreads[k]}
        filled[k] = Prior("Horseshoe", **defaults | dict(priors[k].parameters))
    return filled
