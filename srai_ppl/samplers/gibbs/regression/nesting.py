"""Trade effects between a factor and one nested in it, which leaves every η as it is.

The data pin down the sum of a school's effect and its classes', so turns that hold one fixed can
hardly move the other. These moves involve the priors alone.
"""

import math
from collections.abc import Sequence
from itertools import permutations, product
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.joint import Groups
from srai_ppl.model.priors.log_priors import bounded
from srai_ppl.numerics.algebra import dot, zeros
from srai_ppl.numerics.jit import inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.samplers.gibbs.regression.levels import covariance_root, precision_times
from srai_ppl.samplers.gibbs.regression.state import Chain, Group, group_at
from srai_ppl.samplers.slice import slice_step

REPEATS = 3  # in each sweep: a trade reads no rows, so it is cheap


class Nests(NamedTuple):
    table: np.ndarray  # outer factor, its term, nested factor, its term, where its parents start
    parents: np.ndarray  # the outer level of each nested one


def find_nests(factors: Sequence[Factor]) -> Nests:
    """Every column that a factor shares with a factor nested in it."""
    table, parents = [], [np.zeros(0, np.int64)]
    for (i, outer), (j, nested) in permutations(enumerate(factors), 2):
        if outer.shares_sd:  # one term can't be rescaled without the others
            continue
        parent = np.zeros(len(nested.levels), np.int64)
        parent[nested.codes] = outer.codes
        if (parent[nested.codes] == outer.codes).all():
            for s, t in product(range(len(outer.terms)), range(len(nested.terms))):
                if (outer.Z[:, s] == nested.Z[:, t]).all():
                    table.append([i, s, j, t, sum(map(len, parents))])
            parents.append(parent)
    return Nests(np.array(table * REPEATS, dtype=np.int64).reshape(-1, 5), np.concatenate(parents))


@inner
def _term_prior(group: Group, term: int) -> tuple[float, np.ndarray]:
    """The curvature and the gradients of minus the effects' log prior, in one term's effects."""
    root, unit = covariance_root(group)[0], zeros(len(group.sd_rows))
    unit[term] = 1
    gradient = precision_times(root, group.effects)[term * group.levels : (term + 1) * group.levels]
    return precision_times(root, unit)[term], gradient


@inner
def _rescaled(value: float, arguments: Any) -> float:
    row, sd, slope, curvature = arguments
    new_sd, _, log_prior, _ = bounded(row, value)
    growth = new_sd / sd - 1
    return log_prior + growth * (slope - curvature * growth / 2)


@inner
def trade_nested(rng: np.random.Generator, groups: Groups, nests: Nests, chain: Chain) -> None:
    for k in range(len(nests.table)):
        _trade(rng, groups, nests.table[k], nests.parents, chain)


@on_demand
def _trade(
    rng: np.random.Generator, groups: Groups, row: np.ndarray, all_parents: np.ndarray, chain: Chain
) -> None:
    """Draw a shift for each outer level; then rescale the outer effects along with their sd."""
    outer, nested = group_at(groups, chain, row[0]), group_at(groups, chain, row[2])
    term, parents = row[1], all_parents[row[4] : row[4] + nested.levels]
    own = outer.effects[term * outer.levels : (term + 1) * outer.levels]
    precision, gradient = _term_prior(outer, term)
    nested_precision, nested_gradient = _term_prior(nested, row[3])
    slopes, curvatures, shifts = zeros(len(own)), zeros(len(own)), zeros(len(own))
    for j in range(len(parents)):
        slopes[parents[j]] += nested_gradient[j]
        curvatures[parents[j]] += nested_precision
    curvature = 0.0
    for k in range(len(own)):
        total = precision + curvatures[k]
        shifts[k] = (slopes[k] - gradient[k] + math.sqrt(total) * rng.standard_normal()) / total
        own[k] += shifts[k]
        slopes[k] -= curvatures[k] * shifts[k]
        curvature += curvatures[k] * own[k] ** 2

    prior, old = outer.sd_rows[term], outer.scales[term]
    sd = bounded(prior, old)[0]
    new = slice_step(_rescaled, (prior, sd, dot(slopes, own), curvature), old, 1.0, rng)
    outer.scales[term], growth = new, bounded(prior, new)[0] / sd - 1
    for k in range(len(own)):
        shifts[k] += growth * own[k]
        own[k] += growth * own[k]
    for j in range(len(parents)):
        nested.effects[row[3] * nested.levels + j] -= shifts[parents[j]]
