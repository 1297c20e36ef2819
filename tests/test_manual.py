"""Every Python example in the manual runs, and prints what its page shows."""

from pathlib import Path

import pytest
from manual import EXAMPLE, agrees, rewritten, untrue_outputs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGE = """```python
import numpy as np
print("mean", np.random.default_rng(seed=1).normal(5, 1, 10_000).mean().round(3), "of", 2 + 2)
```

```text
{}
```
"""


@pytest.mark.filterwarnings("ignore::srai_ppl.errors.ModelWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_print_what_is_shown(page):
    untrue = untrue_outputs(page.read_text("utf-8"))
    report = "".join(f"The page shows\n{shown}but it prints\n{real}\n" for shown, real in untrue)
    remedy = f"If that is right: ./run python tests/manual.py {page.relative_to(ROOT)}"
    assert not untrue, report + remedy


@pytest.mark.parametrize(
    ("shown", "true"),
    [("mean 5.015 of 4", True), ("mean 5.3 of 4", False), ("median 5.0 of 4", False), ("", False)],
)
def test_a_random_output_may_be_off_by_its_monte_carlo_error(shown, true):
    assert (untrue_outputs(PAGE.format(shown)) == []) == true


@pytest.mark.parametrize(
    ("shown", "printed", "true"),
    [
        ("se 0.178", "se  0.179", True),
        ("se 0.178", "se 0.181", False),
        ("se 0.178", "se -0.178", False),
        ("8 rows", "9 rows", False),
        ("error 2.6e-11", "error 8e-12", True),
        ("took 1.2 s", "took 31 s", True),
        ("   ess  seconds\na  400     0.01", "   ess  seconds\na  400     2.50", True),
        ("   ess  seconds\na  400     0.01", "   ess  seconds\na  900     0.01", False),
    ],
)
def test_a_fixed_output_may_differ_only_in_rounding_and_timings(shown, printed, true):
    assert agrees(shown, [printed] * 3) == true


def test_rewriting_changes_only_the_outputs():
    assert rewritten(PAGE.format("stale")) == PAGE.format("mean 4.989 of 4")
