"""The largest jobs that are accepted. Past these, a quick refusal beats running out of memory."""

from typing import NamedTuple

from srai_ppl.errors import ModelError


class Limit(NamedTuple):
    """The most that is accepted of something, what it counts, and how to need less."""

    most: int
    counted: str
    remedy: str


LIMITS = {
    "rows": Limit(100_000_000, "rows", "Aggregate identical rows, or fit a sample of them."),
    "columns": Limit(
        5_000,
        "design columns",
        "Give a column with many levels a group effect, (1 | g), or use fewer interactions.",
    ),
    "cells": Limit(
        500_000_000,
        "design cells (rows × columns)",
        "Give a column with many levels a group effect, (1 | g), or aggregate identical rows.",
    ),
    "crossed_effects": Limit(
        15_000,
        "effects that are crossed with those of the largest grouping",
        "Leave out the rarest levels, or use fit(model).",
    ),
    "draws": Limit(100_000_000, "draws", "Ask for fewer draws or chains."),
    "stored_values": Limit(
        500_000_000, "stored values (draws × variables)", "Ask for fewer draws or chains."
    ),
    "formula_length": Limit(100_000, "characters in the formula", "Write `.` for all columns."),
    "formula_terms": Limit(5_000, "terms in the formula", "Use fewer interactions."),
    "formula_depth": Limit(50, "levels of nesting in the formula", "Compute a column first."),
}


def check_limit(kind: str, amount: int) -> None:
    """Refuse `amount` if it is over the limit called `kind`. Call this before allocating."""
    most, counted, remedy = LIMITS[kind]
    if amount > most:
        raise ModelError(f"This needs {amount:,} {counted}, and the limit is {most:,}. {remedy}")
