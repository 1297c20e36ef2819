"""`Metropolis` and `Gibbs`: a modeller's own sampler, for a template or any PyMC model."""

import inspect
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from srai_ppl.data.values import as_positive
from srai_ppl.densities.base import Density
from srai_ppl.densities.general import general_density
from srai_ppl.errors import ModelError
from srai_ppl.samplers.dispersal import Dispersal
from srai_ppl.samplers.distributions import Distribution, Univariate, log_density_of

if TYPE_CHECKING:
    import pymc as pm
    from pymc.step_methods.compound import BlockedStep

    from srai_ppl.densities.pymc.adapter import PyMCDensity
    from srai_ppl.samplers.gibbs.blocks.state import StateLayout
    from srai_ppl.samplers.gibbs.blocks.sweep import Block, Sweep

type Names = tuple[str, ...]
type Proposal = Callable[[np.random.Generator, Any], tuple[Any, float]]
type Conditional = Callable[[np.random.Generator, Any, Any], ArrayLike | tuple[ArrayLike, ...]]
type Update = Conditional | Metropolis | Literal["auto"]


class _Sampler:
    auxiliary: Mapping[str, np.ndarray] = MappingProxyType({})
    starts_at_modes = True

    def assignments(self, density: "PyMCDensity") -> list[tuple[Names, Update]]:
        """Each block's variables, and what updates them."""
        raise NotImplementedError

    def bind(self, density: Density) -> "Sweep":
        """The kernel for this model."""
        general = general_density(density)
        self._updated(general, complete=True)
        kernel = self.sweep(general)
        kernel.translated = general is not density
        if self.starts_at_modes and not general.discrete:
            kernel.dispersal = Dispersal(general)
        return kernel

    def sweep(self, density: "PyMCDensity") -> "Sweep":
        from srai_ppl.samplers.gibbs.blocks.planning import check_discrete_indices
        from srai_ppl.samplers.gibbs.blocks.state import StateLayout
        from srai_ppl.samplers.gibbs.blocks.sweep import Sweep

        check_discrete_indices(density)
        layout = StateLayout(density, self.auxiliary)
        return Sweep(density, self.planned(density, layout), self, layout)

    def planned(self, density: "PyMCDensity", layout: "StateLayout") -> list["Block"]:
        return [b for pair in self.assignments(density) for b in _blocks(density, layout, *pair)]

    def _updated(self, density: "PyMCDensity", complete: bool) -> list[str]:
        """The free variables that some block updates. If `complete`, that must be all of them."""
        free = list(density.free_shapes())
        named = list(dict.fromkeys(n for names, _ in self.assignments(density) for n in names))
        needed = [*(free if complete else ()), *self.auxiliary]
        faults = {
            "is in the model, so it can't be auxiliary": [
                name for name in self.auxiliary if name in density.model.named_vars
            ],
            "is not a free variable": [n for n in named if n not in (*free, *self.auxiliary)],
            "is in no block": [name for name in needed if name not in named],
        }
        for fault, names in faults.items():
            if names:
                raise ModelError(
                    f"{', '.join(map(repr, names))} {fault}. Each of the model's free variables "
                    f"({', '.join(free)}) needs a block; Metropolis() or 'auto' serves any. A "
                    "latent variable that the model lacks needs a block, and a place in auxiliary=."
                )
        return [name for name in named if name in free]

    def to_pymc(self, model: "pm.Model | None" = None) -> "BlockedStep":
        """This sampler as one of PyMC's. Variables that no block names get PyMC's own steps.

        Args:
            model: The `pm.Model` that `pm.sample` will run. By default, the one in context.

        Returns:
            A step for `pm.sample(step=...)`.
        """
        import pymc as pm

        from srai_ppl.densities.pymc.adapter import PyMCDensity
        from srai_ppl.samplers.gibbs.blocks.pymc_step import SweepStep

        if model is not None and not isinstance(model, pm.Model):
            raise ModelError(
                f"to_pymc needs the pm.Model that pm.sample will run, not {type(model).__name__}. "
                "For a template, keep the result of template.to_pymc() and pass that to both."
            )
        model = pm.modelcontext(model)
        density = PyMCDensity(model)
        values = [model.rvs_to_values[model[n]] for n in self._updated(density, complete=False)]
        return SweepStep(values, method=self, density=density, model=model)


