"""Linear, generalised linear and mixed models, declared by a formula."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.data.design import Design, build_design
from srai_ppl.data.formula import read_formula
from srai_ppl.data.subsets import rows_of
from srai_ppl.data.syntax import Name, names_in
from srai_ppl.data.values import Table, as_frame
from srai_ppl.densities.base import Density, Layout
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.horseshoe import HorseshoeDensity, with_stand_in
from srai_ppl.densities.linear.known_sigma import KnownSigmaDensity
from srai_ppl.densities.linear.natural import with_free_variables
from srai_ppl.densities.linear.propriety import require_proper_posterior
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.regression.censoring import (
    End,
    check_observation,
    observed_family,
    truncation_roles,
)
from srai_ppl.frontends.regression.columns import GROUP, columns_to_keep
from srai_ppl.frontends.regression.equations import likelihood_lines, prior_lines
from srai_ppl.frontends.regression.formulas import (
    FIRST,
    formulas_by_parameter,
    on_common_rows,
    with_levels,
)
from srai_ppl.frontends.regression.layout import regression_layout, with_horseshoe
from srai_ppl.frontends.regression.partitions import Reduction, is_partitioned, reduce_partitions
from srai_ppl.frontends.regression.priors import defaulted_labels, priors_in_force, read_prior
from srai_ppl.frontends.regression.rows import WEIGHTS, check_roles, check_weights, read_rows
from srai_ppl.frontends.regression.stacking import Stacking, stacking_of
from srai_ppl.frontends.saved_priors import priors_to_json
from srai_ppl.model.cells import Cells
from srai_ppl.model.families import any_distribution
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.registry import family_named
from srai_ppl.model.priors.horseshoe import horseshoe_places
from srai_ppl.model.priors.prior import PriorLike
from srai_ppl.model.rows import Rows
from srai_ppl.model.specification import Priors, Specification, centred


class Regression(Template):
    """A regression: link(E[y]) = Xβ + group effects + offset.

    Args:
        formula: As in R, such as `"y ~ x * z + (1 + x | g)"`. In a list, further formulas model the
            family's other parameters, as in `["y ~ x", "sigma ~ x"]`.
        data: A pandas or Polars frame, or a dict of columns. A Gaussian model without group
            effects also takes a Dask DataFrame.
        family: The response's distribution, such as `gaussian`, `student_t`, `gamma`, `beta`,
            `bernoulli`, `binomial`, `poisson`, `zero_inflated_poisson` or `ordinal`. The manual's
            "Choosing a family" lists them all.
        link: The function of the mean that the formula models. Each family has a default.
        prior: A `Prior` for every coefficient, `"flat"`, or a dict by posterior variable, in which
            `"beta"` and a group's `"g_sd"` may be dicts by term. The key `"slopes"` covers
            every coefficient but the intercept. Defaults fill the rest.
        trials: The column of a binomial response's trials, unless the formula states them, as
            `cbind(successes, failures) ~ x` does.
        exposure: The column that multiplies a count's expectation.
        precision_weights: The column w for which a row's variance is σ²/w.
        frequency_weights: The column of how many observations each row stands for.
        survey_weights: The column of inverse sampling probabilities, for `estimate`.
        sigma: The column of known standard errors, as in a meta-analysis.
        censored: The column that says `none`, `left`, `right` or `interval` in each row, or is
            true where the response is right-censored.
        upper: The column of the intervals' upper ends. The response holds their lower ends.
        truncated: `(lower, upper)`, the range outside which no row would have been recorded. Each
            is a number, a column or None.
        missing: `"drop"` leaves out rows with a missing value, instead of refusing them.

    The posterior holds `beta[term]`, and the family's other parameters, such as `sigma`, `p_zero`
    or `cutpoints`; for each grouping `g`, `g_effect`, `g_sd` and, with several terms,
    `g_corr`. `Prior("Horseshoe")` adds `horseshoe_global`, `horseshoe_slab` and `horseshoe_local`.
    A formula for `sigma` puts `sigma_beta[sigma_term]`, `sigma_g_effect` and so on in its place,
    on the scale of its link. Unordered categories have `beta[term, category]`.

    Examples:
        >>> import srai_ppl as sp
        >>> trial = {"arm": ["drug"] * 3 + ["placebo"] * 3, "y": [6, 7, 8, 1, 2, 3]}
        >>> model = sp.Regression("y ~ C(arm, Treatment('placebo'))", trial)
        >>> sp.estimate(model).table["estimate"].round(2).to_dict()
        {'Intercept': 2.0, 'arm[drug]': 5.0}
    """

    formula: str  # the response's
    formulas: tuple[str, ...]  # all of them, as given
    data: Any
    family: Family
    design: Design  # of the response's formula
    designs: dict[str, Design]  # of every formula, by the parameter that it models
    stacking: Stacking | None  # if there are several linear predictors
    columns: dict[str, str]  # by role, such as "trials"
    stated: dict[str, Any]  # the priors that the user gave, by variable
    _rows: Rows
    _layout: Layout  # without the variables that a prior adds
    _reduction: Reduction | None = None  # in place of the rows of a Dask DataFrame

    def __init__(
        self,
        formula: str | Sequence[str],
        data: Table,
        family: str | any_distribution.Family = "gaussian",
        link: str | None = None,
        prior: PriorLike = None,
        *,
        trials: str | None = None,
        exposure: str | None = None,
        precision_weights: str | None = None,
        frequency_weights: str | None = None,
        survey_weights: str | None = None,
        sigma: str | None = None,
        censored: str | None = None,
        upper: str | None = None,
        truncated: tuple[End, End] | None = None,
        missing: str = "raise",
    ) -> None:
        likelihood = family_named(family, link)
        ends, numbers = truncation_roles(truncated)
        observation = {"sigma": sigma, "censored": censored, "upper": upper, **ends}
        roles = {"trials": trials, "exposure": exposure, **observation}
        roles |= zip(WEIGHTS, (precision_weights, frequency_weights, survey_weights), strict=True)
        columns = {role: name for role, name in roles.items() if name is not None}
        check_observation(likelihood, [*columns, *numbers])
        formulas = formulas_by_parameter(formula, likelihood)
        if sigma is not None and "sigma" in formulas:
            raise ModelError("sigma= says that sigma is known, so it can't have a formula too.")
        self._set(formulas=(formula,) if isinstance(formula, str) else tuple(formula))
        formula = formulas[FIRST]
        if is_partitioned(data):
            if len(formulas) > 1 or numbers or any(observation.values()):
                raise ModelError(
                    "A Dask DataFrame serves one formula only, without sigma=, censored= or "
                    "truncated=. Pass data.compute()."
                )
            check_roles(likelihood, columns)
            design, reduction = reduce_partitions(formula, data, likelihood, columns, missing)
            self._set(cells=reduction.cells, _reduction=reduction)
            designs = {FIRST: design}
        else:
            self._set(data=as_frame(data).copy(deep=False))
            build = partial(
                build_design, columns=columns, missing=missing, response=likelihood.response
            )
            designs = on_common_rows(
                {name: partial(build, text) for name, text in formulas.items()}, self.data
            )
            designs = {name: self._completed(design) for name, design in designs.items()}
            design = designs[FIRST]
            if design.trials is not None:
                columns["trials"] = design.trials
            check_roles(likelihood, columns)  # after the formula, which may say why they are wrong
            check_weights(design, columns)
            likelihood = observed_family(likelihood, design, columns, numbers)
        if not (design.terms or design.factors or likelihood.parameters):
            raise ModelError(f"The formula {formula!r} leaves nothing to estimate.")
        self._set(formula=formula)
        self._adopt(with_levels(likelihood, design.response_levels), designs, columns)
        self._state(prior)

    def _adopt(self, family: Family, designs: dict[str, Design], columns: dict[str, str]) -> None:
        design = designs[FIRST]
        rows = read_rows(family, design, columns)
        stacking = stacking_of(family, designs, rows)
        self._set(family=family, design=design, designs=designs, columns=columns, stacking=stacking)
        layout = stacking.layout() if stacking else regression_layout(family, design, rows)
        if self._reduction:
            layout = replace(layout, observed={}, constants={})
        self._set(_rows=rows, _layout=layout)

    def _completed(self, design: Design) -> Design:
        """A subclass may add what no formula can state."""
        return design

    def _state(self, prior: PriorLike) -> None:
        if self.stacking:
            stated, defaulted = self.stacking.read_prior(prior)
        else:
            stated = read_prior(prior, self.family, self.design)
            defaulted = defaulted_labels(stated, self.family, self.design)
        if "joint" in stated and stated["joint"].name == "JZS":
            self._require_rows()
        self._set(defaulted=defaulted)
        self._hold(stated)

    def _hold(self, stated: dict[str, Any]) -> None:
        terms = (self.stacking.first if self.stacking else self.design).terms
        shrunk = [terms[k] for k in horseshoe_places(stated["beta"])]
        self._set(stated=stated, layout=with_horseshoe(self._layout, shrunk))

    def _with_frequencies(self, weights: np.ndarray) -> "Regression":
        """The model of rows that count so often, with the same columns and the priors in force."""
        kept, columns = np.flatnonzero(weights), dict(self.columns)
        designs = {name: rows_of(design, kept) for name, design in self.designs.items()}
        if "frequency_weights" in columns:
            given = designs[FIRST].columns | {"frequency_weights": weights[kept]}
            designs = {name: replace(design, columns=given) for name, design in designs.items()}
        other = object.__new__(Regression)
        other._set(formula=self.formula, formulas=self.formulas, data=self.data, further_groups={})
        other._adopt(self.family, designs, columns)
        other._hold(self.stated)
        other._set(specification=other._under(self.specification.priors))
        return other

    def with_prior(self, prior: PriorLike) -> "Regression":
        """The same data under another prior."""
        other = copy(self)
        other.__dict__.pop("specification", None)
        other._state(prior)
        return other

    @property
    def rows(self) -> Rows:
        self._require_rows()
        return self._rows

    @property
    def weights_kind(self) -> str | None:
        """`"precision"`, `"frequency"`, `"survey"` or None."""
        return next((role.split("_")[0] for role in WEIGHTS if role in self.columns), None)

    @cached_property
    def cells(self) -> Cells:
        """The data, reduced to what the likelihood needs."""
        if self.stacking:
            return self.stacking.cells
        return Cells.of(self.family, self.design.X, self.rows, self.design.factors)

    @cached_property
    def specification(self) -> Specification:
        """The arrays, with every prior in force."""
        if self.stacking:
            return self._under(self.stacking.priors(self.stated))
        design, weights = self.design, self._rows.sizes
        weight = self._reduction.weight if self._reduction else float(weights.sum())
        priors = priors_in_force(self.stated, design, self.cells, weight, weights / weight)
        return self._under(priors)

    def _under(self, priors: Priors) -> Specification:
        if self.stacking:
            return self.stacking.specification(priors)
        design, codes = self.design, self.design.recipe.response_codes
        return Specification(
            self.family, design.X, design.terms, self._rows, design.factors, priors, codes
        )

    @cached_property
    def further_groups(self) -> dict[str, xr.Dataset]:
        if self._reduction:
            return {}
        formulas = [read_formula(d.recipe.formula, d.recipe.dot) for d in self.designs.values()]
        names = [name for formula in formulas for name in formula.columns(False)]
        if self.family.response == "numeric" and not isinstance(formulas[0].response, Name):
            names += names_in(formulas[0].response)  # cross-validation undoes its transform
        kept = columns_to_keep(self.data, self.design, list(dict.fromkeys(names)))
        return {} if kept is None else {GROUP: kept}

    def equations(self) -> list[str]:
        if self.stacking:
            return self.stacking.equations(self.columns, self.specification.priors)
        priors = prior_lines(
            self.family, self.design, self.specification.priors, self.stated.get("joint")
        )
        return likelihood_lines(self.family, self.design, self.columns) + priors

    def to_pymc(self) -> Any:
        from srai_ppl.frontends.regression.pymc_model import regression_model

        self._require_likelihood()
        self._require_rows()
        return regression_model(self.specification, self.layout)

    def _title(self) -> str:
        count = self._reduction.rows if self._reduction else len(self._rows.y)
        title = f"Regression, {self.family.name}: {'; '.join(self.formulas)}, on {count:,} rows"
        dropped = self.design.dropped
        return f"{title} ({dropped:,} dropped for missing values)" if dropped else title

    def _require_rows(self) -> None:
        if self._reduction:
            raise NotApplicable(
                "This needs the rows themselves, and a regression on a Dask DataFrame keeps only "
                "their reduced form. Pass data.compute(), or a sample."
            )

    def _require_likelihood(self) -> None:
        if self.weights_kind == "survey":
            raise ModelError(
                "Survey weights describe a sampling design, not a likelihood, so a posterior built "
                "on them has the wrong width. Use estimate(model) or bootstrap(model)."
            )

    def _density(self) -> Density:
        self._require_likelihood()
        model = self.specification
        priors = with_stand_in(model).priors
        signed = [
            *priors.coefficients,
            *(priors.extras if self.specification.has_cutpoints else ()),
        ]
        every = {*signed, *priors.extras, *(prior for sds in priors.sds for prior in sds)}
        layout = with_free_variables(self.layout, self.specification)
        if all(prior.native for prior in every) and all(
            prior.support[0] == -np.inf for prior in set(signed)
        ):
            factors = tuple(map(centred, self.cells.factors, priors.centrings))
            plain = KnownSigmaDensity if model.family.has_known_sigma else LinearDensity
            kind = HorseshoeDensity if len(model.priors.horseshoe.places) else plain
            return kind(model, replace(self.cells, factors=factors), layout, self.to_pymc)
        from srai_ppl.frontends.regression.pymc_density import PyMCRegressionDensity

        require_proper_posterior(self.specification, self.cells)
        self._require_rows()
        return PyMCRegressionDensity(self.specification, layout)

    def _declaration(self) -> dict[str, Any]:
        declared = {
            "template": Regression.__name__,  # of a subclass too
            **self.family.declared,
            "columns": self.columns,
            "recipe": self.design.recipe.to_json(),
            "priors": priors_to_json(self.stated),
        }
        parameters = {
            name: {"recipe": design.recipe.to_json(), "factors": [f.name for f in design.factors]}
            for name, design in self.designs.items()
            if name != FIRST
        }
        return declared | {"parameters": parameters} if parameters else declared
