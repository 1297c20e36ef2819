"""The columns of `bs()`, `ns()` and `s()`, from knots that the training rows fix."""

from dataclasses import replace
from functools import partial

import numpy as np

from srai_ppl.data.columns import Labels
from srai_ppl.data.expressions import Evaluator, read_flag
from srai_ppl.data.limits import check_limit
from srai_ppl.data.smooths import Smooth, read_smooth
from srai_ppl.data.splines import b_splines, interpolated, natural_splines, thin_plate
from srai_ppl.data.syntax import Call, Node, call_with
from srai_ppl.data.values import as_whole
from srai_ppl.errors import DataError, ModelError

DEFAULT_K = 10
SPELLINGS = {"Boundary.knots": "boundary_knots", "include_intercept": "intercept"}


def term_variable(node: Node, evaluator: Evaluator) -> np.ndarray | Labels:
    """One variable of a term: a spline's columns, a smooth's line, or any other predictor."""
    if smooth := read_smooth(node):
        x = evaluator.numbers(smooth.x)
        centre = evaluator.constants(
            str(smooth.line), lambda: [np.average(x, weights=evaluator.weights)], count=1
        )
        return x - centre
    if isinstance(node, Call) and node.function in ("bs", "ns"):
        spline = _Spline(node, evaluator)
        keywords = tuple((SPELLINGS.get(key, key), value) for key, value in node.keywords)
        make = spline.bs if node.function == "bs" else spline.ns
        return call_with(make, replace(node, keywords=keywords))
    return evaluator.predictor(node)


def penalised_curves(smooth: Smooth, evaluator: Evaluator) -> np.ndarray:
    """A column for each of the smooth's curves. Two distinct values have a line, and no curves."""
    x, key = evaluator.numbers(smooth.x), f"s({smooth.x}, k = {smooth.k or DEFAULT_K})"
    if evaluator.training:
        distinct = len(np.unique(x))
        if distinct == 1:
            raise DataError(f"{smooth.x} is constant, so it has no smooth. Take {smooth.line} out.")
        if smooth.k and smooth.k > distinct:
            raise DataError(
                f"{key} needs {smooth.k} distinct values of {smooth.x}, which has {distinct}. "
                "Lower k, or leave it out."
            )

    def learn() -> list[float]:
        k = min(smooth.k or DEFAULT_K, distinct)
        check_limit("columns", k)
        check_limit("cells", k * len(x))
        table = thin_plate(x, evaluator.weights, k) if k > 2 else np.unique(x)[:, None]
        return [table.shape[1], *table.ravel()]

    saved = evaluator.constants(key, learn)
    try:
        table = saved[1:].reshape(-1, int(saved[0]))
        return interpolated(x, table[:, 0], table[:, 1:])
    except (ValueError, IndexError, OverflowError):
        raise DataError(f"The saved formula is damaged: {key} has no valid knots.") from None


