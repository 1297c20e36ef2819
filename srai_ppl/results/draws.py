"""A fit's posterior as plain arrays, and arrays as a group that lines up with it."""

from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.results.tree import Arrays, Dims, dataset

SAMPLE_DIMS = ("chain", "draw")
RESTATES = "restates"  # a variable's attribute: the variable that it puts another way, for PyMC
MARGINAL = "marginal"  # a log-likelihood's attribute: 1 if rows' own effects are integrated out


def flat_draws(fit: Any) -> dict[str, np.ndarray]:
    """Each posterior variable shaped (chain × draw, ...)."""
    posterior = fit["posterior"].to_dataset().transpose(*SAMPLE_DIMS, ...)
    return {str(name): v.values.reshape(-1, *v.shape[2:]) for name, v in posterior.items()}


def beside_posterior(fit: Any, values: Arrays, dims: Dims, coords: Arrays) -> xr.Dataset:
    """The inverse of `flat_draws`: a group with the posterior's chains and draws."""
    sample = {dim: fit["posterior"][dim].values for dim in SAMPLE_DIMS}
    shape = [len(labels) for labels in sample.values()]
    arrays = {name: value.reshape(*shape, *value.shape[1:]) for name, value in values.items()}
    return dataset(arrays, dims, {**coords, **sample})


def has_marginal_likelihood(fit: xr.DataTree) -> bool:
    """Whether the fit's pointwise log-likelihood integrates out each row's own effects."""
    return "log_likelihood" in fit.children and bool(fit["log_likelihood"].attrs.get(MARGINAL))
