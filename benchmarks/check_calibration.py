"""How often `check` passes right samplers, and how long it takes to name each planted bug.

python benchmarks/check_calibration.py [SEEDS]
"""

import sys
import time
from pathlib import Path

import srai_ppl as sp

sys.path.append(str(Path(__file__).parents[1] / "tests"))


def find_bugs(bugs: dict) -> bool:
    """The first check of each model includes its compilation."""
    named = []
    for name, (model, kernel, block, _) in bugs.items():
        began = time.process_time()
        failed = sp.check(model(), kernel, seed=1).failed
        named.append(failed == [block])
        print(f"{name:40} names {', '.join(failed):10} {time.process_time() - began:5.1f} s")
    return all(named)


def count_passes(samplers: dict, seeds: int) -> bool:
    counts = []
    for name, (model, kernel) in samplers.items():
        counts.append(sum(sp.check(model(), kernel, seed).passed for seed in range(seeds)))
        print(f"{name:40} passes {counts[-1]} of {seeds}", flush=True)
    return min(counts) >= 0.98 * seeds


if __name__ == "__main__":
    from planted_bugs import BUGS, RIGHT

    found = find_bugs(BUGS)
    calibrated = count_passes(RIGHT, int(sys.argv[1]) if sys.argv[1:] else 100)
    sys.exit(not (found and calibrated))
