import numpy as np
import pytest
from gallery import gallery_model

import srai_ppl as sp
from srai_ppl.errors import NotApplicable
from srai_ppl.inference import engines, planner
from srai_ppl.inference.designs import Design
from srai_ppl.inference.engines import Engine


def refuse(*_):
    raise NotApplicable("it has no seasons")


def test_explain_says_why_an_engine_ranks_first():
    rng = np.random.default_rng(1)
    a, b = rng.integers(200, size=(2, 2000))
    model = sp.Regression("y ~ (1 | a) + (1 | b)", {"y": rng.normal(size=2000), "a": a, "b": b})
    text = sp.explain(model)
    assert text.startswith("auto chooses gibbs")
    assert "gibbs ranks first, because its factors have too many crossed levels" in text


def test_a_new_engine_says_why_it_passes_a_model_by(monkeypatch):
    model = gallery_model("eight_schools")
    monkeypatch.setitem(engines.ENGINES, "seasonal", Engine("seasonal", refuse, needs=[refuse]))
    monkeypatch.setattr(planner, "ranking", lambda _: (["seasonal", "metropolis"], ""))
    assert "Not seasonal, because it has no seasons." in sp.explain(model)
    assert "seasonal" not in engines.applicable(model)
    assert sp.fit(model, seed=1).attrs["method"] == "metropolis"


def test_fit_and_explain_give_the_same_reason_for_passing_a_design_by(monkeypatch):
    usual, model = engines.ENGINES["metropolis"].designs, gallery_model("eight_schools")
    engine = Engine("metropolis", lambda *given: [Design("by season", refuse), *usual(*given)])
    monkeypatch.setitem(engines.ENGINES, "metropolis", engine)
    reason = "Not by season, because it has no seasons."
    assert reason in sp.explain(model)
    assert sp.fit(model, seed=1).attrs["plan"].endswith(reason)


def test_a_method_that_refuses_only_when_it_runs_names_the_others():
    class Late:
        sample = refuse

    with pytest.raises(NotApplicable, match=r"'late' does not apply.*no seasons.*gibbs"):
        sp.fit(gallery_model("eight_schools"), Late())
