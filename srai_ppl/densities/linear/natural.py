"""A regression on its natural scale: pointwise densities, and draws from the prior."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.data.limits import check_limit
from srai_ppl.densities.base import Layout, Values
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.effects import Effects, centred_name, centred_values
from srai_ppl.densities.linear.scales import Scales, log_lkj_peak
from srai_ppl.errors import ModelError
from srai_ppl.model.priors.distributions import log_cauchy
from srai_ppl.model.priors.horseshoe import is_horseshoe
from srai_ppl.model.priors.log_priors import log_priors
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Specification, is_centred, linear_predictor

NODES = 33


def with_free_variables(layout: Layout, model: Specification) -> Layout:
    """The layout with its groupings' effects, and their free variables on centred columns."""
    names = [factor.name for factor in model.factors]
    centrings = dict(zip(names, model.priors.centrings, strict=True))
    restated = {
        f"{centred_name(name, centring)}_{part}": f"{name}_{part}"
        for name, centring in centrings.items()
        for part in ("sd", "corr", "effect")
        if is_centred(centring)
    }
    return replace(
        layout,
        dims={**layout.dims, **{name: layout.dims[raw] for name, raw in restated.items()}},
        to_free=partial(centred_values, centrings),
        restated=restated,
        effects=tuple(f"{centred_name(*grouping)}_effect" for grouping in centrings.items()),
    )


def log_likelihood(model: Specification, values: Values) -> np.ndarray:
    eta, extra = model.eta(values), model.family.stacked_extras(values)
    return _one_per_observation(model, model.family.log_likelihood(eta, model.rows, extra))


def _one_per_observation(model: Specification, pointwise: np.ndarray) -> np.ndarray:
    """A row with frequency 3 is three observations, and leave-one-out must see three."""
    repeats = model.rows.weights[: pointwise.shape[1]].astype(int)
    check_limit("stored_values", len(pointwise) * int(repeats.sum()))
    return pointwise if (repeats == 1).all() else np.repeat(pointwise, repeats, axis=1)


def has_one_row_a_level(factor: Factor, frequencies: np.ndarray) -> bool:
    """Whether each of the factor's effects belongs to a single observation."""
    return not factor.shares_sd and bool(np.bincount(factor.codes, frequencies).max() == 1)


def marginal_log_likelihood(model: Specification, values: Values) -> np.ndarray:
    """Each row's likelihood, averaged over the effects of the factors with one row a level."""
    if model.predictors:
        raise ModelError(
            "log_likelihood='marginal' needs a model with one linear predictor, and this has "
            "several. Use log_likelihood=True."
        )
    own = [f for f in model.factors if has_one_row_a_level(f, model.rows.weights)]
    if not own:
        raise ModelError(
            "log_likelihood='marginal' integrates out effects that belong to one row each, and "
            "this model has none. Use log_likelihood=True."
        )
    shared = tuple(factor for factor in model.factors if factor not in own)
    eta = linear_predictor(model.X, shared, model.rows.offset, values)
    variance = np.zeros_like(eta)
    for factor in own:
        sds = values[f"{factor.name}_sd"]
        covariance = values.get(f"{factor.name}_corr", 1) * sds[:, :, None] * sds[:, None, :]
        variance += np.einsum("ia,mab,ib->mi", factor.Z, covariance, factor.Z)
    family, rows, extra = model.family, model.rows, model.family.stacked_extras(values)
    if family.is_linear_gaussian:
        variance += extra**2 / rows.precision
        return -((rows.y - eta) ** 2 / variance + np.log(2 * np.pi * variance)) / 2
    # A zero count's posterior has a cliff on one side and the prior's tail on the other, so the
    # trapezoid rule's nodes spread out from the mode like sinh.
    centre, spread = _own_posteriors(model, eta, variance, extra)
    near = np.minimum(spread, 2)
    span = np.arcsinh(np.minimum(7 * np.sqrt(variance), 40 * spread) / near)
    total = np.full_like(eta, -np.inf)
    for node in np.linspace(-1, 1, NODES):
        effect = centre + near * np.sinh(node * span)
        term = family.log_likelihood(eta + effect, rows, extra) - effect**2 / variance / 2
        total = np.logaddexp(total, term + np.log(np.cosh(node * span)))
    return total + np.log(near * span * 2 / (NODES - 1) / np.sqrt(2 * np.pi * variance))


