"""Check a regression's response, trials, exposure and weights against its family."""

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.data.censoring import TRUNCATION_ROLES
from srai_ppl.data.design import Design
from srai_ppl.data.values import require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.regression.censoring import check_ranges
from srai_ppl.model.families.base import WHOLE, Family
from srai_ppl.model.families.partly_observed import PartlyObserved, with_bounds
from srai_ppl.model.families.registry import families_taking
from srai_ppl.model.rows import Rows

# The roles that shape one new observation.
ROLES = ("trials", "exposure", "precision_weights", "sigma", *TRUNCATION_ROLES)
WEIGHTS = ("precision_weights", "frequency_weights", "survey_weights")
OPTIONAL_ROLES = {
    "exposure": "For any other, add offset(log(column)) to the formula.",
    "precision_weights": "If rows stand for several observations, give frequency weights.",
}


def check_roles(family: Family, columns: dict[str, str]) -> None:
    """Refuse a column that this family has no use for, or the lack of one that it needs."""
    if ("trials" in columns) != ("trials" in family.required_roles):
        named = family.name if "trials" in family.roles else "binomial"
        raise ModelError(
            f"Successes out of trials need both {option('family', named)} and the trials: "
            f"either {option('trials')}, a column of them, or cbind(successes, failures) before "
            f"the ~. For a response of 0 and 1, use {option('family', 'bernoulli')}."
        )
    for role, remedy in OPTIONAL_ROLES.items():
        if role in columns and role not in family.roles:
            *others, last = families_taking(role)
            takers = f"{', '.join(others)} and {last} families" if others else f"{last} family"
            raise ModelError(f"{option(role)} is for the {takers}. {remedy}")
    if sum(role in columns for role in WEIGHTS) > 1:
        raise ModelError(f"Give only one of {', '.join(WEIGHTS)}.")


def check_weights(design: Design, columns: dict[str, str]) -> None:
    """Refuse weights that are negative, all zero, or fractions of a frequency."""
    role = next((role for role in WEIGHTS if role in columns), None)
    if role is None:
        return
    weights, name = design.columns[role], f"{role} ({columns[role]})"
    require(weights >= 0, weights, name, "must not be negative", rows=design.rows)
    if role == "frequency_weights":
        rule = "must be whole numbers (other kinds are precision_weights and survey_weights)"
        require(weights % 1 == 0, weights, name, rule, rows=design.rows)
    if not weights.any():
        raise DataError(f"{name} is zero in every row.")


def precision_of(family: Family, given: dict[str, np.ndarray], ones: np.ndarray) -> np.ndarray:
    """`Rows.precision`. A new row without its standard error is measured exactly."""
    if "sigma" not in family.roles:
        return given.get("precision_weights", ones)
    return given["sigma"] ** -2 if "sigma" in given else np.full(len(ones), np.inf)


def read_rows(family: Family, design: Design, columns: dict[str, str]) -> Rows:
    """The rows as a likelihood takes them. New rows have no response."""
    y, given, ones = design.y, design.columns, np.ones(len(design.X))

    def check(ok: np.ndarray, values: np.ndarray, name: str, rule: str, remedy: str = "") -> None:
        require(ok, values, name, rule, design.rows, remedy)

    offset = np.zeros(len(ones)) if design.offset is None else design.offset
    if "exposure" in given:
        check(given["exposure"] > 0, given["exposure"], columns["exposure"], "must be positive")
        offset = offset + np.log(given["exposure"])
    if "sigma" in given:
        advice = " Leave out a row whose standard error is not known."
        check(given["sigma"] > 0, given["sigma"], columns["sigma"], "must be positive", advice)
    if isinstance(family, PartlyObserved):
        check_ranges(design, given | family.ends.numbers)
    trials, precision = given.get("trials", ones), precision_of(family, given, ones)
    if "trials" in given:
        check((trials >= 0) & (trials % 1 == 0), trials, columns["trials"], WHOLE)
    weights = given.get("frequency_weights", given.get("survey_weights", ones))
    rows = Rows.of(y, len(ones), trials=trials, precision=precision, offset=offset, weights=weights)
    rows = with_bounds(family, rows, given)
    if len(y):
        for kept, rule, *remedy in family.support(rows):
            check(kept, y, design.response, rule.format_map(columns), *remedy)
        if not trials.any():
            raise DataError(f"{columns['trials']} is zero in every row, so there are no data.")
    return rows
