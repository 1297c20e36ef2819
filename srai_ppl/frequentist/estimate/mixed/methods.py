"""Which likelihood a mixed model is fitted by, and the models that no likelihood can fit."""

from itertools import combinations

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.data.factors import Factor
from srai_ppl.data.values import as_whole
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.mixed.integrals import row_terms
from srai_ppl.frequentist.estimate.mixed.marginal import Method, is_normal
from srai_ppl.frequentist.estimate.mixed.precision import weighted
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.model.glm import Likelihood
from srai_ppl.model.identification import require_full_rank
from srai_ppl.numerics.qr import triangular_factor
from srai_ppl.numerics.sparse_cholesky import is_nested

NODES = (11, 25, 51, 101, 201)
REMEDY = "Remove one, or use fit(model), whose priors give an answer."


def choose_method(problem: Problem, reml: bool | None, nodes: int | None) -> Method:
    """The method that `estimate`'s arguments name, and else the most exact."""
    if reml is not None and not isinstance(reml, bool | np.bool_):
        raise ModelError(f"reml must be True, False or None, but is {reml!r}.")
    is_exact = is_normal(problem.family)
    reml = is_exact if reml is None else bool(reml)
    if nodes is None:
        nodes = NODES[0] if takes_quadrature(problem) and not reml else 1
    elif as_whole(nodes, "nodes", 1) > NODES[-1]:
        raise ModelError(f"{option('nodes', nodes)} is too many. The most is {NODES[-1]}.")
    elif nodes > 1 and not is_exact and (reml or not takes_quadrature(problem)):
        raise ModelError(
            f"{option('nodes', nodes)} asks for quadrature, which needs a single group effect, "
            f"such as (1 | g), and no REML. {option('nodes', 1)} is Laplace's approximation."
        )
    return Method(reml, profiled=reml or is_exact, nodes=1 if is_exact else int(nodes))


def takes_quadrature(problem: Problem) -> bool:
    """Whether the integral splits into one of one dimension for each group, and isn't Normal."""
    sizes = [(len(factor.terms), factor.shares_sd) for factor in problem.factors]
    return sizes == [(1, False)] and not is_normal(problem.family)


def same_groups(first: Factor, second: Factor) -> bool:
    return is_nested(first.codes, second.codes) and is_nested(second.codes, first.codes)


def require_identified(problem: Problem) -> None:
    """Refuse group effects whose variance the data could not determine, whatever the responses."""
    if problem.weights_kind == "survey":
        raise ModelError(
            "Survey weights give no likelihood in which to integrate over group effects. Leave "
            f"those out of the formula, and pass {option('cluster')} to allow for the groups."
        )
    grouped = [factor for factor in problem.factors if not factor.shares_sd]
    for factor in grouped:
        name, present = factor.name, np.count_nonzero(np.bincount(factor.codes))
        if present < 2:
            raise ModelError(f"{name} has a single level, and a variance needs at least 2 groups.")
        require_full_rank(factor.Z, [f"{term} | {name}" for term in factor.terms], REMEDY)
        _require_distinct_patterns(factor, problem)
        if present <= problem.X.shape[1] + bool(problem.cutpoints):
            _require_unexplained(factor, problem)
    for first, second in combinations(grouped, 2):
        shared = (np.array_equal(one, other) for one in first.Z.T for other in second.Z.T)
        if same_groups(first, second) and any(shared):
            raise ModelError(
                f"{first.name} and {second.name} put the rows in the same groups, so only the sum "
                f"of their variances is known. {REMEDY}"
            )


def require_curvature(likelihood: Likelihood, eta: np.ndarray, free: np.ndarray) -> None:
    """Both integrals need W to be the slopes' derivative, which it can't be where ℓ has a kink."""
    if is_normal(likelihood.family):
        return
    step = np.full(len(eta), 1e-5 * likelihood.cells.unit)
    down, here, up = (row_terms(likelihood, eta + side * step, free) for side in (-1, 0, 1))
    expected = 2 * weighted(here.curvature, step)
    if np.abs(down.slopes - up.slopes - expected).sum() > 0.1 * np.abs(expected).sum():
        raise ModelError(
            f"The {likelihood.family.name} likelihood has a kink in every row, so estimate can't "
            "integrate group effects or smooths out of it. Use fit(model)."
        )


def _require_distinct_patterns(factor: Factor, problem: Problem) -> None:
    """Each variance and covariance adds its own pattern to Cov[y], and none may be a sum of others.

    With G = Z'Z in a group, the patterns of the symmetric matrices A and B have the inner product
    tr(A G B G), and that of A has tr(A G) with the residuals' pattern.
    """
    rows, count = problem.rows, len(factor.terms)
    Z = factor.Z @ np.linalg.inv(triangular_factor([factor.Z], rows.sizes))
    G = np.array([[np.bincount(factor.codes, rows.sizes * a * b) for a in Z.T] for b in Z.T])
    first, second = np.triu_indices(count)
    products = np.einsum("acj,bdj->abcd", G, G)
    products = (products + products.swapaxes(2, 3))[first, second][:, first, second] / 2
    if np.linalg.eigvalsh(products)[0] < 1e-12 * products.max():
        raise ModelError(
            f"The terms of {factor.name} ({', '.join(factor.terms)}) vary too little within its "
            "groups for all their variances and correlations to be known. Keep only terms that "
            "differ within a group, or write || for | to leave out the correlations."
        )
    with_noise = G.sum(axis=2)[first, second]
    explained = with_noise @ np.linalg.solve(products, with_noise) / rows.weights.sum()
    if problem.family.is_linear_gaussian and explained > 1 - 1e-9:
        raise ModelError(
            f"{factor.name} has an effect for each row, so its effects can't be told from the "
            f"residuals. Leave one out, or name a column of known errors in {option('sigma')}."
        )


def _require_unexplained(factor: Factor, problem: Problem) -> None:
    """The fixed terms must leave something for each term's effects to fit."""
    fixed = [np.ones(len(problem.X)), problem.X] if problem.cutpoints else [problem.X]
    indicators = np.equal.outer(factor.codes, np.unique(factor.codes))
    for term, column in zip(factor.terms, factor.Z.T, strict=True):
        own = triangular_factor([*fixed, indicators * column[:, None]])[:, -indicators.shape[1] :]
        if np.linalg.norm(own[-indicators.shape[1] :]) < 1e-9 * np.linalg.norm(own):
            raise ModelError(
                f"The fixed terms already give each level of {factor.name} its own {term}, so "
                f"nothing is left for the group effects to fit. {REMEDY}"
            )
