"""Do two sets of draws have the same marginal distributions?

Both sets are pooled and replaced by the normal scores of their mid-ranks, which serves heavy tails
and discrete variables too. Four features of the scores are compared: the mean, the mean absolute
value, and the share in each 5% tail. A feature differs if its t test passes Bonferroni's
correction, and the difference is large enough to matter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from srai_ppl.numerics.diagnostics import effective_size, normal_scores, screen
from srai_ppl.results.columns import BLOCK_VALUES, Columns

MOST_R_HAT = 1.05
LEAST_ESS = 400
FALSE_ALARM_RATE = 0.001
TAIL_SHARE = 0.05
SHIFT_TO_SEE = 0.3
LOG_DENSITY = "log density"
# The least that matters: in standard deviations, as a share of the spread, as a share of the draws.
MATTERS = {"location": 0.1, "spread": 0.1, "lower tail": 0.01, "upper tail": 0.01}
# Unconverged chains may be biased beyond their standard error, but hardly by this many sds.
MOST_BIAS = 0.5
ROUGH_R_HAT = 1.3  # below it, chains at least agree on where a variable lies and on its scale


@dataclass(frozen=True)
class Sample:
    """Draws to be judged. Resampled draws are worth no more than their `weights_ess`."""

    columns: Columns
    weights_ess: float = np.inf
    log_densities: np.ndarray | None = None  # by chain and draw

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        bulk, tail, r_hat = screen(self.columns.values)
        constant = self.columns.constant
        figures = {
            "ess_bulk": np.where(constant, 0, self.discounted(bulk)),
            "ess_tail": np.where(constant, 0, self.discounted(tail)),
            "r_hat": np.where(constant, np.inf, r_hat),
            "constant": constant,
        }
        return pd.DataFrame(figures, self.columns.labels)

    @cached_property
    def log_density(self) -> "Sample | None":
        """The model's log density at these draws, as a sample of one variable."""
        if self.log_densities is None:
            return None
        label = [LOG_DENSITY]
        columns = Columns(self.log_densities[..., None], label, label, np.zeros(1, bool))
        return Sample(columns, self.weights_ess)

    def discounted(self, ess: np.ndarray) -> np.ndarray:
        return ess / (1 + ess / self.weights_ess)

    def feature_ess(self, features: np.ndarray) -> np.ndarray:
        """The effective size of the mean of each of features[kind, column, chain × draw]."""
        draws = features.reshape(-1, *self.columns.values.shape[:2]).transpose(1, 2, 0)
        ess = effective_size(draws).reshape(features.shape[:2])
        # A feature that never varied, such as a tail never reached, mixes no better than the rest.
        ess = np.minimum(np.where(ess > 0, ess, np.nan), features.shape[2])
        slowest = np.fmin.reduce(ess, axis=0, initial=features.shape[2])
        return self.discounted(np.where(np.isnan(ess), slowest, ess))

    def judged(self, fixed: set[str], labels: list[str] | None = None) -> pd.DataFrame:
        """Diagnostics of `labels`, or of all. Discrete and `fixed` columns may be constant."""
        table = self.diagnostics
        excused = table["constant"] & (self.columns.discrete | table.index.isin(fixed))
        wanted = table.index.isin(labels or table.index)
        return table[wanted & ~excused if (wanted & ~excused).any() else wanted]


def unconverged(diagnostics: pd.DataFrame) -> tuple[str, str] | None:
    """The variable that is furthest from convergence and what ails it, if any has not converged."""
    ess = diagnostics[["ess_bulk", "ess_tail"]].min(axis=1)
    slowest, apart = str(ess.idxmin()), str(diagnostics["r_hat"].idxmax())
    if diagnostics["constant"].any():
        stuck = str(diagnostics["constant"].idxmax())
        return stuck, f"the draws of {stuck} are constant"
    if ess[slowest] == 0:
        return slowest, f"the draws of {slowest} are not all finite, or are too few"
    if (r_hat := diagnostics["r_hat"].max()) >= MOST_R_HAT:
        return apart, f"{apart} has R-hat {r_hat:.2f}, and needs less than {MOST_R_HAT}"
    if ess[slowest] < LEAST_ESS:
        return slowest, f"{slowest} has {int(ess[slowest])} effective draws, and needs {LEAST_ESS}"
    return None


class MeansTest(NamedTuple):
    """t = gap / error, where `error` is itself estimated, with `freedom` degrees of freedom."""

    gap: np.ndarray
    error: np.ndarray
    freedom: np.ndarray

    @property
    def t(self) -> np.ndarray:
        return np.divide(self.gap, self.error, out=np.zeros_like(self.gap), where=self.error > 0)

    @property
    def p_value(self) -> np.ndarray:
        return 2 * stdtr(self.freedom, -self.t)


def compare_means(
    ours: np.ndarray, theirs: np.ndarray, sample: Sample, reference: Sample
) -> MeansTest:
    """Test whether features[kind, column, chain × draw] have equal means in the two samples.

    Each side's squared error is variance / ESS. The variance is the pooled one, since a side that
    never met a rare value understates its own; or the side's own, if that gives a larger error.
    """
    sides = ours, theirs
    gap = np.abs(ours.mean(axis=2) - theirs.mean(axis=2))
    own = np.stack([side.var(axis=2) for side in sides])
    shares = np.array([side.shape[2] for side in sides]) / (ours.shape[2] + theirs.shape[2])
    pooled = np.tensordot(shares, own, 1) + shares.prod() * gap**2
    inverse = 1 / np.stack([sample.feature_ess(ours), reference.feature_ess(theirs)])
    error = np.sqrt(np.maximum((pooled * inverse).sum(axis=0), (own * inverse).sum(axis=0)))
    # Satterthwaite's rule. An ESS sums some four autocorrelation times, so it has ESS/4 of its own.
    freedom = inverse.sum(axis=0) ** 2 / (4 * inverse**3).sum(axis=0)
    return MeansTest(gap, error, freedom)


