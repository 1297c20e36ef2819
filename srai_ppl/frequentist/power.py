"""Power, and the p-value to expect, against sample size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special, stats

from srai_ppl.data.values import as_positive, as_probability, as_whole, one_of, require
from srai_ppl.errors import ModelError
from srai_ppl.frequentist.hypothesis.counts import binomial_tails, poisson_tails
from srai_ppl.frequentist.hypothesis.proportions import fisher_tails, is_thin, pooled_z
from srai_ppl.frequentist.hypothesis.tails import error_rates, normal_tails, single, tail_pvalue
from srai_ppl.results.display import Displayed
from srai_ppl.results.tree import tree

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Rates = tuple[float, float]
# The power at each size, and a call for both tail areas of the null at the statistic's median.
type Outlook = tuple[np.ndarray, Callable[[], Any]]

_TESTS = ("z", "t", "paired_t", "two_sample_z", "two_sample_t")
_TESTS_OF_COUNTS = ("binomial", "poisson", "proportion", "chi_squared")
_MOST_TABLES = 250_000


@dataclass(frozen=True, repr=False, eq=False)
class PowerCurve(Displayed, np.lib.mixins.NDArrayOperatorsMixin):
    """`power` and `typical_pvalue` by n, in `table`. It also acts as the array of powers."""

    test: str
    effect: float
    alpha: float
    table: pd.DataFrame

    @property
    def power(self) -> np.ndarray:
        return self.table["power"].to_numpy()

    def sample_size(self, target: float = 0.8) -> float:
        """The smallest listed n from which the power stays at `target` or above."""
        target = as_probability(target, "target")
        lasting = self.table["power"].sort_index(ascending=False).cummin()
        if lasting.iloc[0] < target:
            raise ModelError(
                f"At the largest n the power is only {lasting.iloc[0]:.3g}. Go higher."
            )
        return lasting.index[lasting >= target].tolist()[-1]

    @cached_property
    def idata(self) -> xr.DataTree:
        attrs = {"test": self.test, "effect": self.effect, "alpha": self.alpha}
        return tree({"power": xr.Dataset.from_dataframe(self.table)}, attrs)

    def plot(self) -> "Figure":
        """Power and the typical p-value against n."""
        import matplotlib.pyplot as plt

        figure, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
        for panel, (name, column) in zip(axes, self.table.sort_index().items(), strict=True):
            panel.plot(column, marker="o" if len(column) < 30 else "")
            panel.axhline(self.alpha, color="C3", linestyle="--", label=f"α = {self.alpha:g}")
            panel.set(xlabel="n", ylabel=str(name).replace("_pvalue", " p-value"))
        axes[0].set_ylim(0, 1.02)
        axes[1].set_yscale("log")
        axes[1].legend(frameon=False)
        figure.suptitle(self._heading())
        return figure

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.power, dtype=dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        arrays = [item.power if isinstance(item, PowerCurve) else item for item in inputs]
        return getattr(ufunc, method)(*arrays, **options)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, position: Any) -> Any:
        return self.power[position]

    def _heading(self) -> str:
        name = self.test.replace("_", " ")
        return f"Power of the {name} test at level {self.alpha:g} for an effect of {self.effect:g}"


def power(
    test: str | Callable[..., Any],
    effect: float,
    n: ArrayLike,
    alpha: float = 0.05,
    *,
    alternative: str = "two-sided",
    sigma: float = 1,
    p: float = 0.5,
    rate: float = 1,
    df: int = 1,
) -> Any:
    """The chance that a test at level `alpha` rejects, when the truth is `effect` from the null.

    | `test` | `effect` | `n` |
    |---|---|---|
    | `z`, `t`, `paired_t` | mean minus null, for an sd of `sigma` | observations or pairs |
    | `two_sample_z`, `two_sample_t` | difference of means, likewise | in each group |
    | `binomial` | probability minus `p` | trials |
    | `proportion` | first probability minus the second, `p` | trials in each group |
    | `poisson` | rate minus `rate` | exposure |
    | `chi_squared` | Cohen's w, on `df` degrees of freedom | observations |

    Args:
        test: A test function, or a name from the table.
        effect: How far the truth is from the null.
        n: One sample size, or several.
        alpha: The test's level.
        alternative: `"two-sided"`, `"less"` or `"greater"`.
        sigma: The sd of one observation, or of one pair's difference.
        p: The probability under the null, or in the second group.
        rate: The Poisson rate under the null.
        df: The degrees of freedom of a chi-squared test.

    Returns:
        For one `n` a number. For several a `PowerCurve`, which also holds the typical p-value:
        the one at the median of the statistic.

    Examples:
        >>> import srai_ppl as sp
        >>> round(sp.power("two_sample_t", 0.5, 64), 3)
        0.801
        >>> sp.power("two_sample_t", 0.5, range(2, 100)).sample_size(0.8)
        64
    """
    name = str(getattr(test, "__name__", test)).lower().replace("-", "_").replace(" ", "_")
    name = one_of(name.removesuffix("_test"), _TESTS + _TESTS_OF_COUNTS, "test")
    rates = error_rates(alternative, 1 - as_probability(alpha, "alpha"))
    effect, sizes = single(effect, "effect"), as_positive(n, "n")
    if name != "poisson":
        least = 2 if name.endswith("t") else 1
        require((sizes % 1 == 0) & (sizes >= least), sizes, "n", f"must be whole, from {least} up")
        sizes = sizes.astype(int)
    if name in _TESTS:
        chance, areas = _of_means(name, effect / single(sigma, "sigma", as_positive), sizes, rates)
    elif name == "chi_squared":
        alternative = "greater"
        chance, areas = _of_chi_squared(effect, sizes, alpha, as_whole(df, "df"))
    elif name == "poisson":
        chance, areas = _of_poisson(single(rate, "rate", as_positive), effect, sizes, rates)
    else:
        truth = as_probability(as_probability(p, "p") + effect, "p + effect, the true probability,")
        outlook = _of_binomial if name == "binomial" else _of_proportions
        chance, areas = outlook(p, truth, sizes, rates)
    if np.ndim(n) == 0:
        return float(chance[0])
    below, above = areas()
    columns = {"power": chance, "typical_pvalue": tail_pvalue(below, above, alternative)}
    return PowerCurve(name, effect, alpha, pd.DataFrame(columns, pd.Index(sizes, name="n")))


def _of_means(name: str, effect: float, n: np.ndarray, rates: Rates) -> Outlook:
    groups = 2 if name.startswith("two_sample") else 1
    shift, df = effect * np.sqrt(n / groups), groups * (n - 1)
    # A row for each side on which the test rejects.
    signs, levels = np.array([side for side in zip((1, -1), rates, strict=True) if side[1]]).T
    towards, critical = signs[:, None] * shift, levels[:, None]
    if name.endswith("z"):
        return special.ndtr(towards + special.ndtri(critical)).sum(0), lambda: normal_tails(shift)
    chance = stats.nct.sf(-special.stdtrit(df, critical), df, towards).sum(0)
    return np.minimum(chance, 1), lambda: special.stdtr(
        df, np.c_[[1, -1]] * stats.nct.median(df, shift)
    )


def _of_chi_squared(effect: float, n: np.ndarray, alpha: float, df: int) -> Outlook:
    truth = stats.ncx2(df, n * effect**2)
    return truth.sf(stats.chi2.isf(alpha, df)), lambda: (None, stats.chi2.sf(truth.median(), df))


def _of_binomial(p: float, truth: float, n: np.ndarray, rates: Rates) -> Outlook:
    laws = stats.binom(n, p), stats.binom(n, truth)
    return _of_exact_test(*laws, rates, lambda k: binomial_tails(k, n, p))


def _of_poisson(rate: float, effect: float, n: np.ndarray, rates: Rates) -> Outlook:
    truth = single(rate + effect, "rate + effect, the true rate,", as_positive)
    laws = stats.poisson(n * rate), stats.poisson(n * truth)
    return _of_exact_test(*laws, rates, lambda k: poisson_tails(k, n * rate))


def _of_exact_test(null: Any, truth: Any, rates: Rates, areas: Callable[[Any], Any]) -> Outlook:
    chance = truth.sf(null.isf(rates[0])) if rates[0] else 0
    if rates[1]:
        edge = null.ppf(rates[1])
        chance = chance + truth.cdf(edge - (null.cdf(edge) > rates[1]))
    return np.asarray(chance), lambda: areas(truth.median())


def _of_proportions(p: float, truth: float, n: np.ndarray, rates: Rates) -> Outlook:
    chance = np.array([_power_of_proportions(p, truth, size, rates) for size in n.tolist()])
    return chance, lambda: _areas(stats.binom.median(n, truth), stats.binom.median(n, p), n)


def _power_of_proportions(p: float, truth: float, n: int, rates: Rates) -> float:
    """A sum over the probable tables, or the normal approximation when those are very many."""
    ends = stats.binom.ppf([1e-10, 1 - 1e-10], n, np.c_[[truth, p]])
    if np.prod(np.diff(ends)) > _MOST_TABLES:
        null_sd = np.sqrt((p + truth) * (1 - (p + truth) / 2) / n)
        sd = np.sqrt((p * (1 - p) + truth * (1 - truth)) / n)
        shifts = np.array([truth - p, p - truth])
        return float(special.ndtr((shifts + null_sd * special.ndtri(rates)) / sd).sum())
    k1, k2 = (np.arange(first, last + 1) for first, last in ends)
    below, above = _areas(*np.meshgrid(k1, k2, indexing="ij"), n)
    rejected = ((above <= rates[0]) & (rates[0] > 0)) | ((below <= rates[1]) & (rates[1] > 0))
    return float(stats.binom.pmf(k1, n, truth) @ rejected @ stats.binom.pmf(k2, n, p))


def _areas(k1: np.ndarray, k2: np.ndarray, n: Any) -> np.ndarray:
    """The tail areas that `proportion_test` would find."""
    areas, thin = np.array(normal_tails(pooled_z(k1, n, k2, n))), is_thin(k1, n, k2, n)
    n = np.broadcast_to(n, thin.shape)[thin]
    areas[:, thin] = fisher_tails(k1[thin], n, k2[thin], n)
    return areas
