"""A regression written out, with every prior in force in the data's units."""

import re

import numpy as np

from srai_ppl.data.design import Design
from srai_ppl.data.factors import Factor
from srai_ppl.data.response import ORDERED
from srai_ppl.densities.linear.effects import centred_name
from srai_ppl.model.families.base import Family
from srai_ppl.model.priors.horseshoe import GLOBAL, LOCAL, SCALE_PRIORS, SLAB
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.specification import Priors, moved_terms

MOST_TERMS_SPELT = 8


def likelihood_lines(family: Family, design: Design, columns: dict[str, str]) -> list[str]:
    mean, levels = family.predicted, design.response_levels or []
    if family.response in ORDERED:
        order, y = " < ".join(map(str, levels)), design.response
        event = f"{y} ≤ k" if family.has_cutpoints else f"{y} = k | {y} ≥ k"
        first = f"{family.link}(P({event})) = {family.law(columns)}, for levels {order}"
    else:
        named = family.response == "binary" and levels not in ([], [0, 1], [False, True])
        response = f"[{design.response} is {levels[1]}]" if named else design.response
        first = f"{response} ~ {family.law(columns)}"
        mean = mean if family.link == "identity" else f"{family.link}({mean})"
    if "frequency_weights" in columns:
        first += f", each row {columns['frequency_weights']} times"
    return [first, f"{mean} = {predictor_sum(design, columns)}"]


def predictor_sum(design: Design, columns: dict[str, str], index: str = "") -> str:
    """A linear predictor's terms. `index` follows the term in each coefficient, as `, k` does."""
    parts = [_times(f"beta[{term}{index}]", term) for term in design.terms]
    if len(parts) > MOST_TERMS_SPELT:
        parts = [f"Σ beta[term{index}]·term"]
    parts += [part for factor in design.factors for part in _effect_parts(factor, index)]
    if design.offset is not None:
        parts.append("offset")
    parts += [f"log({columns['exposure']})"] if "exposure" in columns else []
    return " + ".join(parts) or "0"


def prior_lines(family: Family, design: Design, priors: Priors, joint: Prior | None) -> list[str]:
    if joint is not None:
        return _joint_lines(design, priors, joint)
    ordinal = family.has_cutpoints
    slopes = [term for term in design.terms if term != "Intercept"]
    first = len(priors.mixing) - len(slopes)
    centring = _centring(priors.mixing[0, 1:], slopes, ordinal) if first else ""
    lines = _slope_lines(slopes, priors.coefficients[first:], priors.mixing[first:, first:])
    if "Intercept" in design.terms:
        lines.insert(0, priors.coefficients[0].statement(f"beta[Intercept]{centring}"))
    if len(priors.horseshoe.places):
        lines += [
            "Horseshoe(scale, slab) = Normal(0, s[term])",
            f"1/s[term]² = 1/(scale·{GLOBAL}·{LOCAL}[term])² + 1/(slab·{SLAB})²",
            *(prior.statement(name) for name, prior in SCALE_PRIORS.items()),
        ]
    if ordinal and len(set(priors.extras)) == 1:
        lines.append(priors.extras[0].statement(f"cutpoints[k]{centring}") + ", in rising order")
    elif ordinal:
        each = zip(design.response_levels or [], priors.extras, strict=False)
        lines += [prior.statement(f"cutpoints[{k}]") + ", in rising order" for k, prior in each]
    else:
        lines += map(Prior.statement, priors.extras, family.parameter_names)
    for grouping in zip(design.factors, priors.sds, priors.lkj, priors.centrings, strict=True):
        lines += _factor_lines(*grouping)
    return lines


def _slope_lines(terms: list[str], priors: tuple[Prior, ...], mixing: np.ndarray) -> list[str]:
    """Each slope's own prior. Those that `mixing` ties together are jointly Normal."""
    ties = np.triu(mixing, 1) != 0
    tied, marginals = np.flatnonzero(ties.any(axis=0) | ties.any(axis=1)), list(priors)
    inverse = np.linalg.inv(mixing[np.ix_(tied, tied)])
    means = inverse @ [priors[k]["mu"] for k in tied]
    sds = np.linalg.norm(inverse * [priors[k]["sigma"] for k in tied], axis=1)
    for k, mean, sd in zip(tied, means, sds, strict=True):
        marginals[k] = Prior("Normal", mu=0 if abs(mean) < 1e-9 * sd else mean, sigma=sd)
    return [
        prior.statement(f"beta[{term}]") + (", correlated" if k in tied else "")
        for k, (term, prior) in enumerate(zip(terms, marginals, strict=True))
    ]


