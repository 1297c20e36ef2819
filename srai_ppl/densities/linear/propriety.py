"""Whether a regression's posterior exists, and what its user should be told."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Collapsed
from srai_ppl.densities.linear.coordinates import Coordinates
from srai_ppl.densities.linear.plateaus import bounding_rows, has_plateau, is_truncated
from srai_ppl.densities.modes import NEGLIGIBLE_LOG_MASS, climb
from srai_ppl.errors import ModelError
from srai_ppl.model.cells import Cells
from srai_ppl.model.dispersion import overdispersion_at_peak
from srai_ppl.model.families.binomial import Binomial
from srai_ppl.model.identification import (
    OWN_SHARE,
    maximum_likelihood,
    refuse_spike,
    require_full_rank,
)
from srai_ppl.model.priors.tails import tail_orders
from srai_ppl.model.specification import Specification, centred
from srai_ppl.numerics.constants import TINY
from srai_ppl.numerics.qr import triangular_factor

REMEDY = "Under a flat prior the posterior is improper: remove the term, or give it a proper prior."
LEAST_ORDER = 0.015  # of a prior at zero; below it, 1e-300 is no longer far out in the tail
CURVE_ROUNDING = 1e-12  # residuals below this share of the response are no variation
FAR_ORIGIN = 10.0  # a random slope's mean, in its standard deviations
FARTHEST_ORIGIN = 1e6  # beyond it, correlations lie within rounding of ±1
CONFLICT = 4.5  # standard deviations between a Normal prior and the data


def improper_labels(model: Specification) -> tuple[str, ...]:
    priors = model.priors
    pairs = zip(model.labels, priors.coefficients[int(model.has_cutpoints) :], strict=True)
    labels = [label for label, prior in pairs if not prior.proper]
    labels += [each.name for each, own in model.extra_priors() if not all(p.proper for p in own)]
    for factor, sds in zip(model.factors, priors.sds, strict=True):
        pairs = zip(factor.sd_labels, sds, strict=True)
        labels += [label for label, prior in pairs if not prior.proper]
    return tuple(labels)


def require_proper_posterior(model: Specification, cells: Cells) -> None:
    """Where a prior is improper, the data alone must pin that parameter down."""
    priors, is_gaussian = model.priors, model.family.is_linear_gaussian
    flat = np.array([not prior.proper for prior in priors.coefficients], dtype=bool)
    if model.has_cutpoints:
        flat[0] = not priors.extras[0].proper
    if flat.any():
        _require_identified(model, cells, flat)
    if is_gaussian and cells.count - flat.sum() + tail_orders(priors.extras[0])[1] <= 0:
        raise ModelError(
            f"{cells.count:.0f} rows are too few for sigma and {flat.sum()} coefficients under "
            "flat priors: the posterior is improper. Give sigma or beta a proper prior."
        )
    if not is_gaussian and improper_labels(model):
        _require_no_plateau(model, flat)
    if is_gaussian and model.factors:
        _require_residuals(model, cells)
    for parameter, (prior, *_) in model.extra_priors():
        if parameter.levels_off and tail_orders(prior)[1] <= 0:
            raise ModelError(
                f"The likelihood stays level as {parameter.name} grows, so an improper prior on "
                f"{parameter.name} gives an improper posterior. Give it a proper one."
            )
    for factor, sds in zip(model.factors, priors.sds, strict=True):
        for term, prior in enumerate(sds):
            low, high = tail_orders(prior)
            if not prior.proper and (low <= 0 or _free_levels(model, factor, flat) + high <= 0):
                raise ModelError(
                    f"With {prior} on {factor.sd_labels[term]} the posterior is "
                    "improper, since these data can't rule out its extremes. Use a proper prior, "
                    "such as HalfStudentT."
                )


def _require_no_plateau(model: Specification, flat: np.ndarray) -> None:
    """A likelihood that has a peak may still level off, far from it, at a positive height."""
    family, rows = model.family, model.rows
    for parameter, (prior, *_) in model.extra_priors():
        if is_truncated(rows) and not prior.proper:
            raise ModelError(
                f"Under truncation the likelihood can stay level as {parameter.name} goes to an "
                "extreme, so an improper prior on it gives an improper posterior. Give it a proper "
                "one."
            )
    if model.has_cutpoints or model.predictors:
        return
    below, above = bounding_rows(model, flat)
    is_known = np.array_equal(family.open_ends(rows), [~below, ~above]) and (below | above).all()
    if flat.any() and not is_known and has_plateau(model.X[:, flat], below, above):
        raise ModelError(
            f"This {family.name} likelihood stays level, and does not fall to zero, as some "
            "coefficients grow without bound. Under a flat prior the posterior is improper: give "
            "them a proper one, such as the default."
        )
    if family.parameter_names[:1] == ("sigma",):
        count = rows.weights @ (below & above)
        if not (prior := model.priors.extras[0]).proper and (
            count - flat.sum() + tail_orders(prior)[1] <= 0
        ):
            raise ModelError(
                f"{count:.0f} rows that bound the response on both sides are too few for sigma "
                "under an improper prior: the posterior is improper. Give sigma a proper one."
            )


def _require_residuals(model: Specification, cells: Cells) -> None:
    """Each row that the effects fit exactly, for free, multiplies the likelihood by 1/σ."""
    y, order = model.rows.y - model.rows.offset, tail_orders(model.priors.extras[0])[0]
    if curves := [factor.Z for factor in model.factors if factor.shares_sd]:
        triangle = triangular_factor([model.X, *curves, y])
        is_exact = abs(triangle[-1, -1]) < CURVE_ROUNDING * np.linalg.norm(triangle[:, -1])
        if (is_exact or cells.fits_exactly) and cells.count - (len(triangle) - 1) >= order:
            raise ModelError(
                "The curves fit the response exactly, so the data drive sigma to zero and the "
                "posterior is improper. Give sigma a prior that rules out zero, such as "
                "InverseGamma."
            )
    for factor in model.factors:
        if factor.terms[0] != "Intercept" or cells.count - len(factor.levels) < order:
            continue
        if cells.fits_exactly or _fits_within_levels(model.X, y, factor.codes, order):
            cause = "" if cells.fits_exactly else f" within each level of {factor.name}"
            raise ModelError(
                f"The response has no variation left{cause}, so the data drive sigma to zero and "
                "the posterior is improper. Fit one row for each level, without group effects, or "
                "give sigma a prior that rules out zero, such as InverseGamma."
            )


def _fits_within_levels(X: np.ndarray, y: np.ndarray, codes: np.ndarray, order: float) -> bool:
    """Whether X and a constant for each level fit y exactly, with `order` rows to spare."""
    partner = np.zeros(codes.max() + 1, dtype=np.int64)
    partner[codes] = np.arange(len(codes))
    rows = np.flatnonzero(partner[codes] != np.arange(len(codes)))
    # Nearly every model already fails on the first few rows.
    for some in (rows[: 2 * X.shape[1] + 10], rows):
        columns, response = (each[some] - each[partner[codes[some]]] for each in (X, y))
        columns = columns / np.maximum(np.abs(columns).max(axis=0, initial=0), TINY)
        beta, _, rank, _ = np.linalg.lstsq(columns, response)
        if np.linalg.norm(response - columns @ beta) > CURVE_ROUNDING * np.linalg.norm(response):
            return False
    return bool(len(rows) - rank >= order)


def require_no_spike(coordinates: Coordinates) -> None:
    """Ties can draw a heavy-tailed family's σ to zero, unless its prior rules that out."""
    has_ties = any(start.has_ties for start in coordinates.cells.starts)
    if has_ties and tail_orders(coordinates.model.priors.extras[0])[0] < np.inf:
        refuse_spike(coordinates.likelihood)


