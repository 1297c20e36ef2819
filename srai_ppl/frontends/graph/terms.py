"""Split a linear predictor into an offset, fixed columns and factors, and write its formula."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from srai_ppl.densities.base import listed
from srai_ppl.errors import NotApplicable
from srai_ppl.frontends.graph.functions import EXP, LOG, Line
from srai_ppl.frontends.graph.parts import (
    ABSENT,
    Cholesky,
    Part,
    Relative,
    Scores,
    Spare,
)
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.scalars import Scalar, scalar_of
from srai_ppl.frontends.graph.unknowns import ONE, Product, Source, Unknowns
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.priors.tails import precision_gamma

MOST_COLUMNS = 1000
MOST_SHARING = 300  # coefficients under one scale that are not one to a row
MOST_CELLS = 50_000_000
FEWEST_AS_FACTOR = 40  # effects of a known spread; fewer are quicker as columns
# A factor has a standard deviation to learn, so a known one is held to within rounding.
KNOWN_SD = Prior("Uniform", lower=1 - 1e-9, upper=1 + 1e-9)

type Term = tuple[int, int]  # an unknown, and the number of a product in which it is


@dataclass
class Declaration:
    """What `Regression` will be given, and how its variables give the model's."""

    data: dict[str, Any] = field(default_factory=dict)
    prior: dict[str, Any] = field(default_factory=dict)
    bases: dict[str, np.ndarray] = field(default_factory=dict)  # by the grouping that stands in
    parts: list[Part] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)

    def column(self, values: Any, letter: str = "x") -> str:
        """Add a column to the data, and give its name."""
        name = f"{letter}{len(self.data)}"
        self.data[name] = values
        return name


