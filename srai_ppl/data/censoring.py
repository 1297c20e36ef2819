"""The columns that say how a response is censored or truncated, read as numbers."""

import sys
from collections.abc import Mapping

import numpy as np
import pandas as pd

from srai_ppl.alerts import advice
from srai_ppl.data.values import labels_with_gaps, require
from srai_ppl.errors import DataError

# As results store them, and as brms numbers them.
LEFT, NOT_CENSORED, RIGHT, INTERVAL = range(-1, 3)
KINDS = {"none": NOT_CENSORED, "left": LEFT, "right": RIGHT, "interval": INTERVAL}
TRUNCATION_ROLES = ("truncated_lower", "truncated_upper")
OPEN_ROLES = ("upper", *TRUNCATION_ROLES)  # in which an infinite value means that there is no bound
OPTIONAL_IN_NEW_ROWS = ("sigma", *TRUNCATION_ROLES)  # without them, no error and no truncation
_SPELLINGS = KINDS | {"true": RIGHT, "false": NOT_CENSORED}
_LARGEST = sys.float_info.max


def with_plain_bounds(frame: pd.DataFrame, roles: Mapping[str, str]) -> pd.DataFrame:
    """The frame with finite numbers in these roles' columns, and gaps only where one is needed."""
    keys = {str(key): key for key in frame.columns}
    names = {role: keys[roles[role]] for role in ("censored", *OPEN_ROLES) if role in roles}
    if not names:
        return frame
    frame = frame.copy(deep=False)
    for role, name in names.items():
        if role == "censored":
            frame[name] = _kinds(frame[name], roles[role])
            continue
        column = frame[name].mask(frame[name].isin([np.inf]), _LARGEST)
        frame[name] = column.mask(column.isin([-np.inf]), -_LARGEST)
        if role == "upper" and roles[role] not in (roles.get(r) for r in TRUNCATION_ROLES):
            is_needless = frame[names["censored"]].isin([LEFT, NOT_CENSORED, RIGHT])
            frame[name] = frame[name].astype(object).mask(is_needless & column.isna(), _LARGEST)
    return frame


def with_open_bounds(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The columns by role, with the infinities that `with_plain_bounds` took out."""
    return columns | {
        role: np.where(np.abs(values) == _LARGEST, np.copysign(np.inf, values), values)
        for role, values in columns.items()
        if role in OPEN_ROLES
    }


def _kinds(column: pd.Series, name: str) -> np.ndarray:
    if pd.api.types.infer_dtype(np.asarray(column)) == "boolean":
        return RIGHT * column.to_numpy(dtype=float, na_value=np.nan)
    codes, levels = labels_with_gaps(column, name)
    words = [str(level).strip().lower() for level in levels]
    numbers = pd.to_numeric(pd.Series(words), errors="coerce")
    if words and numbers.notna().all():
        lowest = f"{numbers.min():g}"  # R's Surv takes 0 and 1, or 1 and 2
        example = f"data[{name!r}] == {lowest} if {lowest} marks those"
        remedy = advice(example, "TRUE and FALSE")
        raise DataError(
            f"{name} holds numbers, and 1 means an event in some packages and a censored row in "
            "others. Give 'none', 'left', 'right' or 'interval' in each row, or booleans that are "
            f"true where a row is right-censored, such as {remedy}."
        )
    kinds = np.array([*(_SPELLINGS.get(word, np.inf) for word in words), np.nan])[codes]
    rule = "must be 'none', 'left', 'right' or 'interval', or true where a row is right-censored"
    written = np.array([*levels, None], dtype=object)[codes]
    require(kinds != np.inf, written, name, rule, rows=np.arange(len(codes)))
    return kinds
