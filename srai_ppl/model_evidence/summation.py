"""The evidence of a model with discrete variables d, and continuous ones θ.

Where d has few states, p(y) = Σ p(y, d), and each p(y, d) is an ordinary integral over θ. Where it
has many, Chib's (1995) identity p(y) = p(y, d ∈ S) / P(d ∈ S | y) holds for any set S of states.
Posterior draws then choose S, and give its probability.
"""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from srai_ppl.approximate.bridge import bridge
from srai_ppl.approximate.sources import Automatic
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import Mode
from srai_ppl.densities.modes import TOLERANCE, climb
from srai_ppl.densities.pymc.discrete import DiscreteParts, GivenState
from srai_ppl.errors import NotApplicable
from srai_ppl.model_evidence.results import Evidence
from srai_ppl.numerics.diagnostics import effective_size
from srai_ppl.samplers.proposal import Mixture, Pilot

FEWEST_DRAWS = 200  # for a state
# Shares of the sum. Below the first, Laplace's approximation of a state serves. Above the second,
# its modes are searched for and its weights are checked.
SLIGHT_SHARE, LARGE_SHARE = 1e-7, 0.05
FAR_BELOW = 50.0  # in log mass, where it doesn't matter that a climb failed
MOST_CHOSEN = 1000  # states in S
LEAST_VISITS = 100  # effective draws in S


def sum_over(
    parts: DiscreteParts, states: np.ndarray, draws: int, rng: np.random.Generator
) -> Evidence:
    """Σ p(y, d) by importance sampling. The states share the draws by their Laplace masses."""
    targets = [GivenState(parts, state) for state in states]
    diagnostics = {"states": len(states)}
    if not len(parts.continuous):
        terms = [target.safe_log_density(np.zeros((1, 0))) for target in targets]
        return Evidence(logsumexp(terms), 0.0, "sum", diagnostics=diagnostics)
    modes = _modes(targets)
    log_masses = np.array([mode.log_mass for mode in modes])
    shares, errors, problems = softmax(log_masses), np.zeros(len(states)), []
    for k in np.flatnonzero(shares > SLIGHT_SHARE):
        count = max(FEWEST_DRAWS, int(draws * shares[k]))
        if shares[k] > LARGE_SHARE:
            targets[k].guess = modes[k].point
            sample = Weighted.join([*Automatic(targets[k], rng).batches(rng, count)])
            problems += sample.problems()
        else:
            pilot = Pilot.run(Mixture.at_modes([modes[k]]), targets[k].safe_log_density, rng, count)
            sample = Weighted(pilot.log_weights, {})
        log_masses[k], errors[k] = sample.log_mean, min(sample.se, 1.0)
    se = float(np.linalg.norm(softmax(log_masses) * errors))
    return Evidence(logsumexp(log_masses), se, "sum", tuple(problems[:1]), diagnostics=diagnostics)


def _modes(targets: list[GivenState]) -> list[Mode]:
    """One for each state, climbed to from the last state's. An impossible state's has no mass."""
    modes, starts = [], targets[0].starts()
    latest = starts[0]
    for target in targets:
        mode = Mode(latest, -np.inf, np.eye(target.size), True)
        for start in (latest, *starts):
            if target.safe_log_density(start[None])[0] > -np.inf:
                mode = climb(target, start, 10 * TOLERANCE)
                if mode.converged:
                    latest = mode.point
                    break
        modes.append(mode)
    best = max((mode.log_mass for mode in modes if mode.converged), default=-np.inf)
    if best == -np.inf or any(m.value > best - FAR_BELOW for m in modes if not m.converged):
        raise NotApplicable("Newton's method found no mode of its continuous variables")
    return [mode if mode.converged else replace(mode, value=-np.inf) for mode in modes]


def chib(
    parts: DiscreteParts, chains: np.ndarray, draws: int, enough_se: float, rng: np.random.Generator
) -> Evidence:
    """From points[chain, draw, axis]. A third of each chain chooses S, and the rest count it."""
    cut = chains.shape[1] // 3
    visited = chains[..., parts.stated].reshape(len(chains) * chains.shape[1], len(parts.stated))
    states, index = np.unique(visited, axis=0, return_inverse=True)
    index = index.reshape(chains.shape[:2])
    visits = np.bincount(index[:, :cut].ravel())
    chosen = np.sort(np.argsort(-visits)[: min(MOST_CHOSEN, np.count_nonzero(visits))])
    found = []
    with suppress(NotApplicable):
        part = sum_over(parts, states[chosen], draws, rng)
        found.append(_over_share(part, np.isin(index[:, cut:], chosen)))
    if not found or (found[0].se > enough_se and len(parts.continuous)):
        # The bridge needs no mode, but it needs many draws, which only the commonest state has.
        is_common = index == visits.argmax()
        points = chains[is_common][None, :, parts.continuous]
        try:
            log_value, se, problems = bridge(
                GivenState(parts, states[visits.argmax()]), points, rng
            )
            part = Evidence(log_value, se, "bridge", tuple(problems), diagnostics={"states": 1})
            found.append(_over_share(part, is_common[:, cut:]))
        except NotApplicable:
            if not found:
                raise
    return min(found, key=lambda result: result.se)


def _over_share(part: Evidence, is_inside: np.ndarray) -> Evidence:
    """Divide by the share of the draws that lie in S, whose error allows for autocorrelation."""
    # One draw is added on each side, since a set that the chains never left may still leak.
    share = (is_inside.sum() + 1) / (is_inside.size + 2)
    effective = effective_size(is_inside[:, :, None].astype(float))[0]
    effective = min(effective, is_inside.size) if np.ptp(is_inside.astype(int)) else is_inside.size
    problems = part.problems
    if share * effective < LEAST_VISITS:
        problems += ("its chains seldom return to the same values of the discrete variables",)
    whole = part.over(math.log(share), math.sqrt((1 - share) / (share * effective)))
    return replace(whole, method="chib", problems=problems)
