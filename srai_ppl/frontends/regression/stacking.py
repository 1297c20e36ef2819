"""A regression with several linear predictors: its names, its priors and its printed lines.

Each formula is read as a regression's own is, and the parts are then put side by side.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from srai_ppl.data.design import Design
from srai_ppl.data.terms import parameter_key
from srai_ppl.data.values import one_of
from srai_ppl.densities.base import Layout
from srai_ppl.densities.linear.information import Information
from srai_ppl.errors import ModelError
from srai_ppl.frontends.regression.defaults import Defaults
from srai_ppl.frontends.regression.equations import likelihood_lines, predictor_sum, prior_lines
from srai_ppl.frontends.regression.formulas import FIRST, predictors_of, prefixed
from srai_ppl.frontends.regression.layout import regression_layout
from srai_ppl.frontends.regression.priors import (
    FLAT,
    LKJ_DEFAULT,
    SLOPES,
    centring_in_force,
    constant_of,
    defaulted_labels,
    priors_in_force,
    read_prior,
)
from srai_ppl.frontends.regression.stacked_defaults import (
    CategoryDefaults,
    PlateauDefaults,
    PredictorDefaults,
)
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.categories import Categories
from srai_ppl.model.families.distributional import Distributional
from srai_ppl.model.families.poisson import Poisson
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.predictors import coefficient_slices, stacked
from srai_ppl.model.priors.horseshoe import horseshoe_places
from srai_ppl.model.rows import Rows
from srai_ppl.model.specification import Priors, Specification, centred

BARE = Poisson("log")  # for reading a predictor alone: it adds no parameter of its own

type Stated = dict[str, Any]


class Stacking:
    """What a template with several predictors does in place of the plain way.

    Args:
        family: As the user named it, with any censoring.
        designs: By parameter, the response's first.
        rows: The plain rows.
    """

    def __init__(self, family: Family, designs: Mapping[str, Design], rows: Rows) -> None:
        self.plain_family, self.designs, self.rows = family, designs, rows
        self.predictors = predictors_of(family, designs, rows)

    @property
    def family(self) -> Stacked:
        raise NotImplementedError

    @property
    def first(self) -> Design:
        """The first formula's design, with a label for each of its coefficients."""
        raise NotImplementedError

    def layout(self) -> Layout:
        raise NotImplementedError

    def read_prior(self, prior: Any) -> tuple[Stated, tuple[str, ...]]:
        """What the user stated, by variable, and the labels that are left to their defaults."""
        raise NotImplementedError

    def priors(self, stated: Stated) -> Priors:
        raise NotImplementedError

    def equations(self, columns: dict[str, Any], priors: Priors) -> list[str]:
        raise NotImplementedError

    @cached_property
    def cells(self) -> Cells:
        return Cells.of(self.family, *stacked(self.family, self.predictors, self.rows))

    def specification(self, priors: Priors) -> Specification:
        X, rows, factors = stacked(self.family, self.predictors, self.rows)
        labels = [label for each in self.predictors for label in each.labels]
        codes = self.designs[FIRST].recipe.response_codes
        return Specification(self.family, X, labels, rows, factors, priors, codes, self.predictors)

    @property
    def _weights(self) -> tuple[float, np.ndarray]:
        """The rows' total weight, and each row's share of it."""
        sizes = self.rows.sizes
        return float(sizes.sum()), sizes / sizes.sum()


def stacking_of(family: Family, designs: Mapping[str, Design], rows: Rows) -> Stacking | None:
    """None for a regression with one linear predictor."""
    if isinstance(family, Categories):
        return ByCategory(family, designs, rows)
    return ByParameter(family, designs, rows) if len(designs) > 1 else None


