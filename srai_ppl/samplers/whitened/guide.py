"""Lay a regression out for `transport`, and match a guide to draws from its posterior."""

from typing import Any

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.ordering import crossed_size
from srai_ppl.errors import NotApplicable
from srai_ppl.numerics.arrow_cholesky import Arrow, Pattern, sparse_order
from srai_ppl.samplers.whitened.transport import Guide, Structure

MOST_CROSSED = 400  # effects of the factors that the largest one does not nest in
MOST_PAIRS_A_ROW, AFFORDABLE_PAIRS = 30, 20_000  # multiplications in one factorisation
LEAST_EXTRA_CURVATURE = 0.1  # of an extra's logarithm, whose likelihood can be flat or convex


def structure_of(density: LinearDensity) -> Structure:
    """Raises `NotApplicable` where the Cholesky factor would cost far more than the likelihood."""
    coordinates, (fixed, groups) = density.coordinates, density.compiled().data
    factors, count = coordinates.cells.factors, fixed.columns.shape[1]
    if crossed_size(factors) > MOST_CROSSED:
        raise NotApplicable("its crossed factors have too many levels")
    # Each factor's axes in a point, shaped (terms, levels).
    own = [
        np.arange(axes.start, axes.stop).reshape(len(f.terms), -1)
        for f, axes in zip(factors, coordinates.effect_axes, strict=True)
    ]
    grouped = [k for k, f in enumerate(factors) if len(f.levels) > 1]
    smooths = [k for k, f in enumerate(factors) if len(f.levels) == 1]
    by_row = np.vstack([np.zeros((0, count), int), *(own[k][:, factors[k].codes] for k in grouped)])
    sparse_axes = np.concatenate([np.zeros(0, int), *(own[k].ravel() for k in grouped)])
    index = np.zeros(coordinates.size, int)  # from a point's axis to u's
    index[sparse_axes] = np.arange(len(sparse_axes))
    # A level without rows still has its terms linked by their prior.
    cliques = [index[by_row], *(index[own[k]] for k in grouped)]
    designs = [_design(each, np.ones(each.shape), len(sparse_axes)) for each in cliques]
    order, lower = sparse_order(sum(design @ design.T for design in designs))
    dense_axes = np.concatenate([*(own[k].ravel() for k in smooths), np.arange(fixed.size)])
    index[sparse_axes], index[dense_axes] = order, len(order) + np.arange(len(dense_axes))

    lengths = np.bincount(lower.col, minlength=len(order)) + len(dense_axes) / 3
    pairs = lengths @ lengths / 2 + len(dense_axes) ** 3 / 20
    if pairs > MOST_PAIRS_A_ROW * count + AFFORDABLE_PAIRS:
        raise NotApplicable("its precision matrix is too dense to factorise at each step")
    pattern, axes = Pattern.of(lower), np.concatenate([sparse_axes[order.argsort()], dense_axes])
    return Structure(
        fixed,
        groups,
        pattern,
        np.ascontiguousarray(index[by_row], np.uint32),
        np.vstack([np.zeros((0, count)), *(factors[k].Z.T for k in grouped)]).copy(),
        np.vstack([*(factors[k].Z.T for k in smooths), fixed.columns]).copy(),
        _prior_entries(factors, [index[each] for each in own], pattern, len(dense_axes)),
        axes,
    )


def _design(indices: np.ndarray, columns: np.ndarray, size: int) -> Any:
    """Z', as a SciPy matrix."""
    from scipy.sparse import csr_array

    rows = np.broadcast_to(np.arange(indices.shape[1]), indices.shape)
    return csr_array((columns.ravel(), (indices.ravel(), rows.ravel())), (size, indices.shape[1]))


def _prior_entries(
    factors: tuple[Factor, ...], indices: list[np.ndarray], pattern: Pattern, dense_size: int
) -> np.ndarray:
    parts, start, sparse_size = [], 0, len(pattern.starts) - 1
    for factor, index in zip(factors, indices, strict=True):
        terms = len(factor.terms)
        a, b = np.diag_indices(terms) if factor.shares_sd else np.tril_indices(terms)
        i, j = np.maximum(index[a], index[b]).ravel(), np.minimum(index[a], index[b]).ravel()
        in_corner = (i - sparse_size) * dense_size + j + len(pattern.rows)
        places = np.where(j < sparse_size, pattern.places(i, j), in_corner)
        parts.append([i, j, places, np.repeat(start + a * terms + b, index.shape[1])])
        start += terms * terms
    return np.hstack(parts).astype(np.uint32)


def matched_guide(density: LinearDensity, model: Structure, draws: np.ndarray) -> Guide:
    """The Gaussian with the true gradient and curvature, each averaged over these draws of u.

    For draws from the posterior, that is the Gaussian which variational inference would choose.
    """
    coordinates, pattern, X = density.coordinates, model.pattern, model.dense_columns
    likelihood, size, u = coordinates.likelihood, len(pattern.starts) - 1, draws.mean(axis=0)
    Z, fixed = _design(model.indices, model.sparse_columns, size), u[len(u) - model.fixed.size :]
    by_row, by_extra = np.zeros((2, X.shape[1])), np.zeros(len(u) - size - len(X))
    etas = draws[:, :size] @ Z + draws[:, size : size + len(X)] @ X
    for eta, free in zip(etas, draws[:, size + len(X) :], strict=True):
        _, found, free_gradient = likelihood.by_row(eta, free)
        by_row, by_extra = by_row + found[1:3] / len(draws), by_extra + free_gradient / len(draws)
    slopes, weights = by_row[0], np.maximum(by_row[1], 0)
    _, prior_gradient, prior_hessian = coordinates.prior.derivatives(fixed)
    gradient = np.concatenate([Z @ slopes, X @ slopes, by_extra])
    gradient[len(u) - len(fixed) :] += prior_gradient
    cross, own = likelihood.extra_hessian(etas.mean(axis=0), fixed[coordinates.width :])
    if not np.isfinite(gradient.sum() + weights.sum() + cross.sum() + prior_hessian.sum()):
        raise NotApplicable("its Gaussian approximation does not settle")

    weighted = np.vstack([X * weights, -cross])
    A, B = (Z * weights) @ Z.T, np.ascontiguousarray((Z @ weighted.T).T)
    C = np.zeros((len(B), len(B)))
    C[:, : len(X)] = weighted @ X.T
    C[: len(X), len(X) :], C[len(X) :, len(X) :] = C[len(X) :, : len(X)].T, -own
    values, vectors = np.linalg.eigh(prior_hessian)
    C[len(C) - len(fixed) :, len(C) - len(fixed) :] += (vectors * np.abs(values)) @ vectors.T

    sparse_values, entries = np.zeros(size + len(pattern.rows)), A.tocoo()
    is_lower = entries.row >= entries.col
    places = pattern.places(entries.row[is_lower], entries.col[is_lower])
    sparse_values[places] = entries.data[is_lower]
    least_pivots = 1e-14 * np.abs(C.diagonal())
    least_pivots[len(X) :] = np.maximum(LEAST_EXTRA_CURVATURE, 0.01 * C.diagonal()[len(X) :])
    Hu = np.concatenate([A @ u[:size] + u[size:] @ B, B @ u[:size] + C @ u[size:]])
    return Guide(Arrow(np.append(sparse_values, C), B), Hu + gradient, np.sqrt(least_pivots))
