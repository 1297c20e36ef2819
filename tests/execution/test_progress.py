import numba

from srai_ppl.execution.progress import COMPILING, Progress


def test_the_bar_says_when_it_waits_for_the_compiler(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "rich.progress.Progress.update", lambda *_, description, **__: shown.append(description)
    )
    with Progress("Sampling", show=True):
        numba.njit(lambda: 1)()
    numba.njit(lambda: 2)()
    assert shown == [COMPILING, "Sampling"]
