"""A row's function and its tails, from a family's PyMC distribution. Importing this imports PyMC.

PyTensor differentiates the graph and compiles it, so the result serves every engine and verb as a
written one does. It is slower, and its loops are compiled again in each process.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numba.np.unsafe.ndarray import to_fixed_tuple
from pymc.distributions.transforms import _default_transform
from pytensor.compile import get_mode

from srai_ppl.errors import ModelError
from srai_ppl.model.families.base import Family
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.jit import njit

STEP = 1e-5  # of η, for differences of a slope
SUPPORTS = {"log": (0, math.inf), "logodds": (0, 1)}  # by the name of PyMC's transform
ETA, VALUE, ABOVE, TRIALS, PRECISION, FIRST_EXTRA = range(6)  # the places in a graph's one input


def law_of(family: Family, eta: Any, extras: list[Any], data: dict[str, Any]) -> Any:
    """The family's unnamed PyMC distribution."""
    laws: list[Any] = []
    with pm.Model(model=None, coords={"obs": [0]}):
        observer = {"observer": lambda law, parameters: laws.append(law.dist(**parameters))}
        family.observe(eta, extras, data | observer, np.zeros(1))
    if not laws:
        raise _no_tails(family)
    return laws[0]


@cache
def pymc_loops(family: Family) -> RowLoops:
    point = pt.dvector()
    eta, extras, law = _law_at(family, point)
    value = pm.logp(law, point[VALUE].astype(law.dtype))
    slope, *by_extra = pytensor.grad(value, [eta, *extras], disconnected_inputs="ignore")
    results = _compiled(point, [value, slope, _curvature(slope, eta), *by_extra])

    def row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
        return results(eta, observed.y, False, observed, extra)

    return RowLoops(njit(row), cached=False)


@cache
def pymc_tails(family: Family) -> Tails:
    """They are as exact as PyMC's, which can underflow far out."""
    point = pt.dvector()
    law = _law_at(family, point)[2]
    try:
        pm.logcdf(law, point[VALUE])
    except NotImplementedError:
        raise _no_tails(family) from None

    def derivatives(shift: float) -> list[Any]:
        eta, extras, law = _law_at(family, point, shift)
        found = []
        for log_tail in (pm.logccdf, pm.logcdf):
            value = log_tail(law, point[VALUE])
            slopes = pytensor.grad(value, [eta, *extras], disconnected_inputs="ignore")
            found.append([value, *slopes])
        return [eta, *(pt.switch(point[ABOVE], *sides) for sides in zip(*found, strict=True))]

    eta, value, slope, *by_extra = derivatives(0.0)
    if family.link == "identity":
        curvature = _curvature(slope, eta)
    else:  # η may reach a shape, in which PyTensor has no second derivative of a tail
        step = STEP * (abs(point[ETA]) if family.needs_positive_eta else 1)
        curvature = (derivatives(-step)[2] - derivatives(step)[2]) / (2 * step)
    results = _compiled(point, [value, slope, curvature, *by_extra])
    return Tails(results, support_of(law), cached=False)


def support_of(law: Any) -> tuple[float, float]:
    if law.dtype.startswith("int"):
        return 0, math.inf
    transform = _default_transform(law.owner.op, law)
    return SUPPORTS.get(transform and transform.name, (-math.inf, math.inf))


def _law_at(family: Family, point: Any, shift: Any = 0.0) -> tuple[Any, list[Any], Any]:
    eta = point[ETA] + shift
    extras = [point[FIRST_EXTRA + k] for k in range(len(family.parameters))]
    data = {"trials": point[TRIALS], "precision_weights": point[PRECISION]}
    return eta, extras, law_of(family, eta, extras, {k: data[k] for k in data if k in family.roles})


def _curvature(slope: Any, eta: Any) -> Any:
    """Where a density is log-linear, as Laplace's is, the squared slope stands in."""
    curvature = -pytensor.grad(slope, eta, disconnected_inputs="ignore")
    return pt.switch(pt.eq(curvature, 0), slope**2, curvature)


def _compiled(point: Any, outputs: list[Any]) -> Callable[..., Any]:
    """The outputs as a numba function with the arguments of a tail."""
    mode = get_mode("NUMBA").including("local_check_parameter_to_ninf_switch")
    with pytensor.config.change_flags(cxx=""), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Loop fusion failed")
        graph = pytensor.function([point], pt.stack(outputs), mode=mode).vm.jit_fn
    count = len(outputs)

    def results(
        eta: float, x: float, above: bool, observed: Observation, extra: np.ndarray
    ) -> tuple[float, ...]:
        given = np.empty(FIRST_EXTRA + len(extra))
        given[ETA], given[VALUE], given[ABOVE] = eta, x, above
        given[TRIALS], given[PRECISION] = observed.trials, observed.precision
        for k in range(len(extra)):
            given[FIRST_EXTRA + k] = extra[k]
        return to_fixed_tuple(graph(given)[0], count)

    return njit(results)


def _no_tails(family: Family) -> ModelError:
    return ModelError(
        "Censoring and truncation need the probability that a response lies below a bound, and "
        f"PyMC has no such function for the {family.name} family. Choose another family, or write "
        "the model in PyMC."
    )
