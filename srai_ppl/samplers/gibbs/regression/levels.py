"""The algebra of one factor, for all its levels at once.

A vector holds a number for each term and level, flat and by term. A stack holds a small matrix for
each level, shaped (terms, terms, levels), so that every innermost loop runs over the levels.
"""

import math

import numpy as np

from srai_ppl.densities.linear.scales import read_scales
from srai_ppl.numerics.algebra import add, dot, solve_lower, zeros
from srai_ppl.numerics.elementary import log
from srai_ppl.numerics.jit import inner
from srai_ppl.samplers.gibbs.regression.state import Group


@inner
def covariance_root(group: Group) -> tuple[np.ndarray, float]:
    """C, with C C' the effects' covariance Σ, and the log prior of the scales."""
    terms = len(group.sd_rows)
    sds, root = zeros(terms), zeros(terms * terms).reshape(terms, terms)
    log_prior = read_scales(group.scales, group.sd_rows, group.lkj, sds, root)
    for a in range(terms):
        for b in range(terms):
            root[a, b] *= sds[a]
    return root, log_prior


@inner
def precision_times(root: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Σ⁻¹ times each level's part of the vector."""
    terms, out = len(root), zeros(len(vector))
    levels = len(vector) // max(terms, 1)
    inverse = zeros(terms * terms).reshape(terms, terms)  # C⁻¹, transposed
    for a in range(terms):
        inverse[a, a] = 1
        solve_lower(root, inverse[a])
    for a in range(terms):
        for b in range(terms):
            for k in range(terms):
                part = vector[b * levels : (b + 1) * levels]
                add(out[a * levels :], inverse[a, k] * inverse[b, k], part)
    return out


@inner
def spreads(
    root: np.ndarray, information: np.ndarray, precision: float
) -> tuple[np.ndarray, float]:
    """F, with F F' = (precision × information + Σ⁻¹)⁻¹ for each level, and Σ log det(C⁻¹F).

    F = C K'⁻¹, where K K' = I + precision C' information C, which holds up as Σ vanishes.
    """
    terms, _, levels = information.shape
    lower = zeros(information.size).reshape(terms, terms, levels)  # K, with its diagonal inverted
    out, total = zeros(information.size).reshape(terms, terms, levels), 0.0
    for a in range(terms):
        for b in range(a + 1):
            entry = lower[a, b]
            for c in range(a, terms):
                for d in range(b, terms):
                    if root[c, a] != 0 and root[d, b] != 0:  # a smooth's root is diagonal
                        add(entry, precision * root[c, a] * root[d, b], information[c, d])
            for k in range(b):
                _add_product(entry, -1.0, lower[a, k], lower[b, k])
            pivot = lower[b, b]
            if b < a:
                for j in range(levels):
                    entry[j] *= pivot[j]
            else:
                for j in range(levels):
                    entry[j] = 1 / math.sqrt(1 + entry[j])
                    total += log(entry[j])
    for a in range(terms):
        for b in range(terms):
            entry, pivot, start = out[a, b], lower[b, b], root[a, b]
            for k in range(b):
                _add_product(entry, -1.0, lower[b, k], out[a, k])
            for j in range(levels):
                entry[j] = (start + entry[j]) * pivot[j]
    return out, total


@inner
def _add_product(out: np.ndarray, scale: float, first: np.ndarray, second: np.ndarray) -> None:
    for j in range(len(first)):
        out[j] += scale * first[j] * second[j]


@inner
def times(stack: np.ndarray, vector: np.ndarray, transposed: bool = False) -> np.ndarray:
    """Each level's matrix, or its transpose, times its part of the vector."""
    (terms, _, levels), out = stack.shape, zeros(len(vector))
    for a in range(terms):
        for b in range(terms):
            entry = stack[b, a] if transposed else stack[a, b]
            _add_product(out[a * levels :], 1.0, entry, vector[b * levels :])
    return out


@inner
def gather(eta: np.ndarray, group: Group, vector: np.ndarray) -> None:
    """η += Z vector."""
    codes, levels = group.codes, group.levels
    for term in range(len(group.columns)):
        column, part = group.columns[term], vector[term * levels :]
        for i in range(len(eta)):
            eta[i] += column[i] * part[codes[i]]


@inner
def scatter(out: np.ndarray, group: Group, by_row: np.ndarray) -> None:
    """out += Z' by_row."""
    codes, levels = group.codes, group.levels
    for term in range(len(group.columns)):
        column, part = group.columns[term], out[term * levels :]
        if levels == 1:  # adding to one place, each row would wait for the last
            part[0] += dot(column, by_row)
            continue
        for i in range(len(by_row)):
            part[codes[i]] += column[i] * by_row[i]
