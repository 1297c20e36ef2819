"""Every Python example in the manual runs, a page at a time."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.filterwarnings("ignore::srai_ppl.errors.ModelWarning")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "example"}
    for number, example in enumerate(EXAMPLE.findall(text)):
        source = tmp_path / f"example_{number}.py"
        source.write_text(example, "utf-8")
        exec(compile(example, source, "exec"), namespace)
    assert "sp" in namespace
    pytest.importorskip("matplotlib.pyplot").close("all")
