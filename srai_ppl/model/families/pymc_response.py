"""A response as an observed variable of the current PyMC model."""

from collections.abc import Mapping
from typing import Any


def observe_counts(distribution: str, y: Any, data: Mapping[str, Any], **parameter: Any) -> None:
    """As `observe_as`, for counts in categories whose one parameter has a value for each."""
    import pymc as pm

    law, counts = getattr(pm, distribution), data.get("frequency_weights")
    trials, dims, (name,) = data["trials"].astype("int64"), ("obs", "y_category"), parameter
    if counts is None:
        law("y", trials, **parameter, observed=y, dims=dims)
        return

    def dist(trials: Any, own: Any, _counts: Any, size: Any) -> Any:
        return law.dist(trials, **{name: own}, size=size)

    def logp(value: Any, trials: Any, own: Any, counts: Any) -> Any:
        return counts * pm.logp(dist(trials, own, counts, None), value)

    pm.CustomDist(
        "y", trials, parameter[name], counts,
        dist=dist, logp=logp, signature="(),(k),()->(k)", observed=y, dims=dims,
    )  # fmt: skip


def observe_as(distribution: str, y: Any, data: Mapping[str, Any], **parameters: Any) -> None:
    """y ~ PyMC's distribution of that name, each row counted as often as its frequency weight.

    An `"observer"` in `data` is given the distribution and its parameters, to use in place of that.
    """
    import pymc as pm

    law, counts = getattr(pm, distribution), data.get("frequency_weights")
    if "observer" in data:
        data["observer"](law, parameters)
        return
    if counts is None:
        law("y", **parameters, observed=y, dims="obs")
        return

    def dist(*given: Any) -> Any:
        *own, _counts, size = given
        return law.dist(**dict(zip(parameters, own, strict=True)), size=size)

    def logp(value: Any, *given: Any) -> Any:
        return given[-1] * pm.logp(dist(*given, None), value)

    pm.CustomDist("y", *parameters.values(), counts, dist=dist, logp=logp, observed=y, dims="obs")
