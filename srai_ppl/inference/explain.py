"""`explain`: how a model would be fitted, and why not in a faster way."""

import inspect
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.base import Collapsed, Density
from srai_ppl.densities.run import Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.inference.engines import (
    SAMPLERS,
    applicable,
    density_of,
    engine_named,
    method_name,
    obstacle,
)
from srai_ppl.results.display import printable

WIDTH = 100


class Explanation(str):
    """Text that shows as it prints."""

    def __repr__(self) -> str:
        return printable(self)

    __str__ = __repr__


def explain(model: Any, method: Any = "auto") -> Explanation:
    """The plan of a fit as text, without running any chain.

    Args:
        model: A template or a `pm.Model`.
        method: An engine's name, or a kernel such as `Gibbs(...)`.

    It gives each block with its full conditional or proposal, and why each faster way doesn't
    apply. For a method that can't fit the model, it says why, and lists those that can.
    """
    name = method_name(method)
    with single_threaded_blas():
        density = density_of(model)
        lines = _automatic(density) if name == "auto" else _chosen(density, method, name)
    return Explanation("\n".join(map(_wrapped, lines)))


def _automatic(density: Density) -> list[str]:
    order, refusals = list(dict.fromkeys(["exact", *density.fastest])), []
    for position, name in enumerate(order):
        try:
            lines = _section(f"auto chooses {name}", _plan(density, name))
        except NotApplicable as reason:
            refusals.append(f"Not {name}, because {_clause(reason)}.")
            continue
        if position == 1 and name == "nuts":
            refusals.append(
                "Not metropolis or gibbs: on a large or hierarchical model, NUTS is faster."
            )
        later = [other for other in order[position + 1 :] if not obstacle(density, other)]
        if later and name != "exact":
            refusals.append(f"If its diagnostics fail, auto moves on to {', then '.join(later)}.")
        return lines + refusals
    return refusals


def _chosen(density: Density, method: Any, name: str) -> list[str]:
    try:
        lines = _section(name, _plan(density, method))
    except NotApplicable as reason:
        others = ", ".join(other for other in applicable(density) if other != name)
        return [f"{name} does not apply, because {_clause(reason)}.", f"These do: {others}."]
    if name == "exact":
        return lines
    if reason_against := obstacle(density, "exact"):
        return [*lines, f"Not exact, because {_clause(reason_against)}."]
    return [*lines, "The posterior has a closed form, so method='exact' would be faster."]


def _plan(density: Density, method: Any) -> Sequence[str]:
    if hasattr(method, "bind"):
        return method.bind(density).plan
    if not isinstance(method, str):
        return [_purpose(type(method))]
    if reason := obstacle(density, method):
        raise NotApplicable(reason)
    if method in SAMPLERS:
        kernels = SAMPLERS[method](density, Settings(np.random.SeedSequence(0)))
        return next(iter(kernels)).plan
    return _PLANS[method](density) if method in _PLANS else [_purpose(engine_named(method))]


def _exact(density: Density) -> list[str]:
    return density.exact().description.splitlines()


def _laplace(density: Density) -> list[str]:
    from srai_ppl.approximate.laplace import laplace_target

    target = laplace_target(density)
    gaussian = f"{_some(target.labels())}: a Gaussian at the mode, with the exact Hessian"
    return [gaussian, target.description] if isinstance(target, Collapsed) else [gaussian]


def _variational(density: Density) -> list[str]:
    from srai_ppl.approximate.mean_field.choice import closed_field

    try:
        return ["coordinate ascent on independent factors", *closed_field(density).plan]
    except NotApplicable as reason:
        return [
            f"{_some(density.labels())}: independent Gaussians, optimised from the mode",
            f"Not coordinate ascent, because {_clause(reason)}.",
        ]


def _nuts(density: Density) -> list[str]:
    return [
        f"{_some(density.layout.variables)}: one block, by nutpie's No-U-Turn sampler",
        "A first run that diverges or mixes slowly is repeated with shorter steps or thinning.",
    ]


def _pymc(density: Density) -> list[str]:
    from srai_ppl.inference.pymc_engines.steps import step_plan

    return step_plan(density.to_pymc())


_PLANS = {"exact": _exact, "laplace": _laplace, "vi": _variational, "nuts": _nuts, "pymc": _pymc}


def _purpose(engine: Any) -> str:
    return " ".join((inspect.getdoc(engine) or engine.__name__).split("\n\n")[0].split())


def _section(heading: str, plan: Sequence[str]) -> list[str]:
    return [f"{heading}:", *(f"  {line}" for entry in plan for line in entry.splitlines())]


def _some(labels: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(labels[:most]) + rest


def _clause(reason: Exception | str) -> str:
    return str(reason).rstrip(".")


def _wrapped(line: str) -> str:
    return textwrap.fill(line, WIDTH, subsequent_indent="      ", break_on_hyphens=False)
