"""A row of totals or means under a table, which would pass for one more observation."""

import numpy as np
import pandas as pd

_TOTALS = {"total", "totals", "grand total", "sum"}
_MEANS = {"mean", "average"}  # also ordinary levels, so the numbers must bear them out
_FEWEST_TERMS = 5  # a shorter sum is too easily a coincidence
_ROUNDING = 0.02  # of a column's range


def find_totals(frame: pd.DataFrame) -> tuple[int, str] | None:
    """The position of the last row with numbers, and what gives it away, if it holds totals."""
    numbers = frame.select_dtypes("number")
    filled = np.flatnonzero(numbers.notna().any(axis=1))
    if len(filled) < 2:
        return None
    row, words = int(filled[-1]), set()
    for _, column in frame.select_dtypes(exclude="number").items():
        label = str(column.iloc[row])
        word = label.lower().rstrip(":")
        if word in _TOTALS | _MEANS and column.isin([label]).sum() == 1:
            words.add(word)
            if word in _TOTALS:
                return row, f"it is called {label!r}"
    for name, column in numbers.items():
        values = column.to_numpy(float, na_value=np.nan)
        last, above = values[row], values[:row][np.isfinite(values[:row])]
        if _is_sum(last, above):
            return row, f"its {name} is the sum of those above"
        if words and above.size and abs(last - above.mean()) < _ROUNDING * np.ptp(above):
            return row, f"its {name} is the mean of those above"
    return None


def _is_sum(last: float, above: np.ndarray) -> bool:
    # Small numbers of both signs often add up to another, but rarely to the largest of all.
    stands_out = np.count_nonzero(above) >= _FEWEST_TERMS and np.abs(above).max() < abs(last)
    return bool(stands_out and np.isclose(above.sum(), last, rtol=1e-9, atol=0))
