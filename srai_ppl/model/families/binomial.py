"""Successes in a known number of trials: y ~ Binomial(trials, p)."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaln

from srai_ppl.model.families.base import WHOLE, Family, Rule, other_families
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.links import LINKS
from srai_ppl.model.row_loops import RowLoops
from srai_ppl.model.rows import Observation, Rows
from srai_ppl.numerics.constants import NORMAL_PEAK, TINY
from srai_ppl.numerics.elementary import exp, log, scaled_normal_tail
from srai_ppl.numerics.hazards import LARGEST_LOG, event_chance
from srai_ppl.numerics.jit import compiled, inlined
from srai_ppl.numerics.scratch import scratch

MOST_FACTORS = 1000  # of a product of numbers between 1 and 2, which is then still a float
FEW_TRIALS = 8  # so many multiplications are quicker than a logarithm


@inlined
def logit_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """ℓ = y log p + (trials − y) log(1 − p), written for the rarer outcome to keep its digits."""
    y, trials = observed.y, observed.trials
    odds = exp(-abs(eta))
    rare = odds / (1 + odds)
    rare_count = trials - y if eta > 0 else y
    slope = (rare_count - trials * rare) * (-1.0 if eta > 0 else 1.0)
    return -rare_count * abs(eta) - trials * log(1 + odds), slope, trials * rare * (1 - rare)


@inlined
def probit_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same with p = Φ(η)."""
    y, trials, x = observed.y, observed.trials, abs(eta)
    tail, bell = scaled_normal_tail(x), exp(-x * x / 2)
    common = 1 - tail * bell
    rare_count = trials - y if eta > 0 else y
    common_count = trials - rare_count
    rare_ratio, common_ratio = NORMAL_PEAK / tail, NORMAL_PEAK * bell / common  # φ/Φ
    value = rare_count * (log(tail) - x * x / 2) + common_count * log(common)
    slope = (common_count * common_ratio - rare_count * rare_ratio) * (1.0 if eta > 0 else -1.0)
    curvature = rare_count * rare_ratio * (rare_ratio - x)
    return value, slope, curvature + common_count * common_ratio * (common_ratio + x)


@inlined
def cloglog_row(eta: float, observed: Observation, extra: np.ndarray) -> tuple[float, ...]:
    """The same with p = 1 − e⁻ʰ, for the hazard h = exp(η)."""
    y, failures = observed.y, observed.trials - observed.y
    hazard = exp(min(max(eta, -LARGEST_LOG), LARGEST_LOG))
    p, against = event_chance(hazard)
    ratio = hazard * against  # ∂ log p/∂η
    value = y * (log(p) + min(eta + LARGEST_LOG, 0.0)) - failures * hazard
    curvature = y * ratio * max(ratio + hazard - 1, 0.0) + failures * hazard
    return value, y * ratio - failures * hazard, curvature


_add_any_logit_totals = RowLoops(logit_row).add_totals


@compiled
def _add_logit_totals(etas: np.ndarray, rows: Rows, extras: np.ndarray, out: np.ndarray) -> None:
    """For single trials, Σ log(1 + odds) is one logarithm of a product."""
    single = True
    for i in range(len(rows.y)):
        single &= (rows.trials[i] == 1) & (rows.weights[i] == 1)
    if not single:
        _add_any_logit_totals(etas, rows, extras, out)
        return
    for start in range(0, len(rows.y), MOST_FACTORS):
        part = slice(start, start + MOST_FACTORS)
        y, offset = rows.y[part], rows.offset[part]
        for m in range(len(etas)):
            some, total, product = etas[m, part], 0.0, 1.0
            for i in range(len(y)):
                eta = some[i] + offset[i]
                total += y[i] * eta - max(eta, 0.0)
                product *= 1 + exp(-abs(eta))
            out[m] += total - math.log(product)


