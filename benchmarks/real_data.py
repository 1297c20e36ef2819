"""The real tables, which live with the tests' reference cases and not in this repository."""

import runpy
from pathlib import Path

import pandas as pd

FOLDER = runpy.run_path(str(Path(__file__).parents[1] / "tests/reference.py"))["FOLDER"]


def real_table(name):
    """Raises FileNotFoundError without the reference cases; their workloads are then left out."""
    return pd.read_csv(FOLDER / name / "data.csv")