def _effect_parts(factor: Factor, index: str) -> list[str]:
    name = factor.name
    if factor.shares_sd:
        return [f"Σ {name}_effect[j]·curve[j{index}]"]
    return [_times(f"{name}_effect[{name}, {term}{index}]", term) for term in factor.terms]


def _times(coefficient: str, term: str) -> str:
    column = re.sub(r"^s\(", "center(", term)  # a smooth's line
    return coefficient if term == "Intercept" else f"{coefficient}·{column}"


def _centring(means: np.ndarray, terms: list[str], subtract: bool) -> str:
    if not means.any():
        return ""
    if len(terms) > MOST_TERMS_SPELT // 2:
        return f" {'−' if subtract else '+'} Σ centre(term)·beta[term]"
    return _sum(-means if subtract else means, [f"beta[{term}]" for term in terms])


def _sum(multiples: np.ndarray, names: list[str]) -> str:
    pairs = zip(multiples, names, strict=True)
    return "".join(f" {'−' if k < 0 else '+'} {abs(k):.4g}·{name}" for k, name in pairs if k)


def _factor_lines(
    factor: Factor, sds: tuple[Prior, ...], lkj: float, centring: np.ndarray
) -> list[str]:
    name, levels = factor.name, f"for {len(factor.levels):,} levels"
    if factor.shares_sd:
        line = f"{name}_effect[j] ~ Normal(0, {name}_sd), for {len(factor.terms)} curves"
        return [line, sds[0].statement(f"{name}_sd")]
    law = f"MvNormal(0, sd={name}_sd, corr={name}_corr)"
    if len(sds) == 1:
        law = f"Normal(0, {name}_sd)"
    lines, own = [f"{name}_effect[{name}] ~ {law}, {levels}"], centred_name(name, centring)
    effects = [f"{name}_effect[{name}, {term}]" for term in factor.terms]
    for k, (term, moved) in enumerate(zip(factor.terms, moved_terms(centring), strict=True)):
        if moved:
            combination = _sum(centring[k], effects).removeprefix(" + ").removeprefix("1·").strip()
            lines.append(f"{own}_sd[{term}] = sd({combination})")
        lines.append(sds[k].statement(f"{own if moved else name}_sd[{term}]"))
    if len(sds) > 1:
        lines.append(f"{own}_corr ~ LKJCorr(eta={lkj:g})")
    return lines


def _joint_lines(design: Design, priors: Priors, joint: Prior) -> list[str]:
    lines = []
    for k, (term, prior) in enumerate(zip(design.terms, priors.coefficients, strict=True)):
        if not priors.relative[k]:
            lines.append(prior.statement(f"beta[{term}]"))
        elif joint.name == "NormalInverseGamma":
            lines.append(
                f"beta[{term}] ~ Normal({priors.shift[k]:.4g}, {prior['sigma']:.4g}·sigma)"
            )
        elif joint.name == "JZS" and k == priors.blocks[k, 0]:
            lines.append(_effect_line(design, priors, k))
    if joint.name == "Zellner":
        centred = ", for the other terms, with X centred" if lines else ""
        lines.append(f"beta ~ MvNormal(0, {joint['g']:g}·sigma²·inverse(X'X)){centred}")
    return [*lines, priors.extras[0].statement("sigma")]


def _effect_line(design: Design, priors: Priors, first: int) -> str:
    """The JZS prior of the term, or lone column, that starts here."""
    row, prior = priors.mixing[first], priors.coefficients[first]
    size = priors.blocks[first, 1] - first
    if size > 1 or np.count_nonzero(row) > MOST_TERMS_SPELT // 2:
        name = next(term.name for term in design.term_columns if first in term.columns)
        shared = f", {size} contrasts that share one scale" if size > 1 else ""
        return prior.statement(f"effect of {name}/sigma") + shared
    multiple = "" if np.isclose(row[first], 1) else f"{row[first]:.4g}·"
    own = f"{multiple}beta[{design.terms[first]}]"
    later = _sum(row[first + 1 :], [f"beta[{term}]" for term in design.terms[first + 1 :]])
    return prior.statement(f"({own}{later})/sigma" if later else f"{own}/sigma")
