"""Moves on the true likelihood, for families or data that latent variables don't serve.

Each row has a quadratic stand-in, reweighted during warm-up and then frozen. The Gaussian block
of those working rows says where to look: which way the effects go when γ or a scale moves, and
where each level's effects lie. The true density alone decides what is accepted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.linear.fixed_prior import add_fixed_prior
from srai_ppl.densities.linear.joint import Fixed
from srai_ppl.model.compiled_likelihood import log_likelihood, row_derivatives
from srai_ppl.numerics.algebra import (
    add,
    add_noise,
    add_rows,
    assign,
    copy,
    dot,
    solve_upper,
    zeros,
)
from srai_ppl.numerics.jit import inner
from srai_ppl.samplers.gibbs.regression.block import Conditional
from srai_ppl.samplers.gibbs.regression.levels import (
    covariance_root,
    gather,
    precision_times,
    spreads,
    times,
)
from srai_ppl.samplers.gibbs.regression.state import Chain, Group
from srai_ppl.samplers.metropolis import accepts
from srai_ppl.samplers.slice import adapted_width, slice_step

LINE_WIDTH = 2.0  # the least of a slice's first interval, in the stand-in's standard deviations
TAIL_FREEDOM = 5.0  # of the t that proposes a level's effects
WALK_SHARE = 0.15
STRETCHES = 4


@inner
def free_extras(fixed: Fixed, point: np.ndarray) -> np.ndarray:
    return point[len(fixed.columns) : fixed.size]


@inner
def _log_likelihood(fixed: Fixed, point: np.ndarray, eta: np.ndarray) -> float:
    return log_likelihood(fixed.likelihood, eta, free_extras(fixed, point))


class Line(NamedTuple):
    """A direction of the chain. Along it the effects' log prior gains slope t − curvature t²/2."""

    step: np.ndarray  # in γ and the extras
    change: np.ndarray  # in one factor's effects
    shift: np.ndarray  # in η
    slope: float
    curvature: float


@inner
def _along(distance: float, arguments: Any) -> float:
    fixed, chain, line = arguments
    point, eta = copy(chain.point[: fixed.size]), copy(chain.eta)
    add(point, distance, line.step)
    add(eta, distance, line.shift)
    total = distance * (line.slope - line.curvature * distance / 2)
    total += add_fixed_prior(fixed.prior, point, zeros(fixed.size))
    return total + _log_likelihood(fixed, point, eta)


@inner
def alone(columns: np.ndarray, chain: Chain, step: np.ndarray) -> Line:
    """The step, with every effect held fixed."""
    shift = zeros(len(chain.eta))
    add_rows(shift, 1.0, step, columns)
    return Line(step, step[:0], shift, 0.0, 0.0)


@inner
def carrying(
    fixed: Fixed, chain: Chain, group: Group, given: Conditional, step: np.ndarray
) -> Line:
    """The step, with the effects following γ as they would under the stand-in."""
    whitened, shift = zeros(len(group.effects)), alone(fixed.columns, chain, step).shift
    add_rows(whitened, -1.0, step, given.links)
    change = times(given.spread, whitened)
    gather(shift, group, change)
    gradient = precision_times(covariance_root(group)[0], change)
    return Line(step, change, shift, -dot(gradient, group.effects), dot(gradient, change))


@inner
def _follow(chain: Chain, group: Group, line: Line, distance: float) -> None:
    add(chain.point, distance, line.step)
    add(group.effects, distance, line.change)
    add(chain.eta, distance, line.shift)


@inner
def propose_coefficients(
    rng: np.random.Generator, fixed: Fixed, chain: Chain, group: Group, given: Conditional
) -> None:
    """A Metropolis-Hastings step to a draw of γ from the stand-in."""
    step = zeros(len(given.centre))
    add_noise(rng, step)
    log_q_ratio = (dot(step, step) - dot(given.centre, given.centre)) / 2
    add(step, 1.0, given.centre)
    solve_upper(given.lower, step)
    line = carrying(fixed, chain, group, given, step)
    arguments = fixed, chain, line
    if accepts(rng, _along(1.0, arguments), _along(0.0, arguments), log_q_ratio):
        _follow(chain, group, line, 1.0)


@inner
def slide(rng: np.random.Generator, fixed: Fixed, chain: Chain, group: Group, line: Line) -> None:
    """A slice step along a line whose step is about one standard deviation long."""
    width = LINE_WIDTH / (1 - rng.random())  # now and then wide enough for a heavy tail
    _follow(chain, group, line, slice_step(_along, (fixed, chain, line), 0.0, width, rng))


