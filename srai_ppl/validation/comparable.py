"""When two models' scores can be subtracted: the same rows, each measured in the same way."""

from collections.abc import Mapping

import numpy as np

from srai_ppl.errors import DataError, ModelError
from srai_ppl.validation.scorer import Response


def require_comparable(responses: Mapping[str, Response]) -> None:
    (first, one), *others = responses.items()
    for second, two in others:
        if difference := _difference(one, two):
            raise DataError(
                f"{first!r} and {second!r} are models of different rows: {difference}. Fit both to "
                "the same rows in the same order, with incomplete rows dropped for both alike."
            )
        if (unlike := one.is_probability != two.is_probability).any():
            discrete, continuous = first, second
            if not one.is_probability[unlike][0]:
                discrete, continuous = second, first
            raise ModelError(
                f"In {unlike.sum():,} of {len(unlike):,} rows, {discrete!r} gives the response a "
                f"probability and {continuous!r} gives it a density. A density changes with the "
                "units, so the two can't be compared. Use families that are both discrete or both "
                "continuous, with the same censoring and the same treatment of zeros."
            )


def _difference(one: Response, two: Response) -> str:
    if len(one.y) != len(two.y):
        return f"they have {len(one.y):,} and {len(two.y):,} rows"
    if one.y.shape != two.y.shape or not np.allclose(one.y, two.y, rtol=1e-12, atol=0):
        if one.name != two.name:
            return f"one is of {one.name} and the other of {two.name}, which share no scale"
        return f"their values of {one.name} differ"
    if not np.array_equal(one.weights, two.weights):
        return "their frequency weights differ"
    if one.trials is not None and two.trials is not None and (one.trials != two.trials).any():
        return "their trials differ"
    return ""
