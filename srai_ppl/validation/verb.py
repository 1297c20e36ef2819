"""`cross_validate`: rank models by how well each predicts rows or groups that were left out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.alerts import warn
from srai_ppl.data.values import as_labels, as_whole
from srai_ppl.errors import ConvergenceWarning, DataError, ModelError
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.inference.engines import Model
from srai_ppl.inference.fit import fit
from srai_ppl.inference.recognition import is_model, recognise, without_bambi
from srai_ppl.results.checks import APPROXIMATIONS, require_posterior
from srai_ppl.validation.comparable import require_comparable
from srai_ppl.validation.folds import Folds
from srai_ppl.validation.leave_out import LeaveOut
from srai_ppl.validation.reading import scorer_of
from srai_ppl.validation.result import CrossValidation
from srai_ppl.validation.scorer import Scorer

type Candidate = xr.DataTree | Model | tuple[Model, xr.DataTree]


def cross_validate(
    models: Mapping[str, Candidate] | Candidate,
    by: str | ArrayLike | None = None,
    *,
    max_refits: int | None = None,
    progress: bool | None = None,
    seed: Seed = None,
) -> CrossValidation:
    """Rank models by leave-one-out cross-validation.

    Each row is scored by its log density given all the other rows. That comes from reweighting the
    fit's draws (PSIS), and from an exact refit wherever Pareto k says that reweighting fails. A
    refit keeps the priors and bases of the full fit. Models of `log(y)` and `y` are both scored on
    the scale of `y`.

    Args:
        models: By name, each a fit, a model to fit, or a pair `(model, fit)`. The fit of a
            `pm.Model` needs that pair. All must be of the same rows.
        by: Leave out whole groups, to score predictions for a new group. It is a column's name,
            `"unit"` for the units of a hierarchy, or a label for each row.
        max_refits: The most for each model, the worst rows first. By default all that are needed.
        progress: Show a bar. By default it appears on a terminal after a second.
        seed: For the fits and refits.

    Returns:
        `.table` has `elpd, se, difference, difference_se, refits` by name, the best first.
        `.pointwise` has each row's part, and `.plot()` draws the differences.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"x": [1, 2, 3, 4, 5, 6, 7, 8], "y": [1.2, 1.9, 3.4, 3.8, 5.3, 5.9, 7.2, 7.7]}
        >>> rivals = {"flat": sp.Regression("y ~ 1", data), "line": sp.Regression("y ~ x", data)}
        >>> list(sp.cross_validate(rivals, seed=1).table.index)
        ['line', 'flat']
    """
    if isinstance(by, xr.DataTree) or is_model(by):
        raise ModelError("Give the rivals together and by name, as in {'a': fit, 'b': model}.")
    named = dict(models) if _is_by_name(models) else {"model": models}  # type: ignore[arg-type]
    if not named:
        raise ModelError("models is empty. Give fits or models by name, as in {'a': fit}.")
    most = None if max_refits is None else as_whole(max_refits, "max_refits", 0)
    rngs = dict(
        zip(named, map(np.random.default_rng, seed_sequence(seed).spawn(len(named))), strict=True)
    )
    scorers = {name: _scorer(name, given, rngs[name]) for name, given in named.items()}
    scales = {name: scorer.on_original_scale() for name, scorer in scorers.items()}
    require_comparable({name: response for name, (response, _) in scales.items()})
    response = next(iter(scales.values()))[0]
    folds, labels = _folds(by, list(scorers.values()), response.weights)
    repeats = response.weights if by is None else np.ones(len(folds))

    tables, notes = {}, []
    with single_threaded_blas(), Progress("Refitting", show=progress) as bar:
        for name, scorer in scorers.items():
            found = LeaveOut(scorer, folds)
            found.refit(most, rngs[name], bar)
            jacobians = folds.total(scales[name][1][folds.rows])
            tables[name] = found.table.assign(elpd=found.table["elpd"] + jacobians).set_axis(labels)
            notes += _cautions(name, found, labels)
    for caution in notes:
        warn(caution, ConvergenceWarning)
    if any(scorer.response.name != scales[name][0].name for name, scorer in scorers.items()):
        notes.append(f"Every density is on the scale of {response.name}.")
    unit = "rows" if by is None else f"groups of {by}" if isinstance(by, str) else "groups"
    return CrossValidation(
        _ranked(tables, repeats),
        pd.concat(tables, names=["model"]),
        f"Cross-validation, leaving out each of {repeats.sum():,.0f} {unit}",
        tuple(notes),
    )


def total_and_error(terms: np.ndarray, repeats: np.ndarray) -> tuple[float, float]:
    """The sum of terms that each count `repeats` times, and its standard error."""
    total, count = float(terms @ repeats), repeats.sum()
    with np.errstate(invalid="ignore", divide="ignore"):
        return total, float(np.sqrt((terms - total / count) ** 2 @ repeats * count / (count - 1)))


def _is_by_name(models: object) -> bool:
    return isinstance(models, Mapping) and not isinstance(models, xr.DataTree)


def _scorer(name: str, given: Any, rng: np.random.Generator) -> Scorer:
    parts = given if isinstance(given, tuple) else (given,)
    models = [without_bambi(part) for part in parts if is_model(part)]
    fits = [part for part in parts if isinstance(part, xr.DataTree)]
    if not parts or len(models) + len(fits) < len(parts) or max(len(models), len(fits)) > 1:
        raise ModelError(
            "cross_validate takes fits or models by name, as in {'a': fit, 'b': model}, but "
            f"{name!r} is of type {type(given).__name__}."
        )
    model, found = next(iter(models), None), next(iter(fits), None)
    if found is not None:
        require_posterior(found, f"{name!r}")
        if model is None and "model" not in found.attrs:
            raise ModelError(f"{name!r} is not a template's fit. Give the pair (model, fit).")
        if found.attrs.get("method") in APPROXIMATIONS:
            raise ModelError(
                f"{name!r} was fitted by {found.attrs['method']}, which only approximates the "
                "posterior, so its draws can't be reweighted. Give its model instead."
            )
    if reading := recognise(model)[0]:  # its template refits quickly, and knows its groups
        model, found = reading.match.template, None
    return scorer_of(fit(model, seed=rng) if found is None else found, model)


def _folds(by: Any, scorers: Sequence[Scorer], weights: np.ndarray) -> tuple[Folds, pd.Index]:
    """The folds and their labels. A column that any one model holds serves them all."""
    if by is None:
        return Folds.singly(len(weights)), pd.RangeIndex(len(weights), name="row")
    name = by if isinstance(by, str) else "group"
    if isinstance(by, str):
        by = next((found for each in scorers if (found := each.column(name)) is not None), None)
        if by is None:
            raise DataError(
                f"by={name!r} is no column of these models. A fit holds only the columns that its "
                "formula uses, and a hierarchy calls its groups 'unit'. Give by= a label for each "
                "row instead."
            )
    codes, labels = as_labels(by, name)
    if len(codes) != len(weights):
        raise DataError(f"by has {len(codes):,} labels for {len(weights):,} fitted rows.")
    present, codes = np.unique(codes, return_inverse=True)
    if len(present) < 2:
        raise DataError(f"{name} has one group, so leaving it out would leave no rows.")
    return Folds.of_groups(codes, weights), pd.Index(labels, name=name)[present]


def _ranked(tables: Mapping[str, pd.DataFrame], repeats: np.ndarray) -> pd.DataFrame:
    terms = {name: table["elpd"].to_numpy() for name, table in tables.items()}
    names = sorted(terms, key=lambda name: -np.nan_to_num(terms[name] @ repeats, nan=-np.inf))
    rows = [
        (
            *total_and_error(terms[name], repeats),
            *total_and_error(terms[name] - terms[names[0]], repeats),
            int(tables[name]["refitted"].sum()),
        )
        for name in names
    ]
    return pd.DataFrame(rows, names, ["elpd", "se", "difference", "difference_se", "refits"])


def _cautions(name: str, found: LeaveOut, labels: pd.Index) -> list[str]:
    cautions = []
    if not found.scorer.fit.attrs.get("converged", True):
        cautions.append(f"The fit of {name!r} has not converged, so its elpd may be wrong.")
    if doubtful := list(dict.fromkeys([*found.problems, *found.unreliable])):
        reason = found.problems.get(doubtful[0], "max_refits allowed it no refit")
        cautions.append(
            f"The elpd of {name!r} is unreliable in {len(doubtful):,} of {len(labels):,} folds, "
            f"such as {labels.name} {labels[doubtful[0]]}: {reason}."
        )
    return cautions
