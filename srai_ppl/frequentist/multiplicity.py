"""Many tests at once: the family-wise error rate, and p-values adjusted for it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srai_ppl.data.values import as_counts, as_numbers, as_probability, one_of, require
from srai_ppl.frequentist.hypothesis.result import HypothesisTest

_METHODS = ("holm", "bonferroni", "hochberg", "bh", "by")
_SPELLINGS = {"benjamini-hochberg": "bh", "fdr-bh": "bh", "fdr": "bh", "benjamini-yekutieli": "by"}


def fwer(m: ArrayLike, alpha: float = 0.05) -> float | np.ndarray:
    """The chance 1 − (1 − α)ᵐ that `m` independent tests at level `alpha` reject a true null.

    Args:
        m: The number of tests, or several such numbers.
        alpha: Each test's level.

    Returns:
        The family-wise error rate: a number, or an array like `m`.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.fwer(20), 2)
        0.64
    """
    rate = -np.expm1(as_counts(m, "m") * np.log1p(-as_probability(alpha, "alpha")))
    return float(rate[0]) if np.ndim(m) == 0 else rate


def adjust_pvalues(
    pvalues: ArrayLike | Sequence[HypothesisTest] | Mapping[Any, float | HypothesisTest],
    method: str = "holm",
    alpha: float = 0.05,
) -> pd.DataFrame:
    """Adjust m p-values for multiplicity. The i-th smallest is held against a threshold.

    | `method` | Threshold | Rejects | Controls |
    |---|---|---|---|
    | `bonferroni` | α/m | each below it | the family-wise rate |
    | `holm` | α/(m − i + 1) | all before the first above it | the family-wise rate |
    | `hochberg` | α/(m − i + 1) | all up to the last below it | the same, if independent |
    | `bh` | α i/m | all up to the last below it | the false discovery rate, if independent |
    | `by` | α i/(m Σ 1/k) | all up to the last below it | the false discovery rate |

    Args:
        pvalues: A sequence, Series or dict of p-values or of test results.
        method: A name from the table.
        alpha: The error rate to control.

    Returns:
        A table in the same order and with the same labels, whose columns are `pvalue`,
        `threshold`, `adjusted` and `reject`.

    Examples:
        >>> import srai_ppl as sp
        >>> sp.adjust_pvalues([0.01, 0.04, 0.03])["adjusted"].round(2).tolist()
        [0.03, 0.06, 0.06]
    """
    spelt = str(method).lower().replace("_", "-")
    method = one_of(_SPELLINGS.get(spelt, spelt), _METHODS, "method")
    alpha = as_probability(alpha, "alpha")
    p, labels = _labelled(pvalues)
    order = np.argsort(p)
    factors = _factors(method, len(p))
    scaled = np.minimum(p[order] * factors, 1)
    steps_down = method in ("holm", "bonferroni")
    adjusted, threshold = np.empty_like(p), np.empty_like(p)
    adjusted[order] = (
        np.maximum.accumulate(scaled) if steps_down else np.minimum.accumulate(scaled[::-1])[::-1]
    )
    threshold[order] = alpha / factors
    # A p-value on its threshold is rejected, however the product above was rounded.
    adjusted[(adjusted > alpha) & (adjusted <= alpha + 2 * np.spacing(alpha))] = alpha
    columns = {"pvalue": p, "threshold": threshold, "adjusted": adjusted}
    return pd.DataFrame(columns | {"reject": adjusted <= alpha}, index=labels, copy=False)


def _labelled(pvalues: Any) -> tuple[np.ndarray, Any]:
    labels = pvalues.index if isinstance(pvalues, pd.Series | pd.DataFrame) else None
    if isinstance(pvalues, Mapping):
        labels, pvalues = list(pvalues), list(pvalues.values())
    if isinstance(pvalues, list | tuple):
        pvalues = [getattr(item, "pvalue", item) for item in pvalues]
    p = as_numbers(pvalues, "pvalues")
    require((p >= 0) & (p <= 1), p, "pvalues", "must lie between 0 and 1")
    return p, labels


def _factors(method: str, m: int) -> np.ndarray:
    """α over each threshold, from the smallest p-value up."""
    rank = np.arange(1.0, m + 1)
    if method == "bonferroni":
        return np.full(m, m)
    if method in ("holm", "hochberg"):
        return m - rank + 1
    return m / rank * ((1 / rank).sum() if method == "by" else 1)
