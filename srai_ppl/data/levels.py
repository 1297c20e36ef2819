"""When two labels are one level, and when they only look as if they should be."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from srai_ppl.alerts import warn
from srai_ppl.data.values import Label
from srai_ppl.errors import DataError, ModelWarning


def tidy(text: str) -> str:
    """Text without outer spaces, and with one spelling for each accented letter."""
    return unicodedata.normalize("NFC", text.strip())


def tidy_label(label: Label) -> str:
    """As `tidy`, and with plain spaces for the no-break ones of text copied from a web page."""
    return tidy(str(label)).replace("\xa0", " ")


def match_levels(
    levels: Sequence[Label], known: Sequence[Label], key: Callable[[Label], Label] = str
) -> list[int]:
    """Each level's place in `known`, or -1. Without an exact match, one with its `key` will do.

    Numbers meet text by value, since a file's 007 is read as 7 unless its column also has words.
    A number that could be either of two labels, such as 1.1 and 1.10, is an error.
    """
    exact = {str(level): place for place, level in enumerate(known)}
    kinds = {*map(type, levels), *map(type, known)}
    places = [exact.get(str(level), -1) for level in levels]
    if len(kinds) == 1 and -1 not in places:
        return places
    if not all(issubclass(kind, str) for kind in kinds):
        key = _by_value
    loose = {key(level): place for place, level in enumerate(known)}
    spellings = Counter(map(key, known))
    for level in levels:
        if not isinstance(level, str) and spellings[level] > 1:
            alike = show_levels([other for other in known if key(other) == level])
            raise DataError(
                f"The number {level} could be any of the labels {alike}. Give labels as text: "
                "read their column with dtype=str."
            )
    return [exact.get(str(level), loose.get(key(level), -1)) for level in levels]


def show_levels(levels: Sequence[Label]) -> str:
    """The first few, for a message."""
    return ", ".join(map(repr, levels[:10])) + (", …" if len(levels) > 10 else "")


def warn_of_respelling(
    name: str, levels: Sequence[Label], remedy: str, known: Sequence[Label] = ()
) -> None:
    """Warn if one of `levels` differs from another only in case, spacing or a final stop."""
    spellings = {_folded(level): level for level in known}
    for level in levels:
        if (other := spellings.setdefault(_folded(level), level)) != level:
            warn(
                f"{name} has the levels {other!r} and {level!r}, which count as different. "
                f"Spell them alike if they are one, {remedy}.",
                ModelWarning,
            )
            return


def _by_value(level: Label) -> Label:
    for read in (int, float):  # long identifiers stay exact
        with suppress(ValueError):
            return read(str(level))
    return level


def _folded(level: Label) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split()).rstrip(".")