def require_representable(coordinates: Coordinates, marginal: Callable[[], Collapsed]) -> None:
    """Refuse a proper prior that leaves a standard deviation's mass below the smallest float."""
    model, scale_axes = coordinates.model, coordinates.scale_axes
    for factor, sds, axes in zip(model.factors, model.priors.sds, scale_axes, strict=True):
        for term, prior in enumerate(sds):
            order = tail_orders(prior)[0]
            if order > LEAST_ORDER:
                continue
            target, axis = marginal(), axes.start + term - scale_axes[-1].stop
            mode = climb(target, target.starts()[0], tolerance=0.1)
            towards_zero = mode.point.copy()
            towards_zero[axis] -= 20
            plateau = target.log_density(towards_zero[None])[0] - np.log(order)
            if not plateau < mode.value - NEGLIGIBLE_LOG_MASS:
                raise ModelError(
                    f"{prior} on {factor.sd_labels[term]} spreads its mass over "
                    "hundreds of powers of ten near zero, and these data can't rule them out. Did "
                    "you mean on='precision'? Otherwise use a prior such as HalfStudentT."
                )


def _require_identified(model: Specification, cells: Cells, flat: np.ndarray) -> None:
    terms = np.array(model.column_labels)[flat].tolist()
    require_full_rank(cells.triangle[:, :-1][:, flat], terms, REMEDY)
    if model.family.is_linear_gaussian:
        return
    if model.has_cutpoints and not flat[0]:
        # Cutpoints with a proper prior can't run off, so only the extreme levels can separate.
        return _require_ordinal_identified(cells, flat, terms)
    if not flat.all() or cells.factors:
        cells = Cells.of(model.family, model.X[:, flat[int(model.has_cutpoints) :]], model.rows)
    maximum_likelihood(cells, terms, REMEDY)


def _require_ordinal_identified(cells: Cells, flat: np.ndarray, terms: list[str]) -> None:
    y = cells.rows.y
    share = np.where(y == 0, 0, np.where(y == y.max(), 2.0, 1))
    rows = cells.rows._replace(y=share, trials=np.full(len(y), 2.0))
    maximum_likelihood(Cells.of(Binomial("logit"), cells.X[:, flat], rows), terms, REMEDY)


