"""The laws that a test of fit holds data against: given in full, or a family to be fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from scipy import special, stats

from srai_ppl.data.values import as_whole, one_of, require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frequentist.hypothesis.tails import TIE
from srai_ppl.results.display import format_number

type Parameters = tuple[Any, ...]
type Average = Callable[[np.ndarray], np.ndarray]

# A negative binomial with this little extra variance is a Poisson for any sample.
_NO_DISPERSION = 1e-8


@dataclass(frozen=True)
class Law:
    """A SciPy distribution with the parameters that are left to fit, if any.

    `free` gives each one's name and kind (`location`, `positive` or `probability`). `arguments`
    turns them into SciPy's, and `estimator(x, average, n)` estimates them along the last axis.
    The fit of a `pivotal` law has a distance from the data whose distribution is always the same.
    """

    name: str
    distribution: Any
    free: dict[str, str]
    arguments: Callable[..., Parameters]
    estimator: Callable[[np.ndarray, Average, Any], Parameters]
    pivotal: bool = False
    takes_logs: bool = False

    @property
    def discrete(self) -> bool:
        return isinstance(getattr(self.distribution, "dist", self.distribution), stats.rv_discrete)

    @property
    def _listed_masses(self) -> np.ndarray | None:
        return getattr(getattr(self.distribution, "dist", None), "pk", None)

    def call(self, method: str, x: Any, parameters: Parameters) -> Any:
        """SciPy's `cdf`, `sf`, `pmf` or `ppf` at `x`."""
        if method in ("cdf", "sf") and self.distribution is stats.norm:
            # The commonest family skips SciPy's checks, which take twice as long as the values.
            mu, sigma = parameters
            return special.ndtr((x - mu) / (sigma if method == "cdf" else -sigma))
        if method in ("cdf", "sf") and self.discrete and self._listed_masses is None:
            # Some of SciPy's discrete laws are undefined between their values.
            origin = self.distribution.support(*self.arguments(*parameters))[0]
            shift = np.where(np.isfinite(origin), origin, 0) % 1
            x = np.floor(x - shift) + shift
        if self.discrete and not self.free and np.ndim(x) == 2:
            # SciPy may add up a law's masses afresh for every value, and simulated values repeat.
            distinct, places = np.unique(x, return_inverse=True)
            return getattr(self.distribution, method)(distinct)[places].reshape(x.shape)
        return getattr(self.distribution, method)(x, *self.arguments(*parameters))

    def draw(self, parameters: Parameters, size: Any, rng: np.random.Generator) -> np.ndarray:
        return self.distribution.rvs(*self.arguments(*parameters), size=size, random_state=rng)

    def estimate(self, x: np.ndarray, counts: np.ndarray | None = None) -> Parameters:
        """Estimates from samples along the last axis, or from counts of the values `x`."""
        if counts is None:
            return self.estimator(x, lambda term: term.mean(-1, keepdims=True), x.shape[-1])
        n = counts.sum(-1, keepdims=True)
        return self.estimator(x, lambda term: (term * counts).sum(-1, keepdims=True) / n, n)

    def fit(self, x: np.ndarray, name: str, counts: np.ndarray | None = None) -> Parameters:
        """Estimates from the user's data, which must be able to come from the family."""
        if not self.free:
            return ()
        low, high = self.distribution.support(*self.arguments(*[0.5] * len(self.free)))
        possible = (x > low if self.takes_logs else x >= low) & (x <= high)
        if self.discrete:
            possible &= x == np.floor(x)
        require(possible, x, name, f"must be possible under the {self.name} family")
        if np.ptp(x if counts is None else x[counts > 0]) == 0:
            raise DataError(f"{name} is constant, so no {self.name} law can be fitted and tested.")
        return tuple(value.item() for value in self.estimate(x, counts))

    def atoms(self, first: float, last: float) -> np.ndarray:
        """The values from `first` to `last` that a discrete law can take."""
        masses = self._listed_masses
        if masses is None:
            return np.arange(first, last + 0.5)
        listed = np.unique(self.distribution.ppf((np.cumsum(masses) - masses / 2)[masses > 0]))
        return listed[(listed >= first) & (listed <= last)]

    def describe(self, parameters: Parameters) -> str:
        if not self.free:
            return self.name
        pairs = zip(self.free, parameters, strict=True)
        listed = ", ".join(f"{name}={format_number(value)}" for name, value in pairs)
        return f"the fitted {self.name}({listed})"


def _normal(x: np.ndarray, average: Average, n: float) -> Parameters:
    mean, unit = average(x), np.ptp(x) or 1.0
    squares = x - mean
    squares /= unit
    squares **= 2
    return mean, unit * np.sqrt(average(squares) * n / (n - 1))


