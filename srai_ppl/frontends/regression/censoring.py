"""Check what `censored=`, `upper=`, `truncated=` and `sigma=` say, and fit the family to it."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from srai_ppl.alerts import advice, option
from srai_ppl.data.censoring import INTERVAL, LEFT, NOT_CENSORED, RIGHT, TRUNCATION_ROLES
from srai_ppl.data.design import Design
from srai_ppl.data.values import name_rows, require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.model.families import any_distribution
from srai_ppl.model.families.base import WHOLE, Family
from srai_ppl.model.families.known_sigma import KnownSigma
from srai_ppl.model.families.partly_observed import Ends, bounds_of_rows, partly_observed, tails_of
from srai_ppl.model.families.registry import family_named
from srai_ppl.model.rows import LOWER, UPPER
from srai_ppl.model.tails import LOWER_END, NO_END, UPPER_END

PARTLY = {"censored", *TRUNCATION_ROLES}

type End = float | str | None  # of a truncation range: a number, a column, or no end


def truncation_roles(truncated: Sequence[End] | None) -> tuple[dict[str, str], dict[str, float]]:
    """The ends that are columns, and those that are numbers, by role."""
    ends = dict(zip(TRUNCATION_ROLES, _truncation(truncated), strict=True))
    return (
        {role: end for role, end in ends.items() if isinstance(end, str)},
        {role: end for role, end in ends.items() if isinstance(end, float)},
    )


def _truncation(truncated: Any) -> list[End]:
    if truncated is None:
        return [None, None]
    is_pair = isinstance(truncated, tuple | list) and len(truncated) == 2
    if not is_pair or not all(e is None or isinstance(e, str) or _is_number(e) for e in truncated):
        raise ModelError(
            "truncated must be (lower, upper), each a number, a column's name or None, as in "
            f"truncated=(0, None), but is {truncated!r}."
        )
    lower, upper = (float(end) if _is_number(end) else end for end in truncated)
    if (_is_number(lower) and _is_number(upper) and lower >= upper) or math.inf == lower:
        raise ModelError(f"truncated's lower end must be below its upper, but it is {truncated!r}.")
    return [None if lower == -math.inf else lower, None if upper == math.inf else upper]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def check_observation(family: Family, roles: Collection[str]) -> None:
    """Refuse roles that make no sense for this family, or together."""
    if "upper" in roles and "censored" not in roles:
        raise ModelError(
            f"{option('upper')} gives the upper ends of intervals, so it needs "
            f"{option('censored')}, a column that says 'interval' in those rows."
        )
    if "sigma" in roles and (not family.is_linear_gaussian or "precision_weights" in roles):
        raise ModelError(
            f"{option('sigma')} gives each row's known standard error, so it is for the "
            "gaussian family with the identity link, and takes no precision weights."
        )
    if PARTLY & set(roles) and family.response != "numeric":
        raise ModelError(
            f"{option('censored')} and {option('truncated')} are for a response that is measured "
            f"or counted, and the {family.name} family's is a choice among levels."
        )


def observed_family(
    family: Family, design: Design, columns: Mapping[str, str], numbers: Mapping[str, float]
) -> Family:
    """The family as these rows observe it. `numbers` holds the ends that are not columns."""
    family = KnownSigma(family.link) if "sigma" in columns else family
    stated: dict[str, Any] = {**columns, **numbers}
    if not PARTLY & set(stated):
        return family
    given = {**design.columns, **numbers}
    _check_intervals(family, design, columns)
    check_ranges(design, given)
    _check_truncation(family, design, stated, given)
    bounds, (least, most) = bounds_of_rows(family, design.y, given), tails_of(family).support
    intervals = bounds[bounds[:, LOWER] < bounds[:, UPPER]]
    has_lower, has_upper = np.isfinite(intervals[:, [LOWER, UPPER]]).any(axis=0).tolist()
    censored = _ends(has_lower or (len(intervals) > 0 and not has_upper), has_upper)
    truncated = _ends(
        "truncated_lower" in columns or numbers.get("truncated_lower", least) > least,
        "truncated_upper" in columns or numbers.get("truncated_upper", most) < most,
    )
    return partly_observed(family, Ends(censored, truncated, **numbers))


def declared_family(declaration: Mapping[str, Any]) -> Family:
    """The family of a saved fit, from what `Family.declared` gave."""
    named = declaration["family"]
    stated = any_distribution.Family(**named) if isinstance(named, dict) else named
    family = family_named(stated, declaration["link"])
    family = KnownSigma(family.link) if "sigma" in declaration["columns"] else family
    return partly_observed(family, Ends(**declaration["ends"])) if "ends" in declaration else family


def _ends(has_lower: bool, has_upper: bool) -> int:
    return (LOWER_END if has_lower else NO_END) | (UPPER_END if has_upper else NO_END)


def _check_intervals(family: Family, design: Design, columns: Mapping[str, Any]) -> None:
    if "censored" not in columns:
        return
    y, kind, name = design.y, design.columns["censored"], design.response
    if "upper" not in columns and (kind == INTERVAL).any():
        raise DataError(
            f"{columns['censored']} says 'interval' in {name_rows(design.rows[kind == INTERVAL])} "
            f"(rows count from 1). Give {option('upper')}, the column of those intervals' upper "
            f"ends; {name} holds their lower ends."
        )
    if "upper" in columns:
        upper, others = design.columns["upper"], kind != INTERVAL
        rule = f"must not be below {name}, since an interval runs from {name} to {columns['upper']}"
        remedy = " Swap the two ends in those rows."
        require(others | (upper >= y), upper, columns["upper"], rule, design.rows, remedy)
        if family.is_discrete:
            require(
                others | (upper == np.floor(upper)), upper, columns["upper"], WHOLE, design.rows
            )
    if not family.is_discrete:
        least = tails_of(family).support[0]
        rule = f"must be above {least:g} where it is left-censored, or nothing could lie below it"
        require((kind != LEFT) | (y > least), y, name, rule, design.rows)


def _check_truncation(
    family: Family, design: Design, stated: Mapping[str, Any], given: Mapping[str, Any]
) -> None:
    y, kind = design.y, given.get("censored", NOT_CENSORED)
    remedy = (
        " Truncation means that no such row could have been recorded. Correct the range, leave "
        f"out those rows, or if they only passed a limit, use {option('censored')}."
    )
    for role, side, word, kinds in (
        ("truncated_lower", 1, "below", [LEFT]),
        ("truncated_upper", -1, "above", [RIGHT, INTERVAL]),
    ):
        if role in stated:
            room, end = side * (y - given[role]), stated[role]
            needs_room = np.isin(kind, kinds) & (not family.is_discrete)
            shown = end if isinstance(end, str) else f"{end:.12g}"
            rule = f"must not lie {word} its truncation at {shown}"
            if (needs_room & (room == 0)).any():
                rule += ", nor be censored there"
            kept = np.where(needs_room, room > 0, room >= 0)
            require(kept, y, design.response, rule, design.rows, remedy)


def check_ranges(design: Design, given: Mapping[str, Any]) -> None:
    """Refuse a truncation range with nothing in it, in fitted rows or new ones."""
    lower, upper = given.get("truncated_lower", -np.inf), given.get("truncated_upper", np.inf)
    name = f"The lower end of {advice('truncated', '--truncated')}"
    require(np.less(lower, upper), lower, name, "must be below its upper end", design.rows)
