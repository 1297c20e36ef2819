"""`check` on a zoo of right samplers and planted bugs, and its false alarms over many seeds.

python benchmarks/check_calibration.py [zoo] [alarms] [--seeds 200] [--only WORD ...]
"""

import argparse
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pymc as pm
from scipy.signal import lfilter

import srai_ppl as sp

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted_bugs import BUGS, RIGHT

WIDE = 400  # variables


def zoo(only: list[str]) -> bool:
    """Each sampler once. The first check of each model includes its compilation."""
    as_expected = []
    for name, (model, kernel, *fault) in (RIGHT | BUGS).items():
        if only and not any(word in name for word in only):
            continue
        began = time.process_time()
        result = sp.check(model(), kernel, seed=1)
        hints = " ".join(result.table["hint"])
        found = result.failed == fault[:1] and fault[1] in hints if fault else result.passed
        as_expected.append(found)
        seconds = time.process_time() - began
        print(f"{name:40} {'ok' if found else 'WRONG':6}{seconds:5.1f} s  {hints}", flush=True)
        if not found:
            print(result)
    print(f"{sum(as_expected)} of {len(as_expected)} as expected")
    return all(as_expected)


def alarms(seeds: int, only: list[str]) -> bool:
    """Right draws should fail about one check in a thousand."""
    with pm.Model() as wide:
        pm.Gamma("x", 3, 1, shape=WIDE // 2)
        pm.Normal("z", shape=WIDE // 2)

    def wide_draws(seed: int) -> dict[str, np.ndarray]:
        """Chains with a lag-one correlation of 0.3. Half the sum of six squares is Gamma(3, 1)."""
        noise = np.random.default_rng([seed, 1]).standard_normal((7, 4, WIDE // 2, 520))
        normal = lfilter([0.91**0.5], [1, -0.3], noise)[..., 20:].swapaxes(2, 3)
        return {"z": normal[0], "x": (normal[1:] ** 2).sum(axis=0) / 2}

    model, walk = RIGHT["random walk"]
    subjects = {
        "random walk": lambda seed: sp.check(model(), walk, seed),
        f"draws of {WIDE} variables": lambda seed: sp.check(wide, wide_draws(seed), seed),
    }
    failures = []
    for name, check in subjects.items():
        if only and not any(word in name for word in only):
            continue
        verdicts = Counter(check(seed).table["verdict"].item() for seed in range(seeds))
        failures.append(seeds - verdicts["passed"])
        print(f"{name:40} {dict(verdicts)}", flush=True)
    return max(failures, default=0) <= seeds / 100


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=["zoo", "alarms"])
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--only", nargs="+", default=[], help="words of the samplers' names")
    options = parser.parse_args()
    parts = {
        "zoo": lambda: zoo(options.only),
        "alarms": lambda: alarms(options.seeds, options.only),
    }
    outcomes = [parts[name]() for name in options.parts or parts]
    sys.exit(not all(outcomes))
