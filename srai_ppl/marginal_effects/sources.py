"""Where the parameters' values come from, and how each source turns averages into intervals.

An average is computed at many points of the parameter space: a fit's draws, a bootstrap's
replicates, or small steps around an estimate. Each source reads its own points back.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import stdtrit

from srai_ppl.data.layout import match_columns
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.mixed.covariances import with_correlation_matrices
from srai_ppl.frequentist.estimate.mixed.result import MixedEstimate
from srai_ppl.frequentist.estimate.quantile_result import QuantileEstimate
from srai_ppl.frequentist.estimate.regression import RegressionEstimate, ends_on
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS
from srai_ppl.frequentist.estimate.solution import row_lengths
from srai_ppl.frontends.predictors import predictor_for, read_declaration
from srai_ppl.frontends.regression.columns import kept_columns
from srai_ppl.frontends.regression.predictor import RegressionPredictor
from srai_ppl.model.links import Link
from srai_ppl.results.bootstrap_summary import bootstrap_summary
from srai_ppl.results.checks import with_sample_dims
from srai_ppl.results.columns import flatten
from srai_ppl.results.draws import beside_posterior
from srai_ppl.results.tree import dataset, tree

STEP = 1e-3  # of the delta method's differences, in standard errors
MOST_DIRECTIONS = 500  # random ones give a standard error to 3%
COLUMNS = ["estimate", "se", "lower", "upper"]
# These roles change a row's spread or its number of trials, and not its mean in one trial.
UNNEEDED_ROLES = ("trials", "precision_weights", "sigma")


class Quantities(NamedTuple):
    """What was computed at each point, shaped (points, rows of the table)."""

    name: str
    values: np.ndarray
    labels: list[str]
    scale: Link  # on which the estimates are nearest to Normal


class Intervals(NamedTuple):
    """The `COLUMNS` of a table, what its interval is called, and the draws behind it."""

    columns: np.ndarray
    kind: str
    groups: dict[str, xr.Dataset]
    attrs: dict[str, Any]


class Source(ABC):
    """A regression's result, as a predictor whose draws are the points to evaluate.

    Attributes:
        roles: The column in each role, such as `"trials"`.
        table: The fitted rows, with as many of their columns as the result holds.
        response: Their response, if the result holds it.
        quantile: Whether the model is of a quantile, and not of the mean.
        holds_effects: Whether the group effects are at their estimates in every point.
    """

    def __init__(self, declaration: str, points: xr.Dataset) -> None:
        self.declaration = declaration
        if (template := read_declaration(declaration)["template"]) != "Regression":
            raise _not_a_regression(f"that of a {template}")
        predictor = predictor_for(tree({"posterior": points}, {"model": declaration}))
        assert isinstance(predictor, RegressionPredictor)
        if "quantile" in points.dims:
            raise ModelError("This result is of several quantiles. Give quantile= a single level.")
        self.predictor, self.roles = predictor, read_declaration(declaration)["columns"]
        self.table, self.response = pd.DataFrame(), np.empty(0)
        self.quantile = self.holds_effects = False
        predictor.columns = {k: v for k, v in predictor.columns.items() if k not in UNNEEDED_ROLES}
        if predictor.family.is_linear_gaussian and "sigma" not in points:
            # A quantile regression has no sigma, and a line doesn't need one.
            predictor.draws["sigma"] = np.ones(points.sizes["chain"] * points.sizes["draw"])

    @abstractmethod
    def intervals(self, found: Quantities, prob: float) -> Intervals:
        """The table of quantities that were computed at this source's points."""

    @abstractmethod
    def as_draws(self) -> "Draws":
        """The same result as plain draws, to which a new group's random effects can be added."""

    def _read_rows(self, result: xr.DataTree) -> None:
        if "observed_data" not in result.children:
            return
        self.response = result["observed_data"]["y"].values
        constants = result["constant_data"].data_vars if "constant_data" in result.children else {}
        columns = {
            name: constants[role].values for role, name in self.roles.items() if role in constants
        }
        columns |= kept_columns(result, self.predictor.predictor_columns)
        self.table = pd.DataFrame(columns, pd.RangeIndex(len(self.response)))

    def _with_draws(self, draws: xr.Dataset, group: str, kind: str) -> "Draws":
        other = Draws(self.declaration, draws, group, kind)
        other.table, other.response, other.quantile = self.table, self.response, self.quantile
        return other


