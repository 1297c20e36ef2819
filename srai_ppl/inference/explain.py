"""`explain`: how a model would be fitted, and why not in a faster way."""

import textwrap

import numpy as np

from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.inference.engines import ENGINES, Method, Model, density_of
from srai_ppl.inference.planner import Planner
from srai_ppl.inference.recognition import recognise, without_bambi
from srai_ppl.results.display import printable

WIDTH = 100
STAND_IN = "The model is a template but for a prior, and this method can't use a stand-in for that."


class Explanation(str):
    """Text that shows as it prints."""

    def __repr__(self) -> str:
        return printable(self)

    __str__ = __repr__


def explain(model: Model, method: Method = "auto") -> Explanation:
    """The plan of a fit as text, without running any chain.

    Args:
        model: A template, a `pm.Model` or a Bambi model.
        method: An engine's name, or a sampler such as `Kernel(...)`.

    Returns:
        Each block with its full conditional or proposal, and why each faster way doesn't apply.
        For a method that can't fit the model, the reason, and the methods that can. For a
        `pm.Model`, the template that it is recognised as, or what stands in the way.

    Examples:
        >>> import srai_ppl as sp
        >>> sp.explain(sp.Conjugate([3, 1, 4], "poisson"))
        auto chooses exact:
          rate: Gamma(alpha + events, beta + exposure)
    """
    with single_threaded_blas():
        lines = _lines(without_bambi(model), method)
    wrapper = textwrap.TextWrapper(WIDTH, subsequent_indent="      ", break_on_hyphens=False)
    return Explanation("\n".join(map(wrapper.fill, lines)))


def _lines(model: Model, method: Method) -> list[str]:
    settings, (reading, found) = Settings(np.random.SeedSequence(0)), recognise(model, method)
    if reading:
        planner = Planner(reading.template_density, method, settings)
        if (plan := _plan(planner)) or not reading.may_fail:
            return [*found, *map(reading.renamed, plan or _refusal(planner))]
        found = [STAND_IN]
    planner = Planner(density_of(model), method, settings)
    return [*(_plan(planner) or _refusal(planner)), *found]


def _plan(planner: Planner) -> list[str]:
    """Empty if the method does not apply."""
    while attempt := planner.next_attempt():
        try:
            plan = "\n".join([*attempt.plan(), *planner.notes]).splitlines()
        except NotApplicable as error:
            planner.abandon_engine(error)
            continue
        name = planner.engine.name
        heading = f"auto chooses {name}:" if planner.name == "auto" else f"{name}:"
        return [heading, *(f"  {line}" for line in plan), *_alternatives(planner)]
    return []


def _refusal(planner: Planner) -> list[str]:
    reason, others = planner.why_none()
    return [f"{planner.name} does not apply, because {reason}.", f"These do: {others}."]


def _alternatives(planner: Planner) -> list[str]:
    if planner.engine.name == "exact":
        return []
    if planner.name != "auto":
        if reason := ENGINES["exact"].obstacle(planner.density):
            return [f"Not exact, because {reason}."]
        return ["The posterior has a closed form, so method='exact' would be faster."]
    lines = [f"Not {name}, because {reason}." for name, reason in planner.refusals.items()]
    lines += planner.ranking_note.splitlines()
    if later := [other.name for other in planner.waiting if not other.obstacle(planner.density)]:
        lines.append(f"If its diagnostics fail, auto moves on to {', then '.join(later)}.")
    return lines
