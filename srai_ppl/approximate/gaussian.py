"""What the Gaussian approximations share: their group in a fit, and their doubt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.numerics.newton import Maximum
from srai_ppl.results.tree import dataset

MOST_LEFT_OUT = 0.01  # the mass of the other modes, over that of the heaviest
MOST_DENSE_PARAMETERS = 1000  # beyond it, independent factors are held as variances alone


def modes_left_out(modes: Sequence[Maximum]) -> list[str]:
    """The reason, if any, to doubt one Gaussian on the first of these modes."""
    others = sum(np.exp(other.log_mass - modes[0].log_mass) for other in modes[1:])
    doubt = "the posterior has another mode, which one Gaussian leaves out"
    return [doubt] if others > MOST_LEFT_OUT else []


def approximation_group(
    labels: list[str], mean: np.ndarray, covariance: np.ndarray, **more: Any
) -> xr.Dataset:
    """Mean and covariance by unconstrained parameter. A long diagonal is named `variance`."""
    if covariance.ndim == 1 and len(mean) <= MOST_DENSE_PARAMETERS:
        covariance = np.diag(covariance)
    dims = {"mean": ["parameter"], "covariance": ["parameter", "parameter_2"]}
    dims |= {"variance": ["parameter"], "elbo_history": ["iteration"]}
    arrays = {
        "mean": mean,
        "covariance" if covariance.ndim == 2 else "variance": covariance,
        **more,
    }
    return dataset(arrays, dims, {"parameter": labels, "parameter_2": labels}, sampled=False)
