"""Using one family compiles the loops of no other, even of one that it is built on."""

import subprocess
import sys

SCRIPT = """import gc
import srai_ppl as sp
from srai_ppl.model.row_loops import RowLoops
counts = {"x": range(8), "y": [0, 2, 0, 3, 5, 0, 4, 9]}
model = sp.Regression("y ~ x", counts, "zero_inflated_poisson")
sp.predict(sp.fit(model, seed=1, draws=200)), str(sp.estimate(model))
for loops in (each for each in gc.get_objects() if isinstance(each, RowLoops)):
    built = [vars(loops).get(name) for name in ("add_totals", "derivatives")]
    if any(loop and loop.signatures for loop in built):
        print(loops.row.__module__)
"""


def test_a_zero_inflated_fit_compiles_only_its_own_loops():
    used = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True, timeout=300)
    assert used.split() == ["srai_ppl.model.families.zero_inflated_poisson"]
