"""The single numbers that are unknown in a model, and the products that are formed of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from srai_ppl.frontends.graph.functions import Chain, Function, spelt
from srai_ppl.model.priors.prior import Prior

type Product = tuple[tuple[int, float], ...]  # unknowns by number, in order, each with its power
type Map = Callable[[np.ndarray], np.ndarray]

ONE = 0  # the number of the empty product


@dataclass(frozen=True, eq=False)
class Source:
    """A free variable of the model, with the run of unknowns that stand for its elements.

    An element is its unknown, unless its distribution depends on other variables. Then the unknown
    is what is left without those: the z of mu + tau · z.
    """

    variable: Any
    numbers: np.ndarray  # of its unknowns, in its own shape
    law: str = ""  # for unknowns that have no prior of their own, PyMC's name for their law
    parameters: tuple[Any, ...] = ()  # of that law
    is_ordered: bool = False

    @property
    def name(self) -> str:
        return self.variable.name


@dataclass
class Unknowns:
    """Unknowns and products are both known by their places in these lists.

    An unknown may be *derived*: a function of another, such as its logarithm.
    """

    sources: list[Source] = field(default_factory=list)
    priors: list[Prior | None] = field(default_factory=list)
    other_priors: dict[int, Map] = field(default_factory=dict)  # log densities that only PyMC has
    supports: list[tuple[float, float]] = field(default_factory=list)
    origins: dict[int, tuple[Function, int]] = field(default_factory=dict)  # of the derived ones
    products: list[Product] = field(default_factory=lambda: [()])
    _places: dict[Product, int] = field(default_factory=lambda: {(): ONE})
    _derived: dict[tuple[Function, int], int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.priors)

    def next_numbers(self, shape: tuple[int, ...]) -> np.ndarray:
        return len(self) + np.arange(np.prod(shape, dtype=int)).reshape(shape)

    def add(
        self, source: Source, priors: Sequence[Prior | None], support: tuple[float, float]
    ) -> None:
        self.sources += [source] * len(priors)
        self.priors += priors
        self.supports += [support] * len(priors)

    def derived(self, function: Function, unknown: int) -> int:
        """The unknown that is this increasing function of another."""
        inner, parent = self.origins.get(unknown, (None, unknown))
        if inner == function.inverse:
            return parent
        if (function, unknown) not in self._derived:
            self._derived[function, unknown] = len(self)
            self.origins[len(self)] = function, unknown
            lower, upper = function(np.array(self.supports[unknown]))
            self.add(self.sources[unknown], [None], (lower, upper))
        return self._derived[function, unknown]

    def root(self, unknown: int) -> tuple[int, Chain]:
        """The model's own unknown behind this one, and the functions that lead from it."""
        if unknown not in self.origins:
            return unknown, ()
        function, parent = self.origins[unknown]
        root, chain = self.root(parent)
        return root, (*chain, function)

    def fill_derived(self, values: np.ndarray) -> None:
        """`values` has a row for each unknown."""
        for unknown, (function, parent) in self.origins.items():
            values[unknown] = function(values[parent])

    def log_prior(self, unknown: int) -> Map:
        prior = self.priors[unknown]
        return prior.log_density if prior else self.other_priors[unknown]

    def is_positive(self, unknown: int) -> bool:
        return self.supports[unknown][0] >= 0

    def number_of(self, product: Product) -> int:
        if product not in self._places:
            self._places[product] = len(self.products)
            self.products.append(product)
        return self._places[product]

    def times(self, first: int, second: int) -> int:
        """The product of two products."""
        powers = dict(self.products[first])
        for unknown, power in self.products[second]:
            powers[unknown] = powers.get(unknown, 0) + power
        return self.number_of(tuple(sorted(item for item in powers.items() if item[1])))

    def label(self, unknown: int) -> str:
        """Such as `b[2]` or `log(rate)`."""
        root, chain = self.root(unknown)
        source = self.sources[root]
        place = np.unravel_index(root - source.numbers.flat[0], source.numbers.shape)
        return spelt(
            chain, f"{source.name}[{', '.join(map(str, place))}]" if place else source.name
        )
