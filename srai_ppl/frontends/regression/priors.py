"""From what the user wrote as `prior=` to every prior in force."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from srai_ppl.data.design import Design
from srai_ppl.data.factors import Factor
from srai_ppl.data.terms import find_columns, parameter_key, spelt_as_in_results
from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError
from srai_ppl.frontends.regression.centring import centring_of, rotation_of
from srai_ppl.frontends.regression.defaults import Defaults, column_sds
from srai_ppl.frontends.regression.effect_sizes import effect_sizes
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import Family
from srai_ppl.model.identification import OWN_SHARE, require_full_rank
from srai_ppl.model.priors.distributions import JOINT
from srai_ppl.model.priors.horseshoe import defaulted_scales, is_horseshoe
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Priors, centred, moved_terms
from srai_ppl.numerics.qr import triangular_factor

FLAT = Prior("Flat")
LKJ_DEFAULT = 1.0
SLOPES = "slopes"  # the key for every coefficient but the intercept
JOINT_WITH_SIGMA = {"beta": ("NormalInverseGamma", "Zellner", "JZS"), SLOPES: ("Zellner", "JZS")}


def read_prior(prior: Any, family: Family, design: Design) -> dict[str, Any]:
    """What the user stated: a joint prior, or by variable a list with None for each default."""
    elements = {"beta": design.terms}
    count = len(design.response_levels or ()) - 1 if family.has_cutpoints else 1
    elements |= {name: [str(k) for k in range(count)] for name in family.parameter_names}
    elements |= {f"{f.name}_sd": ["0"] if f.shares_sd else f.terms for f in design.factors}
    correlated = [f"{factor.name}_corr" for factor in design.factors if factor.is_correlated]

    stated: dict[str, Any] = {name: [None] * len(labels) for name, labels in elements.items()}
    spellings = {parameter_key(name): name for name in [*elements, *correlated]}
    signed = [each.name for each in family.parameters if each.link == "identity"]
    by_term: list[tuple[str, Any]] = []
    for key, given in _by_variable(prior, family).items():
        name = key if key in stated else spellings.get(parameter_key(str(key)), key)
        if name in ("beta", SLOPES) and getattr(given, "name", None) in JOINT_WITH_SIGMA[name]:
            stated["joint"] = given
        elif name in correlated:
            stated[name] = Prior.of(given, name)
            if stated[name].name != "LKJCorr":
                raise ModelError(f"The prior of {name} must be Prior('LKJCorr', eta=...).")
        elif name != "beta" and name in elements:
            stated[name] = _by_element(given, name, elements[name], name in signed)
        elif by_level := _sds_of_levels(str(name), design):
            for own in by_level:
                stated[own] = _filled(stated[own], _by_element(given, own, elements[own]))
        elif name == "beta" and isinstance(given, Mapping):
            by_term += given.items()
        elif name == "beta" and is_horseshoe(given):  # nobody expects an intercept of zero
            by_term.append((SLOPES, given))
        elif name == "beta":
            stated[name] = _by_element(given, name, design.terms)
        elif name == SLOPES or find_columns(str(name), design.terms):
            by_term.append((name, given))
        else:
            one_of(name, [*elements, *correlated, SLOPES, *design.terms], "A variable in prior=")
    for name in (each.name for each in family.parameters if each.link == "logit"):
        stated[name] = [prior and _of_probability(prior, name) for prior in stated[name]]
    if by_term and "joint" in stated:
        raise ModelError(f"{stated['joint'].name} covers every term, {by_term[0][0]} included.")
    stated["beta"] = _filled(_by_term(by_term, "beta", design.terms), stated["beta"])
    if "joint" in stated and (
        not family.is_linear_gaussian or design.factors or stated["sigma"][0]
    ):
        raise ModelError(
            f"{stated['joint'].name} is a joint prior for beta and sigma: it needs a Gaussian "
            "regression without group effects or smooths, and no other prior on sigma."
        )
    return stated


def _sds_of_levels(key: str, design: Design) -> list[str]:
    """The variables that a key such as `s(x, by=g)_sd` covers: one for each level of g."""
    if not key.endswith("_sd"):
        return []
    stem = spelt_as_in_results(key.removesuffix("_sd")) + "_"
    return [f"{f.name}_sd" for f in design.factors if f.shares_sd and f.name.startswith(stem)]


def _of_probability(prior: Prior, name: str) -> Prior:
    if prior.name == "HalfFlat":
        return Prior("Uniform", lower=0, upper=1)
    if prior.native and prior.support[1] > 1:
        raise ModelError(
            f"{name} is a probability, but {prior} also covers numbers above 1. Use a prior such "
            "as Beta."
        )
    return prior


def _by_variable(prior: Any, family: Family) -> Mapping[str, Any]:
    if prior is None or isinstance(prior, Mapping):
        return prior or {}
    if not isinstance(prior, str):
        return {"beta": prior}
    if one_of(prior, ["flat", "jeffreys"], "A prior given by name") == "jeffreys" and (
        not family.is_linear_gaussian
    ):
        raise ModelError(
            "prior='jeffreys' is available for the Gaussian family only. "
            "Use 'flat', or the default."
        )
    # A flat prior on a shape can leave the posterior improper, so those keep their defaults.
    scaled = [each.name for each in family.parameters if each.default_prior is None]
    # So can one on either of two scales, since the other may explain all the spread.
    return dict.fromkeys(["beta", *scaled] if len(scaled) == 1 else ["beta"], "flat")


def _by_term(given: Iterable[tuple[Any, Any]], name: str, labels: list[str]) -> list[Prior | None]:
    """Each key covers some columns. The narrower key wins: a column, a term, then all slopes."""
    priors: list[Prior | None] = [None] * len(labels)
    covers: dict[tuple[bool, tuple[int, ...]], tuple[str, Any]] = {}
    for key, own in given:
        columns, is_general = find_columns(str(key), labels), key == SLOPES and key not in labels
        if is_general:
            columns = sorted({*range(len(labels))} - {*find_columns("Intercept", labels)})
        elif not columns:
            one_of(key, labels, f"A term in the prior of {name}")
        if earlier := covers.get((is_general, tuple(columns))):
            raise ModelError(f"In the prior of {name}, {earlier[0]!r} and {key!r} are one term.")
        covers[is_general, tuple(columns)] = key, own
    for cover in sorted(covers, key=lambda cover: (cover[0], len(cover[1])), reverse=True):
        each = _by_element(covers[cover][1], name, [labels[k] for k in cover[1]])
        for k, prior in zip(cover[1], each, strict=True):
            priors[k] = prior or priors[k]
    return priors


def _by_element(
    given: Any, name: str, labels: list[str], signed: bool = False
) -> list[Prior | None]:
    if isinstance(given, Mapping):
        return _by_term(given.items(), name, labels)
    positive = not signed and name not in ("beta", "cutpoints")
    if isinstance(given, str) and given == "flat":
        given = Prior("LogFlat" if name == "sigma" else "HalfFlat") if positive else FLAT
    prior = Prior.of(given, name)
    is_shrinkage = is_horseshoe(prior) and name == "beta"
    if (prior.name in JOINT and not is_shrinkage) or (prior.on and not positive):
        raise ModelError(f"{prior!r} can't be the prior of {name}.")
    priors = prior.elements(len(labels), name)
    if positive and prior.native and prior.support[0] < 0:
        raise ModelError(
            f"{name} is positive, but {prior} also covers negative numbers. Use a prior on "
            "positive numbers, such as HalfNormal or HalfFlat."
        )
    return list(priors)


def defaulted_labels(stated: dict[str, Any], family: Family, design: Design) -> tuple[str, ...]:
    if "joint" in stated:
        return ()
    labels = [
        f"beta[{t}]" for t, prior in zip(design.terms, stated["beta"], strict=True) if not prior
    ]
    labels += defaulted_scales(stated["beta"])
    labels += [name for name in family.parameter_names if None in stated[name]]
    for factor in design.factors:
        pairs = zip(factor.sd_labels, stated[f"{factor.name}_sd"], strict=True)
        labels += [label for label, prior in pairs if not prior]
        if factor.is_correlated and f"{factor.name}_corr" not in stated:
            labels.append(f"{factor.name}_corr")
    return tuple(labels)


def priors_in_force(
    stated: dict[str, Any], design: Design, cells: Cells, weight: float, shares: np.ndarray,
    defaults: Defaults | None = None,
) -> Priors:  # fmt: skip
    """`weight` is the rows' total weight, and `shares` is each row's part of it.

    `defaults` take the place of the cells' own.
    """
    family, width = cells.family, cells.X.shape[1]
    ordinal = family.has_cutpoints
    if "joint" in stated:
        return _joint(stated["joint"], design, cells, shares)
    coefficients = [FLAT, *stated["beta"]] if ordinal else stated["beta"]
    extras = [prior for name in family.parameter_names for prior in stated[name]]
    mixing = np.eye(width)
    sds = [stated[f"{factor.name}_sd"] for factor in design.factors]
    centrings = [np.eye(len(factor.terms)) for factor in design.factors]
    lacks_widths = bool(defaulted_scales(coefficients))
    if lacks_widths or any(None in priors for priors in (coefficients, extras, *sds)):
        if defaults is None:
            defaults = Defaults(cells, constant_of(design, ordinal), weight, design.term_columns)
        defaulted = np.array([prior is None for prior in extras[:ordinal] + stated["beta"]])
        if defaulted.any():
            mixing, normals = defaults.coefficients(defaulted)
            coefficients = _filled(coefficients, normals)
        if lacks_widths:
            coefficients = defaults.with_horseshoe_widths(coefficients)
        extras = [prior or defaults.extra(k) for k, prior in enumerate(extras)]
        for k, factor in enumerate(cells.factors):
            own = defaults.shares_for(factor)
            centrings[k] = centring_in_force(stated, factor, cells, own)
            sds[k] = _filled(sds[k], defaults.sds(centred(factor, centrings[k]), own))
    correlations = [stated.get(f"{factor.name}_corr") for factor in design.factors]
    return Priors(
        tuple(coefficients), mixing, np.zeros(width), np.zeros(width, dtype=bool), tuple(extras),
        tuple(map(tuple, sds)),
        tuple(prior["eta"] if prior else LKJ_DEFAULT for prior in correlations), tuple(centrings),
    )  # fmt: skip


def constant_of(design: Design, ordinal: bool) -> np.ndarray:
    """The coefficients that make η = 1: an intercept, or a factor with all its levels."""
    width = len(design.terms) + ordinal
    if ordinal or design.terms[:1] == ["Intercept"]:
        return np.eye(width)[0]
    if design.X.size:
        triangle = triangular_factor([design.X, np.ones(len(design.X))])
        lengths = column_sds(triangle, has_intercept=False)
        columns, ones = triangle[:, :-1] / lengths[:-1], triangle[:, -1] / lengths[-1]
        parts = np.linalg.lstsq(columns, ones)[0]
        if np.linalg.norm(columns @ parts - ones) < OWN_SHARE:
            return np.where(np.abs(parts) < OWN_SHARE, 0, parts) * lengths[-1] / lengths[:-1]
    return np.zeros(width)


def centring_in_force(
    stated: dict[str, Any], factor: Factor, cells: Cells, shares: np.ndarray
) -> np.ndarray:
    """A stated prior is about the formula's own columns, so none may change by centring them."""
    unchanged = np.eye(len(factor.terms))
    if not factor.is_correlated or f"{factor.name}_corr" in stated:
        return unchanged
    centring = centring_of(factor, shares)
    is_stated = [prior is not None for prior in stated[f"{factor.name}_sd"]]
    family = cells.family  # an ordinal working response is one constant, which has no axes
    response = cells.rows.y if family.has_cutpoints else family.working_data(cells.rows)[0]
    rotated = rotation_of(centred(factor, centring), shares, response) @ centring
    return next(A for A in (rotated, centring, unchanged) if not moved_terms(A)[is_stated].any())


