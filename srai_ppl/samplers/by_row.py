"""The sweep for a regression that has a free η for every row.

With as many coefficients as rows, the η are coordinates. The likelihood then has a factor for each,
of whatever shape, and only their Normal prior ties them together. So each takes its own Metropolis
step, and one call of the family's loop scores the proposals of all the rows.

A family's extra parameter sets how tightly each η is held, which makes a funnel. So its slice step
carries the η along, keeping each the same number of its own widths from the response.
"""

import math
from typing import Any, NamedTuple, TypeGuard

import numpy as np
from scipy.linalg import null_space

from srai_ppl.densities.base import Density, Stats, Values
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.fixed_prior import FixedPrior, add_fixed_prior
from srai_ppl.errors import NotApplicable
from srai_ppl.model.compiled_likelihood import (
    CompiledLikelihood,
    extras_at,
    log_likelihood,
    row_derivatives,
)
from srai_ppl.model.extras import are_cutpoints
from srai_ppl.model.priors.log_priors import KIND, NORMAL, SCALE
from srai_ppl.numerics.algebra import add, assign, zeros
from srai_ppl.numerics.diagnostics import effective_size
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.samplers.kernel import MarkovKernel
from srai_ppl.samplers.slice import adapted_width, slice_step
from srai_ppl.samplers.starts import start_point

FEWEST_ROWS = 20
PASSES = 10  # over the rows in each sweep, since they cost far less than a step on an extra
PROBES = 2  # of each side of a row's likelihood
PILOT_SWEEPS, MOST_AUTOCORRELATION_TIME = 500, 60
LEAST_SINGULAR = 1e-7  # of the columns, over their largest: below it, some rows share their η


class ByRow(NamedTuple):
    """A point is each row's η, any axes that no η depends on, and the extras' free values."""

    likelihood: CompiledLikelihood
    prior: FixedPrior
    precision: np.ndarray  # of the prior, on the axes before the extras
    anchors: np.ndarray  # the η that each row's response suggests
    blocks: int  # of η: a family with several linear predictors has each row's ℓ in the first
    is_held: np.ndarray  # whether the row's likelihood falls on both sides


def has_free_rows(density: Density) -> TypeGuard[LinearDensity]:
    """Whether `RowSweep` could apply, and there are too many rows for independent proposals."""
    if not isinstance(density, LinearDensity) or density.model.family.is_linear_gaussian:
        return False
    model, coordinates = density.model, density.coordinates
    is_normal = (coordinates.is_normal | coordinates.is_flat)[int(model.has_cutpoints) :].all()
    if model.has_cutpoints:
        is_normal &= (coordinates.prior.extra_rows[:, KIND] == NORMAL).all()
    return bool(
        is_normal and not model.factors and coordinates.width >= len(model.X) >= FEWEST_ROWS
    )