class Metropolis(_Sampler):
    """Metropolis-Hastings, for a whole model or for one block of a `Gibbs` sampler.

    A proposal x′ is accepted with probability min(1, p(x′) q(x | x′) / (p(x) q(x′ | x))).
    By default it is a random walk on the unconstrained scale, whose widths and correlations are
    learnt during warm-up only. Integer variables move in whole steps.

    Args:
        proposal: A function `(rng, value) -> (new, log q(value | new) − log q(new | value))` on
            the natural scale, in plain Python or under `numba.njit`. For a block of several
            variables, `value` and `new` are tuples. A frozen SciPy distribution gives an
            independence sampler.
        scale: Fixes the random walk's standard deviation, for all coordinates or for each.

    Returns:
        A `method` for `fit`, `compare` or `check`, or the update of a block of `Gibbs`.

    Examples:
        >>> import math
        >>> import srai_ppl as sp
        >>> def stretch(rng, rate):
        ...     step = rng.normal(0, 0.8)
        ...     return rate * math.exp(step), step
        >>> sp.Metropolis(stretch)
        Metropolis(proposal=stretch)
        >>> sp.Metropolis(scale=0.5)
        Metropolis(scale=0.5)
    """

    def __init__(
        self, proposal: Proposal | Distribution | None = None, scale: ArrayLike | None = None
    ) -> None:
        if proposal is not None and scale is not None:
            raise ModelError("Give proposal or scale, not both: scale is the random walk's width.")
        if isinstance(proposal, Distribution):
            proposal = Independent(proposal)
        elif proposal is not None:
            _require_arguments(proposal, "proposal", ("rng", "value"))
        self.proposal: Callable[..., Any] | None = proposal
        self.scale = None if scale is None else as_positive(scale, "scale").reshape(-1).squeeze()

    def __repr__(self) -> str:
        if self.proposal:
            return f"Metropolis(proposal={_name(self.proposal)})"
        return "Metropolis()" if self.scale is None else f"Metropolis(scale={self.scale.tolist()})"

    def assignments(self, density: "PyMCDensity") -> list[tuple[Names, Update]]:
        return [(tuple(density.free_shapes()), self)]


