"""Refuse a hierarchy whose posterior has no finite mass, and say where the mass escapes."""

from collections.abc import Iterator

import numpy as np

from srai_ppl.densities.units import Units
from srai_ppl.errors import ModelError
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import tail_orders

# The order at which the posterior falls in some direction, the priors at fault, and the cause.
type Escapes = Iterator[tuple[float, tuple[str, ...], str]]


def require_proper(units: Units, priors: dict[str, Prior]) -> None:
    orders = {name: tail_orders(prior) for name, prior in priors.items() if name != "mu"}
    if units.family == "normal":
        escapes = _normal(units, orders, flat_mean=not priors["mu"].proper)
    else:
        escapes = (_binomial if units.family == "binomial" else _poisson)(units, orders)
    for order, names, cause in escapes:
        if not order > 0:
            stated = " and ".join(priors[name].statement(name) for name in names)
            raise ModelError(
                f"The posterior is improper under {stated}: {cause}. "
                "State a prior that falls faster there, or keep the default."
            )


def _normal(units: Units, orders: dict[str, tuple[float, float]], flat_mean: bool) -> Escapes:
    (tau_low, tau_high), rows = orders["tau"], len(units.y)
    yield tau_low, ("tau",), "the likelihood stays positive as tau goes to 0"
    too_few = "too few to bound it from above"
    yield tau_high + units.count - flat_mean, ("tau",), f"{units.count} unit(s) are {too_few}"
    if "sigma" not in orders:
        return
    low, high = orders["sigma"]
    yield min(high, high + tau_high) + rows - flat_mean, ("sigma",), f"{rows} row(s) are {too_few}"
    if not units.normal.squares.any():
        cause = "y does not vary within any unit, so nothing keeps sigma from 0"
        yield low - (rows - units.count), ("sigma",), cause
        if np.ptp(units.y) == 0:
            yield low + tau_low - (rows - 1), ("tau", "sigma"), "all of y is equal"


def _binomial(units: Units, orders: dict[str, tuple[float, float]]) -> Escapes:
    (low, high), (successes, failures) = orders["kappa"], units.counts
    yield high, ("kappa",), "the likelihood stays positive as kappa grows without bound"
    mixed = np.count_nonzero(successes * failures)
    yield (
        low + mixed,
        ("kappa",),
        "too few units have both successes and failures to keep it from 0",
    )


def _poisson(units: Units, orders: dict[str, tuple[float, float]]) -> Escapes:
    (alpha_low, alpha_high), (beta_low, beta_high) = orders["alpha"], orders["beta"]
    events, both = units.counts[0], ("alpha", "beta")
    yield alpha_high + beta_high, both, "the likelihood stays positive as the two grow together"
    yield beta_high + events.sum(), ("beta",), "there are too few events to bound it from above"
    order = alpha_low + np.count_nonzero(events) - (beta_low == 0)
    yield (
        (order if beta_low >= 0 else beta_low),
        both,
        "too few units have events to keep them from 0",
    )
