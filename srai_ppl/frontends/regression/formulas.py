"""A regression's formulas: the response's, and one for each other parameter that is modelled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from srai_ppl.data.design import Design
from srai_ppl.data.factors import Factor
from srai_ppl.data.syntax import Name, parse
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError, ModelError
from srai_ppl.frontends.regression.other_packages import refuse_foreign_syntax
from srai_ppl.model.families.base import Family
from srai_ppl.model.families.categories import Categories
from srai_ppl.model.predictors import Predictor
from srai_ppl.model.rows import Rows

FIRST = ""  # stands for the parameter that the response's own formula predicts


def formulas_by_parameter(given: str | Sequence[str], family: Family) -> dict[str, str]:
    """The response's formula, and then the others in the family's order.

    Each has the response on its left, so that `.` leaves it out and rows without one are dropped.
    """
    for formula in given if isinstance(given, list | tuple) else [given]:
        refuse_foreign_syntax(formula, family)  # type: ignore[arg-type]
    if not isinstance(given, list | tuple):
        return {FIRST: given}  # type: ignore[dict-item]
    if not given:
        raise ModelError("The list of formulas is empty. Give the response's, as in ['y ~ x'].")
    names = [] if family.has_cutpoints else list(family.parameter_names)
    lefts = [left.text if isinstance(left, Name) else str(left) for left, _ in map(parse, given)]
    first = next((k for k, left in enumerate(lefts) if left not in names), 0)
    response, found = parse(given[first])[0], {}
    for k, (left, formula) in enumerate(zip(lefts, given, strict=True)):
        if k == first:
            continue
        if left in found or (left == lefts[first] and left not in names):
            raise ModelError(f"Two formulas have {left} on the left. Give one for each parameter.")
        if left not in names:
            others = f"its parameters are {', '.join(names)}" if names else "it has no others"
            raise ModelError(
                f"Beside the response's formula, each must be for a parameter of the {family.name} "
                f"family, but {formula!r} is for {left}, and {others}."
            )
        found[left] = f"{response} ~ {parse(formula)[1]}"
    return {FIRST: given[first]} | {name: found[name] for name in names if name in found}


def on_common_rows(
    builders: Mapping[str, Callable[[pd.DataFrame], Design]], table: pd.DataFrame
) -> dict[str, Design]:
    """The design that each builder makes, of the rows that are complete for all of them."""
    designs = {name: build(table) for name, build in builders.items()}
    rows = [design.rows for design in designs.values()]
    if all(np.array_equal(own, rows[0]) for own in rows[1:]):
        return designs
    common = reduce(np.intersect1d, rows)
    if not len(common):
        raise DataError("No row is complete for every formula.")
    dropped = min(len(each.rows) + each.dropped for each in designs.values()) - len(common)
    designs = {name: build(table.iloc[common]) for name, build in builders.items()}
    return {name: replace(d, rows=common[d.rows], dropped=dropped) for name, d in designs.items()}


def with_levels(family: Family, levels: Sequence[Label] | None) -> Family:
    """The family, knowing the response's levels if it has a predictor or a parameter for each."""
    needs_them = family.response in ("stages", "nominal", "counts")
    return replace(family, levels=tuple(levels or ())) if needs_them else family  # type: ignore[call-arg]


def prefixed(parameter: str, factors: Sequence[Factor]) -> tuple[Factor, ...]:
    """A formula's factors under the names that results give them, such as `sigma_g`."""
    return tuple(replace(f, name=f"{parameter}_{f.name}") if parameter else f for f in factors)


def predictors_of(
    family: Family, designs: Mapping[str, Design], rows: Rows
) -> tuple[Predictor, ...]:
    """One for each formula. The first has the offset of the `rows`, which includes any exposure."""
    predictors = []
    for name, design in designs.items():
        offset = np.zeros(len(design.X)) if design.offset is None else design.offset
        offset, factors = rows.offset if name == FIRST else offset, prefixed(name, design.factors)
        predictors.append(Predictor(name, design.X, design.terms, factors, offset))
    return (for_categories(family, predictors[0]), *predictors[1:])


def for_categories(family: Family, predictor: Predictor) -> Predictor:
    """The predictor, standing for one for each category if the family has those."""
    if not isinstance(family, Categories):
        return predictor
    return replace(predictor, categories=family.categories, spread=np.linalg.inv(family.prior_root))
