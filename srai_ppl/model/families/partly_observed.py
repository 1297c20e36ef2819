"""Any family, with a response that is censored or truncated.

A censored row is known only to lie in an interval. A truncated response would not have been
recorded outside a range. Draws and means are of a response that is truncated, but not censored.
"""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from srai_ppl.data.censoring import INTERVAL, LEFT, NOT_CENSORED, RIGHT, TRUNCATION_ROLES
from srai_ppl.model.families.base import Family, Rule
from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import CEILING, FLOOR, LOWER, UPPER, Rows
from srai_ppl.model.starts import Start
from srai_ppl.model.tails import NO_END, NOT_TALLIED, Tails
from srai_ppl.model.truncation import TruncatedLaws


class Ends(NamedTuple):
    """Which ends the censoring intervals and the truncation ranges have (see `model.tails`).

    An end of the range that is one number for all rows is held too.
    """

    censored: int
    truncated: int
    truncated_lower: float | None = None
    truncated_upper: float | None = None

    @property
    def numbers(self) -> dict[str, float]:
        pairs = zip(TRUNCATION_ROLES, (self.truncated_lower, self.truncated_upper), strict=True)
        return {role: end for role, end in pairs if end is not None}


def partly_observed(family: Family, ends: Ends) -> Family:
    """The family of a response that is observed so."""
    if ends.censored == ends.truncated == NO_END:
        return family
    return _with_ends(type(family), ends)(family.link)


def tails_of(family: Family) -> Tails:
    """The family's own, or else PyMC's."""
    if family.link in family.tails:
        return family.tails[family.link]
    from srai_ppl.model.families.pymc_rows import pymc_tails

    return pymc_tails(family)


def bounds_of_rows(family: Family, y: np.ndarray, columns: Mapping[str, Any]) -> np.ndarray:
    """`Rows.bounds`, from the columns by role. An end that excludes no response is infinite.

    A column's end is inside its interval. A lower bound is not, so for counts it is 1 less.
    """
    (least, most), kind = tails_of(family).support, columns.get("censored", NOT_CENSORED)
    floor, ceiling = columns.get("truncated_lower", -np.inf), columns.get("truncated_upper", np.inf)
    lower = np.where(kind == LEFT, floor, y)
    upper = np.where(kind == INTERVAL, columns.get("upper", y), np.where(kind == RIGHT, np.inf, y))
    bounds = np.column_stack(np.broadcast_arrays(lower, np.minimum(upper, ceiling), floor, ceiling))
    is_exact = (kind == NOT_CENSORED) | (lower == upper)
    starts, ends = bounds[:, LOWER::2], bounds[:, UPPER::2]
    if family.is_discrete:
        starts[:], ends[:] = np.ceil(starts), np.floor(ends)
    starts[:] = np.where(starts <= least, -np.inf, starts - family.is_discrete)
    ends[ends >= most] = np.inf
    bounds[is_exact, :FLOOR] = y[is_exact, None]
    return bounds


def with_bounds(family: Family, rows: Rows, columns: Mapping[str, np.ndarray]) -> Rows:
    """The rows with any bounds that the family needs. Those without a response are not censored."""
    if not isinstance(family, PartlyObserved):
        return rows
    y, given = rows.y, {**columns, **family.ends.numbers}
    if not len(y):
        y, given["censored"] = np.zeros(len(rows.weights)), NOT_CENSORED
    return rows._replace(bounds=bounds_of_rows(family.plain, y, given))


def is_censored(rows: Rows) -> np.ndarray:
    if not rows.bounds.size:
        return np.zeros(len(rows.weights), dtype=bool)
    return rows.bounds[:, LOWER] < rows.bounds[:, UPPER]


