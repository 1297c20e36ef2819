"""Default priors for a modelled parameter's coefficients, and for those of categories.

Both are the g-prior of `defaults`, widened where it would move an estimate that the data determine.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from srai_ppl.data.design import Design
from srai_ppl.data.factors import Factor
from srai_ppl.densities.linear.information import Information
from srai_ppl.frontends.regression.defaults import FEWEST_EVENTS, WIDTH, Defaults, column_sds
from srai_ppl.frontends.regression.priors import constant_of
from srai_ppl.model.cells import Cells
from srai_ppl.model.extras import Parameter
from srai_ppl.model.families.categories import Categories
from srai_ppl.model.families.poisson import Poisson
from srai_ppl.model.predictors import by_block
from srai_ppl.model.priors.horseshoe import with_default_widths
from srai_ppl.model.priors.prior import Prior
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.qr import triangular_factor

ONE_SD = np.array([0.1587, 0.5, 0.8413])  # as quantiles of a Normal
CHANCE = 2.0  # how many standard errors of an estimate may be noise


class PredictorDefaults(Defaults):
    """The defaults for one predictor of a stacked likelihood, which alone has no likelihood.

    Args:
        design: Its columns.
        rows: The plain rows. Only their weights matter, and `y` orients a factor's contrasts.
        centre: Where the prior centres η.
        unit: How many times as wide as usual the prior is.
    """

    def __init__(self, design: Design, rows: Rows, centre: float, unit: float) -> None:
        sizes, count = rows.weights * rows.trials, float(rows.weights.sum())
        # A stand-in likelihood, under which every row informs η alike.
        plain = Rows.of(np.abs(rows.y - np.average(rows.y, weights=sizes)), weights=sizes)
        cells = Cells(Poisson("log"), design.X, plain, design.factors, 0, count, np.empty(0), 1)
        super().__init__(cells, constant_of(design, False), sizes.sum(), design.term_columns)
        self.centre, self.mean, self._information = centre, centre * self.constant, None
        self.effect = unit
        self.unit = unit if self.constant.any() else max(unit, abs(centre))

    @classmethod
    def of_parameter(
        cls, parameter: Parameter, prior: Prior | None, rough: float, design: Design, rows: Rows
    ) -> "PredictorDefaults":
        """About the `prior` that it would have as a constant, or else its `rough` estimate.

        Where the likelihood levels off, that prior's width is all that keeps the tail short.
        """
        centre, unit = rough, 1.0
        if prior is not None:
            low, centre, high = parameter.transform.unconstrain(prior.quantile(ONE_SD))
            unit = (high - low) / 2 / WIDTH
        if design.offset is not None:
            centre -= np.average(design.offset, weights=rows.weights)
        keeps_width = parameter.levels_off or parameter.link == "identity"  # which has units
        return cls(design, rows, float(centre), unit if keeps_width else max(unit, 1.0))

    def learn(self, joint: Information, own: slice) -> None:
        """Take what the fit of all the predictors together determines of these coefficients."""
        _, sizes, axes = np.linalg.svd(null_space(joint.axes)[own].T)
        axes = axes[np.count_nonzero(sizes > 1e-6) :]
        loadings = joint.axes[:, own] @ axes.T
        errors = triangular_factor([joint.errors @ loadings])
        estimate = joint.estimate @ loadings
        self._information = replace(joint, axes=axes, estimate=estimate, errors=errors)

    def shares_for(self, factor: Factor) -> np.ndarray:
        return self.shares


class PlateauDefaults(PredictorDefaults):
    """Those of a parameter at whose extreme the likelihood levels off, as when `p_zero` falls.

    A prior wide enough to move no estimate would put most of the posterior on that plateau. So it
    is widened only along the axes where an estimate lies clearly outside it, and only that far.
    """

    def learn(self, joint: Information, own: slice) -> None:
        super().learn(joint, own)
        found = self._information
        assert found is not None
        if not len(found.axes):
            return
        _, errors, axes = np.linalg.svd(found.errors)
        estimate = axes @ found.estimate
        outside = _clear_squares(estimate, errors) > 1
        self._information = replace(
            found,
            axes=axes[outside] @ found.axes,
            estimate=estimate[outside],
            errors=np.diag(errors[outside]),
        )

    def _widened(self, found: Information) -> np.ndarray:
        variances = _clear_squares(found.estimate, found.errors.diagonal())
        return found.axes / np.sqrt(variances)[:, None]


def _clear_squares(estimate: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The squares of estimates, less what chance might have added."""
    return estimate**2 - (CHANCE * errors) ** 2


class CategoryDefaults(Defaults):
    """Every log odds between two levels has one prior, so it can't matter which level is first.

    Args:
        cells: The stacked data.
        design: The columns that each category has.
        rows: The plain rows.
    """

    def __init__(self, cells: Cells, design: Design, rows: Rows) -> None:
        assert isinstance(cells.family, Categories)
        self.cells, self.family, self.design = cells, cells.family, design
        self.counts = self.family.counts(self.family.stack(rows, [rows.offset])) * rows.weights
        # How common a row's categories are says something of it that no naming can change.
        commonness = self.counts.sum(axis=1) @ self.counts / np.maximum(rows.sizes, 1e-300)
        self.each = PredictorDefaults(design, rows._replace(y=commonness), 0.0, 1.0)
        self.is_gaussian, self.unit, self.effect = False, 1.0, 1.0
        self.has_intercept = self.each.has_intercept
        self.columns = np.kron(self.each.columns, self.family.prior_root)
        self.mean = np.kron(self.each.constant, self.family.pooled_predictors(cells.rows))

    @property
    def intercepts(self) -> int:
        return self.family.predictors * self.has_intercept

    @cached_property
    def g_root(self) -> np.ndarray:
        return np.kron(self.each.g_root, self.family.prior_root)

    @property
    def _keeps_g_prior(self) -> bool:
        return self.each._keeps_g_prior

    @cached_property
    def _information(self) -> Information | None:
        if self._keeps_g_prior or self.family.events(self.cells.rows) < FEWEST_EVENTS:
            return None
        return Information.of(self.cells, self.columns, self.g_root, self.mean)

    @property
    def _rows(self) -> tuple[np.ndarray, np.ndarray]:
        contrasts = self.family.contrasts
        shares = np.tile(self.each.shares, len(contrasts)) / self.family.predictors
        return by_block(self.design.X, contrasts), shares

    def with_horseshoe_widths(self, priors: Sequence[Prior]) -> list[Prior]:
        sds = column_sds(self.each.columns, self.has_intercept).repeat(self.family.predictors)
        precision = self.family.working_data(self.cells.rows)[1].sum() / self.family.predictors
        return with_default_widths(priors, sds, self.unit, precision**-0.5, self.cells.count)

    def rotation(self, factor: Factor) -> tuple[np.ndarray, float]:
        """Contrasts among a factor's categories with determinant ±1, and how long they are.

        Independent priors on standard deviations favour the axes that they are stated on. So these
        are the principal axes of the differences between the groups, which no order can change.
        """
        totals = np.array([np.bincount(factor.codes, each) for each in self.counts])
        logs, root = np.log(totals + 0.5), self.family.prior_root
        logs -= logs[0] if len(logs) > len(root) else logs.mean(axis=0)
        contrasts, sizes = root @ logs[-len(root) :], totals.sum(axis=0)
        contrasts -= np.average(contrasts, axis=1, weights=sizes)[:, None]
        axes = np.linalg.eigh((contrasts * sizes) @ contrasts.T)[1]
        length = float(np.prod(root.diagonal()) ** (1 / len(root)))
        return axes.T @ root / length, length
