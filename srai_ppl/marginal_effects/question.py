"""What `means` and `effects` share: their arguments, checked, and the way to their result."""

from collections.abc import Callable, Collection
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srai_ppl.data.censoring import NOT_CENSORED, OPTIONAL_IN_NEW_ROWS
from srai_ppl.data.expressions import label_of
from srai_ppl.data.limits import check_limit
from srai_ppl.data.syntax import names_in
from srai_ppl.data.values import Table, as_counts, as_probability, one_of
from srai_ppl.errors import ModelError
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.frontends.regression.predictor import GROUP_EFFECTS, GroupEffects
from srai_ppl.marginal_effects.averages import Averages, Setting, with_setting
from srai_ppl.marginal_effects.observed import Observed
from srai_ppl.marginal_effects.population import (
    Population,
    read_rows,
    require_held,
    row_weights,
    trials_of,
)
from srai_ppl.marginal_effects.result import Findings
from srai_ppl.marginal_effects.sources import COLUMNS, Quantities, Source, source_of
from srai_ppl.marginal_effects.variables import Variables, as_names
from srai_ppl.model.links import LINKS, Link
from srai_ppl.results.tree import table_group, tree

_GROUP_NOTES = {
    "fitted": "Each row keeps its own group's effects.",
    "zero": "In a typical group, whose effects are zero.",
    "new": "In a new group, whose effects are drawn from the population.",
}

# From one setting of the columns to some quantities, each shaped (points, subsets, categories).
type Measure = Callable[[Averages, Setting], list[np.ndarray]]


