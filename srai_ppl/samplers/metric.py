"""The linear change of coordinates that makes a posterior look like a standard normal.

For a normal target both cov(x) and the inverse of cov(∇ log p) equal the covariance, and their
geometric mean is exact from very few draws (Seyboldt, Carlson and Carpenter's Fisher HMC).
"""

from typing import NamedTuple

import numpy as np

from srai_ppl.numerics.jit import compiled

MOST_DENSE = 200  # beyond this, a window of warm-up can't estimate a full matrix


class Metric(NamedTuple):
    """A whitened step q moves the point by scales × q + q[:k] @ leading.

    Each of the first k axes may move all the others: none in a diagonal metric, all in a dense one.
    """

    scales: np.ndarray
    leading: np.ndarray  # (k, size)

    @classmethod
    def diagonal(cls, scales: np.ndarray) -> "Metric":
        return cls(scales, np.zeros((0, len(scales))))

    @classmethod
    def dense(cls, root: np.ndarray) -> "Metric":
        return cls(np.zeros(len(root)), np.ascontiguousarray(root.T))

    def root(self) -> np.ndarray:
        root = np.diag(self.scales)
        root[:, : len(self.leading)] += self.leading.T
        return root


@compiled
def velocity(metric: Metric, momentum: np.ndarray) -> np.ndarray:
    scales, leading = metric
    out = np.dot(momentum[: len(leading)], leading) if len(leading) else np.zeros(len(scales))
    for i in range(len(out)):
        out[i] += scales[i] * momentum[i]
    return out


@compiled
def force(metric: Metric, gradient: np.ndarray) -> np.ndarray:
    scales, leading = metric
    out = np.zeros(len(scales))
    if len(leading):
        np.dot(leading, gradient, out[: len(leading)])
    for i in range(len(out)):
        out[i] += scales[i] * gradient[i]
    return out


def learn_metric(metric: Metric, points: np.ndarray, gradients: np.ndarray, shared: int) -> Metric:
    """As rich a metric as a window of warm-up can support. See `Density.shared_axes`."""
    count, size = points.shape
    points, gradients = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
    scales = _scales(points, gradients)
    if not (np.isfinite(scales) & (scales > 0)).all():
        return metric
    try:
        if len(metric.leading) < size:
            is_supported = 0 < shared < count / 10
            metric = _arrow(points, gradients, shared) if is_supported else Metric.diagonal(scales)
            if size > MOST_DENSE or count < size:
                return metric
        if count < size / 3:  # too few to say much
            return metric
        return Metric.dense(_refined(metric.root(), points, gradients))
    except np.linalg.LinAlgError:
        return metric


def _scales(points: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.sqrt(points.std(axis=0) / gradients.std(axis=0))


def _refined(root: np.ndarray, points: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """In the coordinates of `root`, where shrinking towards a sphere keeps what was known."""
    x, g = np.linalg.solve(root, points.T), (gradients @ root).T
    shrinkage = (1 + len(root)) * np.eye(len(root))
    spread, stiffness = (v @ v.T + shrinkage * np.median(np.mean(v * v, axis=1)) for v in (x, g))
    lower = np.linalg.cholesky(stiffness)
    variances, axes = np.linalg.eigh(lower.T @ spread @ lower)
    return root @ np.linalg.solve(lower.T, axes * variances.clip(1e-300) ** 0.25)


def _arrow(points: np.ndarray, gradients: np.ndarray, shared: int) -> Metric:
    """Dense among the shared axes. Each other axis follows them, and has a scale of its own."""
    top, own, own_gradients = points[:, :shared], points[:, shared:], gradients[:, shared:]
    basis, triangle = np.linalg.qr(top)

    def unexplained(values: np.ndarray) -> np.ndarray:
        return values - basis @ (basis.T @ values)

    scales = _scales(unexplained(own), unexplained(own_gradients))
    # Under a normal target this is exactly each axis's conditional mean, with no sampling noise.
    means = own / scales + own_gradients * scales
    slopes, noise = basis.T @ means, np.sum(unexplained(means) ** 2) / (len(top) - shared)
    slopes *= np.maximum(1 - noise / np.sum(slopes**2, axis=1, keepdims=True), 0)  # James-Stein
    follows = np.linalg.solve(triangle, slopes * scales)
    carried = gradients[:, :shared] + own_gradients @ follows.T
    root = _refined(np.diag(_scales(top, carried)), top, carried)
    return Metric(
        np.append(np.zeros(shared), scales), root.T @ np.hstack([np.eye(shared), follows])
    )
