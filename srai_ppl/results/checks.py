"""What the verbs that take a fit require of it."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from srai_ppl.errors import DataError, ModelError
from srai_ppl.results.draws import SAMPLE_DIMS

APPROXIMATIONS = ("laplace", "vi", "advi")  # methods whose draws are not the posterior's own


def posterior_of(fit: object, verb: str, remedy: str = "") -> xr.Dataset:
    """The fit's posterior, or an error that says what `verb` was given instead."""
    found = type(fit).__name__
    if isinstance(fit, xr.DataTree):
        if "posterior" in fit.children:
            return fit["posterior"].to_dataset()
        found = f"a result whose groups are {list(fit.children)}"
    raise ModelError(
        f"{verb} needs a fit with a posterior, from sp.fit or sp.load, not {found}.{remedy}"
    )


def require_posterior(fit: object, verb: str) -> None:
    """It must also have both of its leading dimensions."""
    if not all(map(posterior_of(fit, verb).sizes.get, SAMPLE_DIMS)):
        raise ModelError(f"{verb} needs chains and draws. To select one, use a list: chain=[0].")


def with_sample_dims(posterior: xr.Dataset) -> xr.Dataset:
    """With any leading dimension back that the choice of one chain or draw has dropped."""
    if lone := [dim for dim in SAMPLE_DIMS if dim not in posterior.dims]:
        posterior = posterior.expand_dims(lone).transpose(*SAMPLE_DIMS, ...)
    if not all(posterior.sizes[dim] for dim in SAMPLE_DIMS):
        raise ModelError("The fit's posterior has no draws.")
    return posterior


def require_same_data(fit: xr.DataTree, observed: Mapping[str, np.ndarray]) -> None:
    seen = fit["observed_data"] if "observed_data" in fit.children else {}
    for name, values in observed.items():
        if name in seen and not np.array_equal(seen[name], values):
            raise DataError(f"The fit is not of this model: its {name} holds other data.")
