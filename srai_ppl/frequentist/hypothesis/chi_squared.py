"""Pearson's chi-squared tests of fit and of independence."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special, stats

from srai_ppl.data.values import as_counts, as_numbers, as_probability, as_whole, require
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.hypothesis import tails
from srai_ppl.frequentist.hypothesis.cell_fit import fit_table, refit_tables
from srai_ppl.frequentist.hypothesis.cells import (
    cell_probabilities,
    cells_of,
    pooled_starts,
)
from srai_ppl.frequentist.hypothesis.laws import Distribution, Law, as_law, is_law
from srai_ppl.frequentist.hypothesis.result import HypothesisTest

# Probabilities copied with three decimals miss 1 by about this much.
_ROUNDING = 2e-3
_TOTALS = ("all", "total", "totals", "grand total", "sum")
_LOOKS_LIKE_TOTALS = "The last row and column sum the others. If they are totals, remove them."


@dataclass(frozen=True)
class _Comparison:
    """Observed and expected counts, and a way to draw their statistic under the null."""

    method: str
    labels: tuple[Iterable[Any], ...]  # along each axis of the counts
    observed: np.ndarray
    expected: np.ndarray
    df: int
    draw: Callable[[np.random.Generator, int], np.ndarray] | None
    notes: tuple[str, ...] = ()


def chi_squared_test(
    counts: ArrayLike | Mapping[Any, float],
    expected: ArrayLike | Mapping[Any, float] | str | Distribution | None = None,
    values: ArrayLike | None = None,
    cells: ArrayLike | None = None,
    fitted: int = 0,
    *,
    trials: int | None = None,
    min_expected: float = tails.THIN,
    simulate: bool | None = None,
    resamples: int | None = None,
    prob: float = 0.95,
    seed: Seed = 0,
) -> HypothesisTest:
    """Test counts against a law by X² = Σ (O − E)²/E, on K − 1 − p degrees of freedom.

    Args:
        counts: How often each value or category occurred. A two-way table is tested for
            independence, without Yates's correction.
        expected: Probabilities or expected counts (equal by default), a frozen SciPy distribution,
            or the name of a family, which is fitted to the pooled cells.
        values: What each count counts: by default a Series' index, or else 0, 1, 2, …. The lowest
            and highest stand for their whole tails.
        cells: Cells to use in place of automatic pooling. For a discrete law: `(first, last)`,
            the lowest value of each cell, or lists of values. For a continuous law: the edges of
            the bins. For either: how many.
        fitted: How many parameters of `expected` were estimated from these counts.
        trials: The number of trials in each observation, for the family `binomial`.
        min_expected: Neighbouring cells are pooled until each expects this many.
        simulate: Whether to simulate the null distribution. By default it is simulated when a
            cell still expects fewer than 5.
        resamples: How many tables to simulate.
        prob: One minus the test's level.
        seed: For the simulation.

    Returns:
        The test, whose `.table` has the observed and expected count of each cell.

    Examples:
        >>> import srai_ppl as sp
        >>> test = sp.chi_squared_test([30, 20, 10])
        >>> test.statistic, test.df
        (10.0, 2)
    """
    fitted = as_whole(fitted, "fitted", 0)
    min_expected = tails.single(min_expected, "min_expected")
    counts = pd.Series(counts) if isinstance(counts, Mapping) else counts
    _refuse_totals(counts)
    if np.ndim(counts) == 2 and min(np.shape(counts)) > 1:
        if fitted or any(given is not None for given in (expected, values, cells)):
            raise ModelError("A two-way table is tested for independence, and takes counts alone.")
        comparison = _independence(counts)
    elif is_law(expected):
        law = as_law(expected, "expected", trials)
        comparison = _against_law(counts, law, values, cells, fitted, min_expected)
    else:
        with _suggesting_crosstab(counts, expected):
            comparison = _against_probabilities(
                counts, expected, values, cells, fitted, min_expected
            )
    return _test(comparison, simulate, resamples, as_probability(prob, "prob"), seed)


def pearson(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """X² along the last axis. A count in an impossible cell makes it infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = observed - expected
        terms **= 2
        terms /= expected
    # An impossible cell that is empty gives 0/0, which counts as 0.
    return np.fmax(terms, 0, out=terms).sum(-1)