class Gibbs(_Sampler):
    """Update each block of variables in turn, given all the others.

    Args:
        blocks: A dict from names to updates, or a list of `(names, update)` pairs, in which a
            variable may come more than once. `names` is one name or a tuple, and an update is

            - a function `(rng, state, data)` that draws from the full conditional. `state` holds
              the free variables on their natural scale and `data` the observed and constant
              arrays, by name. Under `numba.njit` it runs inside the compiled loop;
            - a `Metropolis` kernel;
            - `"auto"`: the closed conditional if one is detected, else a slice or Metropolis step.

            Every free variable needs a block. Without `blocks`, all are `"auto"`. A function may
            integrate other variables out (a collapsed block), if later blocks draw those afresh
            before anything reads them (van Dyk and Park 2008).
        auxiliary: The initial value of each latent variable that the model lacks. Functions draw
            it, and read it from `state`; the fit doesn't keep it. Integers stay integers.
            `Metropolis` and `"auto"` use the model's density, and so integrate it out.

    Returns:
        A `method` for `fit`, `compare` or `check`.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> def draw_rate(rng, state, data):
        ...     return rng.gamma(2 + data.y.sum(), 1 / (1 + len(data.y)))
        >>> fit = sp.fit(model, sp.Gibbs({"rate": draw_rate}), seed=1)
        >>> round(float(fit["posterior"]["rate"].mean()), 1)  # Gamma(10, 4) has mean 2.5
        2.5
    """

    def __init__(
        self,
        blocks: Mapping[str, Update]
        | Mapping[str | Names, Update]
        | Sequence[tuple[str | Names, Update]]
        | None = None,
        auxiliary: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        self.auxiliary = _read_auxiliary(auxiliary)
        self.blocks = [] if blocks is None else _read_blocks(blocks)
        for names, update in self.blocks:
            if not callable(update) and (latent := sorted(set(names) & set(self.auxiliary))):
                raise ModelError(
                    f"{latent[0]!r} is auxiliary, so the model has no density for it, which "
                    f"{update!r} needs. Draw it with a function of (rng, state, data)."
                )

    def __repr__(self) -> str:
        parts = [f"{', '.join(names)}: {_name(update)}" for names, update in self.blocks]
        return f"Gibbs({'; '.join(parts)})"

    def assignments(self, density: "PyMCDensity") -> list[tuple[Names, Update]]:
        return self.blocks or [((name,), "auto") for name in density.free_shapes()]


class EachVariable(Gibbs):
    """The same kind of update for each variable in turn, and then moves of several together."""

    starts_at_modes = False  # its warm-up finds them, which spares compiling the whole density

    def __init__(self, update: Update) -> None:
        super().__init__()
        self.update = update

    def assignments(self, density: "PyMCDensity") -> list[tuple[Names, Update]]:
        return [(names, self.update) for names, _ in super().assignments(density)]

    def planned(self, density: "PyMCDensity", layout: "StateLayout") -> list["Block"]:
        from srai_ppl.samplers.gibbs.blocks.planning import joint_moves

        return super().planned(density, layout) + joint_moves(density)


@dataclass(frozen=True)
class Independent:
    """The proposal of an independence sampler: a draw from a frozen SciPy distribution."""

    distribution: Distribution

    def __call__(self, rng: np.random.Generator, value: Any) -> tuple[Any, float]:
        law = self.distribution
        parts = value if isinstance(value, tuple) else (value,)
        old = np.concatenate(parts, axis=None)
        size = old.size if isinstance(law, Univariate) else 1
        new = np.ravel(law.rvs(size=size, random_state=rng))
        if new.size != old.size:
            raise ModelError(f"proposal draws {new.size} numbers, but the block has {old.size}.")
        pieces = np.split(new, np.cumsum([np.size(part) for part in parts])[:-1])
        shaped = tuple(p.reshape(np.shape(part)) for p, part in zip(pieces, parts, strict=True))
        log_ratio = float(np.sum(log_density_of(law, old)) - np.sum(log_density_of(law, new)))
        return shaped if isinstance(value, tuple) else shaped[0], log_ratio


def _blocks(
    density: "PyMCDensity", layout: "StateLayout", names: Names, update: Update
) -> list["Block"]:
    from srai_ppl.samplers.gibbs.blocks import planning

    if isinstance(update, str):
        return [planning.automatic(density, name) for name in names]
    if not isinstance(update, Metropolis):
        return [planning.own_conditional(density, names, update, layout)]
    if update.proposal:
        return [planning.own_proposal(density, names, update.proposal, layout)]
    return [planning.random_walk(density, names, update.scale)]


def _name(update: Any) -> str:
    return getattr(update, "__name__", repr(update))


def _require_arguments(function: Any, name: str, arguments: Names) -> None:
    try:
        if isinstance(function, type):
            raise TypeError
        inspect.signature(getattr(function, "py_func", function)).bind(*arguments)
    except TypeError:
        others = (
            " or a frozen SciPy distribution" if len(arguments) == 2 else ", Metropolis() or 'auto'"
        )
        raise ModelError(
            f"{name} must be a function of ({', '.join(arguments)}){others}, not {_name(function)}."
        ) from None


def _read_blocks(blocks: Any) -> list[tuple[Names, Update]]:
    pairs = list(blocks.items()) if isinstance(blocks, Mapping) else blocks
    if not (
        isinstance(pairs, list | tuple)
        and pairs
        and all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
    ):
        raise ModelError(
            "blocks must be a dict such as {'mu': draw_mu}, or a list of pairs such as "
            f"[('mu', draw_mu)], not {blocks!r}."
        )
    found = []
    for key, update in pairs:
        names = tuple(key) if isinstance(key, list | tuple) else (key,)
        if not (names and all(isinstance(n, str) and names.count(n) == 1 for n in names)):
            raise ModelError(
                f"A block is a variable's name or a tuple of names, each given once, not {key!r}."
            )
        if not (isinstance(update, Metropolis) or (isinstance(update, str) and update == "auto")):
            _require_arguments(update, f"The update of {key!r}", ("rng", "state", "data"))
        found.append((names, update))
    name, count = Counter(name for names, _ in found for name in names).most_common(1)[0]
    if count > 1 and isinstance(blocks, Mapping):
        raise ModelError(
            f"{name!r} is in more than one block. To update it more than once in a sweep, give a "
            "list of (names, update) pairs."
        )
    return found


def _read_auxiliary(auxiliary: Any) -> dict[str, np.ndarray]:
    if auxiliary is None:
        return {}
    if not isinstance(auxiliary, Mapping):
        raise ModelError(
            "auxiliary must be a dict of initial values, such as {'z': np.zeros(10)}, "
            f"not {auxiliary!r}."
        )
    arrays = {name: np.asarray(value) for name, value in auxiliary.items()}
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not array.size or not np.isfinite(array).all():
            raise ModelError(
                f"auxiliary[{name!r}] must be one or more finite numbers, not {auxiliary[name]!r}."
            )
    return {n: v.astype(float if v.dtype.kind == "f" else int) for n, v in arrays.items()}
