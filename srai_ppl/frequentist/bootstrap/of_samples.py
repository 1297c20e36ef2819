"""The bootstrap of one or several samples, for a named statistic or the user's function."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import one_of
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.counts import all_resamples, distinct_resamples
from srai_ppl.frequentist.bootstrap.functions import Function
from srai_ppl.frequentist.bootstrap.named import FORMULAS, Moments, Quantiles
from srai_ppl.frequentist.bootstrap.plan import BATCH_VALUES, Jackknife, Plan
from srai_ppl.frequentist.bootstrap.samples import Sample, numeric_columns
from srai_ppl.frequentist.layout import Layout, quantile_levels

SYNONYMS = {"var": "variance", "std": "sd", "corr": "correlation"}
NAMES = (*FORMULAS, "median", "quantile", *SYNONYMS)
FEWEST_JACKKNIFE_GROUPS = 1000


class SamplePlan(Plan):
    """Draws whole resamples and applies `_statistic`, and the user's `se`, to them."""

    def __init__(self, samples: list[Sample], se: Any, resamples: int, exact: bool | None) -> None:
        self.samples, self.units = samples, min(sample.units for sample in samples)
        self.se = None if se is None else Function(se, "se", self._wholes())
        self.step = max(1, BATCH_VALUES // sum(np.size(sample.rows) for sample in samples))
        self.distinct = prod(distinct_resamples(sample.units) for sample in samples)
        parametric = samples[0].family is not None
        if exact and parametric:
            raise ModelError(
                "exact=True lists the resamples of the data, so it can't be parametric."
            )
        if exact:
            check_limit("stored_values", self.distinct * sum(sample.units for sample in samples))
        self.exact = self.distinct <= resamples and not parametric if exact is None else exact
        # Beyond this many units, the jackknife leaves out random groups of them.
        self.groups = [min(s.units, max(resamples + 1, FEWEST_JACKKNIFE_GROUPS)) for s in samples]
        self.parts = [
            (index, start)
            for index, groups in enumerate(self.groups)
            for start in range(0, groups, self.batch)
        ]
        self.jackknife_parts = len(self.parts)

    def _statistic(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        raise NotImplementedError

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        sizes = [min(self.step, count - start) for start in range(0, count, self.step)]
        batches = ([sample.draw(rng, size) for sample in self.samples] for size in sizes)
        return np.concatenate([self._evaluate(batch, progress) for batch in batches])

    def enumerate(self, progress: Progress) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.exact:
            return None
        listed = [all_resamples(sample.units) for sample in self.samples]
        choices = np.indices([len(units) for units, _ in listed]).reshape(len(listed), -1)
        values = []
        for start in range(0, self.distinct, self.step):
            chosen = zip(self.samples, listed, choices[:, start : start + self.step], strict=True)
            batch = [sample.take_many(units[rows]) for sample, (units, _), rows in chosen]
            with np.errstate(all="ignore"):
                values.append(self._evaluate(batch, progress))
        chances = [chance[rows] for (_, chance), rows in zip(listed, choices, strict=True)]
        return np.concatenate(values), np.prod(chances, axis=0)

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        index, start = self.parts[part]
        groups, sample = self.groups[index], self.samples[index]
        stop, values = min(start + self.batch, groups), []
        step = self.step if groups == sample.units else 1
        for first in range(start, stop, step):
            progress.advance()
            omitted = range(first, min(first + step, stop))
            batch = [
                other.without(omitted, groups) if other is sample else other.copies(len(omitted))
                for other in self.samples
            ]
            values.append(self._statistic(batch, progress))
        return Jackknife(np.concatenate(values), index)

    def _wholes(self) -> list[Any]:
        return [sample.whole() for sample in self.samples]

    def _evaluate(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        progress.advance()
        if self.se is None:
            return self._statistic(resamples, progress)
        # Two functions read these resamples, and the first may sort them in place.
        kept = [each if isinstance(each, np.ndarray) else list(each) for each in resamples]
        copies = [
            each.copy() if isinstance(each, np.ndarray) else [one.copy() for one in each]
            for each in kept
        ]
        values = self._statistic(copies, progress)[:, : len(self.se.value)]
        return np.hstack([values, self.se.of(kept, progress)])

    def _set_estimate(self, values: np.ndarray, own_errors: np.ndarray) -> None:
        errors = own_errors if self.se is None else self.se.value
        if not np.isfinite(values).all():
            raise DataError(
                f"The statistic is {values[~np.isfinite(values)][0]} on the data themselves. "
                f"Look for missing or constant values{self._gaps()}."
            )
        if self.se is not None and (len(errors) != len(values) or not np.all(errors >= 0)):
            raise ModelError(
                f"se must return {len(values)} standard error(s) from 0 up, but returned {errors}."
            )
        self.estimate, self.studentized = np.append(values, errors), len(errors) > 0

    def _gaps(self) -> str:
        frames = [sample.rows for sample in self.samples if isinstance(sample.rows, pd.DataFrame)]
        names = [name for frame in frames for name in frame.columns[frame.isna().any()]]
        return f": the columns {names} have gaps" if names else ""


class FunctionPlan(SamplePlan):
    """The user's function, which is called on one thread unless `threads=` says otherwise."""

    failure = "the function raised an error or returned a value that is not finite"
    threads = 1
    batch = 128

    def __init__(
        self, samples: list[Sample], function: Any, se: Any, resamples: int, exact: bool | None
    ) -> None:
        super().__init__(samples, se, resamples, exact)
        self.function = Function(function, "statistic", self._wholes())
        self.layout = self.function.layout
        self._set_estimate(self.function.value, np.empty(0))
        if self.exact and not self._ignores_order():
            if exact:
                raise ModelError("exact=True needs a statistic that ignores the order of the data.")
            self.exact = False

    def _statistic(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        return self.function.of(resamples, progress)

    def _ignores_order(self) -> bool:
        rng = np.random.default_rng(0)
        shuffled = [[s.take(rng.permutation(s.units)) for _ in range(10)] for s in self.samples]
        values = self.function.of(shuffled, Progress())
        return np.allclose(values, self.function.value, rtol=1e-9, atol=0)


class NamedPlan(SamplePlan):
    """A named statistic of one sample, or its difference between two."""

    def __init__(
        self,
        samples: list[Sample],
        name: str,
        quantile: Any,
        se: Any,
        resamples: int,
        exact: bool | None,
    ) -> None:
        name = SYNONYMS.get(one_of(name, NAMES, "statistic"), name)
        if len(samples) > 2:
            raise ModelError(f"{name!r} takes one or two samples. For more, pass a function.")
        numeric = [_numeric(sample, name) for sample in samples]
        super().__init__(numeric if se is None else samples, se, resamples, exact)
        self.layout, self.name = Layout({name: []}), name
        self.kinds: list[Moments | Quantiles]
        if name in FORMULAS:
            self.kinds = [Moments(name, sample) for sample in numeric]
        else:
            levels = quantile_levels(0.5 if name == "median" else quantile)
            self.kinds = [Quantiles(levels, sample) for sample in numeric]
            if np.ndim(quantile):
                self.layout = Layout({name: ["level"]}, {"level": levels.tolist()})
        with np.errstate(all="ignore"):
            self.own = [kind.of(s.rows[None]) for kind, s in zip(self.kinds, numeric, strict=True)]
        self._set_estimate(*np.split(self._combine(self.own)[0], [np.size(quantile)]))
        self.has_shortcuts = self.kinds[0].has_shortcuts
        self.draws_directly = self.has_shortcuts and se is None and samples[0].family is None
        if self.has_shortcuts:
            self.jackknife_parts = len(samples)
        if self.draws_directly:
            self.batch = int(np.clip(2**25 // self.units, 32, 2048)) if name in FORMULAS else 10_000
        if se is not None:
            self.threads = 1

    def replicate(self, rng: np.random.Generator, count: int, progress: Progress) -> np.ndarray:
        if not self.draws_directly:
            return super().replicate(rng, count, progress)
        return self._combine([kind.resampled(rng, count, progress) for kind in self.kinds])

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        if not self.has_shortcuts:
            return super().jackknife(part, progress)
        values = [*self.own[:part], self.kinds[part].left_out(), *self.own[part + 1 :]]
        return Jackknife(self._combine(values), part)

    def _statistic(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        values = []
        for kind, sample, batch in zip(self.kinds, self.samples, resamples, strict=True):
            if isinstance(batch, np.ndarray):
                values.append(kind.of(batch))
            else:
                values.append(np.vstack([kind.of(_columns(sample, rows)[None]) for rows in batch]))
        return self._combine(values)

    def _combine(self, values: list[np.ndarray]) -> np.ndarray:
        """First minus second, whose standard errors add in squares."""
        if len(values) == 1:
            return values[0]
        difference = values[0] - values[1]
        if self.kinds[0].studentized:
            difference[:, 1] = np.hypot(values[0][:, 1], values[1][:, 1])
        return difference


def _columns(sample: Sample, rows: Any) -> np.ndarray:
    if sample.cluster_column is not None:
        rows = rows.drop(columns=sample.cluster_column)
    return numeric_columns(rows)


def _numeric(sample: Sample, name: str) -> Sample:
    """The sample as an array with as many columns as the statistic takes."""
    needed = len(FORMULAS[name].unit) if name in FORMULAS else 1
    given = np.size(sample.rows) // len(sample.rows) - (sample.cluster_column is not None)
    if given != needed:
        takes = "one column" if needed == 1 else "a table of two columns, x and y"
        raise DataError(
            f"{name!r} takes {takes}, but the data have {given}. Select the columns, or pass a "
            "function. A tuple holds independent samples, and a table holds paired values."
        )
    return replace(sample, rows=_columns(sample, sample.rows), cluster_column=None)
