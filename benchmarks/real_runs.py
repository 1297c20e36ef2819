"""What a benchmark keeps of a sampler's run."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats

REPEAT_SECONDS, MOST_RUNS = 0.6, 5
MOST_COMPARED = 100  # elements of a variable whose moments are kept


@dataclass
class Run:
    speed: float  # the worst variable's bulk ESS per second
    seconds: float
    moments: dict  # by variable, each element's mean and sd, and their Monte Carlo errors
    diverging: float = 0.0
    r_hat: float = 1.0

    @classmethod
    def of(cls, posterior, seconds, diverging=0.0):
        sizes, r_hats, moments = [], [1.0], {}
        for name, values in posterior.items():
            draws = np.moveaxis(np.asarray(values).reshape(*values.shape[:2], -1), -1, 0)
            draws = draws[draws.std(axis=(1, 2)) > 1e-12 * np.abs(draws).max(axis=(1, 2))]
            if not len(draws):  # a chain that never moved
                return cls(1 / seconds, seconds, {}, diverging, np.inf)
            sizes.append(array_stats.ess(draws, method="bulk").min())
            if len(draws) <= MOST_COMPARED:
                found = [draws.mean(axis=(1, 2)), draws.std(axis=(1, 2))]
                errors = [array_stats.mcse(draws, method=method) for method in ("mean", "sd")]
                moments[name] = np.array([found, errors]).tolist()
                r_hats += array_stats.rhat(draws).tolist() if draws.shape[1] > 1 else []
        return cls(float(min(sizes) / seconds), seconds, moments, diverging, max(r_hats))

    def disagreement(self, other):
        """The largest difference of a mean or an sd, in Monte Carlo standard errors."""
        gaps = [np.nan]
        for name in self.moments.keys() & other.moments.keys():
            (ours, our_error), (theirs, their_error) = self.moments[name], other.moments[name]
            gaps.append(
                np.max(np.abs(np.subtract(ours, theirs)) / np.hypot(our_error, their_error))
            )
        return float(np.fmax.reduce(gaps))


def median_run(sample):
    """`sample(seed)` returns a `Run`. A quick one is repeated with other seeds."""
    runs = []
    while len(runs) < MOST_RUNS and sum(run.seconds for run in runs) < REPEAT_SECONDS:
        runs.append(sample(len(runs) + 1))
    return sorted(runs, key=lambda run: run.speed)[len(runs) // 2]
