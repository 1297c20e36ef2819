"""When a `pm.Model` is fitted as the template that it is, and when on its own graph."""

import sys
from typing import TYPE_CHECKING, Any

from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.base import Template

if TYPE_CHECKING:
    from srai_ppl.frontends.graph.reading import Reading

# An approximation depends on how a model is written, PyMC's methods are the independent check, and
# a user's sampler works on the user's variables. So all of those see the model's own graph.
ON_THE_TEMPLATE = ("auto", "exact", "gibbs", "metropolis")


def is_instance(thing: object, package: str) -> bool:
    """Whether it is that package's `Model`. Whoever has one has paid for its import."""
    return package in sys.modules and isinstance(thing, sys.modules[package].Model)


def is_model(thing: object) -> bool:
    return isinstance(thing, Template) or is_instance(thing, "pymc") or is_instance(thing, "bambi")


def without_bambi(model: Any) -> Any:
    """A Bambi model as a `pm.Model`, and anything else as it is."""
    if not is_instance(model, "bambi"):
        return model
    from srai_ppl.frontends.graph.bambi import from_bambi

    return from_bambi(model)


def recognise(model: Any, method: Any = "auto") -> "tuple[Reading | None, list[str]]":
    """The reading of a `pm.Model` that this method will use, if any, and lines that say so."""
    if not (is_instance(model, "pymc") and isinstance(method, str) and method in ON_THE_TEMPLATE):
        return None, []
    from srai_ppl.frontends.graph.reading import read

    try:
        reading = read(model)
    except NotApplicable as reason:
        return None, [f"The model is not recognised as a template, because {reason}."]
    return reading, reading.explained()
