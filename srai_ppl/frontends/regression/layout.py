"""The names, dimensions and data of a regression's results."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from srai_ppl.data.design import Design
from srai_ppl.densities.base import Layout
from srai_ppl.model.families.base import Family
from srai_ppl.model.priors.horseshoe import GLOBAL, LOCAL, SHRUNK, SLAB
from srai_ppl.model.rows import Rows

RESERVED = {"chain", "draw", "obs", "term", "y_probability", "y_data", SHRUNK, LOCAL, GLOBAL, SLAB}
ADDED_BY_ARVIZ = {"sample", "summary", "variable", "ci_bound"}  # in its extracts and summaries
GROUPING_PARTS = (
    "term", "term_2", "sd", "corr", "effect", "index", "design", "centred_sd", "centred_corr",
    "centred_effect",
)  # fmt: skip


def regression_layout(family: Family, design: Design, rows: Rows) -> Layout:
    variables: dict[str, tuple[str, ...]] = {"beta": ("term",)} if design.terms else {}
    coords: dict[str, Any] = {"term": design.terms} if design.terms else {}
    if family.has_cutpoints:
        levels = design.response_levels or []
        coords["cutpoint"] = [f"{a}|{b}" for a, b in pairwise(levels)]
    variables |= dict.fromkeys(
        family.parameter_names, ("cutpoint",) if family.has_cutpoints else ()
    )
    constants = ({"X": design.X} if design.terms else {}) | design.columns
    if design.offset is not None:
        constants["offset"] = design.offset
    dims: dict[str, tuple[str, ...]] = dict.fromkeys([*constants, "y", "y_mean"], ("obs",))
    dims["X"] = ("obs", "term")

    by_group = _group_dimensions([f.name for f in design.factors], {*variables, *dims, *coords})
    for factor in design.factors:
        name, term = factor.name, f"{factor.name}_term"
        coords |= {by_group[name]: factor.levels, term: factor.terms, f"{term}_2": factor.terms}
        variables[f"{name}_sd"] = () if factor.shares_sd else (term,)
        if factor.is_correlated:
            variables[f"{name}_corr"] = (term, f"{term}_2")
        constants |= {f"{name}_index": factor.codes, f"{name}_design": factor.Z}
        dims |= {f"{name}_index": ("obs",), f"{name}_design": ("obs", term)}
    variables |= {f"{f.name}_effect": (by_group[f.name], f"{f.name}_term") for f in design.factors}

    y: np.ndarray = rows.y.astype(family.dtype, copy=False)
    codes = design.recipe.response_codes
    observed = {"y": y if codes is None else codes[y]}
    return Layout(dims | variables, tuple(variables), coords, _frozen(observed), _frozen(constants))


def with_horseshoe(layout: Layout, shrunk: list[str]) -> Layout:
    """The layout with the scales of a horseshoe on these terms, if there are any."""
    if not shrunk:
        return layout
    scales: dict[str, tuple[str, ...]] = {GLOBAL: (), SLAB: (), LOCAL: (SHRUNK,)}
    return replace(
        layout,
        dims={**layout.dims, **scales},
        variables=(*layout.variables, *scales),
        coords={**layout.coords, SHRUNK: shrunk},
    )


def _group_dimensions(groupings: list[str], taken: set[str]) -> dict[str, str]:
    """The dimension of each grouping's levels: its own name, or `chain_level` if that is taken."""
    generated = {f"{name}_{part}" for name in groupings for part in GROUPING_PARTS}
    taken = taken | RESERVED | ADDED_BY_ARVIZ | generated
    dimensions = {}
    for name in groupings:
        dimension = name
        while dimension in taken or (dimension != name and dimension in groupings):
            dimension += "_level"
        dimensions[name] = dimension
        taken.add(dimension)
    return dimensions


def _frozen(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Fits share the template's arrays, so they get views that can't write to them."""
    views = {name: array.view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views
