"""Seeded tables for regression tests."""

import runpy
from pathlib import Path

regression_table = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/simulated.py"))[
    "regression_table"
]
