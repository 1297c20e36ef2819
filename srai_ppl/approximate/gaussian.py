"""The `approximation` group of a fit."""

from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.results.tree import dataset


def approximation_group(
    labels: list[str], mean: np.ndarray, covariance: np.ndarray, **more: Any
) -> xr.Dataset:
    """Mean and covariance by unconstrained parameter. A diagonal alone is named `variance`."""
    dims = {"mean": ["parameter"], "covariance": ["parameter", "parameter_2"]}
    dims |= {"variance": ["parameter"], "elbo_history": ["iteration"]}
    arrays = {
        "mean": mean,
        "covariance" if covariance.ndim == 2 else "variance": covariance,
        **more,
    }
    return dataset(arrays, dims, {"parameter": labels, "parameter_2": labels}, sampled=False)
