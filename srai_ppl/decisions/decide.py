"""A decision under a posterior."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import interpolate, optimize

from srai_ppl.data.values import Label, Table, as_numbers, as_whole, one_of
from srai_ppl.decisions import preposterior
from srai_ppl.decisions.choice import Choice
from srai_ppl.decisions.decision import Decision
from srai_ppl.decisions.preposterior import Experiment, folds
from srai_ppl.decisions.sample_size import SampleSize, best_sample_size
from srai_ppl.decisions.stakes import Stakes, Utility, Value, undefined_utility
from srai_ppl.decisions.tables import Cost, names
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed
from srai_ppl.results.checks import require_posterior
from srai_ppl.results.tree import dataset, tree

type Payoff = float | Callable[[xr.Dataset], ArrayLike]

_FEWEST_DRAWS = 2 * preposterior.FOLDS
_FEWEST_WEIGHTED = 200
_PRICES = 9
# Keeps simulated data independent of posterior draws that were made from the same seed.
_STREAM = 0x45565349


@dataclass(frozen=True, repr=False, eq=False)
class PosteriorDecision(Choice):
    """What `decide` returns. Each `se` is a Monte Carlo error that allows for autocorrelation."""

    fit: xr.DataTree
    shape: tuple[int, int]
    experiment: Callable[..., Experiment] | None
    seed: Seed

    @cached_property
    def table(self) -> pd.DataFrame:
        """As for `Decision`, with the `se` of `expected` and each action's chance of being best."""
        payoffs = self.stakes.payoffs
        leads = payoffs == payoffs.max(1, keepdims=True)
        return self.stakes.table(self.actions, self.losses).assign(
            se=_standard_error(_fold_means(self.stakes.utilities)),
            probability_best=(leads / leads.sum(1, keepdims=True)).mean(0),
        )

    def evpi(self) -> Value:
        """The expected value of learning every parameter: E maxₐ payoff − maxₐ E payoff."""
        value = self.stakes.perfect_value()
        if self.stakes.utility is None or value == 0:
            return Value(value, _standard_error(_fold_means(self.stakes.gains(0).max(1))))
        gains, below = (self.stakes.gains(price).max(1) for price in (value, 0.999 * value))
        slope = (below - gains).mean() / (0.001 * value)
        return Value(value, _standard_error(_fold_means(gains)) / slope)

    def evsi(self, n: int, of: Label | Table | None = None, *, seed: Seed = None) -> Value:
        """The expected value of `n` more observations.

        `of` is the label of the unit to observe. For a regression it is a table of rows, each of
        which is observed `n` times.
        """
        if as_whole(n, "n", 0) == 0:
            return Value(0)
        experiment, most = self._experiment(n, of), self.stakes.perfect_value()
        if most == 0:
            return Value(0)
        prices = np.linspace(0, most, 1 if self.stakes.utility is None else _PRICES)
        gains = np.stack([self.stakes.gains(price) for price in prices], axis=1)
        if np.isinf(gains).any():
            raise undefined_utility(self.stakes.payoffs.min() - most)
        by_fold = preposterior.gains_by_fold(experiment, gains, self._rng(seed))
        if self.stakes.utility is None:
            return Value(np.clip(by_fold.mean(), 0, most), _standard_error(by_fold[:, 0]))
        return _break_even(prices, by_fold)

    def preposterior(
        self, n: int, of: Label | Table | None = None, *, seed: Seed = None
    ) -> pd.DataFrame:
        """By simulated outcome: its `probability`, the `best` action, and what is `expected`."""
        experiment, draws = self._experiment(n, of), len(self.stakes.payoffs)
        outcomes = preposterior.simulated(experiment, draws, self._rng(seed))
        distinct, counts = np.unique(outcomes, axis=0, return_counts=True)
        means = []
        for logs in preposterior.log_likelihoods(experiment, distinct, draws):
            weights = np.exp(logs)
            means.append(weights @ self.stakes.utilities / weights.sum(1, keepdims=True))
        if distinct.shape[1] == 1:
            labels = pd.Index(distinct[:, 0], name="outcome")
        else:
            labels = pd.MultiIndex.from_arrays(distinct.T)
        return self._after(np.concatenate(means), pd.Series(counts / draws, labels))

    def update(self, n: int, outcome: ArrayLike, of: Label | Table | None = None) -> Decision:
        """The decision after `n` more observations gave `outcome`, as `preposterior` labels it.

        Its states are the draws, each weighted by the outcome's likelihood.
        """
        experiment, draws = self._experiment(n, of), len(self.stakes.payoffs)
        seen = as_numbers(outcome, "outcome")
        foreseen = preposterior.simulated(experiment, draws, self._rng(None))
        if len(seen) != foreseen.shape[1]:
            raise ModelError(
                f"outcome has {len(seen)} numbers, but this study gives {foreseen.shape[1]}: a "
                "row's label in preposterior(n, of). of= names what was observed."
            )
        refit = "Check it, or fit the model again with the new data."
        if (seen < foreseen.min(0)).any() or (seen > foreseen.max(0)).any():
            raise ModelError(f"No draw foresaw an outcome as extreme as {outcome!s}. {refit}")
        weights = np.exp(next(preposterior.log_likelihoods(experiment, seen[None], draws))[0])
        weights /= weights.sum()
        if (effective := 1 / (weights @ weights)) < _FEWEST_WEIGHTED:
            raise ModelError(f"This outcome leaves only {effective:.0f} effective draws. {refit}")
        payoffs = pd.DataFrame(self._as_given().T, self.actions)
        return Decision(payoffs, pd.Series(weights), self.stakes.utility, losses=self.losses)

    def sample_size(
        self, sizes: ArrayLike, cost: Cost, of: Label | Table | None = None, *, seed: Seed = None
    ) -> SampleSize:
        """The n among `sizes` with the highest EVSI net of `cost`, a price each or a function."""
        shared = int(self._rng(seed).integers(2**63))
        return best_sample_size(sizes, cost, lambda n: self.evsi(n, of, seed=shared), self.evpi())

    @cached_property
    def idata(self) -> xr.DataTree:
        """The groups `decision` (the table by action) and `posterior` (each action's payoff)."""
        name = "loss" if self.losses else "payoff"
        draws = {name: self._as_given().reshape(*self.shape, -1)}
        posterior = dataset(draws, {name: ["action"]}, {"action": names(self.actions)})
        groups = {"decision": self._summary_group(), "posterior": posterior}
        return tree(groups, {"best": str(self.best)})

    def _rng(self, seed: Seed) -> np.random.Generator:
        entropy = np.random.default_rng(self.seed if seed is None else seed).integers(2**63)
        return np.random.default_rng([_STREAM, int(entropy)])

    def _experiment(self, n: int, of: Label | Table | None) -> Experiment:
        n = as_whole(n, "n")
        if self.experiment is not None:
            return self.experiment(n) if of is None else self.experiment(n, of)
        from srai_ppl.frontends.predictors import predictor_for

        try:
            predictor = predictor_for(self.fit)
        except ModelError as error:
            raise ModelError(
                "This fit is not of a template, so it does not say what more data would be. Pass "
                "decide(..., experiment=f), where f(n) returns an object with simulate(rng), "
                "giving outcomes shaped (draws, k), and log_likelihood(outcomes), shaped "
                "(outcomes, draws)."
            ) from error
        return predictor.experiment(self.fit, n, of)

    def _notes(self) -> list[str]:
        gains = self.stakes.gains(0)
        close = gains.mean(0) > -2 * _standard_error(_fold_means(gains))
        if not close.any():
            return []
        rivals = ", ".join(names(self.actions[close]))
        return [f"Within Monte Carlo error of the best: {rivals}. More draws would tell."]


