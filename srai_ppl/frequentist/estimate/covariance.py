"""The covariance of the estimates: from the model, or from the scores by a sandwich."""

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.estimate.solution import FULL_LEVERAGE, Solution
from srai_ppl.numerics.qr import triangular_factor

DESCRIPTIONS = {
    "model": "model-based",
    "observed": "observed-information",
    "constant": "constant-variance",
    "HC0": "HC0",
    "HC1": "HC1",
    "HC2": "HC2",
    "HC3": "HC3",
    "cluster": "cluster-robust",
    "survey": "design-based",
    "smoothed": "induced-smoothing sandwich",
    "nid": "Hendricks-Koenker sandwich",
}
MODEL_BASED = ("model", "observed", "constant", "nid")
FOR_QUANTILES = ("smoothed", "nid")


def choose_covariance(
    name: str | None, problem: Problem, argument: str = "cov", *, quantiles: bool = False
) -> str:
    """The covariance that was named, or else the one that the clusters and weights call for."""
    clustered = problem.clusters is not None
    if name is None:
        name = "cluster" if clustered else "survey" if problem.weights_kind == "survey" else "model"
    spelt = {kind.lower(): kind for kind in DESCRIPTIONS}
    name = one_of(spelt.get(str(name).lower(), name), DESCRIPTIONS, argument)
    asked, cluster = option(argument, name), option("cluster")
    if clustered and name != "cluster":
        raise ModelError(f"{asked} would ignore {cluster}. Use {option(argument, 'cluster')}.")
    if name == "cluster" and not clustered:
        raise ModelError(f"{asked} needs {cluster}: a column, or a label for each row.")
    if name in FOR_QUANTILES and not quantiles:
        raise ModelError(f"{asked} belongs to a quantile regression. Pass {option('quantile')}.")
    return "smoothed" if quantiles and name == "model" else name


def covariance_root(solution: Solution, kind: str) -> np.ndarray:
    """A matrix C such that C C' is the covariance."""
    if kind in MODEL_BASED or not np.any(solution.known):
        root = solution.model_root()
    else:
        meat = triangular_factor(
            [solution.problem.by_unit(solution.scores)], inflation(solution, kind)
        )
        root = solution.root @ meat.T
    return np.where(np.reshape(solution.known, (-1, 1)), root, np.nan)


def inflation(solution: Solution, kind: str) -> np.ndarray:
    """What each unit's squared score is multiplied by, since fitting makes the scores too small."""
    problem = solution.problem
    n, p, copies = problem.count, solution.X.shape[1], problem.copies
    if n <= p:
        raise ModelError(f"A sandwich covariance needs more than {n:g} rows for {p} coefficients.")
    if kind == "cluster":
        linear = problem.family.is_linear_gaussian and problem.weights_kind != "survey"
        groups = problem.units
        return np.full(groups, groups / (groups - 1) * ((n - 1) / (n - p) if linear else 1))
    if kind == "smoothed":
        return (1 - np.minimum(solution.leverage / copies, 0.5)) ** -2 / copies
    if kind in ("HC2", "HC3"):
        leverage = solution.leverage / copies
        if (leverage > FULL_LEVERAGE).any():
            raise ModelError(
                f"{kind} divides by 1 − leverage, and a row has leverage 1, as when it alone has "
                "some level. Use 'HC1', or merge that level with another."
            )
        return (1 - leverage) ** (-1 if kind == "HC2" else -2) / copies
    return {"HC0": 1, "HC1": n / (n - p), "survey": n / (n - 1)}[kind] / copies


def degrees_of_freedom(problem: Problem, kind: str) -> float:
    """Those of the t distribution for intervals and tests. Infinity stands for the normal."""
    if kind == "cluster":
        return problem.units - 1
    if problem.estimates_spread or problem.weights_kind == "survey":
        return problem.count - len(problem.terms)
    return np.inf
