"""The likelihood-ratio test of a model against one that is nested in it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import binom, chdtrc, fdtrc, ndtri, stdtrit

from srai_ppl.data.terms import find_columns
from srai_ppl.data.values import as_probability
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.conjugate import unit_fit
from srai_ppl.frequentist.estimate.likelihood import solve
from srai_ppl.frequentist.estimate.mixed.nesting import Added, comparable_fits, total_added
from srai_ppl.frequentist.estimate.mixed.result import MixedEstimate
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.regression import RegressionEstimate
from srai_ppl.frequentist.estimate.result import SAMPLING_DRAWS
from srai_ppl.frequentist.estimate.solution import REMEDY, row_lengths
from srai_ppl.frequentist.estimate.verb import require_estimable
from srai_ppl.frequentist.hypothesis.result import HypothesisTest, Interval
from srai_ppl.frequentist.hypothesis.tails import frozen
from srai_ppl.frontends.conjugate import Conjugate
from srai_ppl.frontends.regression import Regression
from srai_ppl.frontends.regression.formulas import FIRST
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import Family
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import require_full_rank
from srai_ppl.numerics.newton import maximise
from srai_ppl.numerics.qr import triangular_factor

# A column lies in another design's span when less than this share of it is left over.
NESTED = 1e-7
NOT_NESTED = "model0 must be a special case of model1, with fewer parameters"
SEPARATED = "model1 has no finite estimate (separation), so LR takes its likelihood's upper limit."

_test = partial(HypothesisTest, "Likelihood-ratio test", statistic_name="LR", tail="greater")


def lr_test(
    model1: Regression | Conjugate | RegressionEstimate,
    model0: Regression | Conjugate | RegressionEstimate,
    *,
    prob: float = 0.95,
) -> HypothesisTest:
    """Test `model0` against `model1`, which contains it, by LR = 2 (ℓ₁ − ℓ₀).

    LR is held against χ², with a degree of freedom for each further parameter. For Gaussian
    regressions its exact distribution is used, so the p-value is the F test's. A family against its
    limit, such as negative binomial against Poisson, takes an equal mixture of two χ². So does a
    variance of group effects. Mixed models whose fixed terms differ are refitted by maximum
    likelihood, since their restricted likelihoods can't be compared.

    Args:
        model1: The larger model: a template, or a result of `estimate` on a regression.
        model0: The smaller model, of the same data.
        prob: The interval's level, and one minus the test's.

    Returns:
        The test. If the models differ by one term that has a finite estimate, its `.interval` is
        that term's profile-likelihood interval.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"x": [0, 0, 0, 1, 1, 1], "y": [1, 2, 0, 7, 5, 9]}
        >>> larger, smaller = (sp.Regression(f, data, "poisson") for f in ("y ~ x", "y ~ 1"))
        >>> round(sp.lr_test(larger, smaller).statistic, 2)
        15.19
    """
    prob = as_probability(prob, "prob")
    template1, template0 = _template(model1), _template(model0)
    if isinstance(template1, Conjugate) != isinstance(template0, Conjugate):
        raise ModelError("lr_test needs two Regressions or two Conjugates.")
    if isinstance(template1, Conjugate):
        return _of_units(template1.units, template0.units, prob)
    larger, smaller = Problem.of(template1), Problem.of(template0)
    edge = _edge_between(larger.family, smaller.family)
    boundary = bool(edge)
    pairs = [(larger, smaller)]
    if len(template1.designs | template0.designs) > 1:
        pairs = list(_by_parameter(template1, template0))
    for pair in pairs:
        _require_nested(*pair, boundary)
    if larger.factors or smaller.factors:
        fitted = [m.solution if isinstance(m, MixedEstimate) else None for m in (model1, model0)]
        return _of_mixed(larger, smaller, total_added(pairs), fitted, boundary, prob)
    (fit1, highest1), (_, highest0) = _supremum(larger), _supremum(smaller)
    df = _size(larger) - _size(smaller)
    if df < 1:
        raise ModelError(f"{NOT_NESTED}, but it has as many.")
    statistic = max(0.0, 2 * (highest1 - highest0))
    if boundary:
        note = f"{edge} is a boundary, so LR is half χ² with {df - 1} df and half with {df}."
        return _by_chi_squared(statistic, df, prob, coins=1, notes=(note,))
    detail = {"notes": (SEPARATED,)} if fit1 is None else _one_term(fit1, smaller, prob)
    if not larger.family.is_linear_gaussian:
        return _by_chi_squared(statistic, df, prob, **detail)
    n, left = larger.count, larger.count - len(larger.terms)
    if left == 0:
        raise ModelError("model1 has a coefficient for each row, which leaves no σ to test with.")
    f = np.expm1(statistic / n) * left / df
    note = (
        f"The p-value is exact: F = {f:.4g} with {df} and {left:g} degrees of freedom. "
        f"The χ² approximation gives {chdtrc(df, statistic):.3g}."
    )
    null = partial(_gaussian_null, n, df, left)
    return _test(statistic, float(fdtrc(df, left, f)), null, df, prob=prob, notes=(note,), **detail)


def _of_mixed(
    larger: Problem, smaller: Problem, added: Added, fitted: list[MixedSolution | None],
    edge: bool, prob: float,
) -> HypothesisTest:  # fmt: skip
    """A variance of zero is a boundary, where LR is a mixture of χ² (Stram and Lee 1994)."""
    df = _size(larger) - _size(smaller) + added.parameters
    if df < 1:
        raise ModelError(f"{NOT_NESTED}, but it has as many.")
    fit1, fit0 = comparable_fits(larger, smaller, fitted)
    statistic = 2 * (fit1.log_likelihood - fit0.log_likelihood)
    notes = []
    if fit1.method.reml:  # the same fixed terms may be coded in other units
        statistic += 2 * (_log_volume(larger.X) - _log_volume(smaller.X))
        notes.append("The likelihoods are restricted (REML), as the fixed terms are the same.")
    elif fit1.marginal.is_normal:
        notes.append("Both models are fitted by maximum likelihood, and not by REML.")
    statistic, boundaries = max(0.0, statistic), added.variances + edge
    if not boundaries:
        detail = _one_term(fit1, smaller, prob) if df == 1 else {}
        return _by_chi_squared(statistic, df, prob, notes=tuple(notes), **detail)
    coins = boundaries if added.are_separate else 1
    notes.append(
        f"The null lies on a boundary, so LR is a mixture of χ² with {df - coins} to {df} df."
        + (" With several variances, the p-value is an upper bound." if boundaries > 1 else "")
    )
    return _by_chi_squared(statistic, df, prob, coins, notes=tuple(notes))


def _size(problem: Problem) -> int:
    """How many coefficients and constant extra parameters it has."""
    return len(problem.terms) + len(problem.family.parameters)


def _log_volume(X: np.ndarray) -> float:
    return float(np.log(np.abs(triangular_factor([X]).diagonal())).sum())


def _edge_between(larger: Family, smaller: Family) -> str:
    """The limit at which the larger family becomes the smaller, such as "alpha = ∞", if any."""
    for each in larger.parameters:
        if larger.limits.get(each.name) == smaller.name and larger.link == smaller.link:
            return f"{each.name} = {'∞' if each.limit else 0}"
    return ""


def _supremum(problem: Problem) -> tuple[Any, float]:
    """The fit and its log-likelihood. Under separation there is no fit, but there is a limit."""
    try:
        fit: Any = solve(problem)
    except ModelError:
        require_full_rank(problem.X, problem.terms, REMEDY)
        likelihood = Likelihood(Cells.of(problem.family, problem.X, problem.rows))
        return None, float(maximise(likelihood.derivatives, likelihood.start).value)
    return fit, fit.log_likelihood


def _template(model: Any) -> Any:
    if not isinstance(model, RegressionEstimate):
        require_estimable(model)
        return model
    if model.log_likelihood is None or model.covariance not in ("model", "observed"):
        raise ModelError(
            "A likelihood ratio trusts the model's likelihood, which this estimate does not. "
            "Use its wald_test."
        )
    return model.model


def _by_parameter(larger: Regression, smaller: Regression) -> Iterator[tuple[Problem, Problem]]:
    """The two models' designs for each parameter. A constant one's is an intercept."""

    def alone(model: Regression, name: str) -> Problem:
        rows, own = model.rows, model.designs.get(name)
        X, terms = (own.X, own.terms) if own else (np.ones((len(rows.y), 1)), ["Intercept"])
        if name != FIRST:
            offset = np.zeros(len(X)) if own is None or own.offset is None else own.offset
            rows = rows._replace(offset=offset)
        problem = Problem(model.family, X, rows, terms, [], model.weights_kind, np.arange(len(X)))
        return replace(problem, factors=own.factors if own else ())

    for name in larger.designs | smaller.designs:
        yield alone(larger, name), alone(smaller, name)


def _require_nested(larger: Problem, smaller: Problem, boundary: bool) -> None:
    if "survey" in (larger.weights_kind, smaller.weights_kind):
        raise ModelError("Survey weights give no likelihood. Use estimate(model).wald_test(...).")
    if larger.family.loops is not smaller.family.loops and not boundary:
        raise ModelError(f"{NOT_NESTED}, but their families or links differ.")
    columns = ("y", "trials", "precision", "weights", "bounds")
    if not all(np.array_equal(getattr(larger.rows, c), getattr(smaller.rows, c)) for c in columns):
        raise ModelError(
            "The two models must have the same responses and weights, but they differ "
            f"({len(larger.X):,} and {len(smaller.X):,} rows). Drop missing rows from both first."
        )
    span = [np.ones(len(larger.X)), larger.X] if larger.cutpoints else [larger.X]
    factor = triangular_factor([*span, smaller.X, smaller.rows.offset - larger.rows.offset])
    width = len(span) - 1 + larger.X.shape[1]
    # An origin far from zero must not make a column look as if it lay in the span.
    centred = int("Intercept" in larger.terms[:1] or len(span) > 1)
    whole, left = (np.linalg.norm(factor[start:, width:], axis=0) for start in (centred, width))
    outside = left > NESTED * whole + 1e-12 * np.linalg.norm(factor[:, width:], axis=0)
    if outside.any():
        term = [*smaller.terms, "offset"][outside.argmax()]
        raise ModelError(f"{NOT_NESTED}, but its {term} is not in model1. The larger comes first.")


def _one_term(fit: Any, smaller: Problem, prob: float) -> dict[str, Any]:
    """The estimate and the profile interval of the one term that the smaller model lacks."""
    larger = fit.problem
    if len(larger.X) != len(smaller.X):  # a constant parameter has gained a formula
        return {}
    shared = [j for term in smaller.terms for j in find_columns(term, larger.terms)]
    added = sorted(set(range(len(larger.terms))) - set(shared))
    if (
        len(added) != 1
        or len(shared) != len(smaller.terms)
        or not (
            np.allclose(larger.X[:, shared], smaller.X, rtol=1e-14, atol=0)
            and np.array_equal(larger.rows.offset, smaller.rows.offset)
        )
    ):
        return {}
    (j,) = added
    centre, se = float(fit.point[j]), float(row_lengths(fit.model_root())[j])
    interval = partial(_profile_interval, fit, j, se, prob)
    name = larger.terms[j]
    return {"parameter": name, "null_value": 0, "estimate": centre, "se": se, "interval": interval}


def _profile_interval(fit: Any, j: int, se: float, prob: float) -> Interval:
    if isinstance(fit, MixedSolution):
        return Interval(*fit.profile_interval(j, prob).tolist())
    if fit.problem.family.is_linear_gaussian:
        reaches = stdtrit(fit.problem.count - len(fit.point), (1 + prob) / 2) * np.array([-1, 1])
    else:
        reaches = [_profile_reach(fit, j, side * se, prob) * side for side in (-1, 1)]
    return Interval(*(float(fit.point[j] + reach * se) for reach in reaches))


def _profile_reach(fit: Any, j: int, step: float, prob: float) -> float:
    """How many steps from its estimate coefficient j can be held, before the test rejects it."""
    from scipy.optimize import brentq

    z = ndtri((1 + prob) / 2)

    @cache
    def excess(reach: float) -> float:
        # The root of LR is nearly linear in the reach. It is capped where a mean overflows.
        ratio = 2 * (fit.log_likelihood - fit.profile(j, reach * step))
        return np.fmin(np.sqrt(np.maximum(ratio, 0)), 10 * z) - z

    near, far = 0.0, z
    while excess(far) < 0:
        near, far = far, 1.5 * far
    return brentq(excess, near, far, xtol=1e-12, rtol=1e-8)


def _of_units(larger: Any, smaller: Any, prob: float) -> HypothesisTest:
    columns = ("family", "y", "trials", "exposure", "sigma")
    if not all(np.array_equal(getattr(larger, c), getattr(smaller, c)) for c in columns):
        raise ModelError("The two models must have the same family and data, but they differ.")
    splits = len(np.unique(larger.codes * smaller.count + smaller.codes)) == larger.count
    if not (splits and larger.count > smaller.count):
        raise ModelError(f"{NOT_NESTED}: each of its groups joins some of model1's.")
    fit1, fit0 = unit_fit(larger), unit_fit(smaller)
    fit1.require_errors()
    each = len(larger.categories) - 1 if larger.categories else len(fit1.variables)
    df = each * (larger.count - smaller.count)
    statistic = max(0.0, 2 * float(fit1.log_likelihood() - fit0.log_likelihood()))
    return _by_chi_squared(statistic, df, prob)


def _by_chi_squared(
    statistic: float, df: int, prob: float, coins: int = 0, **detail: Any
) -> HypothesisTest:
    """On a boundary, the null is a `_mixture`."""
    heads = np.arange(min(coins, df - 1) + 1)
    pvalue = float(binom(coins, heads) @ chdtrc(df - heads, statistic)) / 2**coins
    null = partial(_mixture, df, coins) if coins else partial(frozen, "chi2", df)
    return _test(
        statistic, 1.0 if coins and statistic < 1e-6 else pvalue, null, df, prob=prob, **detail
    )


def _mixture(df: int, coins: int) -> np.ndarray:
    """Draws of χ² with `df`, less one for each head in some tosses of a coin."""
    rng = np.random.default_rng(0)
    return 2 * rng.standard_gamma((df - rng.binomial(coins, 0.5, SAMPLING_DRAWS)) / 2)


def _gaussian_null(n: float, df: int, left: float) -> np.ndarray:
    return n * np.log1p(np.random.default_rng(0).f(df, left, SAMPLING_DRAWS) * df / left)