class ByParameter(Stacking):
    """Formulas for some of the family's extra parameters."""

    def __init__(self, family: Family, designs: Mapping[str, Design], rows: Rows) -> None:
        super().__init__(family, designs, rows)
        self.others = {
            name: replace(design, factors=prefixed(name, design.factors))
            for name, design in designs.items()
            if name != FIRST
        }
        names = [factor.name for each in self.predictors for factor in each.factors]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ModelError(f"Two formulas' effects would be called {twice[0]}. Rename a column.")

    @property
    def first(self) -> Design:
        return self.designs[FIRST]

    @cached_property
    def constant_cells(self) -> Cells:
        """Those of the model in which every extra parameter is constant."""
        return Cells.of(self.plain_family, self.first.X, self.rows, self.first.factors)

    @cached_property
    def family(self) -> Distributional:
        family, unit = self.plain_family, self.constant_cells.unit
        starts = self.constant_cells.starts
        rough = starts[0].free if starts else family.first_extras(self.rows, unit)
        return Distributional(family.link, family, tuple(self.others), unit, tuple(rough.tolist()))

    def layout(self) -> Layout:
        whole = regression_layout(self.plain_family, self.first, self.rows)
        dims, coords, constants = dict(whole.dims), dict(whole.coords), dict(whole.constants)
        variables = [name for name in whole.variables if name not in self.others]
        for parameter in self.others:
            design = replace(self.designs[parameter], columns={})
            own = regression_layout(self.plain_family, design, self.rows)
            shared = {"obs", *(own.dims[f"{f.name}_effect"][0] for f in design.factors)}
            new = {name: f"{parameter}_{name}" for name in (*own.dims, *own.coords)}
            new |= {name: name for name in shared}
            kept = [name for name in own.variables if name not in self.plain_family.parameter_names]
            variables += [new[name] for name in kept]
            coords |= {new[name]: labels for name, labels in own.coords.items()}
            constants |= {new[name]: array for name, array in own.constants.items()}
            dims |= {
                new[k]: tuple(map(new.__getitem__, own.dims[k])) for k in (*kept, *own.constants)
            }
        variables.sort(key=lambda name: name.endswith("_effect") - name.endswith("beta"))
        return Layout(dims, tuple(variables), coords, whole.observed, constants)

    def read_prior(self, prior: Any) -> tuple[Stated, tuple[str, ...]]:
        given = {name: self._given_for(name, prior) for name in self.others}
        if isinstance(prior, Mapping):
            taken = {key for own in given.values() for key, _ in own.values()}
            prior = {key: each for key, each in prior.items() if key not in taken}
        stated = read_prior(prior, self.plain_family, self.first)
        if "joint" in stated:
            raise ModelError(
                f"{stated['joint'].name} is a joint prior for beta and a constant sigma, but sigma "
                "has a formula."
            )
        defaulted = list(defaulted_labels(stated, self.plain_family, self.first))
        for name, design in self.others.items():
            keys = {key: each for key, (_, each) in given[name].items()}
            if stated.pop(name)[0]:  # prior="flat" covers it
                keys["beta"] = "flat"
            own = read_prior(keys, BARE, design)
            if horseshoe_places(own["beta"]):
                raise ModelError(f"The horseshoe is a prior for beta, and not for {name}_beta.")
            defaulted = [label for label in defaulted if label != name]
            defaulted += _renamed(name, defaulted_labels(own, BARE, design))
            stated |= {f"{name}_beta": own.pop("beta"), **own}
        return stated, tuple(defaulted)

    def _given_for(self, parameter: str, prior: Any) -> dict[str, tuple[Any, Any]]:
        """A predictor's items of `prior=`, by the key that each would have were it alone."""
        if not isinstance(prior, Mapping):
            return {}
        if parameter in prior:
            raise ModelError(
                f"{parameter} has a formula, so it has no prior of its own. State one for its "
                f"coefficients, {parameter}_beta, which are on the scale of its link."
            )
        prefix, plain = f"{parameter}_", self.designs[parameter].factors
        keys = {"beta": "beta", SLOPES: SLOPES}
        for factor in plain:
            for part in ("sd", "corr") if factor.is_correlated else ("sd",):
                keys[f"{factor.name}_{part}"] = f"{prefix}{factor.name}_{part}"
        spellings = {parameter_key(key): own for key, own in keys.items()}
        first_has = (*self.first.terms, *(f"{factor.name}_" for factor in self.first.factors))
        found = {}
        for key, each in prior.items():
            rest = str(key).removeprefix(prefix)
            if rest != key and parameter_key(rest) in spellings:
                found[spellings[parameter_key(rest)]] = key, each
            elif rest != key and not any(name.startswith(prefix) for name in first_has):
                one_of(key, [prefix + name for name in keys], "A variable in prior=")
        return found

    def priors(self, stated: Stated) -> Priors:
        # These are dropped again, so any prior spares the work of finding their defaults.
        family, constant = self.family, {name: [FLAT] for name in self.others}
        first = priors_in_force(stated | constant, self.first, self.constant_cells, *self._weights)
        extras = zip(self.plain_family.parameter_names, first.extras, strict=True)
        parts = [replace(first, extras=tuple(p for name, p in extras if name not in self.others))]
        levels_off = [
            not all(
                prior and prior.proper for prior in stated[f"{name}_beta"]
            )  # or it can't matter
            and family.levels_off(self.cells.rows, k)
            for k, name in enumerate(self.others, 1)
        ]
        defaults = self._defaults(stated, levels_off)
        for (name, design), own, is_level in zip(
            self.others.items(), defaults, levels_off, strict=True
        ):
            alone = stated | {"beta": stated[f"{name}_beta"]}
            parts.append(priors_in_force(alone, design, own.cells, *self._weights, own))
            if is_level and not all(prior.proper for prior in parts[-1].coefficients):
                raise ModelError(
                    f"The likelihood stays level at an extreme of {name}, so an improper prior on "
                    f"{name}_beta gives an improper posterior. Give it a proper one."
                )
        return _side_by_side(parts)

    def _defaults(self, stated: Stated, levels_off: list[bool]) -> list[PredictorDefaults]:
        """Each parameter's, widened by what the fit of all the predictors together determines."""
        family, rows, rough = self.plain_family, self.rows, self.family.rough
        kinds = {
            name: PlateauDefaults if is_level else PredictorDefaults
            for name, is_level in zip(self.others, levels_off, strict=True)
        }
        defaults = [
            kinds[each.name].of_parameter(
                each, family.default_prior(k, rows), rough[k], self.others[each.name], rows
            )
            for k, each in enumerate(family.parameters)
            if each.name in self.others
        ]
        learns = [None in stated[f"{name}_beta"] for name in self.others]
        cells, places = self.cells, coefficient_slices(self.predictors)[1:]
        if not any(learns) or cells.X.shape[1] >= cells.count:
            return defaults
        constant, terms = constant_of(self.first, False), self.first.term_columns
        every = [Defaults(self.constant_cells, constant, self._weights[0], terms), *defaults]
        root = block_diag(*(each.g_root for each in every))
        mean = np.concatenate([each.mean for each in every])
        if joint := Information.of(cells, cells.triangle[:-1, :-1], root, mean):
            for own, place, does in zip(defaults, places, learns, strict=True):
                if does:
                    own.learn(joint, place)
        return defaults

    def equations(self, columns: dict[str, Any], priors: Priors) -> list[str]:
        lines = likelihood_lines(self.plain_family, self.first, columns)
        parts = _parts(priors, coefficient_slices(self.predictors), self.designs.values())
        later = prior_lines(self.family, self.first, replace(parts[0], extras=priors.extras), None)
        for parameter, own in zip(self.family.varying, parts[1:], strict=True):
            name, design = parameter.name, self.others[parameter.name]
            left = name if parameter.link == "identity" else f"{parameter.link}({name})"
            lines += _renamed(name, [f"{left} = {predictor_sum(design, {})}"])
            later += _renamed(name, prior_lines(BARE, design, own, None))
        for name, design in list(self.designs.items())[1:]:  # a factor's levels keep their name
            for group in (factor.name for factor in design.factors):
                old, new = f"_effect[{name}_{group}", f"_effect[{group}"
                lines, later = (
                    [line.replace(old, new) for line in each] for each in (lines, later)
                )
        return lines + later


