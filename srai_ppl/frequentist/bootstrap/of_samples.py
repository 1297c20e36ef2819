"""The bootstrap of one or several samples, for a named statistic or the user's function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from srai_ppl.alerts import advice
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
# On skewed data a few values supply most of these statistics' variance.
DOMINATED_BY_FEW = ("variance", "sd", "slope", "correlation")


class SampleOptions(NamedTuple):
    """The arguments of `bootstrap` that every plan for samples takes."""

    resamples: int
    se: Any
    exact: bool | None
    paired: bool


class SamplePlan(Plan):
    """Draws whole resamples and applies `_statistic`, and the user's `se`, to them.

    Paired samples all take the units that are chosen for the first, so only it is `independent`.
    """

    def __init__(self, samples: list[Sample], options: SampleOptions) -> None:
        resamples, se, exact, self.paired = options
        self.samples = samples
        self.units: int = min(sample.units for sample in samples)
        self.independent = samples[:1] if self.paired else samples
        self.se = None if se is None else Function(se, "se", self._wholes())
        self.step = max(1, BATCH_VALUES // sum(np.size(sample.rows) for sample in samples))
        self.distinct = prod(distinct_resamples(sample.units) for sample in self.independent)
        parametric = samples[0].family is not None
        if exact and parametric:
            raise ModelError(
                "exact=True lists the resamples of the data, so it can't be parametric."
            )
        if exact:
            check_limit("stored_values", self.distinct * sum(sample.units for sample in samples))
        self.exact = self.distinct <= resamples and not parametric if exact is None else exact
        # Beyond this many units, the jackknife leaves out random groups of them.
        most = max(resamples + 1, FEWEST_JACKKNIFE_GROUPS)
        self.groups = [min(sample.units, most) for sample in self.independent]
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
        return np.concatenate([self._evaluate(self._draw(rng, size), progress) for size in sizes])

    def enumerate(self, progress: Progress) -> tuple[np.ndarray, np.ndarray] | None:
        if not self.exact:
            return None
        listed = [all_resamples(sample.units) for sample in self.independent]
        choices = np.indices([len(units) for units, _ in listed]).reshape(len(listed), -1)
        values = []
        for start in range(0, self.distinct, self.step):
            chosen = zip(listed, choices[:, start : start + self.step], strict=True)
            batch = self._take([units[rows] for (units, _), rows in chosen])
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
                other.without(omitted, groups)
                if other is sample or self.paired
                else other.copies(len(omitted))
                for other in self.samples
            ]
            values.append(self._statistic(batch, progress))
        return Jackknife(np.concatenate(values), index)

    def _draw(self, rng: np.random.Generator, count: int) -> list[Any]:
        if self.paired:
            return self._take([rng.integers(self.units, size=(count, self.units))])
        return [sample.draw(rng, count) for sample in self.samples]

    def _take(self, units: list[np.ndarray]) -> list[Any]:
        """A batch for each sample, from the units chosen for each independent one."""
        return [sample.take_many(own) for sample, own in zip(self.samples, cycle(units))]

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

    def __init__(self, samples: list[Sample], function: Any, options: SampleOptions) -> None:
        super().__init__(samples, options)
        self.function = Function(function, "statistic", self._wholes())
        self.layout = self.function.layout
        self.interval = _default_interval(None, samples[0].family)
        self._set_estimate(self.function.value, np.empty(0))
        if not self.paired and self._needs_pairs():
            raise ModelError(
                "The statistic matches the samples value by value, but they would be resampled "
                "apart, which breaks the pairs. Pass paired=True."
            )
        if self.exact and not self._ignores_order():
            if options.exact:
                raise ModelError("exact=True needs a statistic that ignores the order of the data.")
            self.exact = False

    def _statistic(self, resamples: Sequence[Any], progress: Progress) -> np.ndarray:
        return self.function.of(resamples, progress)

    def _ignores_order(self) -> bool:
        values = self._of_shuffled(len(self.independent))
        return np.allclose(values, self.function.value, rtol=1e-9, atol=0)

    def _needs_pairs(self) -> bool:
        """Whether shuffling the samples apart changes the statistic, but together does not."""
        if len(self.samples) < 2 or any(sample.units != self.units for sample in self.samples):
            return False
        with np.errstate(all="ignore"):
            resampled = self.function.of(self._draw(np.random.default_rng(0), 5), Progress())
            by_chance, together, apart = (
                np.fmax.reduce(np.abs(values - self.function.value))
                for values in (
                    resampled,
                    self._of_shuffled(1),
                    self._of_shuffled(len(self.samples)),
                )
            )
        return bool(np.any((apart > 1e-3 * by_chance) & (apart > 1e3 * together)))

    def _of_shuffled(self, orders: int) -> np.ndarray:
        """The statistic of the data in ten random orders: one for all samples, or one for each."""
        rng = np.random.default_rng(0)
        units = [np.tile(np.arange(sample.units), (10, 1)) for sample in self.samples[:orders]]
        return self.function.of(self._take([rng.permuted(u, axis=1) for u in units]), Progress())


class NamedPlan(SamplePlan):
    """A named statistic of one sample, or its difference between two."""

    def __init__(
        self, samples: list[Sample], name: str, quantile: Any, options: SampleOptions
    ) -> None:
        name = SYNONYMS.get(one_of(name, NAMES, "statistic"), name)
        if len(samples) > 2:
            raise ModelError(f"{name!r} takes one or two samples. For more, pass a function.")
        if options.paired:
            samples, options = _joined(samples, name, options)
        numeric, se = [_numeric(sample, name) for sample in samples], options.se
        super().__init__(numeric if se is None else samples, options)
        self.layout, self.name = Layout({name: []}), name
        self.interval = _default_interval(name, samples[0].family)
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
        self.has_shortcuts = self.kinds[0].has_shortcuts and not self.paired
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
        """First minus second, whose standard errors add in squares unless they are paired."""
        if len(values) == 1:
            return values[0]
        difference = values[0] - values[1]
        if self.kinds[0].studentized:
            if self.paired:
                return difference[:, :1]
            difference[:, 1] = np.hypot(values[0][:, 1], values[1][:, 1])
        return difference


def _default_interval(name: str | None, family: str | None) -> str:
    """For a named statistic or, without a name, a function."""
    if family is None:
        return "widened-bca" if name in DOMINATED_BY_FEW else "bca"
    # Unless the fitted family reproduces the statistic, BCa would take their chance gap for bias.
    reproduced = (
        name in FORMULAS if family == "normal" else name == "mean" and family != "lognormal"
    )
    return "bca" if reproduced else "percentile"


def _joined(
    samples: list[Sample], name: str, options: SampleOptions
) -> tuple[list[Sample], SampleOptions]:
    """Two paired samples as one where the statistic allows: their table, or their differences."""
    x, y = (_numeric(sample, "mean") for sample in samples)
    if name in ("correlation", "slope"):
        se = options.se and partial(_of_each_column, options.se)
        table = replace(x, rows=np.column_stack([x.rows, y.rows]))
        return [table], options._replace(se=se, paired=False)
    if name == "mean" and options.se is None:
        return [replace(x, rows=x.rows - y.rows)], options._replace(paired=False)
    return samples, options


def _of_each_column(function: Callable[..., Any], table: np.ndarray) -> Any:
    return function(*table.T)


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
        remedy = advice(
            "Select the columns, or pass a function. A tuple holds independent samples, unless "
            "paired=True.",
            "Give --column just those that it takes.",
        )
        raise DataError(f"{name!r} takes {takes}, but the data have {given}. {remedy}")
    return replace(sample, rows=_columns(sample, sample.rows), cluster_column=None)
