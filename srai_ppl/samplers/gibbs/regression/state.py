"""What the compiled sweeps work on.

A chain's point is (γ, the extras' logarithms, each factor's scales, each factor's effects by
term): the regression's own axes, but with the effects themselves in place of their scaled form.
"""

from typing import NamedTuple

import numpy as np

from srai_ppl.densities.linear.joint import Groups
from srai_ppl.densities.linear.scales import scale_count
from srai_ppl.numerics.jit import inner


class Chain(NamedTuple):
    point: np.ndarray
    eta: np.ndarray  # without the offset
    widths: np.ndarray  # of the slice on each axis before the effects


class Working(NamedTuple):
    """Rows as if z ~ Normal(η, 1/weight), which is all that the Gaussian block needs."""

    weights: np.ndarray
    weighted_z: np.ndarray  # weight × z


class Group(NamedTuple):
    """One factor, with views of its part of a chain. A model without any has one with no terms."""

    codes: np.ndarray
    columns: np.ndarray  # (terms, rows)
    levels: int
    effects: np.ndarray  # flat, by term
    scales: np.ndarray
    widths: np.ndarray
    sd_rows: np.ndarray
    lkj: float


@inner
def group_at(groups: Groups, chain: Chain, index: int) -> Group:
    row = groups.table[index]
    levels, terms, first, scales, effects = row[0], row[1], row[2], row[3], row[4]
    end = scales + scale_count(terms, groups.lkj[index])
    return Group(
        groups.codes[index],
        groups.columns[first : first + terms],
        levels,
        chain.point[effects : effects + terms * levels],
        chain.point[scales:end],
        chain.widths[scales:end],
        groups.sd_rows[first : first + terms],
        groups.lkj[index],
    )
