"""Hold an `estimate` against statsmodels, on a design matrix that formulaic builds.

Only figures that don't depend on how terms are coded are compared: the maximum of the
log-likelihood, and the fitted means with their standard errors.
"""

import warnings

import formulaic
import numpy as np
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel
from sweep_cases import Case

LOG_LIKELIHOOD_TOLERANCE = 0.01  # a seventh of a standard error in one coefficient
FITTED_TOLERANCE = 0.01  # in standard errors


def disagreements(case: Case, estimate) -> list[str] | None:
    """How `estimate` differs from statsmodels' fit, or None if statsmodels finds no maximum."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            peer = _fit(case)
        except (ValueError, np.linalg.LinAlgError):
            return None
        if not (np.isfinite(peer.llf) and _has_converged(peer)):
            return None
        found = []
        if not np.isclose(estimate.log_likelihood, peer.llf, 1e-8, LOG_LIKELIHOOD_TOLERANCE):
            found.append(f"log-likelihood {estimate.log_likelihood:.4f} against {peer.llf:.4f}")
        if case.family in ("ordinal", "negative_binomial"):
            return found
        # Without the rows' offset it would predict for an exposure of 1.
        offset = {"offset": peer.model.offset} if "exposure" in case.options else {}
        theirs = peer.get_prediction(peer.model.exog, **offset)
    ours = estimate.predict()
    trials = case.data.dropna()[case.options["trials"]] if case.family == "binomial" else 1
    mean, se = (np.asarray(trials * x) for x in (theirs.predicted_mean, theirs.se_mean))
    rounding = 1e-8 * np.abs(mean).max()
    for column, expected in (("estimate", mean), ("se", se)):
        gaps = np.abs(ours[column].to_numpy() - expected) / (se + rounding / FITTED_TOLERANCE)
        if not gaps.max() <= FITTED_TOLERANCE:
            found.append(f"a fitted mean's {column} is off by {gaps.max():.3g} standard errors")
    return found


def _fit(case: Case):
    rows = case.data.dropna()
    y, X = rows[case.columns[0]], _basis(case)
    probit = case.options.get("link") == "probit"
    if case.family == "ordinal":
        model = OrderedModel(y.to_numpy(float), X, distr="probit" if probit else "logit")
        return model.fit(method="bfgs", gtol=1e-7, maxiter=500, disp=False)
    y = (y == max(y) if case.family == "bernoulli" else y).to_numpy(float)
    if case.family == "gaussian":
        return sm.OLS(y, X).fit()
    exposure = case.options.get("exposure")
    offset = np.log(rows[exposure].to_numpy()) if exposure else None
    if case.family == "negative_binomial":
        model = sm.NegativeBinomial(y, X, offset=offset)
        return model.fit(gtol=1e-7, maxiter=500, disp=False)
    if case.family == "poisson":
        return sm.GLM(y, X, sm.families.Poisson(), offset=offset).fit()
    if case.family == "binomial":
        y = np.column_stack([y, rows[case.options["trials"]] - y])
    link = sm.families.links.Probit() if probit else sm.families.links.Logit()
    return sm.GLM(y, X, sm.families.Binomial(link)).fit()


def _has_converged(peer) -> bool:
    if hasattr(peer, "mle_retvals"):
        return peer.mle_retvals["converged"]
    return getattr(peer, "converged", True)


def _basis(case: Case) -> np.ndarray:
    """Orthogonal columns that span the design's, which spares statsmodels' optimisers."""
    names = [f"v{place}" for place in range(len(case.columns))]
    rows = case.data.dropna().set_axis(names, axis=1).infer_objects()
    rows = rows.astype(
        {name: float if rows[name].dtype.kind in "iuf" else object for name in names}
    )
    terms = " + ".join(case.terms).format(*names).replace("^", "**")
    X = np.asarray(formulaic.model_matrix(terms, rows), float)
    X = X[:, X.any(axis=0)]
    if case.family == "ordinal":  # the cutpoints take the intercept's place
        X = (X - X.mean(axis=0))[:, np.ptp(X, axis=0) > 0]
    left, sizes, _ = np.linalg.svd(X / np.linalg.norm(X, axis=0), full_matrices=False)
    return left[:, sizes > 1e-12] * np.sqrt(len(X))
