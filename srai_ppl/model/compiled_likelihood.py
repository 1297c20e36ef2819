"""A regression's likelihood inside compiled samplers, whichever its family."""

from typing import Any, NamedTuple

import numpy as np

from srai_ppl.model.extras import expand, extra_gradient
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.row_loops import call_derivatives, call_tallied, call_totals
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.jit import inner

_FAMILY_AT: dict[int, Any] = {}


class Addresses(NamedTuple):
    """Where a family's `RowLoops` are. A copy sent to another process finds them anew."""

    totals: int
    derivatives: int
    tallied: int

    def __reduce__(self) -> tuple[Any, ...]:
        return addresses_of, (_FAMILY_AT[self.totals],)


def addresses_of(family: Any) -> Addresses:
    addresses = Addresses(*family.loops.addresses)
    _FAMILY_AT[addresses.totals] = family
    return addresses


class CompiledLikelihood(NamedTuple):
    loops: Addresses
    links: np.ndarray  # of the extras
    rows: Rows
    tally: np.ndarray
    constant: float

    @classmethod
    def of(cls, likelihood: Likelihood) -> "CompiledLikelihood":
        loops, constant = addresses_of(likelihood.family), likelihood.cells.constant
        return cls(loops, likelihood.links, likelihood.rows, likelihood.tally, constant)


@inner
def extras_at(likelihood: CompiledLikelihood, free: np.ndarray) -> np.ndarray:
    """The extras as a row's function takes them, as a batch of one."""
    return expand(likelihood.links, free.reshape(1, len(free)))


@inner
def _tallied(likelihood: CompiledLikelihood, extras: np.ndarray, slopes: bool) -> np.ndarray:
    if likelihood.loops.tallied == 0:
        return np.zeros((1 + len(likelihood.links), 1))
    return call_tallied(likelihood.loops.tallied, (extras, likelihood.tally, slopes))


@inner
def log_likelihood(likelihood: CompiledLikelihood, eta: np.ndarray, free: np.ndarray) -> float:
    """ℓ less its constant."""
    extras = extras_at(likelihood, free)
    total = _tallied(likelihood, extras, np.bool_(False))[0]
    call_totals(likelihood.loops.totals, (eta.reshape(1, len(eta)), likelihood.rows, extras, total))
    return total[0]


@inner
def row_derivatives(
    likelihood: CompiledLikelihood, eta: np.ndarray, free: np.ndarray
) -> np.ndarray:
    """Each row's weighted ℓ, ∂ℓ/∂η and −∂²ℓ/∂η², and then its derivatives in the extras."""
    extra = extras_at(likelihood, free)[0]
    return call_derivatives(likelihood.loops.derivatives, (eta, likelihood.rows, extra))


@inner
def value_and_slopes(
    likelihood: CompiledLikelihood, eta: np.ndarray, free: np.ndarray, gradient: np.ndarray
) -> tuple[float, np.ndarray]:
    """ℓ and each row's ∂ℓ/∂η. Adds the gradient in the free values to `gradient`."""
    extras = extras_at(likelihood, free)
    found = call_derivatives(likelihood.loops.derivatives, (eta, likelihood.rows, extras[0]))
    tallied = _tallied(likelihood, extras, np.bool_(True))
    total, values = likelihood.constant + tallied[0, 0], found[0]
    for i in range(len(values)):
        total += values[i]
    if len(free):
        by_extra = extra_gradient(likelihood.links, extras[0], likelihood.rows.y, found, tallied)
        for j in range(len(free)):
            gradient[j] += by_extra[j]
    return total, found[1]