def _gamma(x: np.ndarray, average: Average, n: float) -> Parameters:
    """Maximum likelihood: log α − ψ(α) = log x̄ − mean(log x), by Newton's method in 1/α."""
    mean = average(x)
    gap = np.maximum(-average(np.log(x / mean)), 1e-12)
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(3):
        slope = shape - shape**2 * special.polygamma(1, shape)
        shape = 1 / (1 / shape + (np.log(shape) - special.digamma(shape) - gap) / slope)
    return shape, mean


def _negative_binomial(x: np.ndarray, average: Average, n: float) -> Parameters:
    """By moments. The variance is mean × (1 + dispersion)."""
    mean, sd = _normal(x, average, n)
    mean = np.maximum(mean, _NO_DISPERSION)
    return mean, np.maximum(sd**2 / mean - 1, _NO_DISPERSION)


def _mean(x: np.ndarray, average: Average, n: float) -> Parameters:
    return (average(x),)


_NORMAL = {"mu": "location", "sigma": "positive"}
_MEAN = {"mean": "positive"}
FAMILIES = {
    law.name: law
    for law in [
        Law("normal", stats.norm, _NORMAL, lambda mu, sigma: (mu, sigma), _normal, pivotal=True),
        Law(
            "lognormal",
            stats.lognorm,
            _NORMAL,
            lambda mu, sigma: (sigma, 0, np.exp(mu)),
            lambda x, average, n: _normal(np.log(x), average, n),
            pivotal=True,
            takes_logs=True,
        ),
        Law("exponential", stats.expon, _MEAN, lambda mean: (0, mean), _mean, pivotal=True),
        Law(
            "gamma",
            stats.gamma,
            {"shape": "positive"} | _MEAN,
            lambda shape, mean: (shape, 0, mean / shape),
            _gamma,
            takes_logs=True,
        ),
        Law("poisson", stats.poisson, _MEAN, lambda mean: (mean,), _mean),
        Law("binomial", stats.binom, {"p": "probability"}, lambda p: (1, p), _mean),
        Law("geometric", stats.nbinom, _MEAN, lambda mean: (1, 1 / (1 + mean)), _mean),
        Law(
            "negative_binomial",
            stats.nbinom,
            _MEAN | {"dispersion": "positive"},
            lambda mean, dispersion: (mean / dispersion, 1 / (1 + dispersion)),
            _negative_binomial,
        ),
    ]
}


class Distribution(Protocol):
    """A frozen SciPy distribution, such as `scipy.stats.norm(0, 1)`."""

    def cdf(self, x: Any, /) -> Any: ...


def is_law(other: Any) -> bool:
    """Whether the user named a family or gave a distribution, rather than numbers."""
    return isinstance(other, str) or hasattr(other, "cdf") or callable(other)


def as_law(other: Any, name: str, trials: int | None = None) -> Law:
    """A family by its name, or a frozen SciPy distribution."""
    if isinstance(other, str):
        law = FAMILIES[one_of(other.lower(), FAMILIES, f"A family named as {name}")]
        if law.name != "binomial":
            return law
        size = as_whole(trials, "trials=, the number of trials in each binomial observation,")
        return replace(
            law,
            arguments=lambda p: (size, p),
            estimator=lambda x, average, n: (average(x) / size,),
        )
    other = other() if hasattr(other, "xk") else other
    if not hasattr(other, "dist"):
        raise ModelError(
            f"{name} must be a frozen SciPy distribution, such as scipy.stats.norm(0, 1), or the "
            f"name of a family to fit ({', '.join(FAMILIES)}), not {type(other).__name__}."
        )
    given = [*map(str, other.args), *(f"{key}={value}" for key, value in other.kwds.items())]
    label = f"{getattr(other.dist, 'name', 'law')}({', '.join(given)})"
    if np.ndim(low := other.support()[0]) != 0 or np.isnan(low):
        raise ModelError(f"{name} must have one valid value for each parameter, but is {label}.")
    return Law(label, other, {}, tuple, lambda x, average, n: ())


def lattice_step(distinct: np.ndarray) -> float:
    """The step of the even grid on which these sorted values lie, or 0 if there is none."""
    if len(distinct) < 2:
        return 0.0
    gaps = np.diff(distinct)
    steps = gaps / gaps.min()
    slack = steps * (TIE + 4 * np.spacing(np.abs(distinct).max()) / gaps.min())
    if np.any(np.abs(steps - np.round(steps)) > np.minimum(slack, 0.01)):
        return 0.0
    return float(np.ptp(distinct) / np.round(steps).sum())
