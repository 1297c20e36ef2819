"""A regression's priors as variables of the current PyMC model."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import solve_triangular
from scipy.special import betaln

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.effects import centred_name
from srai_ppl.errors import ModelError
from srai_ppl.frontends.pymc_priors import (
    POWER_LAWS,
    distribution,
    log_density,
    prior_variable,
    side_by_side,
    support_of,
)
from srai_ppl.frontends.regression.pymc_geometry import (
    AsMatrix,
    Bounded,
    Correlation,
    PartlyCentred,
    Rising,
    RoughFit,
    SharedScale,
    Shrunk,
    Whitened,
)
from srai_ppl.model.extras import Parameter
from srai_ppl.model.predictors import coefficient_slices
from srai_ppl.model.priors.horseshoe import LOCAL, SCALE_PRIORS, SHRUNK, Horseshoe, is_horseshoe
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Priors, Specification, centred

TRIES = 200_000  # the most candidates for one ordered draw


class Independent:
    """A vector with a prior for each element. Priors of one kind are evaluated together."""

    def __init__(self, priors: Sequence[Prior]) -> None:
        kinds: dict[tuple, list[int]] = {}
        for position, prior in enumerate(priors):
            kinds.setdefault((prior.name, prior.on, *prior.parameters), []).append(position)
        self.kinds = [
            (side_by_side([priors[k] for k in places]), np.array(places))
            for places in kinds.values()
        ]
        supports = {prior: support_of(prior) for prior in set(priors)}
        self.bounds = np.array([supports[prior] for prior in priors])

    @property
    def common(self) -> Prior | None:
        """The one prior, with vectors for parameters, that covers every element, if any does."""
        return self.kinds[0][0] if len(self.kinds) == 1 else None

    def logp(self, value: Any) -> Any:
        return sum(log_density(prior, value[places]).sum() for prior, places in self.kinds)

    def draw(self, *leading: int) -> Any:
        drawn = [distribution(prior, (*leading, len(places))) for prior, places in self.kinds]
        order = np.argsort(np.concatenate([places for _, places in self.kinds]))
        return pt.concatenate(drawn, axis=-1)[..., order]


def extra(parameter: Parameter, priors: Sequence[Prior]) -> Any:
    """One of a family's extra parameters."""
    if parameter.link == "identity":
        return prior_variable(parameter.name, priors[0])
    return positive(parameter.name, priors)


def positive(name: str, priors: Sequence[Prior], dims: str | None = None) -> Any:
    """σ, α, or a factor's standard deviations."""
    each = Independent(priors)
    if each.bounds.min() < 0:
        signed = priors[int(each.bounds[:, 0].argmin())]
        raise ModelError(
            f"{name} is positive, but {signed} also covers negative "
            "numbers. Use a prior on positive numbers, such as HalfNormal."
        )
    if each.common:
        return prior_variable(name, each.common, dims)
    inside = Bounded(each.bounds)
    return _vector(
        name, dims, inside, inside.middle,
        dist=lambda size: each.draw(), logp=each.logp,
    )  # fmt: skip


