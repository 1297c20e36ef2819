"""How often `compare` calls right draws wrong, and catches a correlation that is off by 0.2.

python benchmarks/verdict_calibration.py [SEEDS [VARIABLES ...]]
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np

import srai_ppl as sp

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def count_verdicts(name: str, law: Callable, variables: int, seeds: int) -> Counter:
    """Print and return the verdicts on 4,000 draws against 4,000, once for each seed."""
    verdicts, seconds = Counter(), 0.0
    for seed in range(seeds):
        draws, reference = law(np.random.default_rng(seed), variables)
        began = time.process_time()
        verdicts[sp.compare(None, {"draws": draws}, reference).table["verdict"].item()] += 1
        seconds += time.process_time() - began
    print(
        f"{name:36} {variables:5} variables {seconds / seeds:6.2f} s {dict(verdicts)}", flush=True
    )
    return verdicts


if __name__ == "__main__":
    from known_laws import RIGHT, off_by

    seeds, *sizes = list(map(int, sys.argv[1:])) or [200]
    passed = True
    for size in sizes or [5, 400]:
        # Near zero a correlation's standard error is largest, so this is the hardest to catch.
        caught = count_verdicts("a correlation of 0.1 for -0.1", off_by(0.1, -0.1), size, seeds)
        passed &= caught["differs"] == seeds
        for name, law in RIGHT.items():
            passed &= count_verdicts(name, law, size, seeds)["differs"] <= 0.01 * seeds
    sys.exit(not passed)
