"""Every engine: what it needs of a model, and the designs by which it can run.

To add one, give `ENGINES` an entry. To let `auto` choose it, give it a place in `planner.ranking`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from srai_ppl.approximate.importance import Importance
from srai_ppl.approximate.quadrature import integrands, is_quick
from srai_ppl.approximate.rejection import Rejection
from srai_ppl.approximate.sources import weighted_target
from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Density, listed
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frontends.base import Template
from srai_ppl.inference.designs import Attempt, Chains, Design
from srai_ppl.inference.recognition import without_bambi
from srai_ppl.samplers.driver import sample
from srai_ppl.samplers.kernel import MarkovKernel

if TYPE_CHECKING:
    import pymc as pm


@runtime_checkable
class MakesKernel(Protocol):
    """A method such as `Gibbs`, whose chains the driver runs."""

    def bind(self, density: Density) -> MarkovKernel: ...


@runtime_checkable
class MakesDraws(Protocol):
    """A method such as `Importance`, which runs itself."""

    def sample(self, density: Density, settings: Settings) -> Draws: ...


type Model = Template | pm.Model
type Method = str | MakesKernel | MakesDraws
type Run = Callable[[Density, Settings], Draws]
type Designs = Callable[[Density, Settings], Sequence[Design]]


@dataclass(frozen=True)
class Engine:
    """Each of its `needs` raises `NotApplicable`, with the reason, if a model lacks it."""

    name: str
    designs: Designs
    needs: Sequence[Callable[[Density], object]] = ()

    def obstacle(self, density: Density) -> str | None:
        """Why it can't fit this model, as far as can be told without running it."""
        try:
            for need in self.needs:
                need(density)
        except NotApplicable as reason:
            return str(reason).rstrip(".")
        return None


def _single(run: Run, plan: Callable[[Density], Sequence[str]]) -> Designs:
    """For an engine that runs in only one way."""

    def designs(density: Density, settings: Settings) -> list[Design]:
        attempt = Attempt(partial(plan, density), partial(run, density, settings))
        return [Design("its one design", lambda: attempt)]

    return designs


def _lazy(name: str) -> Callable:
    """A function whose module, which may import PyMC, loads only when it is called."""
    return lambda *arguments: resolve_name(f"srai_ppl.{name}")(*arguments)


def _saying(*lines: str) -> Callable[[Density], Sequence[str]]:
    return lambda density: [f"{listed(density.layout.variables)}: {lines[0]}", *lines[1:]]


def _gradient(density: Density) -> None:
    density.require_continuous()
    if not density.differentiable:
        raise NotApplicable("its log density has no gradient")


def _closed_form(density: Density) -> list[str]:
    density.require_continuous()
    return density.exact().description.splitlines()


def _exact(density: Density, settings: Settings) -> Draws:
    closed = density.exact()
    values = closed.draw(settings.rng(), settings.chains * settings.draws)
    return Draws(settings.by_chain(values), attrs={"plan": closed.description}, independent=True)


_FITTED = "a mixture of Student t fitted to the posterior"
_laplace = _single(_lazy("approximate.laplace:laplace"), _lazy("approximate.laplace:plan"))
_vi = _single(_lazy("approximate.variational:variational"), _lazy("approximate.variational:plan"))
_quadrature = _single(
    _lazy("approximate.quadrature:quadrature"),
    _saying("drawn from a grid that follows the mass, once closed forms are integrated out"),
)
_importance = _single(Importance().sample, _saying(f"resampled from weighted draws of {_FITTED}"))
_rejection = _single(Rejection().sample, _saying(f"accepted or rejected from under {_FITTED}"))
_nuts = _single(
    _lazy("inference.pymc_engines.nuts:nuts"),
    _saying(
        "one block, by nutpie's No-U-Turn sampler",
        "A first run that diverges or mixes slowly is repeated with shorter steps or thinning.",
    ),
)
_advi = _single(
    _lazy("inference.pymc_engines.advi:advi"), _saying("independent Gaussians, by PyMC's ADVI")
)
_pymc = _single(
    _lazy("inference.pymc_engines.steps:pymc"),
    lambda density: _lazy("inference.pymc_engines.steps:step_plan")(density.to_pymc()),
)

ENGINES = {
    engine.name: engine
    for engine in [
        Engine("gibbs", lambda density, settings: Chains(density, settings).gibbs()),
        Engine("metropolis", lambda density, settings: Chains(density, settings).metropolis()),
        Engine("exact", _single(_exact, _closed_form), needs=[_closed_form]),
        Engine("laplace", _laplace, needs=[Density.require_continuous]),
        Engine("vi", _vi, needs=[Density.require_continuous]),
        Engine("quadrature", _quadrature, needs=[integrands]),
        Engine("importance", _importance, needs=[weighted_target]),
        Engine("rejection", _rejection, needs=[weighted_target]),
        Engine("nuts", _nuts, needs=[_gradient]),
        Engine("advi", _advi, needs=[_gradient]),
        Engine("pymc", _pymc),
    ]
}
METHODS = ["auto", *ENGINES]


def method_name(method: Method) -> str:
    """The name of a valid `method=`, as a fit records it."""
    if isinstance(method, str):
        return one_of(method, METHODS, "method")
    if isinstance(method, type) or not isinstance(method, MakesKernel | MakesDraws):
        raise ModelError(
            f"method must be one of {', '.join(METHODS)}, or a kernel such as Metropolis(), "
            f"not {method!r}. A function of your own goes in Kernel(step) or Sampler(run)."
        )
    return type(method).__name__.lower()


def engine_of(method: Method) -> Engine:
    """A named engine, or the user's own method as one."""
    if isinstance(method, str):
        return ENGINES[method]
    name = method_name(method)
    if not isinstance(method, MakesKernel):
        purpose = (method.__doc__ or name).splitlines()[0]
        return Engine(name, _single(method.sample, lambda density: [purpose]))
    return Engine(
        name,
        _single(
            lambda density, settings: sample(method.bind(density), settings),
            lambda density: method.bind(density).plan,
        ),
    )


def density_of(model: "Model | Density") -> Density:
    """What the engines see of a template or a `pm.Model`."""
    if isinstance(model, Density):
        return model
    if isinstance(model, Template):
        return model.density
    model = without_bambi(model)
    require_pymc_model(model)
    from srai_ppl.densities.pymc.adapter import PyMCDensity

    return PyMCDensity(model)


def require_pymc_model(model: object) -> None:
    """For what is not a template."""
    import pymc as pm

    if not isinstance(model, pm.Model):
        raise ModelError(f"model must be a template or a pm.Model, not {type(model).__name__}.")


def applicable(model: "Model | Density") -> list[str]:
    """The names of the methods that can fit this model."""
    density = density_of(model)
    return ["auto", *(name for name, engine in ENGINES.items() if not engine.obstacle(density))]


def reference_method(model: Model) -> str:
    """The method whose answer the others are held against."""
    density = density_of(model)
    order = ["exact", "quadrature", "nuts"] if is_quick(density) else ["exact", "nuts"]
    return next((name for name in order if not ENGINES[name].obstacle(density)), "pymc")
