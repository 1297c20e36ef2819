"""The family that `sp.Family` stands for. Importing this module imports PyMC.

A written family knows its parameters' units and where a fit should start. Here both are read from
the density itself.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import cache
from itertools import product
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import compile as compile_graph
from pymc.pytensorf import find_rng_nodes, reseed_rngs
from scipy.special import softmax

from srai_ppl.model.extras import Parameter, each_extra
from srai_ppl.model.families import any_distribution
from srai_ppl.model.families.base import WHOLE, Family, Rule, spread_about
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.families.pymc_rows import law_of, pymc_loops, pymc_tails
from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Rows
from srai_ppl.model.truncation import TruncatedLaws

POWERS = (0, 1, -1, 2, -2)  # of the response's unit, that a parameter's unit may be
ETAS = np.arange(-40.0, 40.0, 0.25)  # among which to look for a row's rough η
FIRST_VALUES = {"identity": 0.5, "log": 1.0, "logit": 0.5}  # 0 is often a saddle, as for a skew
_DRAWING = threading.Lock()  # a compiled graph holds its generators


def family_of(stated: any_distribution.Family) -> Family:
    return _family_of(stated, *stated.links)


@cache
def _family_of(stated: any_distribution.Family, *keywords: str) -> Family:
    first, *others = keywords
    law = getattr(pm, stated.distribution).dist(**dict.fromkeys(keywords, 0.4), **stated.fixed)
    names = {key: "y_beta" if key == "beta" else key for key in keywords}
    members = {
        "stated": stated,
        "name": stated.distribution,
        "parameters": tuple(Parameter(names[key], stated.links[key], _UNSCALED) for key in others),
        "predicted": names[first],
        "dtype": np.int64 if law.dtype.startswith("int") else np.float64,
    }
    return type(stated.distribution, (PyMCFamily,), members)(stated.links[first])


_UNSCALED = Prior("Flat")  # `default_prior` gives the real one


class PyMCFamily(Family):
    stated: ClassVar[any_distribution.Family]
    links: ClassVar[Mapping[str, RowLoops]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return family_of, (self.stated,)

    @property
    def loops(self) -> RowLoops:
        return pymc_loops(self)

    @property
    def declared(self) -> dict[str, Any]:
        return {"family": asdict(self.stated), "link": None}

    def law(self, columns: Mapping[str, str]) -> str:
        fixed = [f"{name}={value:g}" for name, value in self.stated.fixed.items()]
        return f"{self.name}({', '.join([self.predicted, *self.parameter_names, *fixed])})"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        if self.link in ("identity", "log"):
            first = eta.exp() if self.link == "log" else eta
        else:
            first = pt.sigmoid(LINKS[self.link].pymc_log_odds(eta))
        unknown = dict(zip(self.stated.links, [first, *extras], strict=True))
        fixed = {name: pt.as_tensor(np.float64(v)) for name, v in self.stated.fixed.items()}
        observe_as(self.name, y, data, **unknown, **fixed)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        function, generators = _graph(self, _draw)
        with _DRAWING:
            reseed_rngs(generators, rng.integers(2**62))
            return _evaluated(function, eta, extra)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """NaN where the distribution has none."""
        try:
            function = _graph(self, _mean)[0]
        except UndefinedMomentException:
            return np.full(np.broadcast(eta, *each_extra(extra)).shape, np.nan)
        except NotImplementedError:
            whole = rows._replace(bounds=np.tile([-np.inf, np.inf], (len(rows.weights), 2)))
            every = np.ones(np.broadcast(eta, *each_extra(extra)).shape, dtype=bool)
            laws = TruncatedLaws(pymc_tails(self), self.is_discrete, eta, whole, extra, every)
            return laws.means().reshape(every.shape)
        with _DRAWING:
            return _evaluated(function, eta, extra)

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        step = 1e-5 * (np.maximum(np.abs(eta), 1) if self._is_location else 1)
        rise = self.mean(eta + step, rows, extra) - self.mean(eta - step, rows, extra)
        return rise / (2 * step)

    def support(self, rows: Rows) -> Iterator[Rule]:
        if self.is_discrete:
            yield rows.y % 1 == 0, WHOLE
        etas = rows.y[None] if self._is_location else ETAS[::20, None] + 0 * rows.y
        is_possible = np.isfinite(self._rough_densities(etas, rows.y, rows)).any(axis=0)
        yield is_possible, f"must be a value that PyMC's {self.name} can take"

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The observed curvature, or where that is not positive, the squared slope."""
        slope, curvature = self.derivatives(eta, rows, extra, slice(1, 3))
        return np.where(curvature > 0, curvature, slope**2)

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return -2 * self.log_likelihood(eta, rows, extra)

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Unless η is a location, its mean given the row alone, under a broad prior."""
        if self._is_location:
            return rows.y - rows.offset, rows.weights
        some = np.unique(np.quantile(rows.y, np.linspace(0, 1, 41), method="nearest"))
        densities = self._rough_densities(ETAS[:, None] + 0 * some, some, rows)
        centre = ETAS[densities.clip(-1e300).mean(axis=1).argmax()]
        chances = softmax(densities.clip(-1e300) - (ETAS[:, None] - centre) ** 2 / 18, axis=0)
        return np.interp(rows.y, some, ETAS @ chances) - rows.offset, rows.weights

    def unit(self, residual_sd: float) -> float:
        return (residual_sd or 1e-8) if self._is_location else max(residual_sd, 0.1)

    def large_effect(self, rows: Rows) -> float:
        return self._spread(rows) if self._is_location else 1.0

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        values = self._typical(unit if self._is_location else self._spread(rows))
        return self.free_extras(values[None])[0]

    def default_prior(self, k: int, rows: Rows) -> Prior:
        size, link = self._spread(rows) ** _powers(self)[k + 1], self.parameters[k].link
        if link == "log":
            return Prior("LogNormal", mu=np.log(size), sigma=2)
        if link == "logit":
            return Prior("Beta", alpha=1, beta=1)
        centre = np.average(rows.y, weights=rows.weights) if _powers(self)[k + 1] == 1 else 0
        return Prior("Normal", mu=centre, sigma=4 * size)

    @property
    def _is_location(self) -> bool:
        return self.link == "identity" and _powers(self)[0] == 1

    def _spread(self, rows: Rows) -> float:
        return spread_about(rows.y, np.average(rows.y, weights=rows.weights), rows.weights)

    def _typical(self, spread: float) -> np.ndarray:
        values = [FIRST_VALUES[parameter.link] for parameter in self.parameters]
        return values * spread ** np.array(_powers(self)[1:], dtype=float)

    def _rough_densities(self, etas: np.ndarray, y: np.ndarray, rows: Rows) -> np.ndarray:
        extra = np.tile(self._typical(self._spread(rows)), (len(etas), 1))
        return np.nan_to_num(
            self.log_likelihood(etas, Rows.of(y), extra), nan=-np.inf, neginf=-np.inf
        )


@cache
def _powers(family: PyMCFamily) -> tuple[int, ...]:
    """Each parameter's unit as a power of the response's: what keeps the law when that doubles."""
    count = len(family.parameters) + 1
    if family.is_discrete:
        return (0,) * count
    candidates = np.array(list(product(POWERS, repeat=count)))
    values, y = np.linspace(0.21, 0.29, count) * 2.0**candidates, np.array([0.27, 0.33, 0.46])
    with np.errstate(all="ignore"):
        etas = family.apply_link(values[:, :1]) + 0 * y
        before = family.log_likelihood(etas[:1], Rows.of(y), values[:1, 1:])
        after = family.log_likelihood(etas, Rows.of(2 * y), values[:, 1:]) + np.log(2)
        is_kept = (np.abs(after - before) < 1e-9).all(axis=1)
    return tuple(candidates[is_kept.argmax()].tolist())


def _draw(law: Any) -> Any:
    return law


def _mean(law: Any) -> Any:
    return mean_of(law).astype("float64")


@cache
def _graph(family: Family, output_of: Callable[[Any], Any]) -> tuple[Any, list[Any]]:
    """A function of vectors of η and of each extra, and its generators. NumPy runs it."""
    eta, *extras = (pt.dvector() for _ in range(len(family.parameters) + 1))
    output = output_of(law_of(family, eta, extras, {}))
    function = compile_graph([eta, *extras], output, mode="FAST_COMPILE", on_unused_input="ignore")
    return function, find_rng_nodes([output])


def _evaluated(function: Any, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
    arrays = np.broadcast_arrays(eta, *each_extra(extra))
    return np.array(function(*(array.flatten() for array in arrays))).reshape(arrays[0].shape)
