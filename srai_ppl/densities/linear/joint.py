"""The log density of a whole regression and its gradient, compiled.

Level j's effects are sd ⊙ (root @ zⱼ), with zⱼ standard normal. The engines move
wⱼ = zⱼ √(1 + sd² Iⱼ), where Iⱼ is roughly the data's information about that level. That is the
non-centred form where data are weak and the centred form where they are strong, so there is no
funnel at either end.
"""

from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.linear.fixed_prior import FixedPrior, add_fixed_prior
from srai_ppl.densities.linear.scales import read_scales, scale_gradient
from srai_ppl.model.compiled_likelihood import CompiledLikelihood, value_and_slopes
from srai_ppl.numerics.algebra import add, dot
from srai_ppl.numerics.constants import LOG_ROOT_2PI
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import compiled


class Fixed(NamedTuple):
    """The part of a regression that every level shares: γ and the extras."""

    likelihood: CompiledLikelihood
    columns: np.ndarray
    prior: FixedPrior
    size: int


class Groups(NamedTuple):
    """Every factor, flattened so that one compiled function serves any number of them."""

    table: np.ndarray  # for each factor: levels, terms, first term, first scale, first effect
    codes: np.ndarray  # (factors, rows)
    columns: np.ndarray  # (all terms, rows)
    sd_rows: np.ndarray  # (all terms, 8)
    lkj: np.ndarray
    information: np.ndarray  # on the axes of a point


@compiled
def joint_density(arguments: Any) -> tuple[np.ndarray]:
    x, fixed, groups = arguments
    out = np.zeros(1 + len(x))
    gradient, columns = out[1:], fixed.columns
    width, size = len(columns), fixed.size

    eta = np.dot(x[:width], columns)
    work = np.zeros((3, len(x)))
    total = add_fixed_prior(fixed.prior, x, gradient)
    for factor in range(len(groups.table)):
        total += _add_effects(x, groups, factor, work, eta)

    value, slopes = value_and_slopes(fixed.likelihood, eta, x[width:size], gradient[width:size])
    add(gradient, 1.0, np.dot(columns, slopes))
    for factor in range(len(groups.table)):
        _effect_gradient(x, groups, factor, work, slopes, gradient)
    out[0] = total + value
    return (out,)


@compiled
def _factor_scales(x: np.ndarray, groups: Groups, factor: int) -> tuple[Any, Any, float]:
    _, terms, first, scales, _ = groups.table[factor]
    sd, root, rows = (
        np.empty(terms),
        np.zeros((terms, terms)),
        groups.sd_rows[first : first + terms],
    )
    return sd, root, read_scales(x[scales:], rows, groups.lkj[factor], sd, root)


@compiled
def _by_term(vector: np.ndarray, groups: Groups, factor: int) -> np.ndarray:
    """A factor's part of a point, shaped (terms, levels)."""
    levels, terms, _, _, start = groups.table[factor]
    return vector[start : start + terms * levels].reshape(terms, levels)


@compiled
def _add_effects(x: np.ndarray, groups: Groups, factor: int, work: Any, eta: np.ndarray) -> float:
    """Add one factor to η, and leave z/w, z and the effects in `work`. Returns its log prior."""
    sd, root, total = _factor_scales(x, groups, factor)
    w, information = _by_term(x, groups, factor), _by_term(groups.information, groups, factor)
    shrink, z = _by_term(work[0], groups, factor), _by_term(work[1], groups, factor)
    effects, codes = _by_term(work[2], groups, factor), groups.codes[factor]
    for t in range(len(w)):
        variance = sd[t] ** 2
        for j in range(w.shape[1]):
            shrink[t, j] = 1 / np.sqrt(1 + variance * information[t, j])
            z[t, j] = w[t, j] * shrink[t, j]
            total += log(shrink[t, j]) - z[t, j] ** 2 / 2 - LOG_ROOT_2PI
        for earlier in range(t + 1):
            add(effects[t], sd[t] * root[t, earlier], z[earlier])
        effect, column = effects[t], groups.columns[groups.table[factor, 2] + t]
        for i in range(len(eta)):
            eta[i] += column[i] * effect[codes[i]]
    return total


@compiled
def _effect_gradient(
    x: np.ndarray, groups: Groups, factor: int, work: Any, slopes: np.ndarray, gradient: np.ndarray
) -> None:
    levels, terms, first, scales, _ = groups.table[factor]
    sd, root, _ = _factor_scales(x, groups, factor)
    shrink, z = _by_term(work[0], groups, factor), _by_term(work[1], groups, factor)
    effects, codes = _by_term(work[2], groups, factor), groups.codes[factor]
    by_z, by_log_sd, by_root = _by_term(gradient, groups, factor), np.empty(terms), root.copy()
    for t in range(terms):
        by_effect, column = np.zeros(levels), groups.columns[first + t]
        if levels == 1:  # adding to one place, each row would wait for the last
            by_effect[0] = dot(column, slopes)
        else:
            for i in range(len(slopes)):
                by_effect[codes[i]] += column[i] * slopes[i]
        by_log_sd[t] = dot(by_effect, effects[t])
        for earlier in range(t + 1):
            by_root[t, earlier] = sd[t] * dot(by_effect, z[earlier])
            add(by_z[earlier], sd[t] * root[t, earlier], by_effect)
    for t in range(terms):
        through_shrink = 0.0
        for j in range(levels):
            slope = by_z[t, j] - z[t, j]
            through_shrink += (slope * z[t, j] + 1) * (shrink[t, j] ** 2 - 1)
            by_z[t, j] = slope * shrink[t, j]  # now the gradient in w
        by_log_sd[t] += through_shrink
    rows, lkj = groups.sd_rows[first : first + terms], groups.lkj[factor]
    scale_gradient(x[scales:], rows, lkj, root, by_log_sd, by_root, gradient[scales:])