class Question:
    """The arguments that both verbs take."""

    def __init__(
        self,
        result: object,
        at: object,
        by: object,
        data: Table | None,
        weights: str | ArrayLike | None,
        group_effects: GroupEffects,
        prob: float,
        seed: Seed,
    ) -> None:
        self.group_effects = one_of(group_effects, GROUP_EFFECTS, "group_effects")
        self.prob, self.seed = as_probability(prob, "prob"), seed_sequence(seed)
        self.source = source = source_of(result)
        self.predictor, self.is_fitted, by = source.predictor, data is None, as_names(by, "by")
        further = [*by, weights] if isinstance(weights, str) else by
        known = [*self.predictor.predictor_columns, *source.roles.values(), *further]
        self.table = read_rows(source, data, known)
        self.variables = Variables(source, self.table)
        self.at = self.variables.settings(at)
        self.by = [name for name in by if name not in self.at]
        require_held(self.table, [name for name in further if name not in self.at], self.is_fitted)
        trials = source.roles.get("trials")
        self.set_trials = trials if trials in self.at else None
        self.per_trial = trials is not None and self.set_trials is None
        if self.set_trials:
            as_counts(self.at[self.set_trials], self.set_trials)
        self.weights = row_weights(source, self.table, weights, self.per_trial)

    @property
    def response(self) -> str:
        """What is averaged, in words."""
        name, family = label_of(self.predictor.formulas[0].response), self.predictor.family
        if self.set_trials:
            return f"mean of {name}"
        if self.predictor.categories:
            return f"probability of each level of {name}"
        if family.response == "binary":
            levels = self.predictor.recipe.response_levels or [0, 1]
            return f"probability of {name}" + ("" if levels[1] == 1 else f" = {levels[1]}")
        if self.per_trial:
            return f"probability of {name} in one trial"
        return f"quantile of {name}" if self.source.quantile else f"mean of {name}"

    @property
    def scale(self) -> Link:
        """One on which an interval for a mean can't leave the mean's range."""
        link = self.predictor.family.link
        if self.set_trials:
            return LINKS["log"]
        if self.predictor.categories:
            return LINKS["logit"]
        is_probability = LINKS[link].complement is not None
        return LINKS[link if link == "log" or is_probability else "identity"]

    def answer(
        self,
        measure: Measure,
        changed: Setting,
        contrasts: list[str],
        *,
        name: str,
        title: str,
        scale: Link,
        null: float | None = None,
        notes: Collection[str] = (),
    ) -> Findings:
        """Measure at each setting of `at`. `changed` is an example of what `measure` sets."""
        settings = [dict(zip(self.at, own, strict=True)) for own in product(*self.at.values())]
        population = self._population({**settings[0], **changed})
        index = self._index(settings, population, contrasts)
        check_limit("stored_values", len(index) * len(next(iter(self.predictor.draws.values()))))

        def evaluate(source: Source) -> tuple[np.ndarray, bool]:
            averages = Averages(
                source.predictor, population, self.group_effects, self.seed, self.set_trials
            )
            with single_threaded_blas():
                found = np.stack([np.stack(measure(averages, own), 2) for own in settings], 1)
            return found.reshape(len(found), -1), averages.drew_groups

        source = self.source
        values, drew_groups = evaluate(source)
        if drew_groups and (draws := source.as_draws()) is not source:
            source = draws
            values, _ = evaluate(source)
        labels = _row_labels(index)
        intervals = source.intervals(Quantities(name, values, labels, scale), self.prob)
        table = pd.DataFrame(intervals.columns, index, COLUMNS)
        table.attrs = {"interval": intervals.kind, "prob": self.prob}
        saved = table_group(table.set_axis(labels), "row")
        idata = tree({"table": saved, **intervals.groups}, intervals.attrs | {"prob": self.prob})
        numeric = [key for key in (*self.at, *self.by) if self._is_numeric(key)]
        observed = self._observed() if null is None else None
        notes, groups = (*self._notes(), *notes), self._group_note
        return Findings(table, idata, title, self.prob, notes, null, numeric, observed, groups)

    def _population(self, example: Setting) -> Population:
        """The rows, checked under one setting while a message can still give their numbers."""
        ignored = [] if self.group_effects == "fitted" else self.predictor.grouping_columns
        if clash := [name for name in example if name in ignored]:
            raise ModelError(
                f"group_effects={self.group_effects!r} ignores {clash[0]}, so setting it would "
                "change nothing. Use group_effects='fitted'."
            )
        roles = [
            name
            for role, name in self.predictor.columns.items()
            if role not in OPTIONAL_IN_NEW_ROWS or name in self.table
        ]
        needed = dict.fromkeys([*self.predictor.predictor_columns, *roles])
        used = [name for name in needed if name not in (*example, *ignored)]
        require_held(self.table, used, self.is_fitted)
        self.predictor.new_rows(with_setting(self.table[used], example), self.group_effects)
        return Population.of(self.table, self.weights, self.by, used)

    def _index(
        self, settings: list[dict[str, Any]], population: Population, contrasts: list[str]
    ) -> pd.Index:
        names, parts = [*self.at, *self.by], [[tuple(own.values()) for own in settings]]
        parts.append(population.labels)
        for name, labels in (("contrast", contrasts), ("category", self.predictor.categories)):
            if labels:
                names.append(f"{name}_" if name in names else name)
                parts.append([(label,) for label in labels])
        rows = [sum(row, ()) for row in product(*parts)]
        if len(names) > 1:
            return pd.MultiIndex.from_tuples(rows, names=names)
        if names:
            return pd.Index([row[0] for row in rows], name=names[0])
        return pd.Index([label_of(self.predictor.formulas[0].response)])

    def _is_numeric(self, name: str) -> bool:
        if name in self.variables.levels:
            return False
        return name in self.at or self.table[name].dtype.kind in "iuf"

    def _observed(self) -> Observed | None:
        """The fitted rows, unless a setting puts the means on another scale than theirs."""
        source, keys = self.source, [*self.at, *self.by]
        offsets = [node for formula in self.predictor.formulas for node in formula.offsets]
        sizes = {source.roles.get("trials"), *(n for node in offsets for n in names_in(node))}
        if len(source.response) == 0 or sizes & set(self.at):
            return None
        y, table = source.response.astype(float), source.table
        if self.predictor.categories and y.ndim == 1:
            codes = self.predictor.recipe.response_codes
            y = np.equal.outer(y, range(len(self.predictor.categories)) if codes is None else codes)
        with np.errstate(invalid="ignore"):
            y = y.reshape(len(y), -1) / trials_of(source, table)[:, None]
        if (exposure := source.roles.get("exposure")) in self.at and len(self.at[exposure]) == 1:
            y = y * self.at[exposure][0] / table[[exposure]].to_numpy()
        weights = row_weights(source, table, None, per_trial=True)
        is_share = bool(self.predictor.categories) or self.predictor.family.response == "binary"
        censored = np.zeros(len(y), dtype=bool)
        if "censored" in source.roles:
            censored = table[source.roles["censored"]].to_numpy() != NOT_CENSORED
        shown = table[[name for name in keys if name in table]]
        observed = Observed(shown, y, weights, censored, self._precisions(), is_share)
        return observed.take(np.flatnonzero(weights))

    def _precisions(self) -> np.ndarray:
        """How much each fitted row says, by its standard error, weight or number of trials."""
        table, roles = self.source.table, self.source.roles
        if roles.get("sigma") in table:
            return table[roles["sigma"]].to_numpy(float) ** -2
        if roles.get("precision_weights") in table:
            return table[roles["precision_weights"]].to_numpy(float)
        return trials_of(self.source, table)

    @property
    def _group_note(self) -> str:
        return _GROUP_NOTES[self.group_effects] if self.variables.groupings else ""

    def _notes(self) -> list[str]:
        rows = f"{len(self.table):,} {'fitted' if self.is_fitted else 'given'} rows"
        weighted = ", weighted" if np.ptp(self.weights) else ""
        notes = [f"Averaged over the {rows}{weighted}. {self._group_note}".strip()]
        if self.source.holds_effects and self.group_effects == "fitted":
            notes.append("The effects are held at their estimates: only the other parameters vary.")
        return notes


def _row_labels(index: pd.Index) -> list[str]:
    if index.nlevels == 1:
        return [str(label) for label in index]
    return [", ".join(map(str, row)) for row in index]
