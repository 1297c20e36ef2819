"""Posterior predictive checks: summaries of the data beside those of data drawn from the fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from srai_ppl.densities.base import Values
from srai_ppl.validation.of_regression import RegressionScorer
from srai_ppl.validation.scorer import Scorer

MOST_OBSERVATIONS, MOST_BARS, MOST_BINS, GRID = 5000, 30, 10, 120
RARE = 0.01  # a share of replicates


@dataclass(frozen=True, eq=False)
class Check:
    """One summary at several places: first the data's, and then each replicate's."""

    title: str
    meaning: str
    axes: tuple[str, str]
    places: np.ndarray
    summaries: np.ndarray  # (1 + replicates, places)
    least_sd: float | None = 0.0  # a floor for rare counts. None if only the eye can judge
    is_curve: bool = False
    scales: tuple[str, str] = ("linear", "linear")
    labels: list[str] | None = None

    @property
    def fails(self) -> bool:
        """Whether almost no replicate lies as far from the others as the data do."""
        if self.least_sd is None:
            return False
        spread = np.maximum(self.summaries.std(axis=0), self.least_sd)
        gaps = (self.summaries - self.summaries.mean(axis=0))[:, spread > 0] / spread[spread > 0]
        distances = (gaps**2).sum(axis=1)
        return bool((distances >= distances[0]).mean() < RARE)


def predictive_checks(scorer: Scorer, values: Values, rng: np.random.Generator) -> list[Check]:
    """Those that suit the response, with a replicate for each draw in `values`."""
    response = scorer.response
    ends = np.cumsum(response.weights.astype(np.int64))
    chosen = rng.choice(ends[-1], min(ends[-1], MOST_OBSERVATIONS), replace=False)
    rows = np.searchsorted(ends, chosen, side="right")  # shuffled, so that ties break at random
    sets = np.concatenate([response.y[None, rows], scorer.replicate(rng, values, rows)])
    if response.levels:
        return [_levels(sets, response.levels, response.name)]
    if response.intervals is not None:
        return [_survival(sets, response.intervals[rows], response.name)]
    trials = None if response.trials is None else response.trials[rows]
    is_binary, checks = trials is not None and trials.max() == 1, []
    if isinstance(scorer, RegressionScorer):
        checks = _by_expectation(sets, scorer.expected(values, rows), trials)
    if is_binary and checks:
        return checks[:1]
    if response.is_probability.all():
        return [_rootogram(sets, response.name), *checks]
    if response.is_probability.any():
        zeros = _levels((sets != 0).astype(int), ["zero", "not zero"], response.name)
        return [zeros, _densities(np.where(sets == 0, np.nan, sets), response.name), *checks]
    return [_densities(sets, response.name), *checks]


def _counts(sets: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.array([np.histogram(each[~np.isnan(each)], edges)[0] for each in sets], dtype=float)


def _levels(sets: np.ndarray, levels: list, name: str) -> Check:
    places = np.arange(len(levels))
    counts = sets.sum(axis=1) if sets.ndim > 2 else _counts(sets, np.arange(len(levels) + 1) - 0.5)
    meaning, labels = "How often each level occurs.", list(map(str, levels))
    return Check("Levels", meaning, (name, "Count"), places, counts, 1.0, labels=labels)


def _rootogram(sets: np.ndarray, name: str) -> Check:
    """Tukey's: on a square-root scale, rare and common counts are equally uncertain."""
    low = min(sets[0].min(), np.quantile(sets, 0.001, method="lower"))
    high = np.quantile(sets[0], 0.99, method="higher") + 1
    starts = np.arange(low, high + 1, np.ceil((high - low + 1) / MOST_BARS))
    counts = _counts(np.maximum(sets, low), np.append(starts, np.inf))
    meaning = "How often each value occurs, on a square-root scale. The last holds all larger ones."
    return Check(
        "Rootogram", meaning, (name, "Count"), starts, counts, 1.0, scales=("linear", "root")
    )


