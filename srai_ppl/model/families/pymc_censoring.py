"""A censored or truncated response in the current PyMC model. Importing this imports PyMC.

It is written from the user's columns with PyMC's own tails, which makes it a check on ours.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from srai_ppl.data.censoring import INTERVAL, LEFT, NOT_CENSORED, RIGHT, TRUNCATION_ROLES
from srai_ppl.model.tails import BOTH_ENDS, LOG_HALF, LOWER_END, UPPER_END

ABSENT = {
    "censored": NOT_CENSORED,
    "upper": np.inf,
    "truncated_lower": -np.inf,
    "truncated_upper": np.inf,
    "frequency_weights": 1.0,
}


def observe_partly(
    y: Any,
    data: Mapping[str, Any],
    support: tuple[float, float],
    ends: tuple[int, int],
    law: Any,
    parameters: dict[str, Any],
) -> None:
    """y ~ law(**parameters), whose intervals and truncation ranges have these `ends`."""
    count, is_discrete = len(parameters), law.dist(**parameters).dtype.startswith("int")

    def of_rows(own: tuple[Any, ...], at: Any) -> Any:
        picked = [
            each[at] if each.ndim and not each.type.broadcastable[0] else each for each in own
        ]
        return law.dist(**dict(zip(parameters, picked, strict=True)))

    def log_between(own: tuple[Any, ...], counted: Any, lower: Any, upper: Any, finite: int) -> Any:
        """log P(lower ≤ y ≤ upper) in the counted rows, and 0 in the others."""
        if is_discrete:
            lower, upper = pt.ceil(lower), pt.floor(upper)
        has_lower, has_upper = counted & (lower > support[0]), counted & (upper < support[1])
        out, lower = pt.zeros_like(lower), lower - int(is_discrete)
        if finite & LOWER_END:
            (at,) = (has_lower & ~has_upper).nonzero()
            out = out[at].set(pm.logccdf(of_rows(own, at), lower[at]))
        if finite & UPPER_END:
            (at,) = (has_upper & ~has_lower).nonzero()
            out = out[at].set(pm.logcdf(of_rows(own, at), upper[at]))
        if finite == BOTH_ENDS:
            (at,) = (has_lower & has_upper).nonzero()
            out = out[at].set(_log_interval(of_rows(own, at), lower[at], upper[at]))
        return out

    def logp(value: Any, *given: Any) -> Any:
        own, point = given[:count], value.astype("float64")
        _, kind, end, floor, ceiling, counts = pt.broadcast_arrays(point, *given[count:])
        lower = pt.switch(pt.eq(kind, LEFT), floor, point)
        upper = pt.switch(pt.eq(kind, INTERVAL), end, pt.switch(pt.eq(kind, RIGHT), np.inf, point))
        is_censored = pt.neq(kind, NOT_CENSORED) & (lower < upper)
        total = log_between(own, is_censored, lower, pt.minimum(upper, ceiling), ends[0])
        (at,) = (~is_censored).nonzero()
        total = total[at].set(pm.logp(of_rows(own, at), value[at]))
        return counts * (total - log_between(own, floor < ceiling, floor, ceiling, ends[1]))

    def dist(*given: Any) -> Any:
        own, (*_, floor, ceiling, _counts, size) = given[:count], given[count:]
        keywords = dict(zip(parameters, own, strict=True))
        if not ends[1]:
            return law.dist(**keywords, size=size)
        stated = zip(TRUNCATION_ROLES, (floor, ceiling), strict=True)
        limits = [limit if role in data else None for role, limit in stated]
        return pm.Truncated.dist(law.dist(**keywords), *limits, size=size)

    columns = [
        pt.as_tensor(data.get(role, absent), dtype="float64") for role, absent in ABSENT.items()
    ]
    pm.CustomDist("y", *parameters.values(), *columns, dist=dist, logp=logp, observed=y, dims="obs")


def _log_interval(law: Any, lower: Any, upper: Any) -> Any:
    above = pm.logccdf(law, lower) < LOG_HALF
    near = pt.switch(above, pm.logccdf(law, lower), pm.logcdf(law, upper))
    far = pt.switch(above, pm.logccdf(law, upper), pm.logcdf(law, lower))
    return near + pt.log1mexp(far - near)