class RowSweep(MarkovKernel):
    """Raises `NotApplicable` if the prior ties the rows too closely for single steps."""

    tune = 200

    def __init__(self, density: LinearDensity) -> None:
        self.target = self.density = density
        coordinates, likelihood = density.coordinates, density.likelihood
        prior, (width, count), model = coordinates.prior, likelihood.columns.shape, density.model
        sizes = np.linalg.svdvals(likelihood.columns)
        if sizes[-1] < LEAST_SINGULAR * sizes[0]:
            raise NotApplicable("the columns don't let each row have an η of its own")
        weights = coordinates.widths**-2
        if model.has_cutpoints:  # given the gaps, each cutpoint's prior is one on the intercept
            weights[0] = (prior.extra_rows[:, SCALE] ** -2).sum()
        precision = prior.matrix.T * weights @ prior.matrix
        unseen = null_space(likelihood.columns.T).T @ precision  # independent of η in the prior
        unseen /= np.linalg.norm(unseen, axis=1, keepdims=True)
        self.from_gamma = np.vstack([likelihood.columns.T, unseen])
        self.to_gamma = np.linalg.inv(self.from_gamma)
        below, above = model.family.open_ends(likelihood.rows)
        self.rows = ByRow(
            CompiledLikelihood.of(likelihood),
            prior._replace(matrix=prior.matrix @ self.to_gamma),
            self.to_gamma.T @ precision @ self.to_gamma,
            likelihood.working_data()[0],
            model.family.predictors,
            ~(below | above) & (model.family.predictors == 1),
        )
        extras = density.size - width
        self.cost = (PASSES + 6 * extras) * count * (3e-8 + 1e-10 * count)
        self.plan = ["each row's linear predictor: a Metropolis step, given the others"]
        if extras:
            names = ", ".join(model.family.parameter_names)
            self.plan.append(f"{names}: slice steps that carry the linear predictors along")
        self.plan += density.description.splitlines()
        self._require_mixing()

    def _require_mixing(self) -> None:
        rng = np.random.default_rng(0)  # the pilot only chooses the sampler
        points = self.run(rng, self.init(rng, None), 2 * PILOT_SWEEPS, 1, True)[0][PILOT_SWEEPS:]
        sizes = effective_size(np.ascontiguousarray(points[None, :, : len(self.rows.anchors)]))
        if np.median(sizes) * MOST_AUTOCORRELATION_TIME < 4 * PILOT_SWEEPS:
            raise NotApplicable("correlated columns tie the rows too closely for steps by row")

    def init(self, rng: np.random.Generator, start: Values | None) -> tuple[np.ndarray, np.ndarray]:
        density, width = self.density, len(self.to_gamma)
        point = density.starts()[0].copy()
        point[:width] += rng.uniform(-1, 1, width)
        point = start_point(density, density, point, start)
        point[:width] = self.from_gamma @ point[:width]
        return point, np.ones(density.size - width)

    def run(
        self, rng: np.random.Generator, state: Any, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        out = np.empty((draws, self.density.size))
        _sweeps(rng, self.rows, *state, out, thin, tuning)
        return out, {}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        own, extras = np.split(rows, [len(self.to_gamma)], axis=1)
        return self.density.constrain(np.hstack([own @ self.to_gamma.T, extras]))


@inner
def _frames(rows: ByRow, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Roughly where each row holds its η, and its spreads below and above, given the extras."""
    likelihood, centres, count = rows.likelihood, rows.anchors.copy(), len(rows.anchors)
    spreads, probes = zeros(2 * count).reshape(2, count), zeros(count)
    peaks, y = row_derivatives(likelihood, centres, free), likelihood.rows.y
    cutpoints, is_ordinal = extras_at(likelihood, free)[0], are_cutpoints(likelihood.links)
    for i in range(count):
        own = max(peaks[2, i], 0.0)
        if is_ordinal:  # between the row's cutpoints, or beyond the only one
            lower = cutpoints[max(int(y[i]), 1)]
            upper = cutpoints[min(int(y[i]) + 1, len(cutpoints) - 2)]
            centres[i] = (lower + upper) / 2 - likelihood.rows.offset[i]
            own = 1 / ((upper - lower) ** 2 / 12 + math.pi**2 / 3)
        own = own if rows.is_held[i] else 0.0
        spreads[0, i] = spreads[1, i] = 1 / math.sqrt(rows.precision[i, i] + own)
    # A skewed likelihood is wider on one side: aim at where the log density has fallen by 1/2.
    for probe in range(0 if is_ordinal else 2 * PROBES):
        side = probe % 2
        for i in range(count):
            probes[i] = centres[i] + (2 * side - 1) * spreads[side, i]
        found = row_derivatives(likelihood, probes, free)
        for i in range(count):
            fall = 2 * (peaks[0, i] - found[0, i]) + rows.precision[i, i] * spreads[side, i] ** 2
            if rows.is_held[i] and not math.isnan(fall):
                spreads[side, i] /= math.sqrt(min(max(fall, 0.1), 4.0))
    return centres, spreads


@inner
def _move_rows(rng: np.random.Generator, rows: ByRow, point: np.ndarray) -> None:
    """Steps have heavy tails, so that some suit a row whatever its true width."""
    precision, count, width = rows.precision, len(rows.anchors), len(rows.precision)
    eta, free, slopes, proposed = point[:count], point[width:], zeros(len(point)), zeros(count)
    add_fixed_prior(rows.prior, point, slopes)
    spreads, here = _frames(rows, free)[1], row_derivatives(rows.likelihood, eta, free)[0]
    size = count // rows.blocks
    for turn in range(PASSES * rows.blocks):
        first = turn % rows.blocks * size
        assign(proposed, eta)
        for i in range(first, first + size):
            u = 2 * rng.random() - 1
            proposed[i] = eta[i] + 0.75 * (spreads[0, i] + spreads[1, i]) * u / (1 - abs(u))
        there = row_derivatives(rows.likelihood, proposed, free)[0]
        for row in range(size):
            i = first + row
            step = proposed[i] - eta[i]
            gain = there[row] - here[row] + step * (slopes[i] - precision[i, i] * step / 2)
            if -rng.standard_exponential() < gain < np.inf:
                eta[i], here[row] = proposed[i], there[row]
                add(slopes, -step, precision[i])
        for k in range(count, width):
            sd = 1 / math.sqrt(precision[k, k])
            step = sd * (sd * slopes[k] + rng.standard_normal())
            point[k] += step
            add(slopes, -step, precision[k])


@inner
def _carried(value: float, arguments: Any) -> float:
    """The log density of one extra with each (η − centre)/spread fixed. It moves `point` there."""
    rows, point, axis, standard = arguments
    point[axis], free = value, point[len(rows.precision) :]
    (centres, spreads), total = _frames(rows, free), 0.0
    for i in range(len(centres)):
        spread = spreads[1, i] if standard[i] > 0 else spreads[0, i]
        point[i] = centres[i] + standard[i] * spread
        total += log(spread)
    total += add_fixed_prior(rows.prior, point, zeros(len(point)))
    return total + log_likelihood(rows.likelihood, point[: len(centres)], free)


@compiled
def _sweeps(
    rng: np.random.Generator, rows: ByRow, point: np.ndarray, widths: np.ndarray, out: np.ndarray,
    thin: int, tuning: bool,
) -> None:  # fmt: skip
    first = len(rows.precision)
    for sweep in range(len(out) * thin):
        _move_rows(rng, rows, point)
        for k in range(len(widths)):
            (centres, spreads), old = _frames(rows, point[first:]), point[first + k]
            standard = zeros(len(centres))
            for i in range(len(standard)):
                standard[i] = (point[i] - centres[i]) / spreads[int(point[i] > centres[i]), i]
            new = slice_step(_carried, (rows, point, first + k, standard), old, widths[k], rng)
            widths[k] = adapted_width(widths[k], new - old, tuning)
        assign(out[sweep // thin], point)
