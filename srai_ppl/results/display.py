"""How a small result shows itself: a heading, a table and notes, as text or as HTML."""

import sys
import unicodedata
from html import escape

import pandas as pd

from srai_ppl.errors import ModelError

FIXED_INTERVALS = "This result's intervals are fixed. Give prob to the call that made it."
_IN_ASCII = {
    "−": "-", "·": "*", "×": "x", "±": "+/-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~=",
    "²": "^2", "√": "sqrt ", "∞": "inf", "∝": "proportional to", "Σ": "sum", "’": "'", "…": "...",
}  # fmt: skip


def printable(text: str) -> str:
    """`text`, with whatever standard output can't encode spelt in ASCII: σ² as sigma^2."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lacking = [sign for sign in set(text) if not sign.encode(encoding, "ignore")]
    return text.translate({ord(sign): _spell(sign) for sign in lacking})


def _spell(sign: str) -> str:
    match unicodedata.name(sign, "").split():
        case _ if sign in _IN_ASCII:
            return _IN_ASCII[sign]
        case ["GREEK", size, "LETTER", letter]:
            return letter.lower() if size == "SMALL" else letter.title()
    return sign.encode("ascii", "backslashreplace").decode()  # so that two labels stay two


def format_number(value: float) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


class Displayed:
    """Base of the frozen results. Declare them with `@dataclass(frozen=True, repr=False)`."""

    def _heading(self) -> str:
        raise NotImplementedError

    def _rows(self) -> pd.DataFrame:
        """What is shown: by default, the result's `table`."""
        return self.table  # type: ignore[attr-defined]

    def _tables(self) -> list[pd.DataFrame]:
        return [self._rows()]

    def _notes(self) -> list[str]:
        return []

    def _summary(self) -> pd.DataFrame:
        """What `summary` gives: by default, the result's `table`."""
        return self.table  # type: ignore[attr-defined]

    def _summary_at(self, prob: float) -> pd.DataFrame:
        """The same with intervals at another level, for a result that can compute them."""
        raise ModelError(FIXED_INTERVALS)

    def __repr__(self) -> str:
        tables = (each.to_string(float_format=format_number, na_rep="") for each in self._tables())
        return printable("\n".join([self._heading(), *tables, *self._notes()]))

    def _repr_html_(self) -> str:
        table = "".join(
            each.to_html(float_format=format_number, na_rep="", border=0) for each in self._tables()
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return f"<p><strong>{escape(self._heading())}</strong></p>{table}{notes}"