def _filled[T](stated: list[Prior | None], defaults: list[T]) -> list[Prior | T]:
    return [prior or default for prior, default in zip(stated, defaults, strict=True)]


def _joint(prior: Prior, design: Design, cells: Cells, shares: np.ndarray) -> Priors:
    """Each of these is a set of independent priors on coefficients, or their mixtures, over σ."""
    width, has_intercept = len(design.terms), design.terms[:1] == ["Intercept"]
    shared: tuple[slice, ...] = ()
    mixing, shift, sigma = np.eye(width), np.zeros(width), Prior("LogFlat")
    # A lone intercept is the effect itself. Beside other terms it is a grand mean, and flat.
    first = int(has_intercept and width > 1)
    if prior.name == "NormalInverseGamma":
        normal = Prior("Normal", mu=prior["mu"], sigma=prior["precision"] ** -0.5)
        each = normal.elements(width, "beta")
        shift, first = np.array([element["mu"] for element in each]), 0
        scaled = [Prior("Normal", mu=0, sigma=element["sigma"]) for element in each]
        sigma = Prior("InverseGamma", alpha=prior["alpha"], beta=prior["beta"], on="variance")
    elif prior.name == "Zellner":
        require_full_rank(cells.triangle[:, :-1], design.terms, "Zellner's prior needs them apart.")
        mixing[first:, first:] = cells.triangle[first:-1, first:-1]
        scaled = [Prior("Normal", mu=0, sigma=prior["g"] ** 0.5)] * (width - first)
    else:
        mixing, shared = effect_sizes(design, constant_of(design, ordinal=False), shares)
        scaled = [Prior("Cauchy", alpha=0, beta=prior["scale"])] * (width - first)
    coefficients, relative = (*[FLAT] * first, *scaled), np.arange(width) >= first
    return Priors(coefficients, mixing, shift, relative, (sigma,), (), (), (), shared)