def decide[Action: Hashable](
    fit: xr.DataTree,
    payoffs: Mapping[Action, Payoff],
    utility: Utility | None = None,
    *,
    losses: bool = False,
    experiment: Callable[..., Experiment] | None = None,
    seed: Seed = 0,
) -> PosteriorDecision:
    """Choose the action with the highest posterior expected payoff, and price more data.

    Args:
        fit: A DataTree with a `posterior`.
        payoffs: For each action, a function from the posterior Dataset to a payoff for each
            draw, or a constant.
        utility: An increasing function of a payoff, as in `Decision`.
        losses: Whether `payoffs` gives losses, of which the least is best.
        experiment: A function from n (and any `of`) to an `Experiment`. `evsi` needs it unless
            the fit is of a template.
        seed: Seeds the data that `evsi` simulates.

    Returns:
        A result with the `.best` action, a `.table` of each action's expected payoff, and the
        values of information `.evpi()` and `.evsi(n)`.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(14, "binomial", trials=20, prior="flat"), seed=1)
        >>> payoffs = {"launch": lambda posterior: 100 * posterior["p"] - 50, "shelve": 0}
        >>> sp.decide(fit, payoffs).best
        'launch'
    """
    one_of(losses, (False, True), "losses")
    require_posterior(fit, "decide")
    if not isinstance(payoffs, Mapping) or not payoffs:
        raise ModelError("payoffs must be a dict from each action to a function of the posterior.")
    posterior = fit["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    if (draws := shape[0] * shape[1]) < _FEWEST_DRAWS:
        raise ModelError(f"decide needs at least {_FEWEST_DRAWS} draws, but the fit has {draws}.")
    columns = [_payoff(action, payoff, posterior, shape) for action, payoff in payoffs.items()]
    table = (-1 if losses else 1) * np.column_stack(columns)
    stakes = Stakes(table, np.full(draws, 1 / draws), utility)
    actions = pd.Index(list(payoffs), tupleize_cols=False)
    return PosteriorDecision(actions, stakes, losses, fit, shape, experiment, seed)


def _payoff(action: Any, payoff: Any, posterior: xr.Dataset, shape: tuple[int, int]) -> np.ndarray:
    # A copy, since a function may well work in place.
    value = payoff(posterior.copy(deep=True)) if callable(payoff) else payoff
    if isinstance(value, xr.DataArray):
        if extra := [
            dim for dim in value.dims if dim not in ("chain", "draw") and value.sizes[dim] > 1
        ]:
            raise ModelError(
                f"The payoff of {action!r} must be one number for each draw, but also has the "
                f"dimensions {extra}. Select with .sel, or add up with .sum."
            )
        value = value.transpose("chain", "draw", ..., missing_dims="ignore")
    array = np.asarray(value)
    draws = shape[0] * shape[1]
    fits = array.size == 1 or (array.size == draws and array.shape[0] in (shape[0], draws))
    if not fits or array.dtype.kind not in "biuf":
        raise ModelError(
            f"The payoff of {action!r} must be a number, or numbers shaped {shape} like the "
            f"draws, but has the shape {array.shape} and the type {array.dtype}."
        )
    if bad := np.count_nonzero(~np.isfinite(array)):
        raise ModelError(
            f"The payoff of {action!r} is not finite in {bad:,} of {array.size:,} draws."
        )
    return np.broadcast_to(array.astype(float).ravel(), draws)


def _fold_means(values: np.ndarray) -> np.ndarray:
    return np.array([values[fold].mean(0) for fold in folds(len(values))])


def _standard_error(by_fold: np.ndarray) -> Any:
    return (by_fold - by_fold[0]).std(0, ddof=1) / np.sqrt(len(by_fold))


def _break_even(prices: np.ndarray, by_fold: np.ndarray) -> Value:
    """The price at which the gain in utility is zero, with its error by the delta method."""
    curves = interpolate.CubicSpline(prices, by_fold, axis=1)
    free, dearest = by_fold[:, [0, -1]].mean(0)
    if free <= 0 or dearest >= 0:
        price = prices[0] if free <= 0 else prices[-1]
    else:
        price = optimize.brentq(lambda x: curves(x).mean(), 0, prices[-1], xtol=1e-9 * prices[-1])
    return Value(price, _standard_error(curves(price)) / abs(curves(price, 1).mean()))
