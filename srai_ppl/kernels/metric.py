"""The linear change of coordinates that makes a posterior look like a standard normal."""

import numpy as np

MOST_DENSE = 200  # beyond this, a window of warm-up can't estimate a full matrix


def learn_root(root: np.ndarray, points: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """An improved root of the covariance: a matrix, or one row that holds a diagonal.

    For a normal target both cov(x) and the inverse of cov(∇ log p) equal the covariance, and their
    geometric mean is exact from very few draws (Seyboldt, Carlson and Carpenter's Fisher HMC).
    """
    count, size = points.shape
    points, gradients = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
    with np.errstate(all="ignore"):
        scales = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
    if not (np.isfinite(scales) & (scales > 0)).all():
        return root
    if len(root) < size:
        if size > MOST_DENSE or count < size:
            return scales[None]
        root = np.diag(scales)
    if count < size / 3:  # too few to say much
        return root
    # In the current coordinates, where shrinking towards a sphere keeps what was known.
    x, g = np.linalg.solve(root, points.T), (gradients @ root).T
    shrinkage = (1 + size) * np.eye(size)
    spread, stiffness = (v @ v.T + shrinkage * np.median(np.mean(v * v, axis=1)) for v in (x, g))
    try:
        lower = np.linalg.cholesky(stiffness)
        variances, axes = np.linalg.eigh(lower.T @ spread @ lower)
    except np.linalg.LinAlgError:
        return root
    return root @ np.linalg.solve(lower.T, axes * variances.clip(1e-300) ** 0.25)
