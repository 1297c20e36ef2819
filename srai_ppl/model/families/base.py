"""What a family is: the law of a regression's response, given its linear predictor η."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.model.extras import LINK_CODES, Parameter
from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Rows
from srai_ppl.model.starts import Start
from srai_ppl.model.tails import Tails
from srai_ppl.numerics.jit import as_plain_floats

CERTAIN = 36.0  # a linear predictor so far out that its mean is 0, or all the trials
WHOLE = "must be whole numbers, at least 0"

# The rows that keep it, its words, and perhaps a remedy.
type Rule = tuple[np.ndarray, str] | tuple[np.ndarray, str, str]


def other_families(**cases: str) -> str:
    """A remedy that names the family for each case, as in `hurdle_gamma="For exact zeros"`."""
    return "".join(f" {case}, use {option('family', name)}." for name, case in cases.items())


def spread_about(y: np.ndarray, centre: np.ndarray | float, weights: np.ndarray) -> float:
    """The root mean square of y − centre. If that is only rounding, that of y, or else 1."""
    spread, size = np.sqrt(np.average([(y - centre) ** 2, y**2], axis=1, weights=weights))
    return float(spread if spread > 1e-12 * size else size or 1.0)


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood under one link. All that the package knows of a family is in its subclass.

    In the methods, `eta` is shaped (m, rows) and includes any offset. `extra` holds the extra
    parameters side by side, shaped (m, parameters) or (m, cutpoints).

    Attributes:
        name: As users write it in `family=`.
        links: The compiled log-likelihood under each link. The first is the default.
        tails: The compiled tail probabilities, for censoring and truncation. Under a link that
            lacks them, they come from PyMC.
        parameters: Those beyond the linear predictor.
        predicted: What the printed model calls the inverse link of η.
        response: How the formula's left side is read: `"numeric"`, `"binary"` or `"ordinal"`.
        dtype: Of the response in results.
        roles: The columns that it can take, such as `"exposure"`.
        required_roles: Those that it must have.
        ratio_names: What exp(β) is called, under each link for which it means something.
        has_known_sigma: Whether y is η plus Normal noise whose variance is 1/precision.
        pools: Whether ℓ is linear in y, so that rows with different responses can `merge`.
        latents: Under each link that has them, the latent variables that make it Gaussian.
        canonical_link: The link under which −∂²ℓ/∂η² does not depend on y.
        limits: The family that it becomes as a shape grows without bound, or a probability
            falls to zero, by the name of that parameter.
        overdispersed: The family to use if the data exceed its `fixed_variance`.
    """

    link: str

    name: ClassVar[str]
    links: ClassVar[Mapping[str, RowLoops]]
    tails: ClassVar[Mapping[str, Tails]] = {}
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    predicted: ClassVar[str] = "mu"
    response: ClassVar[str] = "numeric"
    dtype: ClassVar[type] = np.float64
    roles: ClassVar[tuple[str, ...]] = ()
    required_roles: ClassVar[tuple[str, ...]] = ()
    ratio_names: ClassVar[Mapping[str, str]] = {}
    has_known_sigma: ClassVar[bool] = False
    pools: ClassVar[bool] = False
    latents: ClassVar[Mapping[str, str]] = {}
    canonical_link: ClassVar[str | None] = None
    limits: ClassVar[Mapping[str, str]] = {}
    overdispersed: ClassVar[str | None] = None

    # What every family states.

    @abstractmethod
    def law(self, columns: Mapping[str, str]) -> str:
        """The response's distribution as printed. `columns` names the column in each role."""

    @abstractmethod
    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """State the response in the current PyMC model. `data` holds columns by role.

        It shares no formula with the rows' functions, which makes PyMC a check on them.
        """

    @abstractmethod
    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """A response for each element of `eta`."""

    @abstractmethod
    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A rough η (less the offset) for each row, and its precision: where a fit starts."""

    # What it states only if these defaults don't suit it.

    @property
    def is_linear_gaussian(self) -> bool:
        """Whether y is η plus Normal noise, so that coefficients and effects integrate out."""
        return False

    @property
    def needs_positive_eta(self) -> bool:
        """Whether the likelihood is zero wherever some row's η is not positive."""
        return False

    def gaussian_response(self, rows: Rows) -> np.ndarray | None:
        """A function of y, other than y itself, that is η plus Normal noise whose sd is `sigma`."""
        return None

    def support(self, rows: Rows) -> Iterator[Rule]:
        """The rules that the response must keep. `{trials}` in one stands for that column."""
        return iter(())

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """E[y]."""
        return self.inverse_link(eta) * rows.trials

    def mean_slope(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """∂E[y]/∂η."""
        return LINKS[self.link].slope(eta) * rows.trials

    def probabilities(self, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """For a response with levels, P(y = k), shaped (m, rows, levels)."""
        raise TypeError(f"The {self.name} family's response has no levels.")

    def constants(self, rows: Rows) -> np.ndarray:
        """The part of each row's log-likelihood that no parameter changes."""
        return np.zeros(len(rows.y))

    def tallied_by(self, rows: Rows) -> np.ndarray:
        """The number in each row on which the tallied terms depend (see `RowLoops`)."""
        return np.zeros(len(rows.y))

    def unit(self, residual_sd: float) -> float:
        """A rough standard error of η in one row of precision 1, from the working residuals."""
        return 1.0

    def large_effect(self, rows: Rows) -> float:
        """A change in η that is large for these data: the unit of the default priors."""
        return 1.0

    def default_prior(self, k: int, rows: Rows) -> Prior | None:
        """Of the kth extra parameter. None stands for a scale in the response's units."""
        return self.parameters[k].default_prior

    def quantile_level(self, extra: np.ndarray) -> float | None:
        """If, given the extras, −ℓ is a quantile regression's loss, that quantile's level."""
        return None

    def starts(self, X: np.ndarray, rows: Rows) -> list[Start]:
        """If the likelihood can have several peaks, a start near each, the likeliest first."""
        return []

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        """Rough values of the extras, on their links' scales."""
        return np.zeros(len(self.parameters))

    def pooled_predictor(self, rows: Rows) -> float:
        """The intercept that roughly fits the rows when no column matters."""
        response, precision = self.working_data(rows)
        return float(np.average(response, weights=precision))

    def merge(self, rows: Rows, cell: np.ndarray) -> dict[str, np.ndarray]:
        """The columns that change when one row stands for all those of each cell."""
        return {"weights": np.bincount(cell, rows.weights)}

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose likelihood never falls as η → −∞, and those for which as η → ∞."""
        return np.zeros(len(rows.y), dtype=bool), np.zeros(len(rows.y), dtype=bool)

    def fixed_variance(self, eta: np.ndarray, rows: Rows) -> np.ndarray | None:
        """Var[y], if the mean fixes it and the data could exceed it."""
        return None

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """E[−∂²ℓ/∂η²], which is its value at y = E[y] where it is linear in y. For m = 1."""
        expected = rows._replace(y=self.mean(eta, rows, extra)[0])
        return self.derivatives(eta, expected, extra, slice(2, 3))[0]

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Twice each row's log-likelihood short of that of a model that fits it exactly."""
        with np.errstate(divide="ignore"):
            exact = self.apply_link(rows.y / rows.trials)
        exact = np.nan_to_num(exact, posinf=CERTAIN, neginf=-CERTAIN)
        exact = np.broadcast_to(exact, eta.shape)
        for _ in range(50):  # in some families a row's likelihood peaks a little away from there
            slope, curvature = self.derivatives(exact, rows, extra, slice(1, 3))
            step = slope / np.maximum(curvature, np.abs(slope) + 1e-300)
            if not (slope * step > 1e-12).any():
                break
            exact = exact + step
        best = self.log_likelihood(exact, rows, extra)
        return 2 * np.maximum(best - self.log_likelihood(eta, rows, extra), 0)

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """n more observations of each row, shaped (m, any). Sufficient statistics are enough."""
        return np.hstack([self.draw(rng, eta, rows, extra) for _ in range(n)])

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Of each of `draw_study`'s outcomes under each draw, up to a constant for the outcome."""
        repeated = rows.take(np.tile(np.arange(eta.shape[1]), n))
        eta = np.tile(eta, n)
        each = (self.log_likelihood(eta, repeated._replace(y=y * 1.0), extra) for y in outcomes)
        return np.array([terms.sum(axis=1) for terms in each])

    @property
    def predictors(self) -> int:
        """How many linear predictors η holds. With several, see `Stacked`."""
        return 1

    # What follows from the above.

    def elements(self, index: np.ndarray, count: int) -> np.ndarray:
        """Where in η the predictors of some of `count` rows are."""
        return (count * np.arange(self.predictors)[:, None] + index).ravel()

    @property
    def loops(self) -> RowLoops:
        return self.links[self.link]

    @property
    def parameter_names(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def link_codes(self) -> np.ndarray:
        """The extra parameters' links, for compiled code."""
        return np.array([LINK_CODES[each.link] for each in self.parameters], dtype=np.int64)

    @property
    def has_cutpoints(self) -> bool:
        """Whether ordered cutpoints take the place of the intercept."""
        return any(parameter.link == "ordered" for parameter in self.parameters)

    @property
    def is_discrete(self) -> bool:
        return self.dtype is np.int64

    @property
    def declared(self) -> dict[str, Any]:
        """What a saved fit says of it."""
        return {"family": self.name, "link": self.link}

    @property
    def is_canonical(self) -> bool:
        return self.link == self.canonical_link

    def apply_link(self, mean: np.ndarray) -> np.ndarray:
        return LINKS[self.link].apply(mean)

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return LINKS[self.link].inverse(eta)

    def stacked_extras(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """The `extra` of the methods above, from named draws."""
        count = len(next(iter(values.values())))
        columns = [values[name].reshape(count, -1) for name in self.parameter_names]
        return np.hstack([np.zeros((count, 0)), *columns])

    def named_extras(self, extra: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `stacked_extras`."""
        columns = [extra] if self.has_cutpoints else extra.T
        return dict(zip(self.parameter_names, columns, strict=True))

    def free_extras(self, extra: np.ndarray) -> np.ndarray:
        """The extras on the scales on which engines move them."""
        if self.has_cutpoints:
            return np.log(np.diff(extra))
        free = np.empty(extra.shape)
        for k, parameter in enumerate(self.parameters):
            free[:, k] = parameter.transform.unconstrain(extra[:, k])
        return free

    def row_extras(self, extra: np.ndarray) -> np.ndarray:
        """The extras as a row's function takes them."""
        return extra

    def derivatives(
        self, eta: np.ndarray, rows: Rows, extra: np.ndarray, kept: slice = slice(None)
    ) -> np.ndarray:
        """Some of what a row's function returns, for unweighted rows: (results, m, rows).

        The tallied terms and the constants are left out.
        """
        once = Rows.of(rows.y, trials=rows.trials, precision=rows.precision, bounds=rows.bounds)
        once, eta = Rows(*map(as_plain_floats, once)), as_plain_floats(eta)
        extra = as_plain_floats(self.row_extras(extra))
        out = np.empty((len(range(3 + len(self.parameters))[kept]), *eta.shape))
        for m in range(len(eta)):
            out[:, m] = self.loops.derivatives(eta[m], once, extra[m])[kept]
        return out

    def tallied_terms(self, rows: Rows, extra: np.ndarray, slopes: bool) -> np.ndarray:
        """Each row's tallied terms and, if `slopes`, their derivatives: (results, m, rows)."""
        results = 1 + len(self.parameters) if slopes else 1
        if self.loops.tallied is None:
            return np.zeros((results, 1, 1))
        values, which = np.unique(self.tallied_by(rows), return_inverse=True)
        tallies = (np.array([[value], [1.0]]) for value in values)
        terms = [self.loops.tallied(as_plain_floats(extra), one, slopes) for one in tallies]
        return np.stack(terms, axis=-1)[:results][..., which]

    def log_likelihood(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Each row's log-likelihood, counted once whatever its weight, shaped (m, rows)."""
        out = self.derivatives(eta, rows, extra, slice(1))[0]
        if self.loops.tallied is not None:
            out += self.tallied_terms(rows, extra, slopes=False)[0]
        out += self.constants(rows)
        return out
