"""Ordered levels that are passed in turn: P(y = k | y ≥ k) = F(threshold k − η).

The thresholds need not rise. The first is 0, since η has an intercept.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.data.values import Label
from srai_ppl.model.extras import Parameter
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.binomial import cloglog_row, logit_row, probit_row
from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.row_loops import RowLoops, bounds_of
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.jit import compiled, inlined

LOGIT, PROBIT, CLOGLOG = range(3)
THRESHOLD_PRIOR = Prior("Normal", mu=0, sigma=5)


@inlined
def _stage(link: int, k: int, eta: float, observed: Observation, extra: np.ndarray) -> Any:
    """Whether a row that reached level k stopped there is one Bernoulli trial."""
    distance = (extra[k - 1] if k else 0.0) - eta
    trial = Observation(1.0 if k == observed.y else 0.0, 1.0, 1.0, observed.bounds)
    if link == LOGIT:
        return logit_row(distance, trial, extra)
    if link == PROBIT:
        return probit_row(distance, trial, extra)
    return cloglog_row(distance, trial, extra)


@inlined
def _stages(link: int, eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    value = slope = curvature = 0.0
    for k in range(min(int(observed.y), len(extra)) + 1):
        found = _stage(link, k, eta, observed, extra)
        value, slope, curvature = value + found[0], slope - found[1], curvature + found[2]
    return value, slope, curvature


@inlined
def _derivatives(link: int, etas: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
    """As `RowLoops.derivatives`, which can't take any number of thresholds."""
    out = np.zeros((3 + len(extra), len(etas)))
    for i in range(len(etas)):
        observed = Observation(rows.y[i], 1.0, 1.0, bounds_of(rows.bounds, i))
        for k in range(min(int(observed.y), len(extra)) + 1):
            found = _stage(link, k, etas[i] + rows.offset[i], observed, extra)
            for place, result in ((0, found[0]), (1, -found[1]), (2, found[2])):
                out[place, i] += rows.weights[i] * result
            if k:
                out[2 + k, i] = rows.weights[i] * found[1]
    return out


def _loops(link: int) -> RowLoops:
    def row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
        return _stages(link, eta, observed, extra)

    def derivatives(etas: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return _derivatives(link, etas, rows, extra)

    row.__name__ = f"row_{link}"  # by which the cache tells its loops apart
    loops = RowLoops(inlined(row))
    loops.derivatives = compiled(derivatives)
    return loops


@dataclass(frozen=True)
class Sequential(Family):
    levels: tuple[Label, ...] = ()

    name = "sequential"
    links = {"logit": _loops(LOGIT), "probit": _loops(PROBIT), "cloglog": _loops(CLOGLOG)}
    predicted = "eta"
    response = "stages"
    dtype = np.int64
    ratio_names = {"logit": "odds ratio"}

    @property
    def parameters(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        later = range(2, len(self.levels))
        return tuple(Parameter(f"threshold_{k}", "identity", THRESHOLD_PRIOR) for k in later)

    def law(self, columns: Mapping[str, str]) -> str:
        return "threshold_k − eta, with threshold_1 = 0"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        log_odds, codes = LINKS[self.link].pymc_log_odds, data["codes"]
        stages = np.arange(len(codes) - 1)

        def dist(eta: Any, thresholds: Any, _counts: Any, size: Any) -> Any:
            stops = pm.Bernoulli.dist(logit_p=log_odds(thresholds - eta[..., None]))
            return pt.as_tensor(codes)[pt.eq(stops.cumsum(axis=-1), 0).sum(axis=-1)]

        def logp(value: Any, eta: Any, thresholds: Any, counts: Any) -> Any:
            rank = pt.eq(value[..., None], codes).argmax(axis=-1)[..., None]
            odds = log_odds(thresholds - eta[..., None])
            losses = pt.softplus(pt.switch(pt.eq(stages, rank), -odds, odds))
            return -counts * pt.switch(stages <= rank, losses, 0.0).sum(axis=-1)

        pm.CustomDist(
            "y", eta, pt.stack([np.float64(0), *extras]), data.get("frequency_weights", 1.0),
            dist=dist, logp=logp, signature="(),(k),()->()", observed=y, dims="obs",
        )  # fmt: skip

    def probabilities(self, eta: np.ndarray, extra: np.ndarray) -> np.ndarray:
        distances = np.pad(extra, ((0, 0), (1, 0)))[:, None] - eta[..., None]
        ones, link = np.ones_like(distances[..., :1]), LINKS[self.link]
        reached = np.concatenate([ones, link.complement(distances).cumprod(axis=-1)], axis=-1)
        return reached * np.concatenate([link.inverse(distances), ones], axis=-1)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        below = self.probabilities(eta, extra).cumsum(axis=-1)[..., :-1]
        return (rng.random((*eta.shape, 1)) > below).sum(axis=-1)

    def mean(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return self.probabilities(eta, extra) @ np.arange(len(self.levels))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        stopping = self._stopping(rows)
        precision = rows.weights * LINKS[self.link].trial_precision(stopping.mean())
        trials = np.minimum(rows.y + 1, len(stopping))
        return -self.apply_link(stopping[0]) - rows.offset, precision * trials

    def first_extras(self, rows: Rows, unit: float) -> np.ndarray:
        thresholds = self.apply_link(self._stopping(rows))
        return thresholds[1:] - thresholds[0]

    def _stopping(self, rows: Rows) -> np.ndarray:
        """The share of those who reached each level but the last that stopped there."""
        counts = np.bincount(rows.y.astype(int), rows.weights, len(self.levels)) + 0.5
        return (counts / counts[::-1].cumsum()[::-1])[:-1]

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == len(self.levels) - 1

    def information(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """The observed curvature, since it is not linear in y."""
        return self.derivatives(eta, rows, extra, slice(2, 3))[0]

    def deviances(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        return -2 * self.log_likelihood(eta, rows, extra)
