import pytest


@pytest.fixture
def general_route(monkeypatch):
    """Every `pm.Model` is fitted on its own graph, even one that would be recognised."""
    monkeypatch.setattr("srai_ppl.inference.recognition.ON_THE_TEMPLATE", ())
