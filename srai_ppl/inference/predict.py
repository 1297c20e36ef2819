"""`predict`: draws of the response, for the fitted rows or for new ones."""

from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.data.values import Table, one_of
from srai_ppl.densities.base import Values
from srai_ppl.errors import ModelError
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.predictors import predictor_for
from srai_ppl.frontends.regression.columns import GROUP
from srai_ppl.frontends.regression.predictor import (
    GROUP_EFFECTS,
    GroupEffects,
    RegressionPredictor,
)
from srai_ppl.inference.engines import Model, require_pymc_model
from srai_ppl.inference.recognition import without_bambi
from srai_ppl.results.checks import posterior_of, with_sample_dims
from srai_ppl.results.draws import MARGINAL, beside_posterior
from srai_ppl.results.tree import dataset

_STREAM = 0x70726564  # so that a fit and its prediction may share a seed, and not their noise
# In `constant_data`, these would be read as the model's own arrays.
_TAKEN = ("obs", "term", "X", "offset", "trials", "exposure", "sigma", "upper", "lower", "censored")
_TAKEN_ENDINGS = ("_index", "_design", "_weights", "_term", "_X", "_offset")
_FROM_AN_ESTIMATE = (
    " To predict from an estimate, use sp.estimate(model).predict(data); a saved estimate can't "
    "predict."
)


def predict(
    fit: xr.DataTree,
    data: Table | None = None,
    *,
    group_effects: GroupEffects = "fitted",
    model: "Model | None" = None,
    seed: Seed = None,
) -> xr.DataTree:
    """A copy of the fit with draws from p(ỹ | y) = ∫ p(ỹ | θ) p(θ | y) dθ, one for each θ.

    Args:
        fit: What `fit` or `load` returned, or some of its chains and draws.
        data: New rows. For a `Regression`, a table with the predictors and any trials, exposure or
            precision weights; for the other templates, a dict of their own keywords, such as
            `groups` and `trials`; for a `pm.Model`, a dict of new values for its `pm.Data`.
        group_effects: For a `Regression`. `"fitted"` uses each group's own effects. `"zero"`
            predicts for a typical group, whose effects are zero. `"new"` draws a new group in
            place of each label, or one for all rows if they have none. Only `"fitted"` needs the
            group's column.
        model: The `pm.Model` that was fitted. A template's fit carries its own declaration.
        seed: The same seed gives the same draws.

    Returns:
        A copy of the fit with further groups.

    Without `data`, the group `posterior_predictive` holds `y` for the fitted rows, and for a
    regression the group `fitted` holds its expectation `y_mean`. With it, `predictions` holds
    both, and for an ordinal response each level's `y_probability`. A group that the fit has not
    seen gets an effect from the population.

    The fitted rows are predicted as the fit's `log_likelihood` scores them: without a row's own
    effect if it is `"marginal"`, and once for each observation under frequency weights.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(7, "binomial", trials=20), seed=1)
        >>> sp.predict(fit, {"trials": [10, 50]}, seed=1)["predictions"]["y"].shape
        (4, 1000, 2)
    """
    posterior = posterior_of(fit, "predict", _FROM_AN_ESTIMATE)
    one_of(group_effects, GROUP_EFFECTS, "group_effects")
    result, root = fit.copy(), seed_sequence(seed)
    if (whole := with_sample_dims(posterior)) is not posterior:
        result["posterior"] = whole
    if data is None:
        _repeat_rows(result)
    if isinstance(model, Template):
        result.attrs = {"model": model.declaration(), **fit.attrs}
    rng = np.random.default_rng(
        np.random.SeedSequence(root.entropy, spawn_key=(*root.spawn_key, _STREAM))
    )
    with single_threaded_blas():
        predictor = _predictor(result, model)
        if isinstance(predictor, RegressionPredictor):
            values, dims, coords, constants = predictor.predict(rng, data, group_effects)
        elif group_effects == "fitted":
            values, dims, coords, constants = predictor.predict(rng, data)
        else:
            raise ModelError(
                f"group_effects={group_effects!r} is for a Regression. A hierarchy predicts a new "
                "unit for a label that it has not seen."
            )
    if isinstance(predictor, RegressionPredictor) and data is None:
        # ArviZ's checks plot every variable of `posterior_predictive`, so this has its own group.
        # Its R² looks for the noise's scale beside it.
        scalars = {name: draws for name, draws in predictor.draws.items() if draws.ndim == 1}
        fitted = {"y_mean": values.pop("y_mean"), **scalars}
        result["fitted"] = beside_posterior(result, fitted, dims, coords)
    group = "posterior_predictive" if data is None else "predictions"
    result[group] = beside_posterior(result, values, dims, coords)
    if data is not None:
        result["predictions_constant_data"] = dataset(constants, dims, coords, sampled=False)
    if isinstance(predictor, RegressionPredictor):
        _add_columns(result, "constant_data", predictor.numeric_predictors(None))
        if data is not None:
            columns = {
                name: v[coords["obs"]] for name, v in predictor.numeric_predictors(data).items()
            }
            _add_columns(result, "predictions_constant_data", columns)
    return result


def _add_columns(fit: xr.DataTree, group: str, columns: Values) -> None:
    """Put predictors at the head of a group, where `arviz.plot_lm` looks for its x."""
    if group not in fit.children:
        return
    known = fit[group].to_dataset()
    taken = {*_TAKEN, *known.variables}
    added = {
        name: xr.Variable("obs", values)
        for name, values in columns.items()
        if name not in taken and not name.endswith(_TAKEN_ENDINGS) and "/" not in name
    }
    if added:
        fit[group] = known.assign(added)[[*added, *known.data_vars]]


def _repeat_rows(fit: xr.DataTree) -> None:
    """Give frequency-weighted data a row for each observation, if the log-likelihood has one."""
    if not {"log_likelihood", "constant_data"} <= set(fit.children) or "model" not in fit.attrs:
        return
    if MARGINAL in fit["log_likelihood"].attrs and "frequency_weights" in fit["constant_data"]:
        frequencies = fit["constant_data"]["frequency_weights"].values.astype(int)
        rows = np.repeat(np.arange(len(frequencies)), frequencies)
        for group in {"observed_data", "constant_data", GROUP} & set(fit.children):
            fit[group] = fit[group].to_dataset().isel(obs=rows).assign_coords(obs=range(len(rows)))
        fit["constant_data/frequency_weights"] = xr.Variable("obs", np.ones(len(rows)))


def _predictor(fit: xr.DataTree, model: Any) -> Any:
    if model is None or isinstance(model, Template):
        return predictor_for(fit)
    model = without_bambi(model)
    require_pymc_model(model)
    from srai_ppl.inference.pymc_predictor import PyMCPredictor

    return PyMCPredictor(model, fit)
