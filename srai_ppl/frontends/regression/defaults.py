"""Default priors: they regularise where the data are silent, and move nothing the data determine.

The coefficients get Zellner's g-prior about the pooled fit: any combination of the columns, scaled
to unit spread, has a Normal coefficient 2.5 units of η wide. That is a statement about η, so units,
origins, the order of terms and the coding of factors can't change it.

A Gaussian response's spread bounds every effect, so there the prior is always weak. In the other
families it need not be: a skewed predictor's spread comes from rows that say nothing of its slope.
So the prior is widened in each direction where it would move the maximum-likelihood estimate.
Where separation or a handful of events leaves no estimate to trust, it is narrowed for rare levels.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.linalg import null_space, solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.data.terms import TermColumns
from srai_ppl.densities.linear.information import Information, has_full_rank, row_space
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import spread_about
from srai_ppl.model.identification import OWN_SHARE
from srai_ppl.model.priors.horseshoe import with_default_widths
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.qr import triangular_factor

WIDTH = 2.5  # of the g-prior, in units of η
LARGEST_SHIFT = 0.05  # of an estimate by its prior, in standard errors
LEAST_VARIANCE_RATIO = 50.0  # of a prior to an estimate
FEWEST_EVENTS = 5  # that can determine a coefficient
LEAST_INFORMATIVE_SPREAD = 1 / 3  # of a column, as a share of its plain spread


class Defaults:
    """The default priors for these cells.

    Args:
        cells: The data.
        constant: The coefficients that make η = 1 in every row, or zeros if there are none.
        weight: The rows' total weight, of whichever kind.
        terms: The formula's terms, whose columns are the last of the cells'.
    """

    def __init__(
        self, cells: Cells, constant: np.ndarray, weight: float, terms: Sequence[TermColumns]
    ) -> None:
        self.cells, self.constant, self.terms, rows = cells, constant, terms, cells.rows
        self.has_intercept = bool(constant[:1].sum() == 1 and not constant[1:].any())
        self.is_gaussian, sizes = cells.family.is_linear_gaussian, rows.sizes
        if not self.is_gaussian:  # a hurdle's zeros say nothing of η
            sizes = sizes * (cells.family.working_data(rows)[1] > 0)
        self.shares = sizes / sizes.sum()
        if self.is_gaussian:
            both = cells.triangle / np.sqrt(weight)
            self.columns, ones, response = both[:-1, :-1], both[:, :-1] @ constant, both[:, -1]
            self.centre = float(ones @ response)
            spread, size = np.linalg.norm([response - self.centre * ones, response], axis=1)
            self.unit = spread if spread > OWN_SHARE * size else size or 1.0
            self.noise = self.unit * np.sqrt(weight / cells.count)
        else:
            self.columns = triangular_factor([cells.X], self.shares)
            self.centre = cells.family.pooled_predictor(rows)
            self.effect = cells.family.large_effect(rows)
            self.unit = self.effect if constant.any() else max(self.effect, abs(self.centre))
        self.mean = self.centre * constant

    @cached_property
    def g_root(self) -> np.ndarray:
        """A triangular root of the g-prior's precision, made proper if columns are collinear."""
        first, root = int(self.has_intercept), self.columns.copy()
        sds = column_sds(root, self.has_intercept)
        if len(root) > self.cells.count:
            root[first:, first:] = self._by_term(sds)[first:, first:]
        elif not has_full_rank(root):
            rank = len(row_space(root)) - first
            root[first:, first:] = _made_proper(root[first:, first:], sds[first:], rank)
        return root / (WIDTH * self.unit)

    def _by_term(self, sds: np.ndarray) -> np.ndarray:
        """With more columns than rows, a root for independent g-priors on the terms.

        Each is for what a term adds to those within it, as `g:x` does to `g` and `x`, so neither
        a reference level nor an origin matters. For plain columns this is a ridge.
        """
        first, width = int(self.has_intercept), len(sds)
        own, root = self.columns[first:].copy(), np.eye(width)
        skipped = width - sum(len(term.columns) for term in self.terms)
        places = {t.variables: np.add(t.columns, skipped) for t in self.terms if t.variables}
        # Without an intercept, a factor with all its levels lies within every other term.
        constant = [name for name, here in places.items() if self.constant[here].any()][:1]
        for name in sorted(places.keys() - set(constant), key=len):
            lower = [other for other in places if other < name] if len(name) > 1 else []
            here, within = places[name], sorted({k for t in constant + lower for k in places[t]})
            if within:
                shares = np.linalg.lstsq(own[:, within] / sds[within], own[:, here])[0]
                root[np.ix_(within, here)] = shares / sds[within, None]
                own[:, here] -= own[:, within] @ root[np.ix_(within, here)]
        for here in places.values():
            triangle = triangular_factor([own[:, here]])
            rank = int((np.linalg.svdvals(triangle / sds[here]) > OWN_SHARE).sum())
            root[here] = _made_proper(triangle, sds[here], rank) @ root[here]
        return triangular_factor([root])

    @cached_property
    def _information(self) -> Information | None:
        if self._keeps_g_prior or _events(self.cells) < FEWEST_EVENTS:
            return None
        return Information.of(self.cells, self.columns, self.g_root, self.mean)

    @property
    def _keeps_g_prior(self) -> bool:
        return self.is_gaussian or len(self.columns) > self.cells.count

    @cached_property
    def root(self) -> np.ndarray:
        """The triangle R for which R (β − mean) is standard normal under the prior."""
        if self._keeps_g_prior:
            return self.g_root
        found, size = self._information, len(self.mean)
        if found is None or not len(found.axes):
            parts = [self._narrowed(np.eye(size))]
        elif len(found.axes) == size:
            parts = [self._widened(found)]
        else:
            parts = [self._widened(found), self._narrowed(null_space(found.axes).T)]
        return triangular_factor([np.vstack(parts)]) @ self.g_root

    @property
    def intercepts(self) -> int:
        """How many of the first coefficients are intercepts."""
        return int(self.has_intercept)

    @property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The design of each η that the prior should keep moderate, and their shares of weight."""
        return self.cells.X, self.shares

    def _widened(self, found: Information) -> np.ndarray:
        """A root of the precision along the determined axes, where the g-prior's is the identity.

        Under a prior with k times an estimate's variance, one z errors away moves by z/k errors.
        """
        _, errors, axes = np.linalg.svd(found.errors)
        distance = np.linalg.norm(axes @ found.estimate / errors)
        ratio = max(distance / LARGEST_SHIFT, LEAST_VARIANCE_RATIO)
        return axes @ found.axes / np.maximum(np.sqrt(ratio) * errors, 1)[:, None]

    def _narrowed(self, silent: np.ndarray) -> np.ndarray:
        """A root of the precision along these orthonormal axes, on which the data are silent.

        The g-prior gives a level with a share p of the rows the sd WIDTH/√p. So a direction that
        moves none but unusual rows is narrowed, until it moves their η by about two widths.
        """
        X, shares = self._rows
        moves = X @ solve_triangular(self.g_root, silent.T) / (2 * WIDTH * self.effect)
        variances = (moves**2).sum(axis=1)
        is_usual = variances <= max(1, 2 * shares @ variances)
        _, sizes, axes = np.linalg.svd(triangular_factor([moves[is_usual]]))
        common, rare = axes[sizes > np.sqrt(OWN_SHARE)], axes[sizes <= np.sqrt(OWN_SHARE)]
        if not len(rare):
            return silent
        moves = moves @ rare.T
        leverages = 4 * shares * (moves**2).sum(axis=1)  # a level's rows have 1 between them
        _, sizes, axes = np.linalg.svd(triangular_factor([moves], leverages))
        return np.vstack([common, np.maximum(sizes, 1)[:, None] * axes @ rare]) @ silent

    def coefficients(self, defaulted: np.ndarray) -> tuple[np.ndarray, list[Prior]]:
        """The defaulted coefficients' prior, as independent priors on `mixing @ β`.

        An intercept's is for η at the centre of the data, and the slopes keep their marginal.
        """
        first, root = self.intercepts, np.eye(len(defaulted))
        own, stated = (first + np.flatnonzero(k) for k in (defaulted[first:], ~defaulted[first:]))
        marginal = triangular_factor([self.root[first:, [*stated, *own]]])
        root[np.ix_(own, own)] = marginal[len(stated) :, len(stated) :]
        for k in np.flatnonzero(defaulted[:first]):
            root[k] = self.root[k]
            root[k, :first] *= defaulted[:first]
        # What rounding leaves of the correlation of orthogonal columns would only clutter.
        root[np.abs(root) < OWN_SHARE * np.linalg.norm(root, axis=0) * np.triu(root != 0, 1)] = 0
        mixing, sds = root / root.diagonal()[:, None] + 0.0, 1 / np.abs(root.diagonal())
        pairs = zip(mixing @ self.mean + 0.0, sds, strict=True)
        return mixing, [Prior("Normal", mu=mu, sigma=sd) for mu, sd in pairs]

    def with_horseshoe_widths(self, priors: Sequence[Prior]) -> list[Prior]:
        """The coefficients' priors, with the widths that a horseshoe among them leaves out."""
        cells, sds = self.cells, column_sds(self.columns, self.has_intercept)
        if self.is_gaussian:
            error = self.unit / np.sqrt(cells.count)
        else:
            error = cells.unit / np.sqrt(cells.family.working_data(cells.rows)[1].sum())
        return with_default_widths(priors, sds, self.unit, error, cells.count)

    def extra(self, k: int) -> Prior:
        """The prior of the family's kth extra parameter, or of each cutpoint."""
        if self.is_gaussian:
            return Prior("HalfStudentT", nu=4, sigma=self.noise)
        if self.cells.family.has_cutpoints:
            return self._cutpoints()
        prior = self.cells.family.default_prior(k, self.cells.rows)
        if prior is None:  # a scale in the response's units
            rows = self.cells.rows
            pooled = self.cells.family.inverse_link(self.centre + rows.offset)
            noise = spread_about(rows.y, pooled, rows.sizes)
            noise *= np.sqrt(rows.sizes.sum() / self.cells.count)
            if rows.bounds.size and (found := self._information) and found.logs.size:
                noise = max(noise, np.exp(found.logs[k]))  # the records hide some spread
            return Prior("HalfStudentT", nu=4, sigma=noise)
        if prior.name != "LogNormal" or not (found := self._information) or not found.logs.size:
            return prior
        # Moved towards a clear estimate. Widened, it could reach a plateau of the likelihood.
        error = np.sqrt(found.covariance.diagonal()[k - len(found.logs)])
        farthest = 2 * LARGEST_SHIFT * prior["sigma"] ** 2 / error if error < 0.5 else np.inf
        mean = np.clip(prior["mu"], found.logs[k] - farthest, found.logs[k] + farthest)
        return Prior("LogNormal", mu=mean, sigma=prior["sigma"])

    def _cutpoints(self) -> Prior:
        found, variance = self._information, (2 * WIDTH) ** 2
        if found and not found.extras_diverge:
            # Cutpoint k is the sum of the gaps below it, less their mean and η at the centre.
            centre = solve_triangular(self.g_root, self.root[0] / self.root[0, 0], trans="T")
            gaps = np.tri(len(found.logs) + 1, len(found.logs), -1) * np.exp(found.logs)
            gaps -= gaps.mean(axis=0)
            slopes = np.tile(-found.axes @ centre, (len(gaps), 1))
            cutpoints = gaps.sum(axis=1) + slopes @ found.estimate
            gradient = cutpoints @ np.hstack([slopes, gaps])
            variance = max(
                variance, np.sqrt(gradient @ found.covariance @ gradient) / LARGEST_SHIFT
            )
        return Prior("Normal", mu=0.0 - self.centre, sigma=np.sqrt(variance))

    def shares_for(self, factor: Factor) -> np.ndarray:
        """The cells' weights for a factor's defaults: their information, if a column is skewed."""
        if factor.shares_sd or factor.terms == ["Intercept"] or not (found := self._information):
            return self.shares
        informative = found.curvatures.clip(0) / found.curvatures.sum()
        informative = np.where(found.separated, self.shares, informative)
        plain, weighted = (triangular_factor([factor.Z], w) for w in (self.shares, informative))
        if not has_full_rank(plain):
            return self.shares
        least = np.linalg.svdvals(solve_triangular(plain, weighted.T, trans="T")).min()
        return informative / informative.sum() if least < LEAST_INFORMATIVE_SPREAD else self.shares

    def sds(self, factor: Factor, shares: np.ndarray) -> list[Prior]:
        """The priors of a factor's standard deviations, for rows with these shares of weight."""
        if factor.shares_sd:  # the curve's typical size, in the rows that it reaches
            squares = np.einsum("ij,ij->i", factor.Z, factor.Z)
            size = np.sqrt(shares @ squares / (shares @ (squares > 0))) if squares.any() else 1.0
            return [Prior("HalfStudentT", nu=4, sigma=WIDTH * self.unit / size)]
        triangle = triangular_factor([factor.Z], shares)
        own = column_sds(triangle, factor.terms[0] == "Intercept")
        if has_full_rank(triangle):  # what is left of each column after the others
            own = 1 / np.linalg.norm(solve_triangular(triangle, np.eye(len(own))), axis=1)
        unit = self.unit if self.is_gaussian else 2 * self.effect
        return [Prior("HalfStudentT", nu=4, sigma=unit / sd) for sd in own]