def _test(
    found: _Comparison, simulate: bool | None, resamples: int | None, prob: float, seed: Seed
) -> HypothesisTest:
    if found.df < 1:
        raise DataError(
            f"{len(found.observed)} cells leave {found.df} degrees of freedom. A test needs at "
            "least two cells more than it fits parameters: give more cells, or more data."
        )
    statistic = float(pearson(found.observed, found.expected))
    thin = np.any((found.expected > 0) & (found.expected < tails.THIN * (1 - tails.TIE)))
    pvalue, se = float(special.chdtrc(found.df, statistic)), None
    null: Any = partial(tails.frozen, "chi2", found.df)
    notes = found.notes
    if simulate and found.draw is None:
        raise ModelError("To simulate with fitted parameters, give the family's name as expected.")
    if np.isinf(statistic):
        notes += ("A count fell in a cell that the null calls impossible.",)
    elif found.draw is not None and (thin if simulate is None else simulate):
        width = len(found.observed)
        size = tails.default_resamples(10 * width) if resamples is None else resamples
        draw = partial(found.draw, np.random.default_rng(seed))
        null = tails.in_batches(draw, as_whole(size, "resamples"), width)
        pvalue, se = tails.simulated_pvalue(statistic, null)
        notes += (f"The p-value comes from {len(null):,} simulated tables.",)
    elif thin:
        notes += ("A cell expects fewer than 5, so the chi-squared p-value is rough.",)
    return HypothesisTest(
        method=found.method,
        statistic=statistic,
        pvalue=pvalue,
        null_distribution=null,
        df=found.df,
        statistic_name="X²",
        tail="greater",
        prob=prob,
        pvalue_se=se,
        table=partial(_table, found.labels, found.observed, found.expected),
        notes=notes,
    )


def _table(
    labels: tuple[Iterable[Any], ...], observed: np.ndarray, expected: np.ndarray
) -> pd.DataFrame:
    with np.errstate(divide="ignore", invalid="ignore"):
        residual = (observed - expected) / np.sqrt(expected)
    names = [", ".join(map(str, cell)) for cell in product(*labels)]
    columns = {"observed": observed.astype(int), "expected": expected, "residual": residual}
    return pd.DataFrame(columns, pd.Index(names, dtype=object, name="cell"))


def _observed(counts: Any) -> np.ndarray:
    observed = as_counts(counts, "counts")
    if not observed.any():
        raise DataError("counts are all zero, so there is nothing to test.")
    return observed


def _refuse_totals(counts: Any) -> None:
    """A margin, as from `crosstab(margins=True)`, would pass for one more category."""
    if not isinstance(counts, pd.Series | pd.DataFrame):
        return
    for table in (counts, counts.T):
        for place, label in enumerate(table.index):
            if str(label).strip().lower() in _TOTALS and np.all(
                2 * table.iloc[place] == table.sum()
            ):
                raise DataError(f"counts has a total, {label!r}. Pass the counts without totals.")


@contextmanager
def _suggesting_crosstab(counts: Any, expected: Any) -> Iterator[None]:
    """Two raw columns, as R takes them, show by their few and repeated values."""
    try:
        yield
    except DataError as error:
        columns = [np.asarray(column, dtype=object) for column in (counts, expected)]
        if columns[0].shape == columns[1].shape and all(
            2 * len(set(map(str, column.flat))) <= column.size for column in columns
        ):
            raise DataError(
                "To test two columns of observations for independence, count them first: "
                f"chi_squared_test(pd.crosstab(x, y)). {error}"
            ) from None
        raise


def _draw_given(n: float, p: np.ndarray, rng: np.random.Generator, size: int) -> np.ndarray:
    return pearson(rng.multinomial(int(n), p, size), n * p)


def _against_law(
    counts: Any, law: Law, values: Any, given: Any, fitted: int, min_expected: float
) -> _Comparison:
    if law.free and fitted not in (0, len(law.free)):
        raise ModelError(f"The {law.name} family fits {len(law.free)}, not {fitted}. Omit fitted=.")
    if values is None and isinstance(counts, pd.Series) and law.discrete and _named(counts.index):
        values = counts.index
    cells, parameters = cells_of(_observed(counts), values, given, law)
    n, lost = cells.observed.sum(), 1 + (len(law.free) or fitted)
    notes: tuple[str, ...] = ()
    expected = n * cell_probabilities(law, cells.cuts, parameters)
    # Few data pool less, and the null is simulated. They still pool, because cells that ended at
    # the extreme values seen would never be empty, and would reject too often.
    poolings = (pooled_starts(expected, min_expected / 1.5**step) for step in range(6))
    starts = next((found for found in poolings if len(found) > lost), np.arange(len(expected)))
    if (given is None or (not law.discrete and values is None)) and len(starts) < len(expected):
        cells = cells.merged(starts)
        notes = (f"{len(expected)} cells were pooled into {len(starts)}: see .table.",)
    if law.free and len(cells.observed) > lost:
        parameters = fit_table(law, cells, parameters)
    p = cell_probabilities(law, cells.cuts, parameters)

    def draw_and_refit(rng: np.random.Generator, size: int) -> np.ndarray:
        tables = rng.multinomial(int(n), p, size)
        refitted = refit_tables(law, cells.cuts, tables, parameters)
        # The observed table must tie with itself, however roughly it was refitted.
        refitted[(tables == cells.observed).all(axis=1)] = p
        return pearson(tables, n * refitted)

    return _Comparison(
        f"Chi-squared test of fit to {law.describe(parameters)}",
        (cells.labels(law) if len(cells.cuts) else [],),
        cells.observed,
        n * p,
        int(np.count_nonzero((p > 0) | (cells.observed > 0))) - lost,
        draw_and_refit if law.free else None if fitted else partial(_draw_given, n, p),
        notes,
    )