def coefficients(model: Specification, rough: RoughFit, scale: Any = None, index: int = 0) -> Any:
    """β, where each of (mixing @ β − shift) has its own prior, in units of σ if that is joint.

    Under the horseshoe it is standard normal, in units of the sd that the scales give it.
    Of several predictors, it is the part that belongs to the one at `index`.
    """
    priors, own = model.priors, slice(int(model.has_cutpoints), None)
    prefix = ""
    shape: tuple[int, ...] = (len(model.terms),)
    if model.predictors:
        own, predictor = coefficient_slices(model.predictors)[index], model.predictors[index]
        prefix, shape = predictor.prefix, predictor.shape
    name, term = f"{prefix}beta", f"{prefix}term"
    mixing, shift, relative = priors.mixing[own, own], priors.shift[own], priors.relative[own]
    horseshoe = Horseshoe.among(priors.coefficients[own])
    standard = [Prior("Normal") if is_horseshoe(p) else p for p in priors.coefficients[own]]
    each = Independent(standard)
    geometry = rough.estimate[own], rough.root[own, own], each.bounds
    whitened, parents = Whitened(*geometry, horseshoe.places), [scale] if relative.any() else []
    if len(horseshoe.places):
        whitened, parents = Shrunk(*geometry, horseshoe), _horseshoe_scales()
    is_plain = np.array_equal(mixing, np.eye(len(mixing))) and not parents and len(shape) == 1
    if is_plain and each.common and each.common.name not in POWER_LAWS:
        law = getattr(pm, each.common.name)
        return law(name, **each.common.parameters, dims=term, default_transform=whitened)

    def units(*scales: Any) -> Any:
        ones = np.ones(len(mixing))
        if len(horseshoe.places):
            return pt.as_tensor(ones)[horseshoe.places].set(horseshoe.precisions(*scales) ** -0.5)
        return pt.switch(relative, scales[0], 1.0) if scales else ones

    def dist(*given: Any) -> Any:
        unmixing = solve_triangular(mixing, np.eye(len(mixing)))
        return pt.dot(unmixing, each.draw() * units(*given[:-1]) + shift)

    def logp(beta: Any, *scales: Any) -> Any:
        jacobian = pt.log(np.abs(mixing.diagonal()) / units(*scales)).sum()
        stated = (pt.dot(mixing, beta) - shift) / units(*scales)
        total = each.logp(stated) + jacobian
        for block in priors.shared:  # one multivariate Cauchy, in place of independent ones
            alone = priors.coefficients[block.start]
            square = alone["beta"] ** 2 * np.eye(block.stop - block.start)
            total += pm.logp(pm.MvStudentT.dist(nu=1, mu=0, scale=square), stated[block])
            total -= log_density(alone, stated[block]).sum()
        return total

    if len(shape) == 1:
        return _vector(name, term, whitened, whitened.origin, *parents, dist=dist, logp=logp)
    return _vector(
        name, (term, "category"), AsMatrix(whitened, shape), whitened.origin.reshape(shape),
        *parents, dist=lambda *given: dist(*given).reshape(shape),
        logp=lambda beta, *scales: logp(beta.ravel(), *scales),
    )  # fmt: skip


def _horseshoe_scales() -> list[Any]:
    """λ, τ and c."""
    dims = {LOCAL: SHRUNK}
    return [prior_variable(name, prior, dims.get(name)) for name, prior in SCALE_PRIORS.items()]


def cutpoints(priors: Priors, rough: RoughFit, beta: Any) -> Any:
    """Independent priors on cutpoint − means @ β, given that the cutpoints rise."""
    each, count, means = Independent(priors.extras), len(priors.extras), priors.mixing[0, 1:]
    log_ordered = _log_ordered(priors)

    def centre(*beta: Any) -> Any:
        return pt.dot(means, beta[0]) if beta else 0.0

    def dist(*given: Any) -> Any:
        if len(set(priors.extras)) == 1:
            return pt.sort(each.draw()) + centre(*given[:-1])
        candidates = each.draw(int(min(30 * math.exp(-log_ordered), TRIES)))
        rises = (candidates[:, 1:] > candidates[:, :-1]).all(axis=1)
        return pt.switch(rises.any(), candidates[rises.argmax()], np.nan) + centre(*given[:-1])

    def logp(value: Any, *beta: Any) -> Any:
        density = each.logp(value - centre(*beta)) - log_ordered
        return pt.switch((value[1:] > value[:-1]).all(), density, -np.inf)

    # Evenly spaced about zero, or across the priors' range if that is bounded.
    spaced = Bounded(each.bounds).backward(pt.as_tensor(np.arange(count) - (count - 1) / 2))
    parents = [] if beta is None else [beta]
    return pm.CustomDist(
        "cutpoints", *parents, dist=dist, logp=logp, dims="cutpoint",
        support_point=lambda rv, size, *given: spaced + centre(*given[1:]),
        signature="(p)" * len(parents) + "->(k)",
        default_transform=Rising(rough.root[0, 1:] / rough.root[0, 0]),
    )  # fmt: skip


