"""Where to start climbing a likelihood that has several peaks, or a bound on η."""

from typing import NamedTuple

import numpy as np

from srai_ppl.errors import ModelError
from srai_ppl.numerics.newton import maximise

RIDGE = 1e-10  # of the total weight. It holds whatever the trusted rows leave undetermined


class Start(NamedTuple):
    """One account of the data: weighted least squares on the rows that it trusts."""

    trust: np.ndarray  # multiplies each row's working precision
    free: np.ndarray  # the extras, on their links' scales
    has_ties: bool = False  # which could draw a climb into a spike
    shift: np.ndarray | float = 0.0  # of the working response


def orthonormal_columns(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rows that span X's columns, and are orthonormal under these weights: (rank, rows)."""
    scaled = X * np.sqrt(weights)[:, None]
    lengths = np.linalg.norm(scaled, axis=0)
    lengths[lengths == 0] = 1
    _, sizes, axes = np.linalg.svd(np.linalg.qr(scaled / lengths, mode="r"), full_matrices=False)
    kept = sizes > 1e-11
    return (axes[kept] / sizes[kept, None] / lengths) @ X.T


def weighted_fits(columns: np.ndarray, response: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The least-squares coefficients of some well-scaled columns, for each row of weights."""
    weighted, width = weights[:, None] * columns, len(columns)
    products = (weighted.reshape(-1, columns.shape[1]) @ columns.T).reshape(
        len(weights), width, width
    )
    ridge = RIDGE / max(width, 1) * np.einsum("kii->k", products) + 1e-300
    products += ridge[:, None, None] * np.eye(width)
    return np.linalg.solve(products, ((weights * response) @ columns.T)[..., None])[..., 0]


def positive_start(columns: np.ndarray, offset: np.ndarray, typical: float) -> np.ndarray:
    """Coefficients that keep η = offset + γ @ columns positive, and near a typical value.

    They maximise Σ log r − r for r = η/typical, with the logarithm continued by a parabola below a
    small r (Owen 2001, section 3.14), so that the climb can begin anywhere.
    """
    if (offset > 0).all():
        return np.zeros(len(columns))
    scaled, least = columns / typical, 1e-3 / len(offset)

    def derivatives(gamma: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        r = offset / typical + gamma @ scaled
        held = np.maximum(r, least)
        short = r / held - 1
        value = np.log(held) + short - short**2 / 2 - r
        return value.sum(), scaled @ ((1 - short) / held - 1), -(scaled / held**2) @ scaled.T

    gamma = maximise(derivatives, np.zeros(len(columns)), tolerance=0.1).point
    if not (offset + gamma @ columns > 0).all():
        raise ModelError(
            "This link needs a positive linear predictor, and no coefficients give one in every "
            "row. Add an intercept, or use the log link."
        )
    return gamma
