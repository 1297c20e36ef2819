"""Payoffs, beliefs and a utility: what every decision comes down to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import optimize

from srai_ppl.errors import ModelError
from srai_ppl.results.display import printable

type Utility = Callable[[Any], Any]


class Value(float):
    """A number in payoff units, with its Monte Carlo standard error as `se` (0 if it is exact)."""

    se: float

    def __new__(cls, value: float, se: float = 0.0) -> Self:
        number = super().__new__(cls, value)
        number.se = float(se)
        return number

    @property
    def value(self) -> float:
        return float(self)

    def __str__(self) -> str:
        return str(float(self))

    def __repr__(self) -> str:
        return printable(f"{float(self):.4g} ± {self.se:.2g}") if self.se else str(self)


@dataclass(frozen=True, eq=False)
class Stakes:
    """`payoffs[state, action]`, where a state may be a posterior draw. More is always better."""

    payoffs: np.ndarray
    probabilities: np.ndarray
    utility: Utility | None

    def __post_init__(self) -> None:
        if self.utility is None:
            return
        if not callable(self.utility):
            raise ModelError(f"utility must be a function of a payoff, but is {self.utility!r}.")
        levels = np.unique(self.payoffs)
        utilities = self.utility_of(levels)
        if not np.isfinite(utilities).all():
            raise undefined_utility(levels[~np.isfinite(utilities)][0])
        rounding = np.spacing(np.abs(utilities).max())
        if len(levels) > 1 and np.ptp(utilities) <= 1000 * rounding:
            raise ModelError(
                f"utility must rise with the payoff, but is {utilities[0]:g} from {levels[0]:g} to "
                f"{levels[-1]:g}, up to rounding. Rescale it, or drop a constant that it adds."
            )
        if np.any(np.diff(utilities) < -8 * rounding):
            raise ModelError(
                "utility must rise with the payoff, but falls between "
                f"{levels[np.diff(utilities).argmin()]:g} and the next payoff up."
            )

    def utility_of(self, payoffs: Any) -> np.ndarray:
        """The utility of each payoff, or −∞ where it has none."""
        if self.utility is None:
            return payoffs
        with np.errstate(all="ignore"):
            try:
                utilities = np.asarray(self.utility(np.array(payoffs)), dtype=float)
            except (TypeError, ValueError):
                # A function such as math.log, or one with an `if`, takes one number at a time.
                each = [_utility_of_one(self.utility, payoff) for payoff in np.ravel(payoffs)]
                utilities = np.reshape(each, np.shape(payoffs))
        if utilities.shape != np.shape(payoffs):
            raise ModelError("utility must return one number for each payoff that it is given.")
        return np.where(np.isnan(utilities), -np.inf, utilities)

    @cached_property
    def utilities(self) -> np.ndarray:
        return self.utility_of(self.payoffs)

    @cached_property
    def best(self) -> int:
        return int((self.probabilities @ (self.utilities - self.utilities[:, :1])).argmax())

    def gains(self, price: float) -> np.ndarray:
        """The utility of each action after paying `price`, over the best action's without it."""
        return self.utility_of(self.payoffs - price) - self.utilities[:, [self.best]]

    def table(self, actions: pd.Index, losses: bool) -> pd.DataFrame:
        """What to expect of each action."""
        sign = -1 if losses else 1
        mean = sign * (self.probabilities @ self.payoffs) + 0.0
        columns = {"expected_loss" if losses else "expected_payoff": mean}
        if self.utility is not None:
            columns["expected_utility"] = self.probabilities @ self.utilities
            columns["certainty_equivalent"] = sign * np.array(
                [self._certainty_equivalent(action) for action in range(len(actions))]
            )
        return pd.DataFrame(columns, index=actions)

    def perfect_value(self) -> float:
        """The value of learning the state."""
        possible = self.probabilities > 0
        return self._price(lambda gains: self.probabilities[possible] @ gains[possible].max(1))

    def sample_value(self, joint: np.ndarray) -> float:
        """The value of learning an outcome, given `joint[outcome, state]`."""

        def surplus(gains: np.ndarray) -> float:
            ruinous = np.isinf(gains)
            by_outcome = np.where(
                (joint > 0) @ ruinous, -np.inf, joint @ np.where(ruinous, 0, gains)
            )
            return float(by_outcome.max(1).sum())

        return min(self._price(surplus), self.perfect_value())

    def _price(self, surplus: Callable[[np.ndarray], float]) -> float:
        """The payment that uses up the whole `surplus` of acting on the information."""
        free = float(surplus(self.gains(0)))
        if self.utility is None or free <= 0:
            return max(free, 0.0)

        def left(price: float) -> float:
            return max(surplus(self.gains(price)) / free, -1e6)

        most = float(np.ptp(self.payoffs, axis=1).max())
        if left(most) >= 0:
            return most
        price = optimize.brentq(left, 0, most, xtol=1e-14 * most, maxiter=500)
        beyond = price + 1e-12 * most
        if abs(left(price)) > 1e-4 and np.isinf(lost := self.gains(beyond)).any():
            raise undefined_utility(self.payoffs[np.isinf(lost)].max() - beyond)
        return float(price)

    def _certainty_equivalent(self, action: int) -> float:
        target = self.probabilities @ self.utilities[:, action]

        def excess(payoff: float) -> float:
            return float(self.utility_of(np.array([payoff]))[0] - target)

        low, high = self.payoffs[:, action].min(), self.payoffs[:, action].max()
        if excess(low) >= 0 or excess(high) <= 0:
            return float(low if excess(low) >= 0 else high)
        return float(optimize.brentq(excess, low, high, xtol=1e-14 * (high - low), maxiter=500))


def undefined_utility(payoff: float) -> ModelError:
    return ModelError(
        f"utility has no finite value at {payoff:.6g}. It must cover every payoff, also after "
        "paying for information. Include what is owned already, as in np.log(wealth + x)."
    )


def _utility_of_one(utility: Utility, payoff: float) -> float:
    try:
        return float(utility(payoff))
    except (ValueError, OverflowError):
        return -np.inf