def group_effects(
    rough: RoughFit,
    factor: Factor,
    priors: Sequence[Prior],
    lkj: float,
    centring: np.ndarray,
    by_level: tuple[str, ...],
) -> Any:
    """A factor's standard deviations, correlations and effects. Returns the effects.

    Where the priors are for centred columns, those are the free variables and these follow.
    """
    name, term = centred_name(factor.name, centring), f"{factor.name}_term"
    by_pair = (term, f"{term}_2")
    if factor.shares_sd:
        scaled = SharedScale(rough.information(factor))
        sd = positive(f"{name}_sd", priors)
        return pm.Normal(f"{name}_effect", 0, sd, dims=by_level, default_transform=scaled)
    sds = positive(f"{name}_sd", priors, term)
    transform = PartlyCentred(rough.information(centred(factor, centring)))
    options = {"dims": by_level, "default_transform": transform}
    if len(priors) == 1:
        return pm.Normal(f"{name}_effect", 0, sds, **options)
    covariance = sds[:, None] * _lkj(f"{name}_corr", len(priors), lkj, by_pair) * sds
    effects = pm.MvNormal(f"{name}_effect", np.zeros(len(priors)), covariance, **options)
    if name == factor.name:
        return effects
    inverse = np.linalg.inv(centring)
    covariance = pt.dot(pt.dot(inverse, covariance), inverse.T)
    sds = pm.Deterministic(f"{factor.name}_sd", pt.sqrt(pt.diagonal(covariance)), dims=term)
    correlation = pt.switch(np.eye(len(priors), dtype=bool), 1.0, covariance / pt.outer(sds, sds))
    pm.Deterministic(f"{factor.name}_corr", correlation, dims=by_pair)
    return pm.Deterministic(f"{factor.name}_effect", pt.dot(effects, inverse.T), dims=by_level)


def _lkj(name: str, count: int, eta: float, dims: tuple[str, str]) -> Any:
    """p(R) ∝ det(R)^(η − 1). PyMC's `LKJCorr` is the law of R's Cholesky factor."""
    rest = np.arange(1, count)
    shapes = eta + (rest - 1) / 2
    log_mass = rest @ ((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes))

    def dist(size: Any) -> Any:
        root = pm.LKJCorr.dist(n=count, eta=eta)
        return root @ root.T

    def logp(value: Any) -> Any:
        return 2 * (eta - 1) * pt.log(pt.diagonal(pt.linalg.cholesky(value))).sum() - log_mass

    return pm.CustomDist(
        name, dist=dist, logp=logp, support_point=lambda *_: pt.eye(count),
        signature="->(n,n)", dims=dims, default_transform=Correlation(count),
    )  # fmt: skip


def _vector(
    name: str, dims: Any, transform: Any, start: np.ndarray, *parents: Any, **law: Any
) -> Any:
    shapes = ",".join("(p)" if parent.ndim else "()" for parent in parents)
    own = "(j,k)" if start.ndim > 1 else "(k)"
    return pm.CustomDist(
        name, *parents, **law, support_point=lambda *_: pt.as_tensor(start),
        signature=f"{shapes}->{own}", dims=dims, default_transform=transform,
    )  # fmt: skip


def _log_ordered(priors: Priors) -> float:
    """log P(independent cutpoints rise), counted in draws where the priors have no quantiles."""
    extras = priors.extras
    if len(set(extras)) == 1 or all(p.native for p in extras) or not all(p.proper for p in extras):
        return priors.log_ordered
    rng = np.random.default_rng(0)
    drawn = np.array([prior.draw(rng, 5 * TRIES) for prior in extras])
    return math.log((np.diff(drawn, axis=0) > 0).all(axis=0).mean())