def _free_levels(model: Specification, factor: Factor, flat: np.ndarray) -> int:
    """Levels whose data bound their effect, less the flat coefficients that could absorb them."""
    X, ends, levels = model.X, np.array(model.family.open_ends(model.rows)), len(factor.levels)
    if model.predictors:  # only the first block of η that the factor reaches
        count = len(X) // model.family.predictors
        start = factor.Z.any(axis=1).argmax() // count * count
        own = slice(start, start + count)
        X, ends, flat = X[own], ends[:, own], flat & X[own].any(axis=0)
        factor = replace(factor, codes=factor.codes[own], Z=factor.Z[own])
    elif not model.has_cutpoints:
        ends = ~np.array(bounding_rows(model, flat))
    below, above = (np.bincount(factor.codes, ~end, levels) for end in ends)
    bounded = (below > 0) & (above > 0)
    if factor.shares_sd:  # each column of its own counts, unless a curve could separate the rows
        closed = ~ends.any(axis=0)
        fixed = X[closed][:, flat[int(model.has_cutpoints) :]]
        both = np.column_stack([fixed, factor.Z[closed]])
        return int(np.linalg.matrix_rank(both)) - fixed.shape[1] if closed.any() else 0
    first = np.zeros(levels, dtype=int)
    first[factor.codes] = np.arange(len(X))
    columns = X[:, flat[int(model.has_cutpoints) :]]
    between = (columns == columns[first[factor.codes]]).all(axis=0).sum()
    return int(bounded.sum() - between - (model.has_cutpoints and flat[0]))


def cautions(coordinates: Coordinates) -> list[str]:
    """Those about how the terms are written, and then any conflicts."""
    notes, model = [], coordinates.model
    # With fewer rows than coefficients, the user knows that the prior must decide.
    if coordinates.cells.count > coordinates.width:
        try:
            require_full_rank(
                coordinates.cells.triangle[:, :-1], model.column_labels, "Only the prior does."
            )
        except ModelError as collinear:
            notes.append(str(collinear))
    for factor, centring in zip(model.factors, model.priors.centrings, strict=True):
        if factor.shares_sd:
            continue
        if len(factor.levels) == 1:
            notes.append(f"{factor.name} has one level, so its spread comes from the prior alone.")
        notes += _origin_cautions(factor, centring)
    if not model.factors:
        notes += overdispersion_at_peak(coordinates.likelihood, model.X, model.rows)
    return notes + conflicts(coordinates)


def conflicts(coordinates: Coordinates) -> list[str]:
    """Where the data pull a parameter far from its prior."""
    notes, model = [], coordinates.model
    if coordinates.cells.fits_exactly:
        notes.append(
            "The model fits the data exactly, so they drive sigma to zero, which under most priors "
            "makes the posterior improper. The draws treat the residuals as rounding error."
        )
    surprise = coordinates.prior_z_scores
    if model.family.is_linear_gaussian and not model.factors:
        # Before the data, the posterior mean's variance is the prior's less the posterior's.
        left = (coordinates.prior.matrix**2).sum(axis=1) / coordinates.widths**2
        surprise = surprise / np.sqrt(np.maximum(1 - left, 1e-9))
    conflicting = (coordinates.is_normal & (surprise > CONFLICT))[int(model.has_cutpoints) :]
    if conflicting.any():
        named = ", ".join(model.labels[k] for k in np.flatnonzero(conflicting)[:5])
        notes.append(
            f"The prior and the data conflict about {named}: the data lie far in the prior's tail. "
            "The fit is right for the model as written; check the prior's location and units."
        )
    return notes


def _origin_cautions(factor: Factor, centring: np.ndarray) -> list[str]:
    """About slopes that vary, where their column's distance from zero matters."""
    name, own = factor.name, centred(factor, centring).Z
    spreads, notes = own.std(axis=0), []
    for k in np.flatnonzero(spreads > OWN_SHARE * np.abs(own).max(axis=0)):
        term = factor.terms[k]
        if abs(own[:, k].mean()) > FAR_ORIGIN * spreads[k]:
            cause = (
                f"the prior stated for {name}_sd or {name}_corr is about {term} = 0, where they "
                "need a correlation of almost ±1"
                if factor.terms[0] == "Intercept"
                else f"this model has the groups' lines fan out from {term} = 0"
            )
            notes.append(
                f"{term} lies far from zero, and {cause}. That can hide how much the slopes vary. "
                f"Write center({term}), unless zero is meant."
            )
        elif abs(factor.Z[:, k].mean()) > FARTHEST_ORIGIN * spreads[k]:
            notes.append(
                f"{term} lies so far from zero that {name}_corr is within rounding of ±1, which "
                f"spoils log_prior, bridge sampling and predictions for new groups. Centre {term}."
            )
    return notes
