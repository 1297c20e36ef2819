"""Simulation-based calibration of every family under `auto` and `gibbs`, at full length.

python benchmarks/calibration.py [RUNS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import srai_ppl as sp
from srai_ppl.execution.tasks import available_cores

sys.path.append(str(Path(__file__).parents[1] / "tests"))

if __name__ == "__main__":
    from calibration_models import MODELS

    runs, failures = int(sys.argv[1]) if sys.argv[1:] else 200, 0
    with ProcessPoolExecutor(available_cores()) as pool:
        for name, (build, y) in MODELS.items():
            for method in ("auto", "gibbs"):
                result = sp.calibrate(build, y, method, runs, seed=2, executor=pool)
                failures += not result.passed
                worst, least = result.table["pvalue"].agg(["idxmin", "min"])
                verdict = "passed" if result.passed else "FAILED"
                print(f"{name:42} {method:6} {verdict}, least p {least:.2g} ({worst})")
    sys.exit(failures > 0)
