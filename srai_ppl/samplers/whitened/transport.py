"""From the scales θ and standard normal z to everything else in a regression, u.

A Gaussian *guide* exp(b'u − u'Hu/2) stands in for the likelihood and the coefficients' prior. With
P(θ) the effects' prior precision and R R' = H + P(θ), the guide's posterior given θ is that of

    u = R'⁻¹ (R⁻¹ b + z).

So z is nearly standard normal and nearly independent of θ, whether a scale is near zero or far from
it, and however the factors nest. The density below is the true one: the guide only picks its axes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.densities.linear.fixed_prior import add_fixed_prior
from srai_ppl.densities.linear.joint import Fixed, Groups
from srai_ppl.densities.linear.scales import read_scales
from srai_ppl.model.compiled_likelihood import value_and_slopes
from srai_ppl.numerics import arrow_cholesky as arrow
from srai_ppl.numerics.algebra import add, add_rows, copy, dot, solve_lower, zeros
from srai_ppl.numerics.arrow_cholesky import Arrow, Pattern
from srai_ppl.numerics.jit import inner


class Structure(NamedTuple):
    """A regression in terms of u: the groups' effects, then the smooths', γ and the extras."""

    fixed: Fixed
    groups: Groups
    pattern: Pattern
    indices: np.ndarray  # (the groups' terms, rows): the element of u that each column multiplies
    sparse_columns: np.ndarray
    dense_columns: np.ndarray  # of the smooths and γ
    # For each element of P's lower triangle: its row, its column, its place in an `Arrow`, and its
    # place among all the factors' precision matrices.
    prior_entries: np.ndarray
    axes: np.ndarray  # where each element of u is in a chain's point


class Guide(NamedTuple):
    H: Arrow
    b: np.ndarray
    least_pivots: np.ndarray


class Transport(NamedTuple):
    """The map for one θ."""

    R: Arrow
    centre: np.ndarray  # R⁻¹ b
    precisions: np.ndarray  # each factor's Σ⁻¹, flat
    constant: float  # the terms of the log density that hold θ alone


@inner
def transport_at(model: Structure, guide: Guide, theta: np.ndarray) -> Transport:
    precisions, constant = _precisions(model.groups, theta, model.fixed.size)
    R = Arrow(copy(guide.H.values), guide.H.border.copy())
    places, sources = model.prior_entries[2], model.prior_entries[3]
    for k in range(len(places)):
        R.values[places[k]] += precisions[sources[k]]
    constant -= arrow.factorise(model.pattern, R, guide.least_pivots)
    centre = copy(guide.b)
    arrow.solve(model.pattern, R, centre)
    return Transport(R, centre, precisions, constant)


@inner
def _precisions(groups: Groups, theta: np.ndarray, first_axis: int) -> tuple[np.ndarray, float]:
    """Each factor's Σ⁻¹, and log p(θ) − Σ log det(Σ)/2 over the levels."""
    out, total, start = zeros(len(groups.sd_rows) ** 2), 0.0, 0
    for factor, row in enumerate(groups.table):
        levels, terms, first, axis = row[0], row[1], row[2], row[3] - first_axis
        sd, root = zeros(terms), zeros(terms * terms).reshape(terms, terms)
        priors = groups.sd_rows[first : first + terms]
        total += read_scales(theta[axis:], priors, groups.lkj[factor], sd, root)
        inverse = zeros(terms * terms).reshape(terms, terms)  # of Σ's root, transposed
        for a in range(terms):
            total -= levels * math.log(sd[a] * root[a, a])
            inverse[a, a] = 1 / sd[a]
            solve_lower(root, inverse[a])
            for b in range(a + 1):
                out[start + a * terms + b] = dot(inverse[a], inverse[b])
        start += terms * terms
    return out, total


@inner
def carried(model: Structure, transport: Transport, z: np.ndarray) -> np.ndarray:
    """u."""
    u = copy(transport.centre)
    add(u, 1.0, z)
    arrow.solve_transposed(model.pattern, transport.R, u)
    return u


@inner
def whitened(model: Structure, transport: Transport, u: np.ndarray) -> np.ndarray:
    """z."""
    z = copy(u)
    arrow.times_transposed(model.pattern, transport.R, z)
    add(z, -1.0, transport.centre)
    return z


@inner
def _guided_part(model: Structure, u: np.ndarray, gradient: np.ndarray) -> float:
    """The log of what the guide stands in for. Adds its gradient in u to `gradient`."""
    gamma, dense = len(u) - model.fixed.size, len(model.pattern.starts) - 1
    extras, eta = gamma + len(model.fixed.columns), zeros(model.dense_columns.shape[1])
    add_rows(eta, 1.0, u[dense:], model.dense_columns)
    for term in range(len(model.indices)):
        index, column = model.indices[term], model.sparse_columns[term]
        for i in range(len(eta)):
            eta[i] += column[i] * u[index[i]]
    value, slopes = value_and_slopes(model.fixed.likelihood, eta, u[extras:], gradient[extras:])
    for k in range(len(model.dense_columns)):
        gradient[dense + k] += dot(model.dense_columns[k], slopes)
    for term in range(len(model.indices)):
        index, column = model.indices[term], model.sparse_columns[term]
        for i in range(len(slopes)):
            gradient[index[i]] += column[i] * slopes[i]
    return value + add_fixed_prior(model.fixed.prior, u[gamma:], gradient[gamma:])


@inner
def log_density(arguments: Any) -> tuple[np.ndarray]:
    """log p(θ, z), up to a constant, and then its gradient in z."""
    z, model, transport = arguments
    u, out = carried(model, transport, z), zeros(1 + len(z))
    gradient, entries = out[1:], model.prior_entries
    for k in range(entries.shape[1]):
        i, j, precision = entries[0, k], entries[1, k], transport.precisions[entries[3, k]]
        gradient[i] -= precision * u[j]
        if i != j:
            gradient[j] -= precision * u[i]
    out[0] = transport.constant + dot(gradient, u) / 2
    out[0] += _guided_part(model, u, gradient)
    arrow.solve(model.pattern, transport.R, gradient)
    return (out,)