def _against_probabilities(
    counts: Any, expected: Any, values: Any, cells: Any, fitted: int, min_expected: float
) -> _Comparison:
    if cells is not None:
        raise ModelError("cells= groups the values of a law. With probabilities, add them up.")
    expected = pd.Series(expected) if isinstance(expected, Mapping) else expected
    observed = _observed(counts)
    labels = counts.index if isinstance(counts, pd.Series) else pd.RangeIndex(0)
    labels = labels if values is None else pd.Index(values)
    if isinstance(expected, pd.Series) and _share_labels(labels, expected.index):
        observed, labels = _aligned(observed, labels, expected.index), expected.index
    names: Any = labels if len(labels) else range(len(observed))
    n = observed.sum()
    p, notes = _probabilities(expected, len(observed), n)
    if len(names) != len(p):
        raise DataError(f"values has {len(names)} entries for {len(p)} counts. Give one for each.")
    # Without the model behind fitted probabilities there is no simulating, so thin cells pool.
    if fitted and len(starts := pooled_starts(n * p, min_expected)) < len(p):
        notes += (f"{len(p)} cells were pooled into {len(starts)}: see .table.",)
        names = [", ".join(run) for run in np.split(np.array([*map(str, names)]), starts[1:])]
        observed, p = np.add.reduceat(observed, starts), np.add.reduceat(p, starts)
    return _Comparison(
        f"Chi-squared test of fit to {'equal' if expected is None else 'given'} probabilities",
        (names,),
        observed,
        n * p,
        int(np.count_nonzero((p > 0) | (observed > 0))) - 1 - fitted,
        None if fitted else partial(_draw_given, n, p),
        notes,
    )


def _named(labels: pd.Index) -> bool:
    """Whether these are the user's labels. pandas also stores evenly spaced ones as a range."""
    unnamed = isinstance(labels, pd.RangeIndex) and labels.equals(pd.RangeIndex(len(labels)))
    return len(labels) > 0 and not unnamed


def _share_labels(labels: pd.Index, wanted: pd.Index) -> bool:
    return (_named(labels) and _named(wanted)) or (len(labels) > 0 and labels.isin(wanted).all())


def _aligned(observed: np.ndarray, labels: pd.Index, wanted: pd.Index) -> np.ndarray:
    """The counts in the order of `wanted`. A category that never occurred counts 0."""
    if not wanted.is_unique or len(labels) != len(observed):
        raise DataError("Each count and each entry of expected must have a label of its own.")
    places = wanted.get_indexer(labels)
    require(places >= 0, np.asarray(labels), "The labels of counts", "must be among expected's")
    return np.bincount(places, observed, len(wanted))


def _probabilities(expected: Any, size: int, n: float) -> tuple[np.ndarray, tuple[str, ...]]:
    if expected is None:
        return np.full(size, 1 / size), ()
    p = as_numbers(expected, "expected")
    require(p >= 0, p, "expected", "must not be negative")
    if len(p) != size:
        raise DataError(f"expected has {len(p)} entries for {size} counts. Give one for each.")
    total = p.sum()
    miss = min(abs(total - 1), abs(total / n - 1))
    if miss > _ROUNDING or n * miss**2 > 0.01:
        raise DataError(
            f"expected must sum to 1, or to the {n:,.0f} counted, but sums to {total:.6g}. If a "
            "tail is missing, add it to the last cell, or pass the SciPy distribution itself."
        )
    notes = (f"expected summed to {total:.6g}, and was rescaled.",) if miss > 1e-6 else ()
    return p / total, notes


def _independence(counts: Any) -> _Comparison:
    plain = type(counts) is np.ndarray
    frame = counts if plain else pd.DataFrame(counts)
    table = _observed(np.ravel(frame)).reshape(frame.shape)
    rows, columns = table.sum(axis=1), table.sum(axis=0)
    expected = np.outer(rows, columns / rows.sum()).ravel()

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        if min(np.count_nonzero(rows), np.count_nonzero(columns)) == 1:
            return np.zeros(size)
        drawn = stats.random_table.rvs(
            rows[rows > 0], columns[columns > 0], size=size, random_state=rng
        )
        return pearson(drawn.reshape(size, -1), expected[expected > 0])

    margins = min(table.shape) > 2 and bool(
        (2 * table[-1] == columns).all() and (2 * table[:, -1] == rows).all()
    )
    return _Comparison(
        "Chi-squared test of independence",
        tuple(map(range, table.shape) if plain else frame.axes),
        table.ravel(),
        expected,
        max(1, int(np.count_nonzero(rows) - 1) * int(np.count_nonzero(columns) - 1)),
        draw,
        (_LOOKS_LIKE_TOTALS,) if margins else (),
    )
