"""Compiled code from the disk must do just what a fresh compilation would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from srai_ppl.numerics.caching import PACKAGE
from srai_ppl.numerics.jit import njit

CALLEE = "from srai_ppl.numerics.jit import compiled\n@compiled\ndef inner(): return {}\n"
CALLER = """from srai_ppl.callee import inner
from srai_ppl.numerics.jit import compiled
@compiled
def outer(): return inner()
"""
REPORT = "from srai_ppl.caller import outer; print(outer(), len(outer.stats.cache_hits))"
DRAWS = """import srai_ppl as sp
from calibration_models import MODELS
from planted_bugs import groups
build, y = MODELS["gaussian identity"]
for model, method in (build(y), "gibbs"), (groups(), "metropolis"):
    for name, draws in sp.fit(model, method, seed=1, draws=200)["posterior"].items():
        print(name, draws.values[:, -1].tolist(), draws.values.var())
"""
OUTSIDER = """import numba, numpy as np
from srai_ppl.numerics.jit import njit
from srai_ppl.numerics.truncated_normal import truncated_normal
draw, rng = njit(truncated_normal.py_func), np.random.default_rng(1)
middle = njit(lambda rng, a: draw(rng, a, 6.0) + draw(rng, -a, 6.0) + draw(rng, a / 2, 6.0))
njit(lambda rng, a: middle(rng, a))(rng, 5.0)
print(numba.njit(lambda rng, a, b: draw(rng, a, b))(rng, -2.0, -1.0))
"""


def test_a_cached_function_follows_a_change_in_its_callee(tmp_path):
    copy = tmp_path / "srai_ppl"
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "caller.py").write_text(CALLER)

    def value_and_hits(value):
        (copy / "callee.py").write_text(CALLEE.format(value))
        return subprocess.check_output([sys.executable, "-B", "-c", REPORT], cwd=tmp_path).split()

    assert [value_and_hits(v) for v in (1, 1, 2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]


@pytest.mark.parametrize("suffix", [".nbc", ".nbi"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: bytes(len(b)), lambda b: b[::-1]],
)
def test_a_damaged_cache_is_compiled_and_written_again(suffix, damage, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def value_and_hits():
        function = njit(lambda: 7, cache=True)
        return function(), len(function.stats.cache_hits)

    assert value_and_hits() == (7, 0)
    (file,) = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [value_and_hits(), value_and_hits()] == [(7, 0), (7, 1)]


def test_another_librarys_function_may_have_no_module(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def generated():
        return 7

    generated.__module__ = None
    assert numba.njit(cache=True)(generated).stats.cache_path.startswith(str(tmp_path))


@pytest.mark.slow
def test_a_first_run_gives_the_draws_of_later_ones(tmp_path):
    empty = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    options = {"cwd": Path(__file__).parents[1], "env": os.environ | empty, "text": True}
    fresh = subprocess.check_output([sys.executable, "-c", DRAWS], **options)
    cached = subprocess.check_output([sys.executable, "-c", DRAWS], **options)
    assert "sigma" in fresh
    assert fresh == cached


def test_a_callee_takes_no_options_from_its_first_caller():
    rounded = njit(lambda x: (x + 1e20) - 1e20)
    inverse = njit(lambda x: 1 / x)
    others = njit(fastmath={"reassoc", "nsz"}, error_model="python")
    others(lambda x: rounded(x) + inverse(x))(1.0)
    assert rounded(1.0) == 0
    assert inverse(0.0) == float("inf")


def test_a_users_function_never_calls_the_copy_inside_one_of_ours():
    assert -2 < float(subprocess.check_output([sys.executable, "-c", OUTSIDER], timeout=120)) < -1
