"""The public names load lazily, and the examples in their docstrings are true."""

import doctest
import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import srai_ppl as sp

PACKAGE = Path(sp.__file__).parent
WITH_EXAMPLES = [
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for file in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in file.read_text("utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstring_examples(module, tmp_path, monkeypatch):
    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(import_module(module), verbose=False, optionflags=flags)
    plt.close("all")
    assert attempted and not failed


def test_every_name_in_the_stub_exists_and_is_in_the_reference():
    reference = (PACKAGE.parent / "docs" / "api.md").read_text("utf-8")
    assert "fit" in sp.__all__
    assert [n for n in sp.__all__ if f".{getattr(sp, n).__name__}\n" not in reference] == []


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, srai_ppl.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pandas", "numba", "xarray"}.isdisjoint(loaded)


@pytest.mark.parametrize("name", sp.__all__)
def test_every_public_name_is_documented(name):
    public = getattr(sp, name)
    text = inspect.getdoc(public)
    assert text
    if inspect.isclass(public) and issubclass(public, Exception):
        return
    wanted = [
        "Args:",
        "Examples:",
        ">>> ",
        *(f"{p}:" for p in inspect.signature(public).parameters),
    ]
    if not inspect.isclass(public):
        wanted.append("Returns:")
    assert [part for part in wanted if part not in text] == []