class _Spline:
    """A call of `bs` or `ns`, whose arguments are those of R's, in R's order."""

    def __init__(self, call: Call, evaluator: Evaluator) -> None:
        self.call, self.evaluator = call, evaluator

    def bs(
        self, x: Node, df: Node | None = None, knots: Node | None = None,
        degree: Node | None = None, intercept: Node | None = None,
        boundary_knots: Node | None = None,
    ) -> np.ndarray:  # fmt: skip
        power = 3 if degree is None else self._whole(degree, "degree")
        keeps_first = read_flag(intercept, "intercept in bs()", default=False)
        found = self._knots(x, df, knots, boundary_knots, power, keeps_first)
        return b_splines(self.evaluator.numbers(x), found, power)[:, 0 if keeps_first else 1 :]

    def ns(
        self, x: Node, df: Node | None = None, knots: Node | None = None,
        intercept: Node | None = None, boundary_knots: Node | None = None,
    ) -> np.ndarray:  # fmt: skip
        keeps_first = read_flag(intercept, "intercept in ns()", default=False)
        found = self._knots(x, df, knots, boundary_knots, 1, keeps_first)
        return natural_splines(self.evaluator.numbers(x), found, keeps_first)

    def _knots(
        self, x: Node, df: Node | None, knots: Node | None, boundary: Node | None, fewest: int,
        intercept: bool,
    ) -> np.ndarray:  # fmt: skip
        """All the knots, in order. The outer two, with no intercept, give `fewest` columns."""
        learn = partial(self._learn, x, df, knots, boundary, fewest, intercept)
        found = self.evaluator.constants(str(self.call), learn)
        if len(found) < 2 or not (np.isfinite(found).all() and (np.diff(found) >= 0).all()):
            raise DataError(f"The saved formula is damaged: {self.call} has no valid knots.")
        check_limit("cells", (len(found) + fewest) * self.evaluator.size)
        return found

    def _learn(
        self, x: Node, df: Node | None, knots: Node | None, boundary: Node | None, fewest: int,
        intercept: bool,
    ) -> list[float]:  # fmt: skip
        values, plain = self.evaluator.numbers(x), fewest + intercept
        stated = np.sort(self._numbers(knots)) if knots else np.empty(0)
        count = self._whole(df, "df", plain) - plain if df else len(stated)
        if knots and count != len(stated):
            raise ModelError(
                f"The knots of {self.call} make {plain + len(stated)} columns, not df. Give one of "
                "df and knots."
            )
        check_limit("columns", count + plain)
        if (distinct := len(np.unique(values))) <= count + fewest:
            raise DataError(
                f"{self.call} needs {count + fewest + 1} distinct values of {x}, which has "
                f"{distinct}. Ask for fewer knots or a lower df, or write s({x})."
            )
        ends = np.sort(self._numbers(boundary)) if boundary else [values.min(), values.max()]
        if len(ends) != 2 or ends[0] == ends[1]:
            raise ModelError(f"Boundary.knots in {self.call} must be two different numbers.")
        low, high = ends
        if not knots:
            return [low, *self._quantiles(values, count, low, high), high]
        if len(outside := stated[(stated <= low) | (stated >= high)]):
            raise DataError(
                f"The knots of {self.call} must lie between {low:g} and {high:g}, and "
                f"{outside[0]:g} does not. Take it out, or widen Boundary.knots."
            )
        return [low, *stated, high]

    def _quantiles(self, values: np.ndarray, count: int, low: float, high: float) -> np.ndarray:
        """Evenly spaced quantiles. One on the boundary moves an eighth of the way to the next."""
        within = values[(low <= values) & (values <= high)]
        if not len(within):
            raise DataError(f"No row lies within the Boundary.knots of {self.call}.")
        knots = np.quantile(within, np.arange(1, count + 1) / (count + 1))
        inner = knots[(low < knots) & (knots < high)]
        if count and not len(inner):
            raise DataError(
                f"So many rows are tied that every knot of {self.call} falls on the boundary. "
                "State knots=, or use s()."
            )
        if count:
            knots[knots == low] += (inner[0] - low) / 8
            knots[knots == high] -= (high - inner[-1]) / 8
        return knots

    def _numbers(self, node: Node) -> np.ndarray:
        """A number, a list of them, or `quantile(x, list)`."""
        match node:
            case Call(function="c", arguments=items, keywords=()):
                return np.array([number for item in items for number in self._numbers(item)])
            case Call(function="quantile" | "np.quantile"):
                return call_with(self._stated_quantiles, node)
        values = self.evaluator.numbers(node)
        if np.ptp(values):
            raise ModelError(
                f"{node} in {self.call} must be numbers, as in c(10, 20), not a column."
            )
        return values[:1]

    def _stated_quantiles(self, x: Node, probs: Node) -> np.ndarray:
        shares = self._numbers(probs)
        if ((shares < 0) | (shares > 1)).any():
            raise ModelError(f"{probs} in {self.call} must lie between 0 and 1.")
        return np.quantile(self.evaluator.numbers(x), shares)

    def _whole(self, node: Node, name: str, minimum: int = 1) -> int:
        return as_whole(getattr(node, "value", str(node)), f"{name} in {self.call}", minimum)
