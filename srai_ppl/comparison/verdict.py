"""Do two sets of draws come from one distribution?

Both sets are pooled and replaced by the normal scores of their mid-ranks, which serves heavy tails
and discrete variables too. Four features of the scores are compared: the mean, the mean absolute
value, and the share in each 5% tail. A feature's difference d has the standard error
√(pooled variance × (1/ESS₁ + 1/ESS₂)), and counts when it passes both Φ⁻¹(1 − 0.001/(8K)) standard
errors, for K variables, and the size that matters.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from srai_ppl.numerics.diagnostics import effective_size, normal_scores, screen
from srai_ppl.results.columns import BLOCK_VALUES, Columns

MOST_R_HAT = 1.05
LEAST_ESS = 400
FALSE_ALARM_RATE = 0.001
TAIL_SHARE = 0.05
SHIFT_TO_SEE = 0.3
# The least that matters: in standard deviations, as a share of the spread, as a share of the draws.
MATTERS = {"location": 0.1, "spread": 0.1, "lower tail": 0.01, "upper tail": 0.01}


@dataclass(frozen=True)
class Sample:
    """Draws to be judged. Resampled draws are worth no more than their `weights_ess`."""

    columns: Columns
    weights_ess: float = np.inf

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

    def discounted(self, ess: np.ndarray) -> np.ndarray:
        return ess / (1 + ess / self.weights_ess)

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


def critical_value(variables: int) -> float:
    """The threshold for four two-sided tests on each variable."""
    return float(-ndtri(FALSE_ALARM_RATE / (8 * variables)))


def differences(sample: Sample, reference: Sample) -> pd.DataFrame:
    """Test each of the sample's columns against the reference's column of that label.

    `z` is the largest difference in standard errors, `fault` the feature that differs ("" if
    none does), and `detectable` the smallest shift, in standard deviations, that would count.
    """
    labels = sample.columns.labels
    places = np.array([reference.columns.place[label] for label in labels])
    ours, theirs = sample.columns.values, reference.columns.values
    step = max(1, BLOCK_VALUES // (8 * (ours[..., 0].size + theirs[..., 0].size)))
    blocks = [
        _features_apart(
            ours[:, :, start : start + step], theirs[:, :, places[start : start + step]]
        )
        for start in range(0, len(labels), step)
    ]
    difference, size, ess, reference_ess = np.concatenate(blocks, axis=2)
    error = np.sqrt(1 / sample.discounted(ess) + 1 / reference.discounted(reference_ess))
    z, critical = difference / error, critical_value(len(labels))
    counts = (z > critical) & (size >= np.array([*MATTERS.values()])[:, None])
    faulty = counts.any(axis=0)
    z = np.where(counts | ~faulty, z, 0)
    figures = {
        "z": z.max(axis=0),
        "fault": np.where(faulty, np.array([*MATTERS])[z.argmax(axis=0)], ""),
        "detectable": np.maximum(critical * error[0], MATTERS["location"]),
    }
    return pd.DataFrame(figures, labels)


def _features_apart(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """[difference in pooled sds, difference in the units of MATTERS, ESS, ESS][feature, column]."""
    count, cut = ours.shape[2], ours[..., 0].size
    scores = normal_scores(np.vstack([ours.reshape(-1, count), theirs.reshape(-1, count)]).T)
    edge = ndtri(1 - TAIL_SHARE)
    features = np.stack([scores, np.abs(scores), scores < -edge, scores > edge])
    first, second = features[..., :cut], features[..., cut:]
    baseline = second.mean(axis=2)
    gap = np.abs(first.mean(axis=2) - baseline)
    varies = np.ptp(features, axis=2) > 0
    standardised = np.divide(gap, features.std(axis=2), out=np.zeros_like(gap), where=varies)
    relative = np.divide(gap[1], baseline[1], out=np.full(count, np.inf), where=baseline[1] > 0)
    size = np.stack([standardised[0], relative, gap[2], gap[3]])
    sizes = _feature_ess(first, ours.shape[:2]), _feature_ess(second, theirs.shape[:2])
    return np.stack([standardised, size, *sizes])


def _feature_ess(features: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    draws = features.reshape(-1, *shape).transpose(1, 2, 0)
    ess = effective_size(draws).reshape(features.shape[:2])
    # A feature that never varied, such as a tail never reached, mixes no better than the others.
    ess = np.minimum(np.where(ess > 0, ess, np.nan), features.shape[2])
    slowest = np.fmin.reduce(ess, axis=0, initial=features.shape[2])
    return np.where(np.isnan(ess), slowest, ess)
