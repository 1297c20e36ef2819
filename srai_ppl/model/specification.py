"""What a regression is, as data. Front ends write a specification, and engines read it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.model.extras import Parameter
from srai_ppl.model.families.base import Family
from srai_ppl.model.predictors import Predictor, all_coefficients, named_coefficients
from srai_ppl.model.priors.horseshoe import Horseshoe
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.group_effects import add_effects


@dataclass(frozen=True, eq=False)
class Priors:
    """The priors of a regression.

    `coefficients[k]` is the prior of vₖ = (mixing @ β − shift)ₖ, or of vₖ/σ where `relative[k]`.
    `mixing` is upper triangular. It is the identity, unless the prior is a default, Zellner's or
    JZS. The vₖ are independent, except that Cauchy priors in one `shared` slice share their scale,
    which makes them one multivariate Cauchy, and that horseshoes share their global scale and slab.

    An ordinal model has a leading intercept with a flat prior, which stands for minus its first
    cutpoint. `extras` then holds the priors of cutpointₖ − mixing[0, 1:] @ β, held in order.

    A factor's `sds` and `lkj` are the priors of centring @ effect, where the centring is the
    identity unless default priors sit on centred columns.
    """

    coefficients: tuple[Prior, ...]
    mixing: np.ndarray
    shift: np.ndarray
    relative: np.ndarray
    extras: tuple[Prior, ...]  # of σ, or α, or each cutpoint
    sds: tuple[tuple[Prior, ...], ...]  # for each factor, one for each of its `sd_labels`
    lkj: tuple[float, ...]  # for each factor, the η of its correlations
    centrings: tuple[np.ndarray, ...]  # for each factor
    shared: tuple[slice, ...] = ()

    @cached_property
    def blocks(self) -> np.ndarray:
        """For each coefficient, the start and stop of those that share its scale."""
        blocks = np.arange(len(self.coefficients))[:, None] + np.arange(2)
        for block in self.shared:
            blocks[block] = block.start, block.stop
        return blocks

    @cached_property
    def horseshoe(self) -> Horseshoe:
        """The coefficients that have the horseshoe prior, of which there may be none."""
        return Horseshoe.among(self.coefficients)

    @cached_property
    def log_ordered(self) -> float:
        """log P(independent draws of the extras increase), which normalises ordered cutpoints."""
        if not all(prior.proper for prior in self.extras):
            return 0.0
        if len(set(self.extras)) <= 1:
            return -math.lgamma(len(self.extras) + 1)
        shares = np.linspace(1e-7, 1 - 1e-7, 4000)
        grid = np.unique([prior.quantile(shares) for prior in self.extras])
        ordered = np.ones(
            len(grid)
        )  # P(the cutpoints so far increase and lie below the grid point)
        for prior in self.extras:
            below = np.interp(grid, prior.quantile(shares), shares)
            steps = np.diff(below) * (ordered[1:] + ordered[:-1]) / 2
            ordered = np.append(0, np.cumsum(steps))
        return float(np.log(ordered[-1]))


@dataclass(frozen=True, eq=False)
class Specification:
    """y ~ family(η), with η = offset + Xβ + Σ Z effect[group], and effect ~ Normal(0, Σ).

    A model with several linear predictors lists them in `predictors`. Its family is then
    `Stacked`, and so are X, the rows and the factors. β holds every predictor's coefficients in
    turn, and `terms` are their `labels`.
    """

    family: Family
    X: np.ndarray
    terms: list[str]
    rows: Rows
    factors: tuple[Factor, ...]
    priors: Priors
    codes: np.ndarray | None = None  # what results call an ordinal y of 0, 1, …
    predictors: tuple[Predictor, ...] = ()

    @property
    def has_cutpoints(self) -> bool:
        return self.family.has_cutpoints

    @property
    def column_labels(self) -> list[str]:
        """The terms, after the intercept that stands for an ordinal model's cutpoints."""
        return ["the cutpoints", *self.terms] if self.has_cutpoints else self.terms

    @property
    def labels(self) -> list[str]:
        """What results call each element of β."""
        return self.terms if self.predictors else [f"beta[{term}]" for term in self.terms]

    def named_coefficients(self, beta: np.ndarray) -> dict[str, np.ndarray]:
        """The posterior's variables that hold β, which is on the last axis."""
        if self.predictors:
            return named_coefficients(self.predictors, beta)
        return {"beta": beta} if self.terms else {}

    def coefficients(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """The inverse of `named_coefficients`, for a batch of values."""
        if self.predictors or not self.terms:
            return all_coefficients(self.predictors, values)
        return values["beta"]

    def eta(self, values: dict[str, np.ndarray]) -> np.ndarray:
        """η for each draw, with the offset."""
        values = values | {"beta": self.coefficients(values)}
        return linear_predictor(self.X, self.factors, self.rows.offset, values)

    def extra_priors(self) -> list[tuple[Parameter, tuple[Prior, ...]]]:
        """Each extra parameter with the priors of its elements."""
        priors = self.priors.extras
        each = [priors] if self.has_cutpoints else [(prior,) for prior in priors]
        return list(zip(self.family.parameters, each, strict=True))


def is_centred(centring: np.ndarray) -> bool:
    return bool(moved_terms(centring).any())


def moved_terms(centring: np.ndarray) -> np.ndarray:
    """Which terms' effects the centring changes."""
    return (centring != np.eye(len(centring))).any(axis=1)


def centred(factor: Factor, centring: np.ndarray) -> Factor:
    """The factor with the columns that centring @ effect multiplies."""
    return replace(factor, Z=factor.Z @ np.linalg.inv(centring)) if is_centred(centring) else factor


def linear_predictor(
    X: np.ndarray, factors: tuple[Factor, ...], offset: np.ndarray, values: dict[str, np.ndarray]
) -> np.ndarray:
    """η for each draw and row."""
    count = len(next(iter(values.values())))
    eta = values["beta"] @ X.T if X.shape[1] else np.zeros((count, len(X)))
    eta += offset
    for factor in factors:
        if factor.shares_sd:
            eta += values[f"{factor.name}_effect"][:, 0] @ factor.Z.T
        else:
            add_effects(eta, values[f"{factor.name}_effect"], factor.codes, factor.Z)
    return eta
