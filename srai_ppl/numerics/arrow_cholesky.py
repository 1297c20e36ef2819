"""The Cholesky factor of a sparse matrix that is bordered by a few dense rows.

    Q = | A  B' |  =  R R',     R = | L  0 |,     L L' = A,   G = B L'⁻¹,   M M' = C − G G'.
        | B  C  |                   | G  M |

The pattern of L is found once, so that factorising a new Q is a plain run through lists.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from srai_ppl.numerics.algebra import add_rows, dot, solve_lower, solve_upper
from srai_ppl.numerics.jit import inner


class Pattern(NamedTuple):
    """Where L has entries below its diagonal, column by column."""

    starts: np.ndarray  # each column's first entry, and then their number
    rows: np.ndarray
    columns: np.ndarray
    targets: np.ndarray  # the place in `values` that each pair of a column's entries updates

    @classmethod
    def of(cls, lower: Any) -> "Pattern":
        """From a SciPy matrix with the pattern of L, without its diagonal."""
        lower = lower.tocsc().sorted_indices()
        starts, rows, entries = lower.indptr, lower.indices, np.arange(lower.nnz)
        columns = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        later = starts[columns + 1] - entries  # each entry pairs with itself and those below it
        first = np.repeat(entries, later)
        second = first + np.arange(len(first)) - np.repeat(np.cumsum(later) - later, later)
        pattern = cls(*(part.astype(np.uint32) for part in (starts, rows, columns, entries)))
        return pattern._replace(targets=pattern.places(rows[second], rows[first]))

    def places(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Where these elements of the lower triangle are in `values`."""
        size = len(self.starts) - 1
        keys = self.columns.astype(np.int64) * size + self.rows
        below = size + keys.searchsorted(columns.astype(np.int64) * size + rows)
        return np.where(rows == columns, rows, below).astype(np.uint32)


def sparse_order(matrix: Any) -> tuple[np.ndarray, Any]:
    """A new index for each row of a symmetric pattern that keeps L sparse, and L's pattern."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    links = (matrix != 0) * 1.0
    # A graph's Laplacian has no cancellation, so each entry that can fill in does.
    laplacian = sparse.diags_array(links.sum(axis=0) + 1e-3) - links
    found = splu(laplacian.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return found.perm_c, sparse.tril(found.L, -1)


class Arrow(NamedTuple):
    """Q, or once it is factorised, R.

    The sparse values are then the reciprocals of L's diagonal, and its other entries over that.
    """

    values: np.ndarray  # A's diagonal, its entries in the `Pattern`, and then C by rows
    border: np.ndarray  # B


@inner
def corner(matrix: Arrow) -> np.ndarray:
    size = len(matrix.border)
    return matrix.values[len(matrix.values) - size * size :].reshape(size, size)


@inner
def factorise(pattern: Pattern, matrix: Arrow, least_pivots: np.ndarray) -> float:
    """Overwrite Q with R, and return log det R.

    A diagonal element of M that would fall below its `least_pivots` is raised to that, and has
    zeros under it. So R is of moderate size even where Q is not positive definite.
    """
    values, size, pair = matrix.values, len(pattern.starts) - 1, 0
    below, product, log_determinant = values[size:], 1.0, 0.0
    for j in range(size):
        inverse, end = 1 / values[j], pattern.starts[j + 1]
        for a in range(pattern.starts[j], end):
            scaled = below[a] * inverse
            for b in range(a, end):
                values[pattern.targets[pair]] -= scaled * below[b]
                pair += 1
            below[a] = scaled
        values[j] = math.sqrt(inverse)
        product *= values[j]
        if not 1e-100 < product < 1e100:
            product, log_determinant = 1.0, log_determinant - math.log(product)
    G, M = matrix.border, corner(matrix)
    for i in range(len(M)):
        _solve_sparse(pattern, values, G[i])
        for j in range(i + 1):
            rest = M[i, j] - dot(G[i], G[j]) - dot(M[i, :j], M[j])
            if j == i:
                M[i, i] = math.sqrt(rest) if rest > least_pivots[i] ** 2 else least_pivots[i]
            else:
                M[i, j] = rest / M[j, j] if M[j, j] > least_pivots[j] else 0.0
        log_determinant += math.log(M[i, i])
    return log_determinant - math.log(product)


@inner
def _solve_sparse(pattern: Pattern, values: np.ndarray, x: np.ndarray) -> None:
    size = len(pattern.starts) - 1
    below = values[size:]
    for k in range(len(pattern.rows)):
        x[pattern.rows[k]] -= below[k] * x[pattern.columns[k]]
    for j in range(size):
        x[j] *= values[j]


@inner
def solve(pattern: Pattern, R: Arrow, x: np.ndarray) -> None:
    """Overwrite x with R⁻¹ x."""
    dense = x[len(pattern.starts) - 1 :]
    _solve_sparse(pattern, R.values, x)
    for i in range(len(dense)):
        dense[i] -= dot(R.border[i], x)
    solve_lower(corner(R), dense)


@inner
def solve_transposed(pattern: Pattern, R: Arrow, x: np.ndarray) -> None:
    """Overwrite x with R'⁻¹ x."""
    size = len(pattern.starts) - 1
    below = R.values[size:]
    solve_upper(corner(R), x[size:])
    add_rows(x, -1.0, x[size:], R.border)
    for j in range(size):
        x[j] *= R.values[j]
    for k in range(len(pattern.rows) - 1, -1, -1):
        x[pattern.columns[np.uint64(k)]] -= below[np.uint64(k)] * x[pattern.rows[np.uint64(k)]]


@inner
def times_transposed(pattern: Pattern, R: Arrow, x: np.ndarray) -> None:
    """Overwrite x with R' x."""
    size, M = len(pattern.starts) - 1, corner(R)
    for k in range(len(pattern.rows)):
        x[pattern.columns[k]] += R.values[size + k] * x[pattern.rows[k]]
    for j in range(size):
        x[j] /= R.values[j]
    add_rows(x, 1.0, x[size:], R.border)
    for i in range(len(M)):
        x[size + i] = dot(M[i:, i].copy(), x[size + i :])
