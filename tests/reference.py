"""Real data with answers from outside the project. Tests that need them skip without them."""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

FOLDER = Path(os.environ.get("SRAI_PPL_REFERENCE", Path(__file__).parents[2] / "shared/reference"))
ABSENT = "the reference cases are absent: set SRAI_PPL_REFERENCE to their folder"


def load_case(name):
    """The case's description, and its table with the stated order of levels."""
    if not (FOLDER / name).is_dir():
        pytest.skip(ABSENT)
    case = json.loads((FOLDER / name / "case.json").read_text())
    data = pd.read_csv(FOLDER / name / "data.csv")
    for column, levels in (case["model"].get("categorical") or {}).items():
        data[column] = pd.Categorical(data[column].astype(str), categories=levels)
    return case, data


def cases_of(*kinds):
    """Names of the cases of these kinds, for `pytest.mark.parametrize`."""
    cases = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*/case.json"))]
    names = [case["name"] for case in cases if case["kind"] in kinds]
    return names or [pytest.param(None, marks=pytest.mark.skip(reason=ABSENT))]
