"""The models in `models/`, by the names of their files."""

import runpy
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "models"
NAMES = sorted(path.stem for path in FOLDER.glob("*.py"))


def gallery_model(name):
    return runpy.run_path(str(FOLDER / f"{name}.py"))["model"]
