"""Check a regression's response, trials, exposure and weights against its family."""

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.data.design import Design
from srai_ppl.data.values import require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.model.likelihoods import Family
from srai_ppl.model.rows import Rows

WEIGHTS = ("precision_weights", "frequency_weights", "survey_weights")
WHOLE = "must be whole numbers, at least 0"


def check_roles(family: Family, columns: dict[str, str]) -> None:
    """Refuse a column that this family has no use for, or the lack of one that it needs."""
    if ("trials" in columns) != (family.name == "binomial"):
        raise ModelError(
            f"Successes out of trials need both {option('family', 'binomial')} and the trials: "
            f"either {option('trials')}, a column of them, or cbind(successes, failures) before "
            f"the ~. For a response of 0 and 1, use {option('family', 'bernoulli')}."
        )
    if "exposure" in columns and not family.is_count:
        raise ModelError(f"{option('exposure')} is for the poisson and negative_binomial families.")
    if "precision_weights" in columns and family.name != "gaussian":
        raise ModelError(
            "precision_weights= is for the gaussian family. If rows stand for several "
            "observations, use frequency_weights=."
        )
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


def read_rows(family: Family, design: Design, columns: dict[str, str]) -> Rows:
    """The rows as a likelihood takes them. New rows have no response."""
    y, given, ones = design.y, design.columns, np.ones(len(design.X))

    def check(ok: np.ndarray, values: np.ndarray, name: str, rule: str) -> None:
        require(ok, values, name, rule, rows=design.rows)

    offset = np.zeros(len(ones)) if design.offset is None else design.offset
    if "exposure" in given:
        check(given["exposure"] > 0, given["exposure"], columns["exposure"], "must be positive")
        offset = offset + np.log(given["exposure"])
    trials = given.get("trials", given.get("precision_weights", ones))
    if "trials" in given:
        check((trials >= 0) & (trials % 1 == 0), trials, columns["trials"], WHOLE)
    if len(y) and (family.is_count or family.name == "binomial"):
        check((y >= 0) & (y % 1 == 0), y, design.response, WHOLE)
    if len(y) and family.name == "binomial":
        check(y <= trials, y, design.response, f"must not exceed {columns['trials']}")
        if not trials.any():
            raise DataError(f"{columns['trials']} is zero in every row, so there are no data.")
    return Rows(
        y, trials, offset, given.get("frequency_weights", given.get("survey_weights", ones))
    )
