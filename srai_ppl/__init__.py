"""Declare a model once, fit it every way, and learn which answers to trust."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that a fit never waits for PyMC or for plotting.
_EXPORTS = {
    "errors": ["ConvergenceWarning", "DataError", "ModelError", "ModelWarning"],
    "model.priors.prior": ["Prior"],
    "model.priors.elicit": ["elicit"],
    "frontends.conjugate": ["Conjugate"],
    "frontends.hierarchical": ["Hierarchical"],
    "frontends.empirical_bayes": ["EmpiricalBayes"],
    "frontends.regression": ["Regression"],
    "samplers.own": ["Gibbs", "Metropolis"],
    "approximate.importance": ["Importance"],
    "approximate.rejection": ["Rejection"],
    "approximate.inverse_cdf": ["inverse_cdf"],
    "inference.fit": ["fit"],
    "model_evidence.verb": ["evidence"],
    "model_evidence.factors": ["bayes_factor"],
    "model_evidence.probabilities": ["model_probabilities"],
    "model_evidence.testing": ["bayes_test"],
    "inference.explain": ["explain"],
    "inference.predict": ["predict"],
    "inference.simulate": ["simulate"],
    "results.summary": ["summary"],
    "results.files": ["load", "save"],
    "comparison.compare": ["compare"],
    "comparison.checking.verb": ["check"],
    "comparison.calibration": ["calibrate"],
    "comparison.widths": ["proposal_widths"],
    "frequentist.bootstrap.verb": ["bootstrap"],
    "frequentist.bootstrap.null": ["bootstrap_test"],
    "frequentist.estimate.verb": ["estimate"],
    "frequentist.estimate.ratio": ["lr_test"],
    "frequentist.estimate.wald": ["wald_test"],
    "frequentist.hypothesis.means": ["t_test", "z_test"],
    "frequentist.hypothesis.counts": ["binomial_test", "poisson_test"],
    "frequentist.hypothesis.proportions": ["proportion_test"],
    "frequentist.hypothesis.chi_squared": ["chi_squared_test"],
    "frequentist.hypothesis.kolmogorov": ["ks_test"],
    "frequentist.multiplicity": ["adjust_pvalues", "fwer"],
    "frequentist.power": ["power"],
    "decisions.bayes_table": ["bayes_table"],
    "decisions.decision": ["Decision"],
    "decisions.decide": ["decide"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'srai_ppl' has no attribute {name!r}")
    return getattr(import_module(f"srai_ppl.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