class ByCategory(Stacking):
    """One formula, with coefficients and effects for each category."""

    def __init__(self, family: Categories, designs: Mapping[str, Design], rows: Rows) -> None:
        super().__init__(family, designs, rows)
        self._family, self.design = family, designs[FIRST]
        if self.design.offset is not None and family.predictors < len(family.levels):
            raise ModelError(
                f"The {family.name} family takes no offset: added to every category alike, it "
                "would change no probability. Make the column a term, or leave it out."
            )

    @property
    def family(self) -> Categories:
        return self._family

    @cached_property
    def first(self) -> Design:
        by_category = self.predictors[0].by_category
        factors = tuple(replace(f, terms=by_category(f.terms)) for f in self.design.factors)
        factors = tuple(replace(f, Z=np.empty((0, len(f.terms)))) for f in factors)
        return replace(self.design, terms=by_category(self.design.terms), factors=factors)

    def layout(self) -> Layout:
        family, design = self.family, self.design
        plain = regression_layout(family, replace(design, factors=self.first.factors), self.rows)
        dims, constants = dict(plain.dims), dict(plain.constants)
        coords = {**plain.coords, "category": list(family.categories)}
        if design.terms:
            dims["beta"] = ("term", "category")
        if self.rows.y.ndim > 1:
            dims["y"], coords["y_category"] = ("obs", "y_category"), list(family.levels)
        for factor in design.factors:
            dims[f"{factor.name}_design"] = ("obs", f"{factor.name}_column")
            coords[f"{factor.name}_column"] = factor.terms
            constants[f"{factor.name}_design"] = factor.Z.copy()
        return replace(plain, dims=dims, coords=coords, constants=constants)

    def read_prior(self, prior: Any) -> tuple[Stated, tuple[str, ...]]:
        stated = read_prior(prior, self.family, self.first)
        return stated, defaulted_labels(stated, self.family, self.first)

    def priors(self, stated: Stated) -> Priors:
        defaults = CategoryDefaults(self.cells, self.design, self.rows)
        fixed = replace(self.first, factors=()), replace(self.cells, factors=())
        priors = priors_in_force(stated, *fixed, *self._weights, defaults)
        has_free_total = self.family.predictors == len(self.family.levels)
        if has_free_total and not all(prior.proper for prior in priors.coefficients):
            raise ModelError(
                f"The {self.family.name} likelihood stays level as every category's predictor "
                "grows, so an improper prior on beta gives an improper posterior."
            )
        found = [self._factor_priors(stated, k, defaults) for k in range(len(self.design.factors))]
        sds, lkj, centrings = zip(*found, strict=True) if found else ((), (), ())
        return replace(priors, sds=sds, lkj=lkj, centrings=centrings)

    def _factor_priors(self, stated: Stated, index: int, defaults: CategoryDefaults) -> tuple:
        """Those of a factor's standard deviations and correlations, and their centring.

        A stated prior is about the log odds against the first level, so those stay as they are.
        """
        factor, each, count = self.design.factors[index], defaults.each, self.family.predictors
        given, correlation = stated[f"{factor.name}_sd"], stated.get(f"{factor.name}_corr")
        lkj = correlation["eta"] if correlation else LKJ_DEFAULT
        if factor.shares_sd:
            prior = given[0] or each.sds(factor, each.shares)[0]
            return (prior,), lkj, np.eye(count * len(factor.terms))
        by_term = [
            next(filter(None, given[k : k + count]), None) for k in range(0, len(given), count)
        ]
        alone = stated | {f"{factor.name}_sd": by_term}
        centring = centring_in_force(alone, factor, each.cells, each.shares)
        rotation, length = np.eye(count), 1.0
        if not (correlation or any(given)):
            rotation, length = defaults.rotation(factor)
        sds = each.sds(replace(factor, Z=length * centred(factor, centring).Z), each.shares)
        filled = tuple(prior or sds[k // count] for k, prior in enumerate(given))
        return filled, lkj, np.kron(centring, rotation)

    def equations(self, columns: dict[str, Any], priors: Priors) -> list[str]:
        family, design = self.family, self.first
        levels, name = ", ".join(map(str, family.levels)), family.predicted
        left = f"log({name}[k])"
        if family.predictors < len(family.levels):
            left = f"log({name}[k]/{name}[{family.levels[0]}])"
        lines = [
            f"{likelihood_lines(family, self.design, columns)[0]}, for levels {levels}",
            f"{left} = {predictor_sum(self.design, columns, ', k')}",
        ]
        count = family.predictors * (self.design.terms[:1] == ["Intercept"])
        intercepts = replace(design, terms=design.terms[:count], factors=())
        slopes = replace(design, terms=design.terms[count:])
        parts = _parts(priors, [slice(count), slice(count, None)], [intercepts, slopes])
        own = prior_lines(family, intercepts, parts[0], None)
        for line, row in zip(own, priors.mixing, strict=False):
            centre = " + Σ centre(term)·beta[term]" if row[count:].any() else ""
            lines.append(line.replace(" ~ ", f"{centre} ~ ", 1))
        return lines + prior_lines(family, slopes, parts[1], None)


def _renamed(parameter: str, texts: Sequence[str]) -> list[str]:
    return [text.replace("beta[", f"{parameter}_beta[") for text in texts]


def _side_by_side(parts: list[Priors]) -> Priors:
    """Independent priors, for all the parts' unknowns in turn."""
    names = ("coefficients", "extras", "sds", "lkj", "centrings")
    joined = {name: sum((getattr(part, name) for part in parts), ()) for name in names}
    mixing = block_diag(*(part.mixing for part in parts))
    none = np.zeros(len(mixing))
    return Priors(mixing=mixing, shift=none, relative=none.astype(bool), **joined)


def _parts(priors: Priors, places: Sequence[slice], designs: Any) -> list[Priors]:
    """The priors of each design's coefficients and factors."""
    parts, first = [], 0
    for own, design in zip(places, designs, strict=True):
        factors = slice(first, first := first + len(design.factors))
        parts.append(
            Priors(
                priors.coefficients[own], priors.mixing[own, own], priors.shift[own],
                priors.relative[own], (), priors.sds[factors], priors.lkj[factors],
                priors.centrings[factors],
            )
        )  # fmt: skip
    return parts
