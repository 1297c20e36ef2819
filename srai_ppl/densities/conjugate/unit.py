"""One unit's statistics and priors, and its posterior as a target of one or two axes."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaincinv, gammaincinv

from srai_ppl.densities.axes import STEP, Plausible, hessian_from_gradients, inside, location_step
from srai_ppl.densities.base import Target
from srai_ppl.densities.compiled import Compiled
from srai_ppl.densities.conjugate import kernel
from srai_ppl.densities.units import Units
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import prior_range, tail_orders
from srai_ppl.model.transforms import Interval
from srai_ppl.numerics.constants import LOG_2PI

PARAMETERS = {
    "binomial": "p",
    "multinomial": "p",
    "poisson": "rate",
    "exponential": "rate",
    "normal": "mu",
}
DATA_TAILS = np.array([1e-3, 0.5, 1 - 1e-3])


@dataclass(eq=False)
class Unit(Target):
    """The fields are the statistics that `kernel` describes, and the priors."""

    form: int
    first: float
    second: float
    squares: float
    count: float
    origin: float
    constant: float
    priors: dict[str, Prior]  # the location's, then any scale's

    cost = 2e-7

    def __post_init__(self) -> None:
        self.size = len(self.priors)

    @property
    def statistics(self) -> list[float]:
        sums = [self.first, self.second, self.squares, self.count]
        return [self.form, *sums, self.origin, self.constant]

    @cached_property
    def rows(self) -> np.ndarray:
        return np.array([prior.row() for prior in self.priors.values()])

    @cached_property
    def intervals(self) -> list[Interval]:
        return [Interval(*prior.support) for prior in self.priors.values()]

    @cached_property
    def plausible(self) -> list[Plausible]:
        """What the data alone say of each parameter."""
        first, second = self.first, self.second
        if self.form == kernel.SHARE:
            low, guess, high = betaincinv(first + 0.5, second + 0.5, DATA_TAILS)
            return [Plausible(low * (first > 0), guess, high if second else 1.0)]
        if self.form == kernel.RATE:
            low, guess, high = gammaincinv(first + 0.5, DATA_TAILS) / (second or 1)
            return [Plausible(low * (first > 0), guess, high if second else math.inf)]
        if self.form == kernel.MEAN:
            return [Plausible(first - 3 / second**0.5, first, first + 3 / second**0.5)]
        if not self.squares:
            scale = self.priors["sigma"]
            s = prior_range(scale, 0.5)[1] if scale.native else math.nan
            s = s if 0 < s < math.inf else abs(first - self.origin) or 1.0
            return [Plausible(first - 30 * s, first, first + 30 * s), Plausible(0, s, math.inf)]
        high, s, low = np.sqrt(self.squares / 2 / gammaincinv((self.count - 1) / 2, DATA_TAILS))
        reach = 3 * min(high, 10 * s) / second**0.5
        return [Plausible(first - reach, first, first + reach), Plausible(low, s, high)]

    @cached_property
    def steps(self) -> np.ndarray:
        row = self.rows[0].copy()
        if self.form == kernel.SCALED:
            row[2] *= self.plausible[1].guess
        return np.array([location_step(row, self.plausible[0]), STEP][: self.size])

    def escape(self) -> str | None:
        """Why the posterior is improper, if it is."""
        orders = [tail_orders(prior) for prior in self.priors.values()]
        if self.form == kernel.RATE and not orders[0][0] + self.first > 0:
            return "there are no events to keep the rate from 0"
        if self.form == kernel.RATE and not (self.second or orders[0][1] > 0):
            return "all the waiting times are 0, so nothing bounds the rate"
        if self.size == 1:
            return None
        (low, high), location = orders[1], next(iter(self.priors.values()))
        if self.form == kernel.SCALED and location.name == "Cauchy":
            low += 1 if self.first else -1
        elif self.form == kernel.SCALED:
            return None
        if not high + self.count - (not location.proper) > 0:
            return "there are too few values to bound sigma from above"
        if not self.squares and not low - (self.count - 1) > 0:
            return "y does not vary, so nothing keeps sigma from 0"
        return None

    def compiled(self, gradient: bool = False) -> Compiled:
        return Compiled(kernel.log_posterior, (np.array([self.statistics]), self.rows[None]))

    def derivatives(self, point: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        return hessian_from_gradients(self.gradients, point, self.steps)

    def starts(self) -> np.ndarray:
        """The data's guess and, for each prior that doubts it, that prior's own."""
        guess = [found.guess for found in self.plausible]
        guesses = [guess]
        for axis, prior in enumerate(self.priors.values()):
            low, median, high = prior_range(prior, 0.05)
            if axis == 0 and self.form == kernel.SCALED:
                low, median, high = (self.origin + guess[1] * end for end in (low, median, high))
            if not low <= guess[axis] <= high and math.isfinite(median):
                wide = [math.hypot(s, guess[0] - median) for s in guess[1:]]
                guesses.append([guess[0], median] if axis else [median, *wide])
        margins = [found.high - found.guess for found in self.plausible]
        return np.array([list(map(inside, self.intervals, x, margins)) for x in guesses])

    def labels(self) -> list[str]:
        return list(map(Interval.label, self.intervals, self.priors))


def split_units(units: Units, priors: dict[str, Prior]) -> list[Unit]:
    """Each unit with its own element of the priors."""
    count, constants = units.count, units.total(units.row_constants)
    if units.family != "normal":
        form = kernel.SHARE if units.family == "binomial" else kernel.RATE
        (first, second), squares = units.counts, np.zeros(count)
    else:
        form = kernel.MEAN_AND_SCALE if units.sigma is None else kernel.MEAN
        second, first, squares = units.normal
        constants = constants - squares / 2 * (form == kernel.MEAN)
    columns = np.column_stack([first, second, squares, units.sizes]).tolist()
    elements = zip(*(prior.elements(count, name) for name, prior in priors.items()), strict=True)
    found = []
    for sums, constant, own in zip(columns, constants.tolist(), elements, strict=True):
        joint = own[0].name in ("NormalInverseGamma", "JZS")
        origin, parts = separate(own[0]) if joint else (0.0, dict(zip(priors, own, strict=True)))
        found.append(Unit(kernel.SCALED if joint else form, *sums, origin, constant, parts))  # type: ignore[call-arg]
    return found


def difference_unit(units: Units, prior: Prior) -> Unit:
    """Two units with one sigma, as their difference, once a flat grand mean is integrated out."""
    (first, second), means, squares = units.normal
    count = first + second
    constant = -((count - 1) * LOG_2PI + math.log(count)) / 2
    effect, scale = separate(prior)[1].values()
    sums = means[0] - means[1], first * second / count, squares.sum(), count - 1
    return Unit(kernel.SCALED, *sums, 0.0, constant, {"difference": effect, "sigma": scale})


def separate(joint: Prior) -> tuple[float, dict[str, Prior]]:
    """A joint prior as an origin and the priors of (mu − origin)/sigma and of sigma."""
    if joint.name == "JZS":
        return 0.0, {"mu": Prior("Cauchy", alpha=0, beta=joint["scale"]), "sigma": Prior("LogFlat")}
    return joint["mu"], {
        "mu": Prior("Normal", mu=0, sigma=joint["precision"] ** -0.5),
        "sigma": Prior("InverseGamma", alpha=joint["alpha"], beta=joint["beta"], on="variance"),
    }
