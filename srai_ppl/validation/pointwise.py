"""`log_likelihood`: each observation's log-likelihood under each draw, added to a finished fit."""

import numpy as np
import xarray as xr

from srai_ppl.data.limits import check_limit
from srai_ppl.densities.base import Values
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.inference.engines import Model
from srai_ppl.results.checks import require_posterior
from srai_ppl.results.draws import MARGINAL, beside_posterior
from srai_ppl.validation.of_pymc import PyMCScorer
from srai_ppl.validation.reading import scorer_of


def log_likelihood(fit: xr.DataTree, model: "Model | None" = None) -> xr.DataTree:
    """A copy of the fit with the group `log_likelihood`, which ArviZ's `loo` and others read.

    It holds a number for each draw and observation, so it can be large. `cross_validate` and
    `report` don't need it. A row with a frequency weight of 3 is there three times.

    Args:
        fit: What `fit` or `load` returned, or some of its chains and draws.
        model: The `pm.Model` that was fitted. A template's fit carries its own declaration.

    Returns:
        The fit as `fit(model, log_likelihood=True)` would have returned it.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate([7, 9, 4], "binomial", trials=20), seed=1)
        >>> sp.log_likelihood(fit)["log_likelihood"]["y"].shape
        (4, 1000, 3)
    """
    require_posterior(fit, "log_likelihood")
    scorer = scorer_of(fit, model)
    repeats, draws = scorer.response.weights.astype(int), scorer.count
    check_limit("stored_values", draws * int(repeats.sum()))
    rows = np.repeat(np.arange(len(repeats)), repeats)

    def terms(part: slice) -> Values:
        values = {name: value[part] for name, value in scorer.draws.items()}
        if isinstance(scorer, PyMCScorer):
            return scorer.density.log_likelihood(values)
        return {"y": scorer.log_likelihood(values, rows)}

    with single_threaded_blas():
        found = in_chunks(terms, draws, len(rows))
    if isinstance(scorer, PyMCScorer):
        dims, coords = scorer.density.layout.dims, scorer.density.layout.coords
    else:
        y = fit["observed_data"]["y"]
        dims = {"y": y.dims}
        coords = {y.dims[0]: y[y.dims[0]].values} if len(rows) == len(y) else {}
    # A joint log density has fewer axes than its variable: it keeps the leading ones.
    dims = {name: dims.get(name, ())[: value.ndim - 1] for name, value in found.items()}
    result = fit.copy()
    result["log_likelihood"] = beside_posterior(fit, found, dims, coords)
    result["log_likelihood"].attrs[MARGINAL] = 0
    return result