def _made_proper(triangle: np.ndarray, sds: np.ndarray, rank: int) -> np.ndarray:
    """A triangle of this rank, with unit information added along its null directions."""
    _, sizes, axes = np.linalg.svd(triangle / sds)
    sizes[rank:] = 1
    return triangular_factor([sizes[:, None] * axes]) * sds


def _events(cells: Cells) -> float:
    """How many outcomes are not of the commonest kind, if any row could be separated."""
    rows = cells.rows
    only_failures, only_successes = cells.family.open_ends(rows)
    if cells.family.has_cutpoints:
        return rows.weights.sum() - np.bincount(rows.y.astype(int), rows.weights).max()
    successes = rows.y if cells.family.dtype is np.int64 else 1
    failures = np.where(rows.trials > rows.y, rows.trials - rows.y, 1)
    return min(
        rows.weights @ (successes * ~only_failures) if only_failures.any() else np.inf,
        rows.weights @ (failures * ~only_successes) if only_successes.any() else np.inf,
    )


def column_sds(triangle: np.ndarray, has_intercept: bool) -> np.ndarray:
    """From the columns' QR factor: about their means if the first is an intercept, else zero."""
    lengths = np.linalg.norm(triangle, axis=0)
    sds = np.linalg.norm(triangle[int(has_intercept) :], axis=0)
    return np.where(sds > OWN_SHARE * lengths, sds, np.where(lengths > 0, lengths, 1))
