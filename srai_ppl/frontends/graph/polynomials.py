"""A tensor whose every element is a sum of products of unknowns, each times a number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from srai_ppl.densities.pymc.interpreter import Index, Varying
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.functions import LOG
from srai_ppl.frontends.graph.unknowns import ONE, Product, Unknowns

MOST_TERMS = 50_000_000
DENSE_UP_TO = 20  # cells for each term, for which a dense product is the quicker
MOST_PRODUCTS = 1_000_000


@dataclass(frozen=True, eq=False)
class Polynomial(Varying):
    """`stored` has a row for each element, and a column for each of `unknowns.products`.

    Powers may be negative or fractions, as in a standard deviation that is precision^−½.
    """

    unknowns: Unknowns
    shape: tuple[int, ...]
    stored: sparse.csr_array

    @classmethod
    def of_terms(
        cls, unknowns: Unknowns, shape: tuple[int, ...], factors: np.ndarray, products: np.ndarray,
        starts: np.ndarray | None = None,
    ) -> "Polynomial":  # fmt: skip
        """Each element has the terms from its place in `starts` on: by default, one each."""
        starts = np.arange(len(factors) + 1) if starts is None else starts
        size = len(starts) - 1, len(unknowns.products)
        matrix = sparse.csr_array((factors, products, starts), size, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return cls(unknowns, shape, matrix)

    @classmethod
    def of_unknowns(cls, unknowns: Unknowns, numbers: np.ndarray) -> "Polynomial":
        products = [unknowns.number_of(((number, 1),)) for number in numbers.ravel().tolist()]
        return cls.of_terms(unknowns, numbers.shape, np.ones(numbers.size), np.array(products))

    @classmethod
    def of_constants(cls, unknowns: Unknowns, array: np.ndarray) -> "Polynomial":
        return cls.of_terms(unknowns, array.shape, array.ravel(), np.full(array.size, ONE))

    @classmethod
    def joined(cls, parts: Sequence["Polynomial"]) -> "Polynomial":
        """A vector of all their elements."""
        if len(parts) == 1:
            return cls(parts[0].unknowns, parts[0].stored.shape[:1], parts[0].stored)
        matrix = sparse.vstack([part.matrix for part in parts], format="csr")
        return cls(parts[0].unknowns, (matrix.shape[0],), matrix)

    @property
    def matrix(self) -> sparse.csr_array:
        """With a column for every product that has been formed by now."""
        if self.stored.shape[1] < len(self.unknowns.products):
            self.stored.resize(self.stored.shape[0], len(self.unknowns.products))
        return self.stored

    @cached_property
    def used(self) -> list[int]:
        """The products that it holds."""
        return np.flatnonzero(np.bincount(self.stored.indices, minlength=1)).tolist()

    @cached_property
    def held(self) -> set[int]:
        """The unknowns that it holds."""
        return {unknown for used in self.used for unknown, _ in self.unknowns.products[used]}

    @property
    def has_single_terms(self) -> bool:
        return bool((np.diff(self.stored.indptr) == 1).all())

    @property
    def is_positive(self) -> bool:
        """Whether its form shows that every element is, whatever the unknowns."""
        has_terms = np.diff(self.stored.indptr).all() and (self.stored.data > 0).all()
        return bool(has_terms) and all(map(self.unknowns.is_positive, self.held))

    def column(self, product: int) -> np.ndarray:
        """What multiplies one product, in each element."""
        return self.matrix @ (np.arange(len(self.unknowns.products)) == product)

    def take(self, index: Index) -> "Polynomial":
        is_in_order = np.array_equal(index.ravel(), np.arange(self.stored.shape[0]))
        matrix = self.stored if is_in_order else self.stored[index.ravel()]
        return Polynomial(self.unknowns, index.shape, matrix)

    def mapped(self, linear: sparse.csr_array, shape: tuple[int, ...]) -> "Polynomial":
        """A linear function of its elements."""
        matrix = linear @ self.stored
        matrix.sort_indices()
        return Polynomial(self.unknowns, shape, matrix)

    def plus(self, other: "Polynomial | np.ndarray") -> "Polynomial":
        if not isinstance(other, Polynomial):
            if not other.any():
                return self
            other = Polynomial.of_constants(self.unknowns, other)
        return Polynomial(self.unknowns, self.shape, self.matrix + other.matrix)

    def times(self, other: "Polynomial | np.ndarray") -> "Polynomial":
        """Element by element."""
        if not isinstance(other, Polynomial) and (other == 1).all():
            return self
        own, counts = self.stored, np.diff(self.stored.indptr).astype(np.int64)
        if not isinstance(other, Polynomial):
            factors = own.data * np.repeat(other.ravel(), counts)
            return Polynomial.of_terms(self.unknowns, self.shape, factors, own.indices, own.indptr)
        starts = np.append(0, np.cumsum(counts * np.diff(other.stored.indptr)))
        width = len(self.unknowns.products)
        if starts[-1] > MOST_TERMS or width > MOST_PRODUCTS:
            raise NotApplicable("it multiplies long sums of unknowns")
        # Each of an element's terms meets all the terms of the other's element.
        partners = other.stored[np.repeat(np.arange(len(counts)), counts)]
        repeats = np.diff(partners.indptr)
        keys = np.repeat(own.indices.astype(np.int64), repeats) * width + partners.indices
        pairs, which = np.unique(keys, return_inverse=True)
        products = np.array([self.unknowns.times(*divmod(key, width)) for key in pairs.tolist()])
        factors = np.repeat(own.data, repeats) * partners.data
        return Polynomial.of_terms(self.unknowns, self.shape, factors, products[which], starts)

    def power(self, exponent: float) -> "Polynomial":
        """For single terms that are positive."""
        raised = self._renumbered(lambda product: tuple((u, p * exponent) for u, p in product))
        return Polynomial.of_terms(self.unknowns, self.shape, self.stored.data**exponent, raised)

    def log(self) -> "Polynomial":
        """For single terms that are positive: log(c aᵖ) = log c + p log a."""
        unknowns, own = self.unknowns, self.stored
        factors = {used: unknowns.products[used] for used in self.used}
        lengths = np.zeros(own.shape[1] + 1, np.int64)
        lengths[1:][self.used] = list(map(len, factors.values()))
        flat = [factor for product in factors.values() for factor in product]
        logs = [unknowns.number_of(((unknowns.derived(LOG, unknown), 1),)) for unknown, _ in flat]
        powers = np.array([power for _, power in flat], float)
        by_product = Polynomial.of_terms(
            unknowns, (), powers, np.array(logs, int), lengths.cumsum()
        )
        return by_product.take(own.indices.reshape(self.shape)).plus(np.log(own.data))

    def _renumbered(self, change: Callable[[Product], Product]) -> np.ndarray:
        """For each term, the number of its product once that is changed."""
        numbers = np.zeros(self.stored.shape[1], np.int64)
        for used in self.used:
            numbers[used] = self.unknowns.number_of(change(self.unknowns.products[used]))
        return numbers[self.stored.indices]

    def at(self, values: np.ndarray) -> np.ndarray:
        """Its elements, given a row of draws for each unknown: shaped (elements, draws)."""
        matrix, batches = self._compact
        products = np.ones((matrix.shape[1], values.shape[1]))
        for (_, power), (which, unknowns) in batches.items():
            products[which] *= values[unknowns] if power == 1 else values[unknowns] ** power
        # The dense product leaves each draw's elements side by side, as a result holds them.
        return (products.T @ matrix.T).T if isinstance(matrix, np.ndarray) else matrix @ products

    @cached_property
    def _compact(self) -> tuple[sparse.csr_array | np.ndarray, dict[tuple[int, float], np.ndarray]]:
        """The used columns, and their products' factors in batches of one position and power."""
        batches: dict[tuple[int, float], list[tuple[int, int]]] = {}
        for column, used in enumerate(self.used):
            for position, (unknown, power) in enumerate(self.unknowns.products[used]):
                batches.setdefault((position, power), []).append((column, unknown))
        own, size = self.stored, (self.stored.shape[0], len(self.used))
        matrix = sparse.csr_array(
            (own.data, np.searchsorted(self.used, own.indices), own.indptr), size
        )
        is_dense = size[0] * size[1] < DENSE_UP_TO * own.nnz
        return matrix.toarray() if is_dense else matrix, {
            k: np.array(v).T for k, v in batches.items()
        }
