"""The triangular factor of a tall matrix: all that least squares needs of the data."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dgeqrt

CHUNK_CELLS = 60_000  # so that a chunk stays in the cache


def triangular_factor(
    columns: Sequence[np.ndarray], weights: np.ndarray | None = None
) -> np.ndarray:
    """Square R with R'R = A'WA, where A holds the given matrices and vectors side by side.

    Householder reflections keep the digits that forming A'WA would lose. Factors of parts of the
    data combine by stacking them and calling this again.
    """
    blocks = [block[:, None] if block.ndim == 1 else block for block in columns]
    rows, width = len(blocks[0]), sum(block.shape[1] for block in blocks)
    factor, upper = np.zeros((width, width)), np.arange(width)[:, None] <= np.arange(width)
    chunk = max(CHUNK_CELLS // max(width, 1), 4 * width)
    for start in range(0, rows if width else 0, chunk):
        part = slice(start, min(start + chunk, rows))
        # The factor so far goes below the new rows: zeros on top would cost the first digits.
        stacked = np.empty((part.stop - start + width, width), order="F")
        np.concatenate([block[part] for block in blocks], axis=1, out=stacked[:-width])
        if weights is not None:
            stacked[:-width] *= np.sqrt(weights[part])[:, None]
        stacked[-width:] = factor
        np.copyto(factor, dgeqrt(min(width, 8), stacked, overwrite_a=True)[0][:width], where=upper)
    return factor


def rough_factor(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The factor of [X, y] to eight digits: by cross-products, if they keep that many."""
    chunk = 1 + CHUNK_CELLS // (X.shape[1] + 1)
    if len(y) > 4 * chunk:
        products = np.zeros((X.shape[1] + 1,) * 2)
        with np.errstate(all="ignore"):
            for part in (slice(start, start + chunk) for start in range(0, len(y), chunk)):
                block = np.vstack([X[part].T, y[part]])
                block *= np.sqrt(weights[part])
                products += block @ block.T
            lengths = np.sqrt(products.diagonal())
            cosines = products / lengths / lengths[:, None]
        if np.isfinite(cosines).all() and np.linalg.eigvalsh(cosines)[0] > 1e-7:
            return np.linalg.cholesky(cosines, upper=True) * lengths
    return triangular_factor([X, y], weights)
