"""Default priors: they regularise where the data are silent, and move nothing the data determine.

The coefficients get Zellner's g-prior about the pooled fit: any combination of the columns, scaled
to unit spread, has a Normal coefficient 2.5 units of η wide. That is a statement about η, so units,
origins, the order of terms and the coding of factors can't change it.

A Gaussian response's spread bounds every effect, so there the prior is always weak. In the other
families it need not be: a skewed predictor's spread comes from rows that say nothing of its slope.
So the prior is widened in each direction where it would move the maximum-likelihood estimate.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.information import Information, has_full_rank, row_space
from srai_ppl.model.cells import Cells
from srai_ppl.model.identification import OWN_SHARE
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.qr import triangular_factor

WIDTH = 2.5  # of the g-prior, in units of η
LARGEST_SHIFT = 0.05  # of an estimate by its prior, in standard errors
LEAST_VARIANCE_RATIO = 50.0  # of a prior to an estimate
LEAST_INFORMATIVE_SPREAD = 1 / 3  # of a column, as a share of its plain spread


class Defaults:
    """The default priors for these cells.

    Args:
        cells: The data.
        constant: The coefficients that make η = 1 in every row, or zeros if there are none.
        weight: The rows' total weight, of whichever kind.
    """

    def __init__(self, cells: Cells, constant: np.ndarray, weight: float) -> None:
        self.cells, self.constant, rows = cells, constant, cells.rows
        self.has_intercept = bool(constant[:1].sum() == 1 and not constant[1:].any())
        self.shares = rows.sizes / rows.sizes.sum()
        self.is_gaussian = cells.family.is_linear_gaussian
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
            self.unit = 1 if constant.any() else max(1, abs(self.centre))
        self.mean = self.centre * constant

    @cached_property
    def _g_root(self) -> np.ndarray:
        """A triangular root of the g-prior's precision, made proper if columns are collinear."""
        first, root = int(self.has_intercept), self.columns.copy()
        sds = column_sds(root, self.has_intercept)[first:]
        if len(root) > self.cells.count:  # with more columns than rows, only a ridge regularises
            root[first:, first:] = np.diag(sds)
        elif not has_full_rank(root):
            _, sizes, axes = np.linalg.svd(root[first:, first:] / sds)
            rank = len(row_space(root)) - first
            sizes[rank:] = 1
            root[first:, first:] = triangular_factor([sizes[:, None] * axes]) * sds
        return root / (WIDTH * self.unit)

    @cached_property
    def _information(self) -> Information | None:
        if self.is_gaussian or len(self.columns) > self.cells.count:
            return None
        return Information.of(self.cells, self.columns, self._g_root, self.mean)

    @cached_property
    def root(self) -> np.ndarray:
        """The triangle R for which R (β − mean) is standard normal under the prior."""
        found = self._information
        if found is None:
            return self._g_root
        # Under a prior with k times an estimate's variance, one z errors away moves by z/k errors.
        precisions, axes = np.linalg.eigh(found.precision)
        distance = np.sqrt(found.estimate @ found.precision @ found.estimate)
        ratio = max(distance / LARGEST_SHIFT, LEAST_VARIANCE_RATIO)
        determined = np.sqrt(np.minimum(precisions / ratio, 1))[:, None] * (axes.T @ found.axes)
        # The g-prior is wide for a rare level. If it is separated, its η gets two widths at most.
        share = self.shares[found.separated].sum()
        narrowing = max(1, 0.5 / np.sqrt(share)) if share else 1
        silent = narrowing * (np.eye(len(self.mean)) - found.axes.T @ found.axes)
        return triangular_factor([np.vstack([determined, silent])]) @ self._g_root

    def coefficients(self, defaulted: np.ndarray) -> tuple[np.ndarray, list[Prior]]:
        """The defaulted coefficients' prior, as independent priors on `mixing @ β`.

        An intercept's is for η at the centre of the data, and the slopes keep their marginal.
        """
        first, root = int(self.has_intercept), np.eye(len(defaulted))
        own, stated = (first + np.flatnonzero(k) for k in (defaulted[first:], ~defaulted[first:]))
        marginal = triangular_factor([self.root[first:, [*stated, *own]]])
        root[np.ix_(own, own)] = marginal[len(stated) :, len(stated) :]
        if first and defaulted[0]:
            root[0] = self.root[0]
        # What rounding leaves of the correlation of orthogonal columns would only clutter.
        root[np.abs(root) < OWN_SHARE * np.linalg.norm(root, axis=0) * np.triu(root != 0, 1)] = 0
        mixing, sds = root / root.diagonal()[:, None] + 0.0, 1 / np.abs(root.diagonal())
        pairs = zip(mixing @ self.mean + 0.0, sds, strict=True)
        return mixing, [Prior("Normal", mu=mu, sigma=sd) for mu, sd in pairs]

    def extra(self, k: int) -> Prior:
        """The prior of the family's kth extra parameter, or of each cutpoint."""
        if self.is_gaussian:
            return Prior("HalfStudentT", nu=4, sigma=self.noise)
        if self.cells.family.has_cutpoints:
            return self._cutpoints()
        prior, found = self.cells.family.parameters[k].default_prior, self._information
        assert prior is not None
        if prior.name != "LogNormal" or not found or not found.logs.size:
            return prior
        # Moved towards a clear estimate. Widened, it could reach a plateau of the likelihood.
        error = np.sqrt(found.covariance.diagonal()[k - len(found.logs)])
        farthest = 2 * LARGEST_SHIFT * prior["sigma"] ** 2 / error if error < 0.5 else np.inf
        mean = np.clip(prior["mu"], found.logs[k] - farthest, found.logs[k] + farthest)
        return Prior("LogNormal", mu=mean, sigma=prior["sigma"])

    def _cutpoints(self) -> Prior:
        found, variance = self._information, (2 * WIDTH) ** 2
        if found and not found.extras_diverge:
            # Cutpoint k is the sum of the gaps below it, less η at the centre of the data.
            centre = solve_triangular(self._g_root, self.root[0] / self.root[0, 0], trans="T")
            gaps = np.tri(len(found.logs) + 1, len(found.logs), -1) * np.exp(found.logs)
            slopes = np.tile(-found.axes @ centre, (len(gaps), 1))
            cutpoints = gaps.sum(axis=1) + slopes @ found.estimate
            gradient = cutpoints @ np.hstack([slopes, gaps])
            variance = max(
                variance, np.sqrt(gradient @ found.covariance @ gradient) / LARGEST_SHIFT
            )
        return Prior("Normal", mu=0.0 - self.centre, sigma=np.sqrt(variance))

    def shares_for(self, factor: Factor) -> np.ndarray:
        """The cells' weights for a factor's defaults: their information, if a column is skewed."""
        if factor.terms == ["Intercept"] or not (found := self._information):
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
        triangle = triangular_factor([factor.Z], shares)
        own = column_sds(triangle, factor.terms[0] == "Intercept")
        if has_full_rank(triangle):  # what is left of each column after the others
            own = 1 / np.linalg.norm(solve_triangular(triangle, np.eye(len(own))), axis=1)
        unit = self.unit if self.is_gaussian else 2.0
        return [Prior("HalfStudentT", nu=4, sigma=unit / sd) for sd in own]


def column_sds(triangle: np.ndarray, has_intercept: bool) -> np.ndarray:
    """From the columns' QR factor: about their means if the first is an intercept, else zero."""
    lengths = np.linalg.norm(triangle, axis=0)
    sds = np.linalg.norm(triangle[int(has_intercept) :], axis=0)
    return np.where(sds > OWN_SHARE * lengths, sds, np.where(lengths > 0, lengths, 1))
