import io
import os
import subprocess
import sys

import pytest

from srai_ppl.results.display import printable

SCRIPT = """
import srai_ppl as sp
from srai_ppl.cli import main

model = sp.Regression("y ~ g", {"g": ["東京", "Zürich"] * 3, "y": [1, 2, 3, 5, 4, 7]})
coin = sp.Conjugate(2, "binomial", trials=11, prior="flat")
print(model, [model], sp.estimate(model), sp.explain(model), sp.evidence(coin), sep="\\n")
print(sp.t_test([1, 2, 4], [3, 5, 9]))
open("t.csv", "w", encoding="utf-8").write("σ,y\\n1,2\\n2,3\\n3,7\\n")
assert main(["estimate", "t.csv", "--formula", "y ~ σ"]) == 0
main(["fit", "--help"])
"""


@pytest.mark.parametrize(
    ("encoding", "expected"),
    [
        ("utf-8", "χ² ≥ Φ(−1) ± é東"),
        ("utf-16", "χ² ≥ Φ(−1) ± é東"),
        ("cp1252", "chi² >= Phi(-1) ± é\\u6771"),
        ("ascii", "chi^2 >= Phi(-1) +/- \\xe9\\u6771"),
    ],
)
def test_only_what_the_stream_lacks_is_spelt_out(monkeypatch, encoding, expected):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    assert printable("χ² ≥ Φ(−1) ± é東") == expected


def test_models_results_and_commands_print_on_windows(tmp_path):
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-c", SCRIPT]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, encoding="cp1252")
    assert all(text in printed for text in ("\\u6771", "R²", "!=", "\nsigma ", "--skip-rows"))
