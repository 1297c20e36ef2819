"""The left side of a formula as numbers: measured, the places of levels, or a table of counts."""

import re

import numpy as np

from srai_ppl.alerts import advice, option
from srai_ppl.data.columns import Labels
from srai_ppl.data.contrasts import read_factor_call
from srai_ppl.data.expressions import Evaluator, label_of, makes_labels, stated_levels
from srai_ppl.data.syntax import Call, Name, Node
from srai_ppl.data.values import Label, require
from srai_ppl.errors import DataError, ModelError

ORDERED = ("ordinal", "stages")
RESPONSES = ("numeric", "binary", "ordinal", "stages", "nominal", "counts")
LEVELS_KEY = "~"  # where the response's levels are learnt; no predictor is spelt so
CODES_KEY = "~ codes"  # and the numbers by which results know an ordinal response's levels


def read_response(node: Node, kind: str, evaluator: Evaluator) -> np.ndarray:
    """The response as float64. One with levels is the position of each row's level.

    Counts in categories have a column for each.
    """
    if kind == "counts":
        return _counts(node, evaluator)
    if kind == "numeric":
        if evaluator.training and isinstance(node, Name) and _is_categorical(node, evaluator):
            _refuse_words(node.text, evaluator.labels(node).levels)
        return evaluator.numbers(node)
    if not evaluator.training:
        labels = evaluator.labels(node)
    else:
        reader = {"binary": _binary, "nominal": _nominal}.get(kind, _ordinal)
        labels = reader(node, evaluator)
    return evaluator.recode(labels, LEVELS_KEY, label_of(node)).codes.astype(np.float64)


def _counts(node: Node, evaluator: Evaluator) -> np.ndarray:
    if not isinstance(node, Call) or node.function not in ("cbind", "c") or len(node.arguments) < 2:
        raise ModelError(
            f"This family needs a column of counts for each category, as in cbind(a, b, c) ~ x, "
            f"but the response is {node}. For one column that holds each row's category, use "
            f"{option('family', 'categorical')}."
        )
    levels: list[Label] = list(map(label_of, node.arguments))
    if len(set(levels)) < len(levels):
        raise ModelError(f"{node} names a category twice.")
    evaluator.learnt.levels[LEVELS_KEY] = levels
    counts = [evaluator.numbers(each) for each in node.arguments]
    for name, count in zip(levels, counts, strict=True):
        is_whole, rule = (count >= 0) & (count % 1 == 0), "must be whole numbers, at least 0"
        require(is_whole, count, str(name), rule, evaluator.columns.rows)
    return np.column_stack(counts)


def _refuse_words(name: str, levels: list[Label]) -> None:
    if len(levels) < 2 or not all(isinstance(each, str) and each[0].isalpha() for each in levels):
        return
    if len(levels) == 2:
        raise DataError(
            f"{name} must hold numbers, but holds {levels[0]!r} and {levels[1]!r}. For a response "
            f"with two levels, use {option('family', 'bernoulli')}."
        )
    raise DataError(
        f"{name} must hold numbers, but holds labels: {levels[:10]}. For a response with several "
        f"levels, use {option('family', 'categorical')}, or 'ordinal' if they have an order."
    )


def _binary(node: Node, evaluator: Evaluator) -> Labels:
    name, columns = label_of(node), evaluator.columns
    if not _is_categorical(node, evaluator):
        y = evaluator.numbers(node)
        rule = f"must be 0 or 1 (or say what a success is, as in I({node} > 1))"
        require((y == 0) | (y == 1), y, name, rule, columns.rows)
        return Labels(y.astype(np.int64), [0, 1])
    labels = evaluator.labels(node)
    both = stated_levels(node, columns) or []
    if len(labels.levels) == 1 and len(both) == 2 and labels.levels[0] in both:
        return Labels(labels.codes + both.index(labels.levels[0]), both)
    if len(labels.levels) != 2:
        raise DataError(
            f"{name} must have two levels, but has {len(labels.levels)}: {labels.levels[:10]}. "
            f"Say what a success is, as in I({node} == {labels.levels[-1]!r})."
        )
    return labels


def _ordinal(node: Node, evaluator: Evaluator) -> Labels:
    name, labels = label_of(node), evaluator.labels(node)
    if not _has_order(node, labels, evaluator):
        remedy = advice(
            "Make it an ordered Categorical, pd.Categorical(values, categories=[lowest, …, "
            "highest], ordered=True), or use numbers.",
            "Give it, lowest first, as in --levels low,mid,high.",
        )
        raise DataError(
            f"The levels of {name}, {labels.levels[:10]}, have no stated order. {remedy}"
        )
    return _with_codes(node, labels, evaluator)


def _nominal(node: Node, evaluator: Evaluator) -> Labels:
    labels = evaluator.labels(node)
    if not _is_categorical(node, evaluator):
        y, rule = evaluator.numbers(node), "must hold labels or whole numbers, to name categories"
        remedy = f" If these are categories and no measurements, write C({node})."
        require(y % 1 == 0, y, label_of(node), rule, evaluator.columns.rows, remedy)
    return _with_codes(node, labels, evaluator)


def _with_codes(node: Node, labels: Labels, evaluator: Evaluator) -> Labels:
    """The labels, once the numbers by which results know them are learnt."""
    name = label_of(node)
    if len(labels.levels) < 2:
        raise DataError(
            f"{name} is {labels.levels[0]!r} in every row, and needs two levels or more."
        )
    stated = stated_levels(node, evaluator.columns) or labels.levels
    evaluator.learnt.levels[CODES_KEY] = _ordinal_codes(labels.levels, stated)
    return labels


def _ordinal_codes(levels: list[Label], stated: list[Label]) -> list[Label]:
    """Numbers stand for themselves, and words for their places from 0 among those declared."""
    if not any(isinstance(level, str) for level in levels):
        return list(levels)
    texts = [str(level) for level in stated]
    if all(re.fullmatch("0|-?[1-9][0-9]{0,17}", text) for text in texts):
        return [int(level) for level in levels]
    return [texts.index(str(level)) for level in levels]


def _has_order(node: Node, labels: Labels, evaluator: Evaluator) -> bool:
    if call := read_factor_call(node):
        if call.levels is not None:
            return True
        node = call.variable
    declared = evaluator.columns.declared(node.text) if isinstance(node, Name) else None
    if declared is not None and declared.ordered:
        return True
    numbers = [level for level in labels.levels if not isinstance(level, str)]
    return labels.levels == sorted(numbers)


def _is_categorical(node: Node, evaluator: Evaluator) -> bool:
    if isinstance(node, Name):
        return evaluator.columns.is_categorical(node.text)
    return makes_labels(node)
