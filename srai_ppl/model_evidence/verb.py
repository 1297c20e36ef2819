"""`evidence`: the probability of the data under a model."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.approximate.importance import Importance
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_whole, one_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.general import Recognised
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.frontends.base import Template
from srai_ppl.inference.engines import Model, density_of
from srai_ppl.inference.recognition import recognise, without_bambi
from srai_ppl.model_evidence.comparable import require_full_model, require_own_fit
from srai_ppl.model_evidence.estimators import (
    METHODS,
    Effort,
    candidates,
    estimate,
    warn_if_unreliable,
)
from srai_ppl.model_evidence.results import Evidence, EvidenceTable

FEWEST_DRAWS = 100


def evidence(
    model: Model,
    method: str | Importance | list[str] | tuple[str, ...] = "auto",
    *,
    draws: int | None = None,
    fit: xr.DataTree | None = None,
    seed: Seed = None,
) -> Evidence | EvidenceTable:
    """The marginal likelihood p(y) = ∫ p(y | θ) p(θ) dθ, with every constant, and its error.

    Args:
        model: A template or a `pm.Model`, with proper priors.
        method: `exact`, `quadrature`, `laplace`, `prior` (the mean likelihood of prior draws),
            `importance` or `Importance(proposal)`, or `bridge`. With discrete variables, `sum`
            (over their values), `chib` or `prior`. `auto` takes the most accurate.
            `"all"` or a list of names gives a table that sets them side by side.
        draws: For the Monte Carlo methods. By default importance sampling goes on until its error
            is 0.002, or for a few seconds.
        fit: Posterior draws of this model for `bridge` or `chib`, which otherwise make their own.
        seed: The same seed gives the same answer.

    Returns:
        A result with `.log_value`, `.se`, `.method` and `.reliable`. An estimate whose error can't
        be trusted issues a `ConvergenceWarning`, and its `se` is infinite.

    Examples:
        >>> import srai_ppl as sp
        >>> coin = sp.Conjugate(7, "binomial", trials=10, prior=sp.Prior("Beta", alpha=1, beta=1))
        >>> print(f"{sp.evidence(coin).log_value:.4f}")  # log(1/11)
        -2.3979
    """
    model, effort = without_bambi(model), effort_of(draws, seed)
    # Draws and proposals are of the model's own variables, which its template doesn't have.
    is_own = fit is not None or isinstance(method, Importance)
    density = density_of(model) if is_own else density_to_integrate(model, method)
    require_full_model(model)
    if density.improper:
        raise ModelError(
            f"The prior of {', '.join(density.improper)} is improper, so its constant is arbitrary "
            "and the model has no evidence. State a proper prior. In bayes_factor and bayes_test, "
            "an improper prior that both sides share cancels."
        )
    if fit is not None:
        require_own_fit(density, fit)
        effort = replace(effort, fit=fit)
    if isinstance(method, Importance):
        effort = replace(effort, proposal=method.proposal)
        method = "importance"
    if isinstance(method, list | tuple) or method == "all":
        methods = candidates(density) if method == "all" else method
        return _side_by_side(model, density, methods, effort)
    result = integral_of(model, density, one_of(method, [*METHODS, "all"], "method"), effort)
    warn_if_unreliable(result)
    return result


def density_to_integrate(model: Model, method: object) -> Density:
    """A `pm.Model` as its template where it has one. Laplace's answer is for it as written."""
    reading = recognise(model)[0] if method != "laplace" else None
    return reading if reading and not reading.may_fail else density_of(model)


def effort_of(draws: int | None, seed: Seed) -> Effort:
    if draws is not None:
        draws = as_whole(draws, "draws", FEWEST_DRAWS)
        check_limit("draws", draws)
    return Effort(np.random.default_rng(seed_sequence(seed)), draws)


def integral_of(model: Model, density: Density, method: str, effort: Effort) -> Evidence:
    """The evidence, up to the constants of any improper priors."""
    with single_threaded_blas():
        if isinstance(density, Recognised):
            return estimate(density.template_density, method, effort)
        return normalised(model, density, estimate(density, method, effort), effort)


def normalised(model: Model, density: Density, result: Evidence, effort: Effort) -> Evidence:
    """Divide an integral by the mass that the model's restrictions leave of its prior."""
    # A template's prior is normalised, and draws from a prior obey its restrictions anyway.
    if isinstance(model, Template) or result.method == "prior" or effort.proposal == "prior":
        return result
    from srai_ppl.model_evidence.prior_mass import prior_mass

    mass = prior_mass(density, effort.rng)  # type: ignore[arg-type]
    return replace(result.over(mass.log_value, mass.se), notes=result.notes + mass.notes)


def _side_by_side(model: Model, density: Density, methods: Any, effort: Effort) -> EvidenceTable:
    results, refusals = {}, {}
    for method in [one_of(method, METHODS, "method") for method in methods]:
        try:
            results[method] = integral_of(model, density, method, effort)
        except NotApplicable as error:
            refusals[method] = str(error.__cause__).rstrip(".")
    if not results:
        raise ModelError(f"None of the methods {list(methods)} applies. Try method='auto'.")
    return EvidenceTable(results, refusals)