class PartlyObserved(Family):
    """Comes before a family's own class among the bases, and keeps what it doesn't change."""

    plain_class: ClassVar[type[Family]]
    ends: ClassVar[Ends]

    is_linear_gaussian = has_known_sigma = pools = False
    latents: ClassVar[Mapping[str, str]] = {}
    canonical_link = None

    def __reduce__(self) -> tuple[Any, ...]:
        return partly_observed, (self.plain, self.ends)

    @property
    def plain(self) -> Family:
        """The law of the whole response."""
        return self.plain_class(self.link)

    @property
    def declared(self) -> dict[str, Any]:
        return self.plain.declared | {"ends": self.ends._asdict()}

    @property
    def _tails(self) -> Tails:
        return tails_of(self.plain)

    @property
    def loops(self) -> RowLoops:
        count, step = len(self.parameters), float(self.is_discrete)
        return self._tails.loops(self.plain.loops, *self.ends[:2], count, step)

    def law(self, columns: Mapping[str, Any]) -> str:
        law, columns = self.plain.law(columns), {**columns, **self.ends.numbers}
        for role, side in (("truncated_lower", "below"), ("truncated_upper", "above")):
            if role in columns:
                end = columns[role]
                law += f", truncated {side} at {end if isinstance(end, str) else f'{end:.12g}'}"
        return f"{law}, censored as {columns['censored']} says" if "censored" in columns else law

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        from srai_ppl.model.families.pymc_censoring import observe_partly

        given = {**data, **self.ends.numbers}
        observer = partial(observe_partly, y, given, self._tails.support, self.ends[:2])
        self.plain.observe(eta, extras, {**data, "observer": observer}, y)

    # The likelihood.

    def support(self, rows: Rows) -> Iterator[Rule]:
        """An interval may start where the support does, as at a time of 0."""
        starts_at_edge = is_censored(rows) & (rows.y == self._tails.support[0])
        starts_at_edge &= rows.bounds[:, UPPER] > rows.y
        for kept, rule, *remedy in self.plain.support(rows):
            yield kept | starts_at_edge, rule, "".join(remedy)

    def constants(self, rows: Rows) -> np.ndarray:
        return np.where(is_censored(rows), 0, self.plain.constants(self._filled(rows)))

    def tallied_by(self, rows: Rows) -> np.ndarray:
        return np.where(is_censored(rows), NOT_TALLIED, self.plain.tallied_by(self._filled(rows)))

    def merge(self, rows: Rows, cell: np.ndarray) -> dict[str, np.ndarray]:
        return Family.merge(self, rows, cell)

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Those whose interval, or whose count, reaches an end of the truncation range."""
        lower, upper, floor, ceiling = rows.bounds.T
        censored, (below, above) = is_censored(rows), self.plain.open_ends(self._filled(rows))
        lowest = np.where(censored, lower <= floor, self.is_discrete & (rows.y - 1 == floor))
        highest = np.where(censored, upper >= ceiling, self.is_discrete & (rows.y == ceiling))
        if LINKS[self.link].slope(np.ones(1)) < 0:
            lowest, highest = highest, lowest
        return lowest | (below & ~censored), highest | (above & ~censored)

    def quantile_level(self, extra: np.ndarray) -> None:
        return None

    def fixed_variance(self, eta: np.ndarray, rows: Rows) -> None:
        return None

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The observed curvature: its expectation would need a law for the censoring."""
        return np.maximum(self.derivatives(eta, rows, extra, slice(2, 3))[0], 0)

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return -2 * self.log_likelihood(eta, rows, extra)

    # Where a fit starts.

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.plain.working_data(self._filled(rows))

    def pooled_predictor(self, rows: Rows) -> float:
        return self.plain.pooled_predictor(self._filled(rows))

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        return self.plain.first_extras(self._filled(rows), unit)

    def unit(self, residual_sd: float) -> float:
        return self.plain.unit(residual_sd)

    def large_effect(self, rows: Rows) -> float:
        return self.plain.large_effect(self._filled(rows))

    def default_prior(self, k: int, rows: Rows) -> Prior | None:
        return self.plain.default_prior(k, self._filled(rows))

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """Rows at one limit of detection look like ties, which they are not."""
        return [each._replace(has_ties=False) for each in self.plain.starts(X, self._filled(rows))]

    def _filled(self, rows: Rows) -> Rows:
        """The rows with a response that the plain family can take, in each censored one."""
        lower, upper = rows.bounds[:, LOWER], rows.bounds[:, UPPER]
        y = np.where(is_censored(rows) & (upper < np.inf), (rows.y + upper) / 2, rows.y)
        if self.is_discrete:
            return rows._replace(y=np.ceil(y))
        says_nothing = (lower == -np.inf) & (upper == np.inf) & (y == self._tails.support[0])
        if says_nothing.any():
            y[says_nothing] = 0.5 if says_nothing.all() else np.median(y[~says_nothing])
        return rows._replace(y=y)

    # The response, which is not censored.

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """A plain draw, or where that falls outside the range, one by the inverse of its CDF."""
        y = self.plain.draw(rng, eta, rows, extra)
        outside = (y <= rows.bounds[:, FLOOR]) | (y > rows.bounds[:, CEILING])
        if outside.any():
            laws = self._laws(eta, rows, extra, outside)
            y[outside] = laws.quantiles(1 - rng.random(outside.sum()))
        return y

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        mean = np.array(self.plain.mean(eta, rows, extra), dtype=float)
        is_cut = np.broadcast_to(np.isfinite(rows.bounds[:, FLOOR:]).any(axis=1), mean.shape)
        if is_cut.any():
            laws = self._laws(eta, rows, extra, is_cut)
            mean[is_cut] = mean[is_cut] + laws.shifts() if self._tails.per_score else laws.means()
        return mean

    def _laws(
        self, eta: np.ndarray, rows: Rows, extra: np.ndarray, chosen: np.ndarray
    ) -> TruncatedLaws:
        return TruncatedLaws(self._tails, self.is_discrete, eta, rows, extra, chosen)

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        slope = self.plain.mean_slope(eta, rows, extra)
        if self.ends.truncated == NO_END:
            return slope
        laws = self._laws(eta, rows, extra, np.ones(slope.shape, dtype=bool))
        spread = np.abs(laws.quantiles(0.75) - laws.quantiles(0.25)) + self.is_discrete
        step = 1e-3 * spread.reshape(slope.shape) / np.abs(slope)
        if self.link != "identity":
            step = np.minimum(step, 1e-3)
        rise = self.mean(eta + step, rows, extra) - self.mean(eta - step, rows, extra)
        return rise / (2 * step)

    draw_study = Family.draw_study  # the plain family's statistics may not be sufficient here
    study_log_likelihood = Family.study_log_likelihood


@cache
def _with_ends(plain: type[Family], ends: Ends) -> type[Family]:
    members = {"plain_class": plain, "ends": ends}
    return type(f"PartlyObserved{plain.__name__}", (PartlyObserved, plain), members)
