"""Bridge sampling: the evidence from posterior draws, in any number of dimensions.

Meng and Wong's (1996) optimal bridge joins a standard normal to the posterior after that is
centred, whitened and made symmetric (Meng and Schilling's third warp). The error is
Frühwirth-Schnatter's (2004), with the chains' own effective size.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.special import expit

from srai_ppl.densities.base import Target
from srai_ppl.densities.modes import (
    MOST_EXPLORED_SIZE,
    TOLERANCE,
    UNREPRESENTABLE,
    climb,
    find_modes,
    logit_axes,
)
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.constants import LOG_2PI
from srai_ppl.numerics.diagnostics import effective_size

FEWEST_DRAWS = 100
LEAST_OVERLAP = 50  # draws' worth of mass that the two densities share
ROUNDING_LOGIT, MOST_ROUNDING_SHARE = 33, 0.003
MOST_IMBALANCE = 5.0  # in standard errors


def bridge(
    target: Target, chains: np.ndarray, rng: np.random.Generator
) -> tuple[float, float, list[str]]:
    """The log integral, its standard error and any problems, from points[chain, draw, axis].

    A third of each chain shapes the warp and the rest cross the bridge: using a draw for both
    would bias the answer downwards.
    """
    cut, size = chains.shape[1] // 3, target.size
    if cut * len(chains) < FEWEST_DRAWS or not np.isfinite(chains).all():
        raise NotApplicable(f"it needs {3 * FEWEST_DRAWS} or more draws, all inside the support")
    rounds = np.abs(chains[..., logit_axes(target)]) > ROUNDING_LOGIT
    if rounds.any(axis=2).mean() > MOST_ROUNDING_SHARE:
        raise NotApplicable(UNREPRESENTABLE)
    centre, root = _shape(chains[:, :cut].reshape(-1, size))
    constant = np.log(root.diagonal()).sum() + size * LOG_2PI / 2 - math.log(2)

    def log_ratios(z: np.ndarray) -> np.ndarray:
        moves = z @ root.T
        both = np.logaddexp(
            target.safe_log_density(centre + moves), target.safe_log_density(centre - moves)
        )
        return both + constant + np.einsum("mk,mk->m", z, z) / 2

    whitened = np.linalg.solve(root, (chains[:, cut:].reshape(-1, size) - centre).T).T
    own, other = log_ratios(whitened), log_ratios(rng.standard_normal((2 * len(whitened), size)))
    if not np.isfinite(own).all():
        raise NotApplicable("some of the draws are impossible under this model")
    log_value, se, problems = _cross(own.reshape(len(chains), -1), other)
    return log_value, se, problems + _missed_modes(target, chains.reshape(-1, size), log_value)


def could_be_drawn_from(target: Target, chains: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether mirroring the draws, and scaling them, are each in detailed balance.

    If a move that undoes itself lowers the log density (with its Jacobian) by d, then for true
    draws E tanh(d) expit(−d) = 0. Draws that are off-centre, or too wide or narrow, break this.
    """
    cut, size = chains.shape[1] // 3, target.size
    centre, points = chains[:, :cut].mean(axis=(0, 1)), chains[:, cut:].reshape(-1, size)
    own = target.safe_log_density(points)
    scalings = np.exp(rng.choice([-1, 1], len(points)) / math.sqrt(2 * size))
    for factors in (-np.ones(len(points)), scalings):
        moved = target.safe_log_density(centre + factors[:, None] * (points - centre))
        falls = own - moved - size * np.log(np.abs(factors))
        terms = (np.tanh(falls) * expit(-falls)).reshape(len(chains), -1)
        count = _effective(terms)
        # The terms' spread misses an event too rare to be seen, which is worth up to 1/count.
        if abs(terms.mean()) > MOST_IMBALANCE * (terms.std() / math.sqrt(count) + 1 / count):
            return False
    return True


def _missed_modes(target: Target, points: np.ndarray, log_value: float) -> list[str]:
    """The bridge measures only the mass that the chains have visited."""
    if target.size > MOST_EXPLORED_SIZE:
        return []
    if not climb(target, points[0], TOLERANCE).converged:  # a funnel: a search would be in vain
        return []
    with suppress(NotApplicable):
        for mode in find_modes(target, thorough=True):
            if mode.log_mass > log_value - 4 and mode.squares(points).min() > 4 * target.size + 9:
                return ["the posterior has a mode that its chains never visited"]
    return []


def _shape(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and a root of the covariance, with weakly known correlations shrunk."""
    count, size = points.shape
    centre, sds = points.mean(axis=0), points.std(axis=0)
    if not sds.all():
        raise NotApplicable("a parameter's draws never move")
    scores = (points - centre) / sds
    correlation = scores.T @ scores / count
    signal = (correlation**2).sum() - size
    noise = (((1 - correlation**2) ** 2).sum()) / count
    # Shrinking would blunt a sharp ridge, so it goes no further than the thinnest direction bears.
    most = np.linalg.eigvalsh(correlation)[0] if count > 2 * size else 1.0
    shrinkage = max(min(noise / max(signal, noise, 1e-300), 2 * most), 1e-14)
    correlation = (1 - shrinkage) * correlation + shrinkage * np.eye(size)
    return centre, sds[:, None] * np.linalg.cholesky(correlation)


def _cross(own: np.ndarray, other: np.ndarray) -> tuple[float, float, list[str]]:
    """Solve for the r at which both samples give the same overlap, from their log ratios."""
    odds = math.log(_effective(expit(np.median(own) - own)) / len(other))
    log_value = float(np.median(own))
    for _ in range(1000):
        from_own = expit(log_value - odds - own)
        from_other = expit(other + odds - log_value)
        change = math.log(max(from_other.mean(), 1e-300) / from_own.mean()) - odds
        log_value += change
        if abs(change) < 1e-9:
            break
    if from_other.sum() < LEAST_OVERLAP:
        return log_value, math.inf, ["the posterior and its normal stand-in hardly overlap"]
    variance = from_other.var() / from_other.mean() ** 2 / len(other)
    variance += from_own.var() / from_own.mean() ** 2 / _effective(from_own)
    return log_value, math.sqrt(variance), []


def _effective(series: np.ndarray) -> float:
    found = effective_size(np.ascontiguousarray(series[:, :, None]))[0]
    return float(min(found or series.size, series.size))
