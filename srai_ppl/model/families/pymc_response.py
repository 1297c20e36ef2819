"""A response as an observed variable of the current PyMC model."""

from collections.abc import Mapping
from typing import Any


def observe_as(distribution: str, y: Any, data: Mapping[str, Any], **parameters: Any) -> None:
    """y ~ PyMC's distribution of that name, each row counted as often as its frequency weight."""
    import pymc as pm

    law, counts = getattr(pm, distribution), data.get("frequency_weights")
    if counts is None:
        law("y", **parameters, observed=y, dims="obs")
        return

    def dist(*given: Any) -> Any:
        *own, _counts, size = given
        return law.dist(**dict(zip(parameters, own, strict=True)), size=size)

    def logp(value: Any, *given: Any) -> Any:
        return given[-1] * pm.logp(dist(*given, None), value)

    pm.CustomDist("y", *parameters.values(), counts, dist=dist, logp=logp, observed=y, dims="obs")
