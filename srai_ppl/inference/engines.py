"""Every method by name. An engine's module loads only when the engine runs."""

from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from typing import Any

from srai_ppl.approximate.quadrature import integrands, is_quick
from srai_ppl.approximate.sources import weighted_target
from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frontends.base import Template
from srai_ppl.samplers.augmented import through_augmented
from srai_ppl.samplers.driver import sample
from srai_ppl.samplers.general import gibbs_kernels, metropolis_or_walk
from srai_ppl.samplers.kernel import Kernel

# Samplers: the kernels to try in turn, until one converges.
SAMPLERS: dict[str, Callable[[Density, Settings], Iterable[Kernel]]] = {
    "gibbs": through_augmented(gibbs_kernels),
    "metropolis": through_augmented(metropolis_or_walk),
}
# Other engines: where `engine(density, settings) -> Draws` lives.
ENGINES = {
    "exact": "inference.engines:exact",
    "laplace": "approximate.laplace:laplace",
    "vi": "approximate.variational:variational",
    "quadrature": "approximate.quadrature:quadrature",
    "importance": "approximate.importance:importance",
    "rejection": "approximate.rejection:rejection",
    "nuts": "inference.pymc_engines.nuts:nuts",
    "advi": "inference.pymc_engines.advi:advi",
    "pymc": "inference.pymc_engines.steps:pymc",
}
METHODS = ["auto", *SAMPLERS, *ENGINES]


def density_of(model: Any) -> Density:
    """What the engines see of a template or a `pm.Model`."""
    if isinstance(model, Density):
        return model
    if isinstance(model, Template):
        return model.density
    require_pymc_model(model)
    from srai_ppl.densities.pymc.adapter import PyMCDensity

    return PyMCDensity(model)


def require_pymc_model(model: Any) -> None:
    """For what is not a template. It doesn't import PyMC to find out."""
    if not hasattr(model, "free_RVs"):
        raise ModelError(f"model must be a template or a pm.Model, not {type(model).__name__}.")


def method_name(method: Any) -> str:
    """The name of a valid `method=`, as a fit records it."""
    if isinstance(method, str):
        return one_of(method, METHODS, "method")
    if isinstance(method, type) or not (hasattr(method, "bind") or hasattr(method, "sample")):
        raise ModelError(
            f"method must be one of {', '.join(METHODS)}, or a kernel such as Metropolis(), "
            f"not {method!r}."
        )
    return type(method).__name__.lower()


def exact(density: Density, settings: Settings) -> Draws:
    """Independent draws from the closed form."""
    closed = density.exact()
    values = closed.draw(settings.rng(), settings.chains * settings.draws)
    return Draws(settings.by_chain(values), attrs={"plan": closed.description}, independent=True)


def engine_named(method: str) -> Callable[[Density, Settings], Draws]:
    module, name = ENGINES[method].split(":")
    return getattr(import_module(f"srai_ppl.{module}"), name)


def attempts(density: Density, method: Any, settings: Settings) -> Iterator[Draws]:
    """The method's answers, each from a more general design than the last."""
    if isinstance(method, str) and method in SAMPLERS:
        for kernel in SAMPLERS[method](density, settings):
            yield sample(kernel, settings)
    elif isinstance(method, str):
        yield engine_named(method)(density, settings)
    elif hasattr(method, "bind"):
        yield sample(method.bind(density), settings)
    else:
        yield method.sample(density, settings)


def obstacle(density: Density, method: str) -> str | None:
    """Why a method can't fit this model, as far as can be told without running it."""
    if density.discrete and method not in ("auto", "gibbs", "metropolis", "pymc"):
        return f"{', '.join(density.discrete)} takes whole numbers"
    if method in ("nuts", "advi") and not getattr(density, "differentiable", True):
        return "its log density has no gradient"
    try:
        if method == "exact":
            density.exact()
        elif method == "quadrature":
            integrands(density)
        elif method in ("importance", "rejection"):
            weighted_target(density)
    except NotApplicable as reason:
        return str(reason)
    return None


def applicable(model: Any) -> list[str]:
    """The names of the methods that can fit this model."""
    density = density_of(model)
    return [method for method in METHODS if obstacle(density, method) is None]


def reference_method(model: Any) -> str:
    """The method whose answer the others are held against."""
    density = density_of(model)
    order = ["exact", *["quadrature"] * is_quick(density), "nuts", "pymc"]
    return next(method for method in order if obstacle(density, method) is None)
