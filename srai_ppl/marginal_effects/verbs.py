"""`means` and `effects`: the expected response and its changes, averaged over rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.data.values import Table, as_numbers, one_of
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.frequentist.estimate.result import Estimate
from srai_ppl.frontends.regression.predictor import GroupEffects
from srai_ppl.marginal_effects.averages import Averages, Setting
from srai_ppl.marginal_effects.population import require_held
from srai_ppl.marginal_effects.question import Question
from srai_ppl.marginal_effects.result import Findings
from srai_ppl.marginal_effects.variables import values_option
from srai_ppl.model.families.von_mises import VonMises
from srai_ppl.model.links import LINKS

type Names = str | Sequence[str]
type At = Mapping[str, ArrayLike | None] | Names


def means(
    result: xr.DataTree | Estimate,
    at: At | None = None,
    by: Names | None = None,
    data: Table | None = None,
    weights: str | ArrayLike | None = None,
    group_effects: GroupEffects = "fitted",
    *,
    prob: float = 0.95,
    seed: Seed = 0,
) -> Findings:
    """The expected response, averaged over rows, with some columns set to given values.

    A response with trials gives the probability in one trial, unless `at` sets the trials. An
    ordinal or categorical one gives the probability of each level. Directions give their
    circular mean.

    Args:
        result: A fit, an estimate or a bootstrap of a `Regression`.
        at: The values to give each named column in every row, as in `{"dose": [1, 2]}`. Every
            combination is used. A name without values stands for all its levels, or its range.
        by: Columns whose values split the rows into subsets, each with its own average.
        data: The rows to average over, in place of those that were fitted.
        weights: A column's name, or a weight for each row. With a table of a population's cells as
            `data`, and their counts here, this post-stratifies. By default a row counts as often
            as its frequency or survey weight and its trials say.
        group_effects: `"fitted"` keeps each row in its own group. `"zero"` puts all in a typical
            group, and `"new"` in one new group, whose effects are drawn from the population.
        prob: The level of the intervals.
        seed: For the effects of new groups.

    Returns:
        `.table` has `estimate, se, lower, upper`, indexed by the columns of `at` and `by`, and any
        `category`. `.idata` holds the draws, and `.plot()` draws the means over the data.

    Examples:
        >>> import srai_ppl as sp
        >>> data = {"dose": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 5.3]}
        >>> line = sp.estimate(sp.Regression("y ~ dose", data))
        >>> sp.means(line, at={"dose": [2, 4]}).table["estimate"].round(2).to_dict()
        {2: 2.11, 4: 4.13}
    """
    question = Question(result, at, by, data, weights, group_effects, prob, seed)

    def measure(averages: Averages, setting: Setting) -> list[np.ndarray]:
        return [averages.mean(setting)]

    return question.answer(
        measure, {}, [], name="mean", title=question.response, scale=question.scale
    )


def effects(
    result: xr.DataTree | Estimate,
    variable: str,
    values: ArrayLike | None = None,
    by: Names | None = None,
    at: At | None = None,
    ratio: bool = False,
    *,
    data: Table | None = None,
    weights: str | ArrayLike | None = None,
    group_effects: GroupEffects = "fitted",
    prob: float = 0.95,
    seed: Seed = 0,
) -> Findings:
    """The average change in the expected response when one column changes, and no other.

    For a number it is the slope, per unit, through every term that uses the column. For a factor
    or a boolean it is the change from the reference level to each other level.

    Args:
        result: A fit, an estimate or a bootstrap of a `Regression`.
        variable: The column that changes.
        values: Compare these instead: from the first to the second, and to each further one.
        by: Columns whose values split the rows into subsets, each with its own average.
        at: Values at which to hold columns, as in `means`. With `variable` among them, the slope is
            taken at each of its values.
        ratio: Divide the two averages instead of subtracting them, as for a risk ratio. Per unit
            of a number, that is exp(average slope / average).
        data: The rows to average over, in place of those that were fitted.
        weights: A column's name, or a weight for each row, as in `means`.
        group_effects: `"fitted"`, `"zero"` or `"new"`, as in `means`.
        prob: The level of the intervals.
        seed: For the effects of new groups.

    Returns:
        `.table` has `estimate, se, lower, upper`, indexed by the columns of `at` and `by`, and any
        `contrast` and `category`. `.idata` holds the draws, and `.plot()` draws the intervals.

    Examples:
        >>> import srai_ppl as sp
        >>> trial = {"arm": ["drug"] * 4 + ["none"] * 4, "ill": [1, 0, 0, 0, 1, 1, 1, 0]}
        >>> risks = sp.estimate(sp.Regression("ill ~ arm", trial, "bernoulli"))
        >>> sp.effects(risks, "arm", ratio=True).table["estimate"].round(2).to_dict()
        {'none / drug': 3.0}
    """
    one_of(ratio, (False, True), "ratio")
    question = Question(result, at, by, data, weights, group_effects, prob, seed)
    variables = question.variables
    if variables.require(variable, "variable") not in _changeable(question):
        raise ModelError(
            f"{variable} counts the trials, and effects are for one trial. For the count out of "
            f"10, use means(result, at={{{variable!r}: 10}})."
        )
    if ratio and isinstance(question.predictor.plain_family, VonMises):
        raise ModelError("Directions have no ratio. Leave out ratio=True, for their difference.")
    if values is not None:
        return _contrasts(question, variable, variables.values(variable, values), ratio, False)
    if variable in variables.levels:
        return _contrasts(question, variable, variables.levels[variable], ratio, True)
    return _slopes(question, variable, ratio)


def _changeable(question: Question) -> list[str]:
    return [*question.predictor.predictor_columns, *question.predictor.columns.values()]


def _contrasts(
    question: Question, variable: str, values: Sequence[object], ratio: bool, all_levels: bool
) -> Findings:
    if len(values) < 2:
        raise ModelError(f"An effect compares two values of {variable}, not just {values[0]!r}.")
    if variable in question.at:
        raise ModelError(f"at can't hold {variable} fixed while it changes. Use values=.")
    reference, *others = values

    def measure(averages: Averages, setting: Setting) -> list[np.ndarray]:
        before, *after = (averages.mean({**setting, variable: value}) for value in values)
        return [each / before if ratio else averages.difference(each, before) for each in after]

    sign, kind = ("/", "ratio of") if ratio else ("-", "change in")
    labels = [f"{other} {sign} {reference}" for other in others]
    change = f"by {variable}"
    if len(others) == 1:
        change = f"as {variable} goes from {reference} to {others[0]}"
    is_labelled = all_levels or len(others) > 1 or not (question.at or question.by)
    return question.answer(
        measure,
        {variable: reference},
        labels if is_labelled else [],
        name="effect",
        title=f"{kind} the {question.response} {change}",
        scale=LINKS["log" if ratio else "identity"],
        null=float(ratio),
    )


def _slopes(question: Question, variable: str, ratio: bool) -> Findings:
    question.variables.require_slope(variable)
    if variable in question.variables.groupings and question.group_effects == "fitted":
        raise ModelError(
            f"{variable} also labels the groups, so a small change in it leaves them. Use "
            "group_effects='zero', or give two values to compare."
        )
    if variable not in question.at:
        require_held(question.table, [variable], question.is_fitted)
    tables = (question.source.table, question.table, question.at)
    seen = as_numbers(next(own[variable] for own in tables if variable in own), variable)
    spread = seen.std() if np.ptp(seen) else abs(seen[0]) or 1.0

    def measure(averages: Averages, setting: Setting) -> list[np.ndarray]:
        slope = averages.slope(setting, variable, spread)
        return [np.exp(slope / averages.mean(setting)) if ratio else slope]

    kind, notes = "ratio of" if ratio else "change in", []
    if set(np.unique(seen)) == {0, 1} and not question.predictor.family.is_linear_gaussian:
        notes.append(f"This is a slope. For {variable} from 0 to 1, give {values_option(0, 1)}.")
    is_labelled = not (question.at or question.by or question.predictor.categories)
    return question.answer(
        measure,
        {},
        [variable] if is_labelled else [],
        name="effect",
        title=f"{kind} the {question.response} per unit of {variable}",
        scale=LINKS["log" if ratio else "identity"],
        null=float(ratio),
        notes=notes,
    )
