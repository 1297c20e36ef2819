"""What a likelihood-ratio test needs of two mixed models: nesting, and comparable fits."""

from itertools import starmap
from typing import NamedTuple

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.estimate.mixed.marginal import Method
from srai_ppl.frequentist.estimate.mixed.methods import choose_method, same_groups, takes_quadrature
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.numerics.qr import triangular_factor


class Added(NamedTuple):
    """What the larger model adds to the covariance of the effects."""

    parameters: int
    variances: int  # how many of those the smaller model holds at zero
    are_separate: bool  # whether each of these has no correlation with another term


def total_added(pairs: list[tuple[Problem, Problem]]) -> Added:
    """Over the larger and the smaller model's designs for each parameter."""
    parameters, variances, are_separate = zip(*starmap(_added, pairs), strict=True)
    return Added(sum(parameters), sum(variances), all(are_separate))


def _added(larger: Problem, smaller: Problem) -> Added:
    """Refuses a smaller model that has an effect which the larger lacks."""
    for factor in smaller.factors:
        if not any(_contains(other, factor) for other in larger.factors):
            raise ModelError(
                f"model0 must be a special case of model1, but its effects of {factor.name} are "
                "not in model1. The larger comes first."
            )
    (sds1, pairs1), (sds0, pairs0) = _counts(larger), _counts(smaller)
    return Added(sds1 - sds0 + pairs1 - pairs0, sds1 - sds0, pairs1 == pairs0)


def comparable_fits(
    larger: Problem, smaller: Problem, fitted: list[MixedSolution | None]
) -> tuple[MixedSolution, MixedSolution]:
    """Both models by one method: that of any fit in hand, where it suits both.

    Restricted likelihoods can be compared only if the fixed terms are the same.
    """
    stated = [each.method for each in fitted if each is not None]
    methods = stated or [choose_method(larger, None, None)]
    same_terms = larger.X.shape == smaller.X.shape and larger.family == smaller.family
    reml = same_terms and all(method.reml for method in methods)
    is_laplace = any(method.nodes == 1 and not method.reml for method in stated)
    nodes = None if takes_quadrature(larger) and not (reml or is_laplace) else 1

    def fit(problem: Problem, own: MixedSolution | None) -> MixedSolution:
        if own is not None and _suits(own.method, reml, nodes):
            return own
        return MixedSolution(problem, reml, nodes)

    return fit(larger, fitted[0]), fit(smaller, fitted[1])


def _suits(method: Method, reml: bool, nodes: int | None) -> bool:
    return method.reml == reml and (method.nodes == 1) == (nodes == 1)


def _counts(problem: Problem) -> tuple[int, int]:
    """Of the standard deviations, and of the correlations."""
    sds = [len(factor.sd_labels) for factor in problem.factors]
    return sum(sds), sum(count * (count - 1) // 2 for count in sds)


def _contains(larger: Factor, smaller: Factor) -> bool:
    if larger.shares_sd or smaller.shares_sd:
        return larger.shares_sd == smaller.shares_sd and np.array_equal(larger.Z, smaller.Z)
    width, factor = len(larger.terms), triangular_factor([larger.Z, smaller.Z])
    whole, left = (np.linalg.norm(factor[start:, width:], axis=0) for start in (0, width))
    return same_groups(larger, smaller) and bool((left <= 1e-11 * whole).all())
