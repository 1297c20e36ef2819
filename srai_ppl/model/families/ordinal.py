"""Ordered levels: P(y ≤ k) = F(cutpoint k − η), with the levels counted from 0."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.extras import FAR, Parameter
from srai_ppl.model.families.base import Family
from srai_ppl.model.links import LINKS
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.constants import NORMAL_PEAK, TINY
from srai_ppl.numerics.elementary import exp, log, scaled_normal_tail
from srai_ppl.numerics.hazards import LARGEST_LOG, event_chance
from srai_ppl.numerics.jit import inlined


@inlined
def _logit_row(eta: float, observed: Observation, cutpoints: np.ndarray) -> tuple[float, ...]:
    """F(upper) − F(lower) = F(upper) F(−lower) (1 − e^(lower − upper)) for the logistic F.

    The last result is the derivative in the row's upper cutpoint.
    """
    level = np.uint32(observed.y)
    lower, upper = cutpoints[level] - eta, cutpoints[level + 1] - eta
    low_odds, high_odds, gap = exp(-abs(lower)), exp(-abs(upper)), 1 - exp(lower - upper)
    below = (1.0 if lower > 0 else low_odds) / (1 + low_odds)
    above = (high_odds if upper > 0 else 1.0) / (1 + high_odds)
    value = log(gap / ((1 + low_odds) * (1 + high_odds))) - max(lower, 0.0) - max(-upper, 0.0)
    return value, below - above, below * (1 - below) + above * (1 - above), above + 1 / gap - 1


@inlined
def _probit_row(eta: float, observed: Observation, cutpoints: np.ndarray) -> tuple[float, ...]:
    """The same for Φ(upper) − Φ(lower)."""
    level = np.uint32(observed.y)
    lower, upper = cutpoints[level] - eta, cutpoints[level + 1] - eta
    # An interval wholly in one tail is measured against the density at its nearer end.
    in_tail = lower * upper > 0
    log_unit = -(min(abs(lower), abs(upper)) ** 2) / 2 if in_tail else 0.0
    low_bell, high_bell = exp(-(lower**2) / 2 - log_unit), exp(-(upper**2) / 2 - log_unit)
    low_tail = scaled_normal_tail(abs(lower)) * low_bell
    high_tail = scaled_normal_tail(abs(upper)) * high_bell
    mass = abs(high_tail - low_tail) if in_tail else 1 - low_tail - high_tail
    low, high = NORMAL_PEAK * low_bell / mass, NORMAL_PEAK * high_bell / mass
    return log(mass) + log_unit, low - high, (low - high) ** 2 + upper * high - lower * low, high


@inlined
def _cloglog_row(eta: float, observed: Observation, cutpoints: np.ndarray) -> tuple[float, ...]:
    """The same for F = 1 − e⁻ʰ with h = eˣ: survive the lower hazard, but not the rest."""
    level = np.uint32(observed.y)
    low = exp(min(cutpoints[level] - eta, LARGEST_LOG - 1))
    high = exp(min(cutpoints[level + 1] - eta, LARGEST_LOG))
    p, against = event_chance(high - low)
    ratio = (high - low) * against
    return log(p) - low, low - ratio, low + ratio * max(ratio + high - low - 1, 0.0), high * against


class Ordinal(Family):
    name = "ordinal"
    links = {
        "logit": RowLoops(_logit_row),
        "probit": RowLoops(_probit_row),
        "cloglog": RowLoops(_cloglog_row),
    }
    parameters = (Parameter("cutpoints", "ordered"),)
    predicted = "eta"
    response = "ordinal"
    dtype = np.int64
    ratio_names = {"logit": "odds ratio"}
    latents = {"probit": "truncated_normal"}

    def law(self, columns: Mapping[str, str]) -> str:
        return "cutpoints[k] − eta"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """PyMC's own distribution subtracts probabilities, which fails in a tail."""
        import pymc as pm
        import pytensor.tensor as pt

        log_odds, codes = LINKS[self.link].pymc_log_odds, data["codes"]
        # The latent response is η less a draw of this noise.
        noise = {"logit": pm.Logistic, "probit": pm.Normal, "cloglog": pm.Gumbel}[self.link]

        def dist(eta: Any, cutpoints: Any, _counts: Any, size: Any) -> Any:
            rank = (-noise.dist(-eta, 1, size=size)[..., None] > cutpoints).sum(axis=-1)
            return pt.as_tensor(codes)[rank]

        def logp(value: Any, eta: Any, cutpoints: Any, counts: Any) -> Any:
            # With log odds a < b, the probability between them is σ(b) σ(−a) (1 − exp(a − b)).
            rank, last = pt.eq(value[..., None], codes).argmax(axis=-1), cutpoints.shape[0]
            has_lower, has_upper = rank > 0, rank < last
            a = log_odds(cutpoints[pt.maximum(rank - 1, 0)] - eta)
            b = log_odds(cutpoints[pt.minimum(rank, last - 1)] - eta)
            between = has_lower & has_upper
            gap = pt.log1mexp(pt.switch(between, a - b, -1.0))
            # Switches, since multiplying by a boolean makes PyTensor's rewrites fail aloud.
            above = pt.switch(has_upper, pt.softplus(-b), 0.0)
            below = pt.switch(has_lower, pt.softplus(a), 0.0)
            return counts * (pt.switch(between, gap, 0.0) - above - below)

        pm.CustomDist(
            "y", eta, extras[0], data.get("frequency_weights", 1.0),
            dist=dist, logp=logp, signature="(),(k),()->()", observed=y, dims="obs",
        )  # fmt: skip

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        latent = eta + self.apply_link(rng.random(eta.shape))
        return sum(latent > cutpoint[:, None] for cutpoint in extra.T)  # type: ignore[return-value]

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        first = np.average(rows.y == 0, weights=rows.weights) * 0.98 + 0.01
        precision = rows.weights * LINKS[self.link].trial_precision(first)
        return -self.apply_link(first) - rows.offset, precision

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return sum(LINKS[self.link].complement(cutpoint[:, None] - eta) for cutpoint in extra.T)  # type: ignore[return-value]

    def probabilities(self, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """P(y = k), shaped (m, rows, levels), each from its nearer tail."""
        distances = extra[:, None, :] - eta[..., None]
        below = np.diff(self.inverse_link(distances), prepend=0, append=1)
        above = -np.diff(LINKS[self.link].complement(distances), prepend=1, append=0)
        lower_edges = np.pad(extra, ((0, 0), (1, 0)), constant_values=-np.inf)
        return np.where(lower_edges[:, None] > eta[..., None], above, below)

    def row_extras(self, extra: np.ndarray) -> np.ndarray:
        return np.pad(extra, ((0, 0), (1, 1)), constant_values=(-FAR, FAR))

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        counts = np.bincount(rows.y.astype(int), rows.weights) + 0.5
        return np.log(np.diff(self.apply_link(np.cumsum(counts)[:-1] / counts.sum())))

    def pooled_predictor(self, rows: Rows) -> float:
        """The cutpoints lie about the offset, and the intercept stands for minus the first."""
        return -float(np.average(rows.offset, weights=rows.weights))

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == rows.y.max()

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The observed curvature, since it is not linear in y."""
        return self.derivatives(eta, rows, extra, slice(2, 3))[0]

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return -2 * self.log_likelihood(eta, rows, extra)

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's count of each level."""
        return rng.multinomial(n, self.probabilities(eta, extra)).reshape(len(eta), -1)

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        logs = np.log(np.maximum(self.probabilities(eta, extra), TINY))
        return outcomes @ logs.reshape(len(eta), -1).T