@inner
def stretch(
    rng: np.random.Generator, fixed: Fixed, chain: Chain, group: Group, origin: np.ndarray
) -> None:
    """Metropolis steps that scale every coefficient at once: the slow way near separation."""
    step = copy(chain.point[: len(origin)])
    add(step, -1.0, origin)
    line = alone(fixed.columns, chain, step)
    log_factor, log_p = 0.0, _along(0.0, (fixed, chain, line))
    for _ in range(STRETCHES):
        trial = log_factor + rng.standard_normal() / math.sqrt(1 + len(origin))
        log_p_new = _along(math.expm1(trial), (fixed, chain, line)) + len(origin) * trial
        if accepts(rng, log_p_new, log_p, 0.0):
            log_factor, log_p = trial, log_p_new
    _follow(chain, group, line, math.expm1(log_factor))


@inner
def _deviations(group: Group, information: np.ndarray, by_effect: np.ndarray) -> tuple[Any, Any]:
    """F, and the ε for which the effects are their mean under the stand-in, plus F ε."""
    root = covariance_root(group)[0]
    spread, gradient = spreads(root, information, 1.0)[0], precision_times(root, group.effects)
    add(gradient, 1.0, times(information, group.effects))
    add(gradient, -1.0, by_effect)
    return spread, times(spread, gradient, transposed=True)


@inner
def _carried(value: float, arguments: Any) -> float:
    """The log density of a scale, and of ε. It leaves the effects and η there in `out`."""
    fixed, chain, group, axis, information, by_effect, deviations, out = arguments
    group.scales[axis] = value
    root, log_prior = covariance_root(group)
    spread, log_determinant = spreads(root, information, 1.0)
    whitened = times(spread, by_effect, transposed=True)
    add(whitened, 1.0, deviations)
    effects, (change, eta) = times(spread, whitened), out
    assign(change, effects)
    add(change, -1.0, group.effects)
    assign(eta, chain.eta)
    gather(eta, group, change)
    log_prior += log_determinant - dot(effects, precision_times(root, effects)) / 2
    return log_prior + _log_likelihood(fixed, chain.point, eta)


@inner
def carry_scales(
    rng: np.random.Generator, fixed: Fixed, chain: Chain, group: Group, information: np.ndarray,
    by_effect: np.ndarray, tuning: bool,
) -> None:  # fmt: skip
    """Slice steps on the scales that keep ε. For an exact stand-in, that integrates effects out."""
    deviations = _deviations(group, information, by_effect)[1]
    out = zeros(len(deviations)), zeros(len(chain.eta))
    for axis in range(len(group.scales)):
        arguments = fixed, chain, group, axis, information, by_effect, deviations, out
        old = group.scales[axis]
        new = slice_step(_carried, arguments, old, group.widths[axis], rng)
        if new == old:  # a slice that found nothing ended on some other value
            _carried(old, arguments)
        group.widths[axis] = adapted_width(group.widths[axis], new - old, tuning)
    add(group.effects, 1.0, out[0])
    assign(chain.eta, out[1])


@inner
def _by_level(fixed: Fixed, point: np.ndarray, group: Group, effects: Any, eta: Any) -> np.ndarray:
    """Each level's log-likelihood plus the log prior of its effects."""
    values = row_derivatives(fixed.likelihood, eta, free_extras(fixed, point))[0]
    totals, gradient = zeros(group.levels), precision_times(covariance_root(group)[0], effects)
    for i in range(len(values)):
        totals[group.codes[i]] += values[i]
    for k in range(len(effects)):
        totals[k % group.levels] -= effects[k] * gradient[k] / 2
    return totals


@inner
def propose_effects(
    rng: np.random.Generator, fixed: Fixed, chain: Chain, group: Group, information: np.ndarray,
    by_effect: np.ndarray,
) -> None:  # fmt: skip
    """Each level's own Metropolis-Hastings step: to a t about the stand-in, or now and then a
    random walk, which serves where the stand-in is far off."""
    spread, old = _deviations(group, information, by_effect)
    levels, terms, walks = group.levels, len(group.sd_rows), rng.random() < WALK_SHARE
    step, log_q_ratios = zeros(len(old)), zeros(levels)
    add_noise(rng, step)
    for j in range(0 if walks else levels):
        stretch = math.sqrt(TAIL_FREEDOM / 2 / rng.standard_gamma(TAIL_FREEDOM / 2))
        before = after = TAIL_FREEDOM
        for k in range(j, len(old), levels):
            new = stretch * step[k]
            before, after, step[k] = before + old[k] ** 2, after + new**2, new - old[k]
        log_q_ratios[j] = (TAIL_FREEDOM + terms) / 2 * math.log(after / before)
    change, effects, eta = times(spread, step), copy(group.effects), copy(chain.eta)
    add(effects, 1.0, change)
    gather(eta, group, change)
    log_p_new = _by_level(fixed, chain.point, group, effects, eta)
    log_p = _by_level(fixed, chain.point, group, group.effects, chain.eta)
    for j in range(levels):
        if not accepts(rng, log_p_new[j], log_p[j], log_q_ratios[j]):
            for k in range(j, len(old), levels):
                change[k] = 0
    add(group.effects, 1.0, change)
    gather(chain.eta, group, change)
