"""A Metropolis jump between modes, which keeps the point's place relative to their Gaussians.

For modes m with covariances L L', it proposes x′ = m_new + L_new L_old⁻¹ (x − m_old). The two modes
are picked without looking at x, so the jump is accepted with probability
min(1, p(x′) |L_new| / (p(x) |L_old|)) (Green 1995).
"""

import math
from collections.abc import Sequence

import numpy as np

from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.newton import Maximum


def frames_of(modes: Sequence[Maximum]) -> tuple[np.ndarray, np.ndarray]:
    """Each mode, and the lower triangular root of the covariance there."""
    roots = np.ascontiguousarray([_triangular(mode.root) for mode in modes])
    return np.array([mode.point for mode in modes]), roots


def _triangular(root: np.ndarray) -> np.ndarray:
    """The Cholesky factor of root @ root.T, without squaring its condition number."""
    upper = np.linalg.qr(root.T, mode="r")
    return upper.T * np.sign(upper.diagonal())


@njit(cache=True, nogil=True)
def carry(
    point: np.ndarray, centres: np.ndarray, roots: np.ndarray, old: int, new: int
) -> tuple[np.ndarray, float]:
    """The point that lies to the new mode as this one does to the old, and the log Jacobian."""
    z, moved, log_jacobian = np.empty(len(point)), np.empty(len(point)), 0.0
    for i in range(len(point)):
        z[i], moved[i] = point[i] - centres[old, i], centres[new, i]
        for j in range(i):
            z[i] -= roots[old, i, j] * z[j]
        z[i] /= roots[old, i, i]
        for j in range(i + 1):
            moved[i] += roots[new, i, j] * z[j]
        log_jacobian += math.log(roots[new, i, i] / roots[old, i, i])
    return moved, log_jacobian