class Predictor:
    """One parameter's linear predictor. `prefix` starts the names of its variables in results."""

    def __init__(self, linear: Polynomial, declaration: Declaration, prefix: str = "") -> None:
        self.unknowns, self.declaration, self.prefix = linear.unknowns, declaration, prefix
        self.matrix, self.offset = linear.matrix.tocsc(), linear.column(ONE)
        self.fixed: list[Term] = []
        self.scaled: dict[tuple[int, float], list[Term]] = defaultdict(list)
        for number in linear.used:
            self._sort(number, self.unknowns.products[number])
        self.fixed.sort()

    def _sort(self, number: int, product: Product) -> None:
        """A term is a coefficient, or a Normal score times a power of a scale."""
        if len(product) == 1 and product[0][1] == 1:
            self.fixed.append((product[0][0], number))
            return
        for (score, power), scale in (product, product[::-1]) if len(product) == 2 else ():
            if power == 1 and self._is_score(score) and self._is_scale(scale[0]):
                self.scaled[scale].append((score, number))
                return
        if product:
            factors = (self.unknowns.label(u) + ("" if p == 1 else f"^{p:g}") for u, p in product)
            raise NotApplicable(f"the term {'·'.join(factors)} is not linear")

    def _is_score(self, unknown: int) -> bool:
        prior = self.unknowns.priors[unknown]
        is_plain = self._is_plain(unknown)
        return is_plain and prior is not None and prior.name == "Normal" and prior["mu"] == 0

    def _is_plain(self, unknown: int) -> bool:
        return (
            unknown not in self.unknowns.origins and not self.unknowns.sources[unknown].is_ordered
        )

    def _is_scale(self, unknown: int) -> bool:
        return self.unknowns.is_positive(unknown) or self.unknowns.sources[unknown].law == "LKJ"

    def formula(self, has_intercept: bool = False) -> str:
        """Its right side. `has_intercept` is for a family whose cutpoints stand for one."""
        groups = self._known_spreads()
        triangles = dict.fromkeys(self.unknowns.sources[scale] for scale, _ in self.scaled)
        groups += [self._correlated(source) for source in triangles if source.law == "LKJ"]
        groups += [
            self._independent(scale, power, sorted(terms))
            for (scale, power), terms in self.scaled.items()
            if self.unknowns.sources[scale].law != "LKJ"
        ]
        terms = [*self._coefficients(has_intercept), *groups]
        if self.offset.any() or terms == ["0"]:
            terms.append(f"offset({self.declaration.column(self.offset)})")
        return " + ".join(terms)

    def conjugate_formula(self, sigma: Scalar) -> str | None:
        """The same, if the coefficients and sigma have the normal-inverse-gamma prior."""
        precision = precision_gamma(sigma.prior)
        if self.fixed or len(self.scaled) != 1 or not precision or sigma.is_stand_in:
            return None
        ((scale, power), terms), declaration = *self.scaled.items(), self.declaration
        if self.unknowns.sources[scale].law or _scale(self.unknowns, scale, power) != sigma:
            return None
        numbers, _, widths = self._scores(terms)
        columns = [declaration.column(column) for column in self._dense(terms, MOST_COLUMNS).T]
        declaration.prior["beta"] = Prior(
            "NormalInverseGamma", precision=widths**-2, alpha=precision[0], beta=precision[1]
        )
        declaration.parts += [Relative("beta", numbers), sigma.part("sigma")]
        declaration.names |= {"beta": self._named(terms), "sigma": sigma.label}
        declaration.lines.append(f"{self._named(terms)}, {sigma.label}: normal-inverse-gamma")
        return " + ".join(["0", *columns, f"offset({declaration.column(self.offset)})"])

    def columns(self, terms: list[Term]) -> sparse.csr_array:
        return self.matrix[:, [product for _, product in terms]].tocsr()

    def _dense(self, terms: list[Term], most: int) -> np.ndarray:
        if len(terms) > most or len(terms) * len(self.offset) > MOST_CELLS:
            raise NotApplicable(f"{self._named(terms)} would take {len(terms):,} columns")
        return self.matrix[:, [product for _, product in terms]].toarray()

    def _named(self, terms: list[Term]) -> str:
        return listed([*dict.fromkeys(self.unknowns.sources[u].name for u, _ in terms)])

    def fixed_columns(self) -> tuple[list[int], np.ndarray]:
        return [unknown for unknown, _ in self.fixed], self._dense(self.fixed, MOST_COLUMNS)

    def _coefficients(self, has_intercept: bool) -> list[str]:
        declaration, (numbers, X) = self.declaration, self.fixed_columns()
        ones = [] if has_intercept else np.flatnonzero((X == 1).all(axis=0))[:1].tolist()
        order = [*ones, *(k for k in range(len(numbers)) if k not in ones)]
        columns = [declaration.column(X[:, k]) for k in order[len(ones) :]]
        if numbers:
            labels = ["Intercept", *columns] if ones else columns
            add_coefficients(
                self.unknowns, declaration, self.prefix, np.take(numbers, order), labels
            )
        return ["1" if ones or has_intercept else "0", *columns]

    def _grouping(self, codes: np.ndarray, Z: np.ndarray) -> tuple[str, str, list[str]]:
        """A factor's name in results, its part of the formula, and its terms."""
        has_ones = bool((Z[:, 0] == 1).all())
        columns = [self.declaration.column(column) for column in Z.T[int(has_ones) :]]
        grouping = self.declaration.column(codes, "g")
        text = f"({' + '.join([str(int(has_ones)), *columns])} | {grouping})"
        return self.prefix + grouping, text, ["Intercept", *columns] if has_ones else columns

    def _describe(self, name: str, terms: list[Term], scale: str, text: str) -> None:
        effects = self._named(terms)
        self.declaration.lines.append(f"{effects}: {text}")
        self.declaration.names |= {f"{name}_effect": effects, f"{name}_sd": scale, name: effects}

    def _known_spreads(self) -> list[str]:
        """Take out of the fixed columns each long vector of Normal effects, one to a row."""
        by_source: dict[Source, list[Term]] = defaultdict(list)
        for unknown, product in self.fixed:
            prior = self.unknowns.priors[unknown]
            if prior and prior.name == "Normal" and self._is_plain(unknown):
                by_source[self.unknowns.sources[unknown]].append((unknown, product))
        texts = []
        for terms in (terms for terms in by_source.values() if len(terms) >= FEWEST_AS_FACTOR):
            numbers, means, widths = self._scores(terms)
            if not (found := _one_to_a_row(self.columns(terms), widths)):
                continue
            self.offset = self.offset + self.columns(terms) @ means
            self.fixed = sorted(set(self.fixed) - set(terms))
            name, text, _ = self._grouping(*found)
            self.declaration.prior[f"{name}_sd"] = KNOWN_SD
            self.declaration.parts.append(Scores(name, numbers, means, widths))
            self.declaration.parts.append(Spare(f"{name}_sd", numbers[:0], KNOWN_SD))
            self._describe(name, terms, "a known scale", f"{len(terms):,} effects of known scale")
            texts.append(text)
        return texts

    def _scores(self, terms: list[Term]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their unknowns, with the means and standard deviations of their priors."""
        priors: list[Any] = [self.unknowns.priors[unknown] for unknown, _ in terms]
        means, widths = (np.array([prior[key] for prior in priors]) for key in ("mu", "sigma"))
        return np.array([unknown for unknown, _ in terms]), means, widths

    def _independent(self, scale: int, power: float, terms: list[Term]) -> str:
        """Effects that share one standard deviation."""
        unknowns, declaration = self.unknowns, self.declaration
        if len(terms) == 1:
            raise NotApplicable(
                f"the term {unknowns.label(scale)}·{unknowns.label(terms[0][0])} is not linear"
            )
        sd = _scale(unknowns, scale, power)
        numbers, _, widths = self._scores(terms)
        if found := _one_to_a_row(self.columns(terms), widths):
            name, text, _ = self._grouping(*found)
            kind = "group effects"
        else:
            rows = len(self.offset)
            name, text, _ = self._grouping(np.zeros(rows, np.int64), np.ones((rows, 1)))
            declaration.bases[name.removeprefix(self.prefix)] = (
                self._dense(terms, MOST_SHARING) * widths
            )
            kind = "coefficients"
        declaration.prior[f"{name}_sd"] = sd.prior
        declaration.parts += [Scores(name, numbers, widths=widths), sd.part(f"{name}_sd")]
        self._describe(name, terms, sd.label, f"{len(terms):,} {kind}, whose scale is {sd.label}")
        return text

    def _correlated(self, triangle: Source) -> str:
        """Effects L z, for a group's scores z. Column b of L multiplies each group's score b."""
        eta, sds = triangle.parameters
        rows, columns = np.tril_indices(len(sds))
        by_entry = [sorted(self.scaled.get((entry, 1), [])) for entry in triangle.numbers.tolist()]
        terms = [term for entry in by_entry for term in entry]
        refusal = NotApplicable(f"{triangle.name} is not the covariance of one group's effects")
        scores = np.full((len(self.offset), len(sds)), ABSENT)
        Z = np.zeros(scores.shape)
        for row, column, entry in zip(rows, columns, by_entry, strict=True):
            if not entry or not (found := _one_to_a_row(self.columns(entry), np.ones(len(entry)))):
                raise refusal
            present = found[1][:, 0] != 0
            scores[present, column] = self._scores(entry)[0][found[0]][present]
            Z[:, row] = found[1][:, 0]
        firsts = np.unique(scores[scores[:, 0] != ABSENT, 0])
        codes = np.searchsorted(firsts, scores[:, 0])
        numbers = np.full((len(firsts), len(sds)), ABSENT)
        np.maximum.at(numbers, codes, scores)
        if len(sds) < 2 or set(numbers.ravel().tolist()) - {ABSENT} != {u for u, _ in terms}:
            raise refusal
        name, text, labels = self._grouping(codes, Z)
        self.declaration.prior[f"{name}_sd"] = dict(zip(labels, sds, strict=True))
        self.declaration.prior[f"{name}_corr"] = Prior("LKJCorr", eta=eta)
        self.declaration.parts += [Scores(name, numbers.ravel()), Cholesky(name, triangle.numbers)]
        found_text = f"{len(sds)} correlated effects in each of {len(firsts):,} groups"
        self._describe(name, terms, f"{triangle.name}_stds", f"{found_text}, under {triangle.name}")
        names, own = self.declaration.names, triangle.name
        names[f"{name}_corr"] = f"{own}_corr"
        for i, j in zip(rows, columns, strict=True):
            names[f"{name}_sd[{labels[i]}]"] = f"{own}_stds[{i}]"
            names[f"{name}_partial_corr[{labels[i]}, {labels[j]}]"] = (
                f"{own}_partial_corr[{i}, {j}]"
            )
        return text


def add_coefficients(
    unknowns: Unknowns,
    declaration: Declaration,
    prefix: str,
    numbers: np.ndarray,
    labels: list[str],
) -> None:
    """Declare these unknowns as the template's coefficients, which have these labels."""
    name, priors, plain = f"{prefix}beta", {}, numbers.copy()
    for place, (unknown, label) in enumerate(zip(numbers.tolist(), labels, strict=True)):
        own = scalar_of(unknowns, unknown)
        priors[label], declaration.names[f"{name}[{label}]"] = own.prior, own.label
        if label != "Intercept":
            declaration.names[label] = own.label
        if own.chain or own.is_stand_in:
            declaration.parts.append(own.part(name, place))
            plain[place] = ABSENT
    owners = listed([*dict.fromkeys(unknowns.sources[unknown].name for unknown in numbers)])
    declaration.prior[name], declaration.names[name] = priors, owners
    declaration.parts.append(Part(name, plain))
    count = f"{len(numbers):,} coefficients" if len(numbers) > 1 else "a coefficient"
    declaration.lines.append(f"{owners}: {count}" + (f" for {prefix[:-1]}" if prefix else ""))


def _scale(unknowns: Unknowns, unknown: int, power: float) -> Scalar:
    return scalar_of(unknowns, unknown, (LOG, Line(slope=power), EXP))


def _one_to_a_row(
    columns: sparse.csr_array, widths: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's column, and its value times that column's width, if no row has several."""
    counts = np.diff(columns.indptr)
    if counts.max() > 1:
        return None
    codes, values = np.zeros(len(counts), np.int64), np.zeros((len(counts), 1))
    codes[counts == 1] = columns.indices
    values[counts == 1, 0] = columns.data * widths[columns.indices]
    return codes, values
