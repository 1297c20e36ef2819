"""Compiled code on disk must not outlive the source that it came from."""

import shutil
import subprocess
import sys

from srai_ppl.numerics.caching import PACKAGE

CALLEE = "from srai_ppl.numerics.jit import compiled\n@compiled\ndef inner(): return {}\n"
CALLER = """from srai_ppl.callee import inner
from srai_ppl.numerics.jit import compiled
@compiled
def outer(): return inner()
"""
REPORT = "from srai_ppl.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def test_a_cached_function_follows_a_change_in_its_callee(tmp_path):
    copy = tmp_path / "srai_ppl"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "caller.py").write_text(CALLER)

    def value_and_hits(value):
        (copy / "callee.py").write_text(CALLEE.format(value))
        return subprocess.check_output([sys.executable, "-B", "-c", REPORT], cwd=tmp_path).split()

    assert [value_and_hits(v) for v in (1, 1, 2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