@compiled
def _add_logits_across_points(
    etas: np.ndarray, rows: Rows, first: int, extras: np.ndarray, out: np.ndarray
) -> None:
    """The same product, in which a row of a few trials has a factor for each."""
    block = scratch()
    totals, products, factors, taken = block[0], block[1], block[2], 0.0
    for m in range(len(out)):
        totals[m], products[m] = out[m], 1.0
    for k in range(len(etas)):
        i = first + k
        y, trials = rows.weights[i] * rows.y[i], rows.weights[i] * rows.trials[i]
        for m in range(len(out)):
            eta = etas[k, m] + rows.offset[i]
            totals[m] -= (trials - y if eta > 0 else y) * abs(eta)
            factors[m] = 1 + exp(-abs(eta))
        if trials <= FEW_TRIALS and trials % 1 == 0 and taken + trials <= MOST_FACTORS:
            taken += trials
            for _ in range(int(trials)):
                for m in range(len(out)):
                    products[m] *= factors[m]
        else:
            for m in range(len(out)):
                totals[m] -= trials * log(factors[m])
    for m in range(len(out)):
        out[m] = totals[m] - log(products[m])


class Binomial(Family):
    name = "binomial"
    links = {
        "logit": RowLoops(logit_row, None, _add_logit_totals, _add_logits_across_points),
        "probit": RowLoops(probit_row),
        "cloglog": RowLoops(cloglog_row),
    }
    predicted = "p"
    dtype = np.int64
    roles: ClassVar[tuple[str, ...]] = ("trials",)
    required_roles: ClassVar[tuple[str, ...]] = ("trials",)
    ratio_names = {"logit": "odds ratio", "cloglog": "hazard ratio"}
    canonical_link = "logit"
    pools = True
    overdispersed = "beta_binomial"
    latents = {"logit": "polya_gamma", "probit": "truncated_normal"}

    def law(self, columns: Mapping[str, str]) -> str:
        return f"Binomial({columns['trials']}, p)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        log_odds = LINKS[self.link].pymc_log_odds(eta)
        observe_as("Binomial", y, data, n=data["trials"].astype("int64"), logit_p=log_odds)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return rng.binomial(rows.trials.astype(np.int64), self.inverse_link(eta))

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        share = (rows.y + 0.5) / (rows.trials + 1)
        precision = rows.sizes * LINKS[self.link].trial_precision(share)
        return self.apply_link(share) - rows.offset, precision

    def support(self, rows: Rows) -> Iterator[Rule]:
        shares = other_families(beta="For shares that are not out of a known number of trials")
        yield (rows.y >= 0) & (rows.y % 1 == 0), WHOLE, shares
        if "trials" in self.roles:
            yield (
                rows.y <= rows.trials,
                "must not exceed {trials}",
                other_families(poisson="For counts without a limit"),
            )

    def constants(self, rows: Rows) -> np.ndarray:
        return gammaln(rows.trials + 1) - gammaln(rows.y + 1) - gammaln(rows.trials - rows.y + 1)

    def pooled_predictor(self, rows: Rows) -> float:
        share = (rows.weights @ rows.y + 0.5) / (rows.weights @ rows.trials + 1)
        return float(self.apply_link(share) - np.average(rows.offset, weights=rows.sizes))

    def merge(self, rows: Rows, cell: np.ndarray) -> dict[str, np.ndarray]:
        y, trials = (np.bincount(cell, rows.weights * part) for part in (rows.y, rows.trials))
        return {"y": y, "trials": trials, "weights": np.ones(len(y))}

    def open_ends(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        return rows.y == 0, rows.y == rows.trials

    def fixed_variance(self, eta: np.ndarray, rows: Rows) -> np.ndarray | None:
        if rows.trials.max() <= 1:
            return None
        return rows.trials * self.inverse_link(eta) * LINKS[self.link].complement(eta)

    def draw_study(
        self, rng: np.random.Generator, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        """Each row's total."""
        return rng.binomial(n * rows.trials.astype(np.int64), self.inverse_link(eta))

    def study_log_likelihood(
        self, outcomes: np.ndarray, n: int, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        chances = self.inverse_link(eta), LINKS[self.link].complement(eta)
        success, failure = np.log(np.maximum(chances, TINY))
        return outcomes @ success.T + (n * rows.trials - outcomes) @ failure.T