def _densities(sets: np.ndarray, name: str) -> Check:
    """On a log scale, if the response is positive and skewed in the data and every replicate."""
    is_log = np.nanmin(sets) > 0 and np.nanmax(sets[0]) > 5 * np.nanmedian(sets[0])
    sets = np.log(sets) if is_log else sets
    y = sets[0][~np.isnan(sets[0])]
    margin = 0.2 * (np.ptp(y) or abs(y[0]) or 1)
    edges, step = np.linspace(y.min() - margin, y.max() + margin, GRID + 1, retstep=True)
    width = max(0.6 * np.ptp(np.quantile(y, [0.25, 0.75])) * len(y) ** -0.2 / step, 1)
    one = 1 / (len(y) * step)  # the density that one row adds to its bin
    densities = one * gaussian_filter1d(_counts(sets, edges), width, mode="constant")
    places = np.exp(edges[1:] - step / 2) if is_log else edges[1:] - step / 2
    scales = ("log" if is_log else "linear", "linear")
    meaning, axes = "The distribution of the response.", (name, "Density")
    return Check("Densities", meaning, axes, places, densities, one / (2 * width), True, scales)


def _survival(sets: np.ndarray, intervals: np.ndarray, name: str) -> Check:
    """Turnbull's (1976) estimate by EM, which under right-censoring is Kaplan and Meier's."""
    ends = intervals[np.isfinite(intervals)]
    grid = np.unique(np.quantile(ends, np.linspace(0, 1, 2 * GRID), method="lower"))
    last = np.searchsorted(grid, intervals[:, 1])
    first = np.minimum(np.searchsorted(grid, intervals[:, 0], side="right"), last)
    mass = np.full(len(grid) + 1, 1 / (len(grid) + 1))
    for _ in range(1000):
        below = np.append(0, np.cumsum(mass))
        share = 1 / (below[last + 1] - below[first]) / len(first)
        changes = np.bincount(first, share, len(below)) - np.bincount(last + 1, share, len(below))
        mass *= np.cumsum(changes)[:-1]
    replicated = _counts(-sets[1:], np.append(-np.inf, -grid[::-1])).cumsum(axis=1)[:, ::-1]
    curves = np.vstack([1 - np.cumsum(mass)[:-1], replicated / len(first)])
    meaning = (
        "The share of rows beyond each value, allowing for censoring. The replicates are not "
        "censored, so they vary less than the data do where few rows remain."
    )
    return Check("Survival curve", meaning, (name, "Share beyond"), grid, curves, None, True)


def _by_expectation(
    sets: np.ndarray, expected: np.ndarray, trials: np.ndarray | None
) -> list[Check]:
    """The mean and the spread of the response, in bins of rows with a like expectation.

    Each draw has its own expectations, shaped (draws, rows), and so its own bins and its own
    summary of the data. The data are shown at their average, and each replicate as far from that
    as it is from its own draw's (Gelman, Meng and Stern 1996).
    """
    sizes = np.ones(sets.shape[1]) if trials is None else np.maximum(trials, 1)
    rates = expected / sizes
    count = min(int(np.clip(np.sqrt(len(sizes)) / 1.5, 3, MOST_BINS)), len(np.unique(rates[0])))
    if count < 2 or not np.isfinite(rates).all():
        return []
    order, starts = rates.argsort(axis=1, kind="stable"), np.arange(count) * len(sizes) // count

    def totals(by_row: np.ndarray) -> np.ndarray:
        ordered = np.take_along_axis(np.broadcast_to(by_row, order.shape), order, axis=1)
        return np.add.reduceat(ordered, starts, axis=1)

    def paired(summary: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        observed = summary(sets[0])
        return observed.mean(axis=0) + np.vstack([np.zeros(count), summary(sets[1:]) - observed])

    weights, rows = totals(sizes), np.diff(starts, append=len(sizes))
    places = (totals(expected) / weights).mean(axis=0)
    across = "Expected response" if trials is None else "Predicted probability"
    spreads = paired(lambda y: np.sqrt(totals((y - expected) ** 2) / rows))
    meaning = "The size of the residuals, in bins of rows."
    spread = Check("Spread", meaning, (across, "Root mean square residual"), places, spreads)
    if trials is None:
        means = paired(lambda y: totals(y - expected) / rows)
        meaning = "The mean residual, in bins of rows."
        return [Check("Residuals", meaning, (across, "Mean residual"), places, means), spread]
    shares = paired(lambda y: totals(y) / weights)
    meaning = "The share of successes, in bins of rows."
    return [Check("Calibration", meaning, (across, "Observed share"), places, shares), spread]