class Draws(Source):
    """A posterior: the mean, standard deviation and quantiles of each quantity's draws."""

    def __init__(self, declaration: str, draws: xr.Dataset, group: str, kind: str) -> None:
        super().__init__(declaration, draws)
        self.group, self.kind = group, kind

    def intervals(self, found: Quantities, prob: float) -> Intervals:
        values = found.values
        sd = values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1], np.nan)
        ends = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        dims, coords = {found.name: ("row",)}, {"row": found.labels}
        draws = beside_posterior(self.predictor.fit, {found.name: values}, dims, coords)
        columns = np.column_stack([values.mean(axis=0), sd, *ends])
        return Intervals(columns, self.kind, {self.group: draws}, {})

    def as_draws(self) -> "Draws":
        return self


class DeltaMethod(Source):
    """An estimate θ̂ whose covariance is C C'. Then f(θ̂) has the standard error ‖∇f' C‖.

    ∇f' C comes from central differences along the columns of C, which are as well scaled as the
    likelihood allows, whatever the units and origins of the predictors.
    """

    def __init__(self, estimate: RegressionEstimate) -> None:
        self.estimate, model = estimate, estimate.model
        super().__init__(model.declaration(), self._points())
        self.quantile = isinstance(estimate, QuantileEstimate)
        if "y" in model.layout.observed:
            names = [*self.predictor.predictor_columns, *self.roles.values()]
            table = match_columns(model.data, names).iloc[model.design.rows].rename(columns=str)
            own = {self.roles[role]: values for role, values in model.design.columns.items()}
            self.table = table.reset_index(drop=True).assign(**own)
            self.response = model.layout.observed["y"]

    def _points(self) -> xr.Dataset:
        """The estimate, a step up each column of C, and a step down each."""
        estimate, solution = self.estimate, self.estimate.solution
        # The jackknife needs ∇f itself, and a covariance from few clusters lacks some directions.
        roots = [estimate.root, solution.root] if estimate.jackknife else [estimate.root]
        steps = STEP * np.hstack(roots).T
        points = np.tile(solution.parameters, (1 + 2 * len(steps), 1))
        points[1:, : steps.shape[1]] += np.vstack([steps, -steps])
        return solution.layout.dataset(points)

    def intervals(self, found: Quantities, prob: float) -> Intervals:
        centre, (above, below) = found.values[0], np.split(found.values[1:], 2)
        se, margin = self._errors((above - below) / (2 * STEP), prob)
        ends = ends_on(found.scale, centre, margin)
        return Intervals(np.column_stack([centre, se, *ends]), "confidence", {}, {})

    def _errors(self, slopes: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
        """Standard errors and the intervals' margins, from the slopes along each step."""
        estimate = self.estimate
        slopes, by_solution = np.split(slopes, [estimate.root.shape[1]])
        se = row_lengths(slopes.T)
        margin = stdtrit(estimate.df, (1 + prob) / 2) * se
        if estimate.jackknife:
            gradients = np.linalg.lstsq(estimate.solution.root.T, by_solution, rcond=0)[0].T
            margin = np.maximum(margin, estimate.jackknife.of(gradients, slice(None), prob))
        return se, margin

    def as_draws(self) -> Draws:
        draws = self.estimate.idata["sampling"].to_dataset()
        return self._with_draws(draws, "sampling", "simulated")


class MixedDeltaMethod(DeltaMethod):
    """The errors of the group effects count too, as they do in a posterior."""

    estimate: MixedEstimate

    def _points(self) -> xr.Dataset:
        """Where effects are many, random directions among them give their share of the variance."""
        solution = self.estimate.solution
        parameters, size = solution.joint_root.shape[1], solution.sources_of_error
        steps = np.eye(min(size, parameters + MOST_DIRECTIONS), size)
        if len(steps) < size:
            signs = np.random.default_rng(0).choice([-1, 1], (MOST_DIRECTIONS, size - parameters))
            steps[parameters:, parameters:] = signs / np.sqrt(MOST_DIRECTIONS)
        return self.estimate.points(STEP * np.vstack([np.zeros(size), steps, -steps]))

    def _errors(self, slopes: np.ndarray, prob: float) -> tuple[np.ndarray, np.ndarray]:
        solution, se = self.estimate.solution, row_lengths(slopes.T)
        gradients = np.linalg.lstsq(solution.root.T, slopes[: solution.root.shape[1]], rcond=0)[0]
        return se, stdtrit(solution.degrees_of_freedom(gradients.T), (1 + prob) / 2) * se

    def as_draws(self) -> Draws:
        shape = (SAMPLING_DRAWS, self.estimate.solution.sources_of_error)
        noise = np.random.default_rng(self.estimate.seed).standard_normal(shape)
        return self._with_draws(self.estimate.points(noise), "sampling", "simulated")


class Replicates(Source):
    """A bootstrap, whose own kind of interval is used. The first point is the estimate."""

    def __init__(self, result: xr.DataTree) -> None:
        self.result, self.replicates = result, result["bootstrap"].to_dataset()
        estimate = result["estimate"].to_dataset()[list(self.replicates)]
        points = xr.concat([estimate.expand_dims(chain=[0], draw=[-1]), self.replicates], "draw")
        held = result["group_effects"].to_dataset() if "group_effects" in result.children else None
        if held is not None:
            held = held.drop_vars(list(points), errors="ignore")
            points = points.assign(held.expand_dims(chain=1, draw=points.sizes["draw"]))
            points = with_correlation_matrices(points)
            self.replicates = points.isel(draw=slice(1, None))
        super().__init__(result.attrs["model"], points)
        self.holds_effects = bool(held)
        self.quantile = "of_quantiles" in result.attrs
        self._read_rows(result)

    def intervals(self, found: Quantities, prob: float) -> Intervals:
        name, centre, replicates = found.name, found.values[0], found.values[1:]
        dims, coords = {name: ("row",)}, {"row": found.labels}
        groups = {
            "bootstrap": dataset({name: replicates[None]}, dims, coords),
            "estimate": dataset({name: centre}, dims, coords, sampled=False),
        }
        if "jackknife" in self.result.children:
            left_out = dataset({name: self._jackknife(centre, replicates)[None]}, dims, coords)
            units = {key: self.result["jackknife"][key] for key in ("from_sample", "count")}
            groups["jackknife"] = left_out.assign_coords(
                {key: ("draw", variable.values) for key, variable in units.items()}
            )
        attrs = {key: self.result.attrs[key] for key in ("scheme", "interval")}
        # Widening an interval on the quantity's own scale could take it past 0 or 1.
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = {key: group.map(found.scale.apply) for key, group in groups.items()}
        is_inside = all(np.isfinite(group[name]).all() for group in scaled.values())
        table = bootstrap_summary(tree(scaled if is_inside else groups, attrs), prob=prob)
        ends = table[["lower", "upper"]].to_numpy()
        ends = found.scale.inverse(ends) if is_inside else ends
        columns = np.column_stack([centre, replicates.std(axis=0, ddof=1), ends])
        return Intervals(columns, f"bootstrap ({table.attrs['interval']})", groups, attrs)

    def as_draws(self) -> Draws:
        return self._with_draws(self.replicates, "sampling", "simulated")

    def _jackknife(self, centre: np.ndarray, replicates: np.ndarray) -> np.ndarray:
        """The quantities without each unit, from their regression on the replicated parameters.

        Leaving out one unit is a small move, and averaging anew for each would cost rows² terms.
        """
        names = list(self.result["jackknife"].data_vars)
        drawn, left_out = (
            flatten(self.result[group].to_dataset()[names]).values[0]
            for group in ("bootstrap", "jackknife")
        )
        usable = np.isfinite(drawn).all(axis=0) & (drawn != drawn[0]).any(axis=0)
        drawn, left_out = drawn[:, usable], left_out[:, usable]
        spread = drawn.std(axis=0)
        slopes = np.linalg.lstsq((drawn - drawn.mean(axis=0)) / spread, replicates - centre)[0]
        return centre + (left_out - left_out.mean(axis=0)) / spread @ slopes


def source_of(result: object) -> Source:
    """The source that suits a fit, an estimate or a bootstrap."""
    if isinstance(result, MixedEstimate):
        return MixedDeltaMethod(result)
    if isinstance(result, RegressionEstimate):
        return DeltaMethod(result)
    if not isinstance(result, xr.DataTree):
        raise _not_a_regression(f"a {type(result).__name__}")
    if not {"posterior", "bootstrap"} & set(result.children):
        raise _not_a_regression("a saved estimate or table, which has no draws")
    if "model" not in result.attrs:
        raise _not_a_regression(
            "a result that holds no formula: that of a pm.Model or a sample, or a bootstrap saved "
            "by an earlier release"
        )
    if "posterior" not in result.children:
        return Replicates(result)
    draws = with_sample_dims(result["posterior"].to_dataset())
    source = Draws(result.attrs["model"], draws, "posterior", "credible")
    source._read_rows(result)
    return source


def _not_a_regression(found: str) -> ModelError:
    return ModelError(
        "Means and effects need sp.fit(model), sp.estimate(model) or sp.bootstrap(model) of a "
        f"Regression, not {found}."
    )
