"""log p(fold | the other rows) for every fold: by reweighting the draws, or else by a refit."""

from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import log_expit, logsumexp

from srai_ppl.alerts import collected_warnings
from srai_ppl.densities.base import Values, finite_or_impossible
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.execution.progress import Progress
from srai_ppl.inference.engines import density_of
from srai_ppl.inference.fit import fit
from srai_ppl.model_evidence.estimators import Effort, estimate
from srai_ppl.model_evidence.results import Evidence
from srai_ppl.numerics.elementwise import exp
from srai_ppl.numerics.pareto import smoothed_tails, tail_size
from srai_ppl.results.draws import SAMPLE_DIMS, flat_draws
from srai_ppl.results.tree import tree
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.scorer import Scorer

BLOCK_VALUES = 4_000_000  # draws × folds that are held at once
CACHED_VALUES = 250_000  # and that are reweighted at once
NEARLY_EQUAL = 1.5  # log weights within this range of each other have no tail to smooth
FEWEST_DRAWS = 100
FEWEST_SHARED = 100  # draws that either posterior could have made, for a bridge good to 0.1


class LeaveOut:
    """The cross-validation of one fit.

    Attributes:
        table: A row for each fold: its `elpd`; its `influence`, which is how much higher its log
            density is when the fit has seen it; `pareto_k`, which is missing where the weights
            are nearly equal; and whether it was `refitted`.
        problems: Why each fold that needed a refit has none, or has a doubtful one.
    """

    def __init__(self, scorer: Scorer, folds: Folds, draws: Values | None = None) -> None:
        self.scorer, self.folds, self.draws = scorer, folds, draws or scorer.draws
        self.problems: dict[int, str] = {}
        self.count = len(next(iter(self.draws.values())))
        if self.count < FEWEST_DRAWS:
            raise ModelError(f"Leaving rows out needs {FEWEST_DRAWS} draws, not {self.count}.")
        found = np.full((3, len(folds)), np.nan)
        if scorer.refits_every_fold:
            found[2] = np.inf
        else:
            step = max(1, BLOCK_VALUES // self.count)
            for block in np.split(np.arange(len(folds)), range(step, len(folds), step)):
                scores = self._scores(self.draws, folds.take(block))
                parts = np.array_split(scores, -(-scores.size // CACHED_VALUES))
                found[:, block] = np.hstack([reweighted(part) for part in parts])
        self._fitted, elpd, k = found
        self.table = pd.DataFrame(
            {"elpd": elpd, "influence": self._fitted - elpd, "pareto_k": k, "refitted": False}
        )

    @property
    def threshold(self) -> float:
        """The Pareto k above which reweighting fails (Vehtari and others 2024)."""
        return min(0.7, 1 - 1 / np.log10(self.count))

    @property
    def unreliable(self) -> np.ndarray:
        """The folds that need a refit and have had none, the worst first."""
        return self._above(self.threshold)

    def _above(self, k: float) -> np.ndarray:
        table = self.table.sort_values("pareto_k", ascending=False, kind="stable")
        return table.index[(table["pareto_k"] > k) & ~table["refitted"]].to_numpy()

    def refit(self, most: int | None, rng: np.random.Generator, progress: Progress) -> None:
        chosen = self._above(min(self.threshold, self.scorer.highest_k))[:most]
        progress.expect(len(chosen))
        for code in chosen:
            try:
                with collected_warnings():
                    elpd = self._exactly(code, rng)
                self.table.loc[code, ["elpd", "influence"]] = elpd, self._fitted[code] - elpd
                self.table.loc[code, "refitted"] = True
            except (ModelError, DataError) as reason:
                self.problems[code] = str(reason).rstrip(".")
            progress.advance(1)

    def _scores(self, values: Values, folds: Folds) -> np.ndarray:
        """Shaped (folds, draws)."""
        left_out = self.scorer.left_out(folds)

        def scores(part: slice) -> Values:
            return {"": left_out({name: value[part] for name, value in values.items()}).T}

        with np.errstate(all="ignore"):
            count = len(next(iter(values.values())))
            found = in_chunks(scores, count, self.scorer.width(folds), axis=1)[""]
        return finite_or_impossible(found)

    def _exactly(self, code: int, rng: np.random.Generator) -> float:
        scorer, fold = self.scorer, self.folds.take(np.array([code]))
        if (known := scorer.closed_form(fold, rng)) is not None:
            return known
        model, whole = scorer.without(fold), scorer.fit["posterior"].to_dataset()
        refit = fit(model, seed=rng, progress=False)
        if not refit.attrs["converged"]:
            self.problems[code] = "its refit has not converged"
        # A level that left with the fold is integrated out, so any value will do for its effect.
        levels = {dim: index for dim, index in whole.indexes.items() if dim not in SAMPLE_DIMS}
        posterior = refit["posterior"].to_dataset()
        levels = {dim: index for dim, index in levels.items() if dim in posterior.dims}
        values = flat_draws(tree({"posterior": posterior.reindex(levels, fill_value=0)}))
        elpd, shared = bridged(self._scores(self.draws, fold)[0], self._scores(values, fold)[0])
        if shared >= FEWEST_SHARED:
            return elpd
        # The fold moves the posterior so far that no draw of either tells of the other's mass.
        rest = estimate(density_of(model), "auto", Effort(rng))
        if problems := (*self._evidence.problems, *rest.problems):
            self.problems[code] = problems[0]
        return self._evidence.log_value - rest.log_value

    @cached_property
    def _evidence(self) -> Evidence:
        return estimate(density_of(self.scorer.model), "auto", Effort(np.random.default_rng(0)))


def reweighted(scores: np.ndarray) -> np.ndarray:
    """From log-likelihoods shaped (folds, draws): log p(fold | all), log p(fold | rest) and k.

    Draws are weighted by 1/p(fold | draw), with Pareto smoothing (Vehtari, Gelman and Gabry 2017).
    """
    count, least, most = scores.shape[1], scores.min(axis=1), scores.max(axis=1)
    k = np.where(np.isfinite(least), np.nan, np.inf)
    uneven = np.isfinite(least) & (most > least + NEARLY_EQUAL)
    # Nor has a largest weight that many draws share, as under a discrete parameter.
    uneven &= (scores == least[:, None]).sum(axis=1) < np.sqrt(count)
    with np.errstate(all="ignore"):
        fitted = most + np.log(exp(scores - most[:, None]).mean(axis=1))
        elpd = least - np.log(exp(least[:, None] - scores).mean(axis=1))
    elpd[least == -np.inf] = -np.inf
    if uneven.any():
        size, log_weights = tail_size(count), least[uneven, None] - scores[uneven]
        log_weights.partition(-size - 1, axis=1)
        largest = np.sort(log_weights[:, -size - 1 :], axis=1)
        tails, k[uneven] = smoothed_tails(largest)
        # Outside the tail, each weight cancels its draw's likelihood.
        above = np.logaddexp(np.log(count - size), logsumexp(tails - largest[:, 1:], axis=1))
        below = exp(log_weights[:, :-size]).sum(axis=1) + np.exp(tails).sum(axis=1)
        elpd[uneven] = least[uneven] + above - np.log(below)
    return np.array([fitted, elpd, k])


def bridged(seen: np.ndarray, unseen: np.ndarray) -> tuple[float, float]:
    """log p(fold | rest), from its log-likelihood under the draws of the fit and of the refit.

    That is the ratio of the two posteriors' constants, so Bennett's (1976) estimate applies. It
    is far steadier than the refit's mean alone. Also returned is how many draws overlap.
    """
    from scipy.optimize import brentq

    odds = np.log(len(seen) / len(unseen))

    def mistaken(log_ratio: float) -> tuple[float, float]:
        """The logs of how many draws of each would be taken for the other's."""
        cut = log_ratio - odds
        return logsumexp(log_expit(cut - seen)), logsumexp(log_expit(unseen - cut))

    both = np.append(seen, unseen)
    if not np.isfinite(unseen).any():
        return -np.inf, 0.0
    ends = both[np.isfinite(both)].min() - 50, both.max() + 50
    log_ratio = brentq(lambda x: np.subtract(*mistaken(x)), *ends, maxiter=2000)
    return log_ratio, float(np.exp(mistaken(log_ratio)[0]))
