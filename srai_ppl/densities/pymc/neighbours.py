"""The terms of the joint density in which one variable appears, and its bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob import transforms
from pytensor.compile.builders import OpFromGraph

from srai_ppl.densities.pymc.links import NOBODY, Link, Tracer, reads, spread
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.densities.pymc.packing import is_whole, tensor

# PyMC draws these through a graph, but their densities read only their parameters.
_PLAIN = ("dirichlet_multinomial", "halfstudentt", "weibull", "kumaraswamy", "exgaussian")


@dataclass(frozen=True)
class Factor:
    """A random variable with its parameters as functions of natural values, or a potential."""

    name: str
    family: str  # PyTensor's name, such as "normal"
    value: Any
    parameters: list[Any]
    ranks: list[int]  # the dimensions of one draw's parameters


def factor_of(natural: NaturalModel, name: str) -> Factor:
    def build() -> Factor:
        variable = natural.model[name]
        if variable not in natural.symbols:
            return Factor(name, "potential", None, [natural.terms[name]], [0])
        node, value = variable.owner, natural.symbols[variable]
        ranks = getattr(node.op, "ndims_params", None)
        # Distributions that are built from others, such as Mixture and Truncated, stay opaque.
        if ranks is None or type(node.op).__module__.split(".")[0] not in ("pymc", "pytensor"):
            return Factor(name, "other", value, [], [])
        if isinstance(node.op, OpFromGraph) and node.op.name not in _PLAIN:
            return Factor(name, "other", value, [], [])
        parameters = natural.given(node.op.dist_params(node))
        return Factor(name, node.op.name, value, parameters, list(ranks))

    return natural.remember(("factor", name), build)


class Neighbourhood:
    """A free variable, its prior, and the children that depend on it."""

    def __init__(self, natural: NaturalModel, name: str) -> None:
        self.natural, self.name = natural, name
        self.symbol, self.shape = natural.symbol(name), natural.packing.shapes[name]
        self.tracer = Tracer(self.symbol, self.shape)
        self.prior = factor_of(natural, name)
        self.children = [
            factor_of(natural, other)
            for other, term in natural.terms.items()
            if other != name and reads([term], [self.symbol])
        ]

    def links(self, child: Factor) -> list[Link | None]:
        return [self.tracer.link(parameter) for parameter in child.parameters]

    def owner(self, child: Factor) -> Any:
        """Which element each of the child's log densities depends on, or None if on several."""
        owners = [
            self.tracer.collapse(link.owner, tuple(range(-rank, 0)))
            for link, rank in zip(self.links(child), child.ranks, strict=True)
            if link
        ]
        return self.tracer.merge(owners) if owners else None

    @cached_property
    def separable(self) -> bool:
        """Whether the elements are independent of each other, given all other variables."""
        rv = self.natural.model[self.name]
        if getattr(rv.owner.op, "ndim_supp", None) != 0 or self.name in self.natural.restricted:
            return False
        if self.natural.terms[self.name].ndim != len(self.shape):
            return False
        return all(self.owner(child) is not None for child in self.children) and self.owners_hold()

    def owners_hold(self) -> bool:
        """Whether no entry that the tracer has met reads two elements, whatever the state."""
        clashes, natural = self.tracer.clashes, self.natural
        if reads(clashes, natural.packing.variables.values()):
            return False
        check = natural.function(("clashes", self.name, len(clashes)), lambda: [pt.any(clashes)])
        return not clashes or not check.interpret(natural.data, natural.start)[0]

    def collect(self, owner: Any, amounts: Any, like: Any) -> Any:
        """For each element, the sum of the amounts that it owns. `like` gives their shape."""
        amounts = spread(pt.atleast_Nd(tensor(amounts).astype("float64"), n=like.ndim), like)
        if self.tracer.size == 1:
            return pt.switch(pt.neq(owner, NOBODY), amounts, 0.0).sum()[None]
        if owner is self.tracer.owners and like.type.broadcastable == owner.type.broadcastable:
            return amounts.ravel()
        sums = pt.zeros(self.tracer.size + 1)  # the last one gathers what nobody owns
        return sums[spread(owner, like).ravel()].inc(amounts.ravel())[:-1]


_WHOLE_BOUNDS: dict[str, Any] = {
    "bernoulli": lambda p: (0, 1),
    "categorical": lambda p: (0, p.shape[-1] - 1),
    "discrete_uniform": lambda lower, upper: (lower, upper),
    "binomial": lambda n, p: (0, n),
    "beta_binomial": lambda n, alpha, beta: (0, n),
    "hypergeometric": lambda good, bad, n: (pt.maximum(0, n - bad), pt.minimum(good, n)),
    "geometric": lambda p: (1, np.inf),
    **dict.fromkeys(
        ("poisson", "negative_binomial", "multinomial", "dirichlet_multinomial"),
        lambda *parameters: (0, np.inf),
    ),
}
_ELEMENTWISE = (transforms.LogTransform, transforms.LogOddsTransform, transforms.IntervalTransform)


def _ends(natural: NaturalModel, name: str) -> list[Any]:
    rv, prior = natural.model[name], factor_of(natural, name)
    transform = natural.model.rvs_to_transforms[rv]
    if not isinstance(transform, _ELEMENTWISE):
        transform = _default_transform(rv.owner.op, rv)
    ends: Any = (-np.inf, np.inf)
    if is_whole(rv) and prior.family in _WHOLE_BOUNDS:
        ends = _WHOLE_BOUNDS[prior.family](*prior.parameters)
    elif isinstance(transform, transforms.SimplexTransform):
        ends = (0, 1)
    elif isinstance(transform, _ELEMENTWISE):
        pair = natural.given([transform.backward(pt.constant(e), *rv.owner.inputs) for e in ends])
        ends = (pt.minimum(*pair), pt.maximum(*pair))
    variables = natural.packing.variables.values()
    return [
        tensor(none if reads([tensor(end)], variables) else end)
        for end, none in zip(ends, (-np.inf, np.inf), strict=True)
    ]


def bounds(natural: NaturalModel) -> tuple[np.ndarray, np.ndarray]:
    """Limits on each packed natural value that hold whatever the other variables are."""
    shapes = natural.packing.shapes
    ends = natural.function("bounds", lambda: [e for name in shapes for e in _ends(natural, name)])
    found = ends.interpret(natural.data, natural.start)
    lower, upper = (
        {name: np.broadcast_to(end, shapes[name]) for name, end in zip(shapes, side, strict=True)}
        for side in (found[::2], found[1::2])
    )
    return natural.packing.join(lower), natural.packing.join(upper)