def pooled_scores(sample: Sample, reference: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Each side's scores[column, chain × draw], ranked together, for the sample's columns."""
    count = len(sample.columns.labels)
    places = [reference.columns.place[label] for label in sample.columns.labels]
    ours = sample.columns.values.reshape(-1, count)
    theirs = reference.columns.values.reshape(-1, len(reference.columns.labels))
    scores = np.empty((count, len(ours) + len(theirs)), np.float32)
    for block in blocks(count, scores.shape[1]):
        scores[block] = normal_scores(np.vstack([ours[:, block], theirs[:, places[block]]]).T)
    return scores[:, : len(ours)], scores[:, len(ours) :]


def blocks(count: int, length: int) -> list[slice]:
    """Slices of `count` rows of this length, whose features stay in the cache."""
    step = max(1, BLOCK_VALUES // (4 * length))
    return [slice(start, start + step) for start in range(0, count, step)]


def differences(
    ours: np.ndarray, theirs: np.ndarray, sample: Sample, reference: Sample
) -> pd.DataFrame:
    """Test each of the sample's columns against the reference's, given their pooled scores.

    `z` is the largest difference in standard errors, `fault` the feature that differs ("" if
    none does), and `detectable` the smallest shift, in standard deviations, that would count.
    """
    level = FALSE_ALARM_RATE / (len(MATTERS) * len(ours))
    figures: dict[str, list[np.ndarray]] = {"z": [], "fault": [], "detectable": []}
    for block in blocks(len(ours), ours.shape[1] + theirs.shape[1]):
        first, second = _features(ours[block]), _features(theirs[block])
        test = compare_means(first, second, sample, reference)
        # Scores have an sd of 1, unless they are tied.
        sd = np.hstack([first[0], second[0]]).std(axis=1).clip(1e-12)
        units = np.stack([sd, second[1].mean(axis=1), *np.ones((2, len(sd)))])
        counts = (test.p_value < level) & (test.gap >= np.c_[[*MATTERS.values()]] * units)
        faulty = counts.any(axis=0)
        z = np.where(counts | ~faulty, test.t, 0)
        seen = -stdtrit(test.freedom[0], level / 2) * test.error[0] / sd
        figures["z"].append(z.max(axis=0))
        figures["fault"].append(np.where(faulty, np.array([*MATTERS])[z.argmax(axis=0)], ""))
        figures["detectable"].append(np.maximum(seen, MATTERS["location"]))
    table = {name: np.concatenate(parts) for name, parts in figures.items()}
    return pd.DataFrame(table, sample.columns.labels)


def _features(scores: np.ndarray) -> np.ndarray:
    edge = ndtri(1 - TAIL_SHARE)
    return np.stack([scores, np.abs(scores), scores < -edge, scores > edge], dtype=float)


def gross_faults(sample: Sample, reference: Sample) -> np.ndarray:
    """For each column, a fault too large to blame on chains that have not converged, or "".

    Ranks can't tell 3 sd from 30, so this compares medians, and sds taken from the 5% and 95%
    points. Each must be off by more than `MOST_BIAS` beyond its Monte Carlo error.
    """
    labels = sample.columns.labels
    (median, sd, ess, is_mixed), (their_median, their_sd, their_ess, theirs_is_mixed) = (
        _rough_figures(side, labels) for side in (sample, reference)
    )
    critical, wider = -ndtri(FALSE_ALARM_RATE / (4 * len(labels))), np.maximum(sd, their_sd)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A reference whose chains disagree may have seen little of the posterior's width.
        error = np.sqrt(sd**2 / ess + np.where(theirs_is_mixed, their_sd, wider) ** 2 / their_ess)
        shifted = np.abs(median - their_median) > MOST_BIAS * wider + critical * error
        allowed = MOST_BIAS + critical * np.sqrt(1 / ess + 1 / their_ess)
        scaled = (np.abs(np.log(sd / their_sd)) > allowed) & (sd * their_sd > 0)
    scaled &= theirs_is_mixed | (sd < their_sd)
    return np.select([is_mixed & shifted & (wider > 0), is_mixed & scaled], [*MATTERS][:2], "")


def _rough_figures(sample: Sample, labels: list[str]) -> tuple[np.ndarray, ...]:
    """The median, a robust sd, the ESS, and whether the chains roughly agree."""
    with np.errstate(invalid="ignore"):
        points = [np.quantile(rows, [0.05, 0.5, 0.95], axis=1) for rows in sample.columns.blocks()]
        lower, median, upper = np.hstack(points)[:, [sample.columns.place[k] for k in labels]]
        sd = (upper - lower) / (2 * ndtri(0.95))
    table = sample.diagnostics.loc[labels]
    return median, sd, table["ess_bulk"].to_numpy(), table["r_hat"].to_numpy() < ROUGH_R_HAT