def _own_posteriors(
    model: Specification, eta: np.ndarray, variance: np.ndarray, extra: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mode and spread of each row's own effect, by Newton steps of limited length."""
    response, precision = model.family.working_data(model.rows)
    centre = precision * (response + model.rows.offset - eta) / (1 / variance + precision)
    for iteration in range(40):
        slope, curvature = model.family.derivatives(eta + centre, model.rows, extra, slice(1, 3))
        precision = np.maximum(curvature, 0) + 1 / variance
        step, longest = (slope - centre / variance) / precision, 3 * 0.93**iteration
        centre += step.clip(-longest, longest)
        if (step**2 * precision).max() < 0.1:
            break
    return centre, precision**-0.5


def log_prior(coordinates: Coordinates, values: Values) -> Values:
    model, priors, width = coordinates.model, coordinates.model.priors, coordinates.width
    extra = model.family.stacked_extras(values)
    stated = coordinates.coefficients(values) @ priors.mixing.T - priors.shift
    units = np.where(priors.relative, extra, 1) if priors.relative.any() else np.ones(width)
    by_term = log_priors(coordinates.prior.rows, stated / units)
    for block in priors.shared:
        scale, size = priors.coefficients[block.start]["beta"], block.stop - block.start
        by_term[:, block] = log_cauchy((stated / units)[:, block], scale)[:, None] / size
    by_term += np.log(np.abs(priors.mixing.diagonal()) / units)
    found = model.named_coefficients(by_term[:, int(model.has_cutpoints) :])
    if model.has_cutpoints:
        centred = extra - extra[:, :1] - stated[:, :1]
        normaliser = priors.log_ordered / extra.shape[1]
        found["cutpoints"] = log_priors(coordinates.prior.extra_rows, centred) - normaliser
    else:
        found |= model.family.named_extras(log_priors(coordinates.prior.extra_rows, extra))
    for scales in coordinates.scales:
        found |= _factor_log_prior(scales, values)
    return found


def _factor_log_prior(scales: Scales, values: Values) -> Values:
    """The priors as stated, and the Jacobian from centred columns to the formula's."""
    name, own = scales.factor.name, Effects.read(values, scales.factor.name)
    centred_sds = own.centred(scales.centring).sds
    terms, z = own.sds.shape[1], np.linalg.solve(own.covariance_roots, own.effects.mT)
    widths = np.sqrt(2 * np.pi) * np.einsum("mii->mi", own.covariance_roots)
    found = {
        f"{name}_effect": (-(z**2) / 2 - np.log(widths)[:, :, None]).mT,
        f"{name}_sd": log_priors(scales.rows, centred_sds.copy()),
    }
    if scales.factor.shares_sd:
        found[f"{name}_sd"] = found[f"{name}_sd"][:, 0]
    elif terms > 1:
        at_identity = log_lkj_peak(scales.lkj, terms)
        # Centring keeps det Σ, and the volume dΣ ∝ Π sdᵗᵉʳᵐˢ d(sds) d(correlations).
        log_ratio = np.log(own.sds / centred_sds).sum(axis=1)
        log_determinant = 2 * (np.log(np.einsum("mii->mi", own.roots)).sum(axis=1) + log_ratio)
        found[f"{name}_corr"] = (scales.lkj - 1) * log_determinant + at_identity
        found[f"{name}_jacobian"] = terms * log_ratio
    return found


def draw_prior(model: Specification, rng: np.random.Generator, count: int) -> Values:
    priors, first = model.priors, int(model.has_cutpoints)
    standard = [Prior("Normal") if is_horseshoe(p) else p for p in priors.coefficients[first:]]
    stated = _columns(tuple(standard), rng, count)
    shrinkage = {}
    if len((horseshoe := priors.horseshoe).places):
        shrinkage = horseshoe.draw_scales(rng, count)
        stated[:, horseshoe.places - first] /= np.sqrt(horseshoe.precisions_at(shrinkage))
    extra = (_ordered if model.has_cutpoints else _columns)(priors.extras, rng, count)
    if priors.relative.any():
        stated *= np.where(priors.relative, extra, 1)
    beta = solve_triangular(priors.mixing[first:, first:], (stated + priors.shift[first:]).T).T
    values = model.named_coefficients(beta) | shrinkage
    if model.has_cutpoints:
        extra = extra + (beta @ priors.mixing[0, 1:])[:, None]
    values |= model.family.named_extras(extra)
    for factor, sd_priors, lkj, centring in zip(
        model.factors, priors.sds, priors.lkj, priors.centrings, strict=True
    ):
        terms, free = len(factor.terms), len(sd_priors)
        scales = Scales.of(factor, [Prior("HalfFlat")] * free, lkj, centring)
        shapes = lkj + (terms - 2 - np.tril_indices(free, -1)[1]) / 2
        partials = np.arctanh(2 * rng.beta(shapes, shapes, (count, len(shapes))) - 1)
        _, roots, _ = scales.read(np.hstack([np.zeros((count, free)), partials]))
        sds = _columns(sd_priors, rng, count)
        z = rng.standard_normal((count, len(factor.levels), terms))
        values |= scales.values(sds, roots, z @ roots.mT * sds[:, None])
    return values


def _columns(priors: tuple[Prior, ...], rng: np.random.Generator, count: int) -> np.ndarray:
    return np.array([prior.draw(rng, count) for prior in priors]).reshape(-1, count).T


def _ordered(priors: tuple[Prior, ...], rng: np.random.Generator, count: int) -> np.ndarray:
    """Independent draws given that they increase. Sorting does that only for like priors."""
    if len(set(priors)) <= 1:
        return np.sort(_columns(priors, rng, count), axis=1)
    kept = np.empty((0, len(priors)))
    for _ in range(1000):
        drawn = _columns(priors, rng, max(count, 10_000))
        kept = np.vstack([kept, drawn[(np.diff(drawn) > 0).all(axis=1)]])
        if len(kept) >= count:
            return kept[:count]
    raise ModelError(
        "The cutpoints' priors almost never put them in order. Give them rising means."
    )


def draw_data(model: Specification, rng: np.random.Generator, values: Values) -> np.ndarray:
    y = model.family.draw(rng, model.eta(values), model.rows, model.family.stacked_extras(values))
    return y if model.codes is None else model.codes[y]
