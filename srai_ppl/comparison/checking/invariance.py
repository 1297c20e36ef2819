"""Draws from the posterior keep their law under a move that is known to be right. Others drift.

So each draw is moved, and ranks, spreads, products and the log density must not change on average.
As the move gets short, these become Stein's identities E[∇log p] = 0 and E[(x − mean) ∇log pᵀ] = −I
(Gorham and Mackey 2015). The finite move also serves bounds, heavy tails and whole numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import xarray as xr
from scipy import special

from srai_ppl.comparison.checking.paired import ranks
from srai_ppl.comparison.checking.reference_moves import Positions, reference_moves
from srai_ppl.comparison.checking.result import FALSE_ALARM_RATE, Finding
from srai_ppl.comparison.derived import sampled_variables
from srai_ppl.comparison.verdict import Sample, unconverged
from srai_ppl.densities.base import Density, Values, summed
from srai_ppl.errors import NotApplicable
from srai_ppl.inference.convergence import why_stuck
from srai_ppl.results.columns import Columns, flatten
from srai_ppl.results.tree import dataset

MOST_DRAWS, FEWEST_DRAWS, MOST_VALUES = 10_000, 2000, 4_000_000
ROUGH_ESS, ROUGH_R_HAT = 100, 1.1  # enough to show a fault, though not to rule one out
ESS_PER_BATCH, MOST_BATCHES = 10, 100
MOST_PAIRED = 100  # entries, of the smallest variables first
MOVES = (2, 6, 24)  # in rounds, until the draws have moved far enough for a drift to show
MOST_WORK = 0.2  # of a round that another may follow, in the units of `Density.cost`
FURTHER_MOVES = 8  # to describe a fault
SLIGHT = 0.1  # a change of correlation that any slip may cause
PLAUSIBLE = 0.01  # the p-value at which a repair accounts for a fault
LEAST_WEIGHT = 0.05  # the share of the draws that a repair's weights must leave in effect


def invariance_test(density: Density, posterior: xr.Dataset, rng: np.random.Generator) -> Finding:
    """Test draws of the model's variables. Unconverged chains can fail, but can't pass."""
    names = sampled_variables(density)
    columns = flatten(posterior[names], names)
    if fault := _obvious_fault(columns, density):
        return Finding(0.0, fault)
    diagnostics = Sample(columns).judged(set(np.array(columns.labels)[columns.constant]))
    ess, doubt = diagnostics["ess_bulk"].min(), unconverged(diagnostics)
    if not (ess >= ROUGH_ESS and diagnostics["r_hat"].max() < ROUGH_R_HAT):
        raise _unconverged(density, posterior, doubt)
    values, batches = _batched(posterior, ess, density.size)
    moves = reference_moves(density, values, ess, rng)
    start = next(moves)
    if fault := _impossible(values, start, names):
        return Finding(0.0, fault)
    for count in MOVES:
        drift = Drift.between(density, start, _after(moves, count), batches)
        if drift.has_moved_far or count * len(start[1]) * density.cost > MOST_WORK:
            break
    if (pvalue := drift.pvalue()) < FALSE_ALARM_RATE:
        further = Drift.between(density, start, _after(moves, FURTHER_MOVES), batches)
        effect, slips = further.describe() or drift.describe() or _OFF_AS_A_WHOLE
        return Finding(pvalue, f"{effect} {next(_repairs(density, values, drift), slips)}")
    if doubt:
        raise _unconverged(density, posterior, doubt)
    return Finding(pvalue)


_MARGINAL_SLIPS = (
    "Look for a missing Hastings term or Jacobian, a rate given for a scale, a variance given for "
    "a standard deviation, or a stale value."
)
_JOINT_SLIPS = (
    "Look for a stale value, or for collapsed blocks in the wrong order: what a block integrates "
    "out must be drawn afresh after it."
)
_OFF_AS_A_WHOLE = "No one variable stands out, but together they are off.", _MARGINAL_SLIPS


@dataclass(frozen=True)
class Drift:
    """Columns before and after some moves. `ranks[time, batch, draw, column]` lie in (−1, 1)."""

    columns: Columns
    ranks: np.ndarray
    log_density_ranks: np.ndarray
    paired: np.ndarray  # the columns whose products are watched

    @classmethod
    def between(cls, density: Density, start: Positions, end: Positions, batches: int) -> "Drift":
        names, layout = sampled_variables(density), density.layout
        path = {name: np.stack([start[0][name], end[0][name]]) for name in names}
        columns = flatten(dataset(path, layout.dims, layout.coords), names)
        columns = columns.take(np.flatnonzero(~columns.constant))
        found = ranks(np.dstack([columns.values, np.stack([start[1], end[1]])]))
        found = found.reshape(2, batches, -1, found.shape[2]) / (2 * len(start[1]))
        _, owner, sizes = np.unique(columns.variables, return_inverse=True, return_counts=True)
        paired = np.sort(np.argsort(sizes[owner], kind="stable")[:MOST_PAIRED])
        return cls(columns, found[..., :-1], found[..., -1:], paired)

    @property
    def has_moved_far(self) -> bool:
        """Whether every column's correlation with its start is below a half."""
        steps = np.mean((self.ranks[1] - self.ranks[0]) ** 2, axis=(0, 1))
        return bool((steps > self.ranks.var(axis=(0, 1, 2))).all())

    def pvalues(self, weights: np.ndarray | None = None) -> list[np.ndarray]:
        """For marginals, pairs and the draws as a whole, each allowing for its own number."""
        weights = np.ones_like(self.log_density_ranks[0]) if weights is None else weights

        def change(features: np.ndarray) -> np.ndarray:
            return ((features[1] - features[0]) * weights).sum(axis=1)

        marginals = [change(self.ranks), change(self.ranks**2)]
        variables = np.array(self.columns.variables)
        whole = [change(self.log_density_ranks)[:, 0], change(self.log_density_ranks**2)[:, 0]]
        whole += [m[:, variables == v].sum(axis=1) for m in marginals for v in np.unique(variables)]
        before, after = ((r * weights).mT @ r for r in self.ranks[..., self.paired])
        first, second = np.triu_indices(len(self.paired), 1)
        products, total = after - before, (after + before).sum(axis=0)
        # Taking out the part that the two spreads explain leaves the change in correlation.
        slopes = total[first, second] / (total[first, first] + total[second, second])
        spreads = products[:, first, first] + products[:, second, second]
        pairs = products[:, first, second] - slopes * spreads
        return [_t_test(sums) for sums in (np.hstack(marginals), pairs, np.column_stack(whole))]

    def pvalue(self, weights: np.ndarray | None = None) -> float:
        groups = self.pvalues(weights)
        return min(1.0, len(groups) * min(group.min(initial=1) for group in groups))

    def describe(self) -> tuple[str, str] | None:
        """What drifted, and the slips that do that. A wrong marginal also changes products."""
        marginals, pairs, _ = self.pvalues()
        labels, moving = self.columns.labels, "Steps that keep the posterior move"
        if marginals.min() < FALSE_ALARM_RATE:
            column = int(marginals.argmin()) % len(labels)
            old, new = (f"{v.mean():.3g} ± {v.std():.2g}" for v in self.columns.values[..., column])
            return f"{moving} {labels[column]} from {old} to {new}.", _MARGINAL_SLIPS
        if pairs.min(initial=1) < FALSE_ALARM_RATE:
            pair = self.paired[np.array(np.triu_indices(len(self.paired), 1))[:, pairs.argmin()]]
            old, new = (np.corrcoef(r[..., pair].reshape(-1, 2).T)[0, 1] for r in self.ranks)
            names = " and ".join(labels[column] for column in pair)
            slips = _JOINT_SLIPS if abs(new - old) > SLIGHT else _MARGINAL_SLIPS
            return f"{moving} the correlation of {names} from {old:z.2f} to {new:z.2f}.", slips
        return None


def _t_test(sums: np.ndarray) -> np.ndarray:
    """Whether each column of sums[batch, column] has mean 0, with Bonferroni's correction."""
    batches, count = sums.shape
    error = sums.std(axis=0, ddof=1) / np.sqrt(batches)
    t = np.abs(sums.mean(axis=0)) / np.maximum(error, 1e-9)
    return 2 * count * special.stdtr(batches - 1, -t)


def _after(moves: Iterator[Positions], count: int) -> Positions:
    return next(islice(moves, count - 1, None))


def _batched(posterior: xr.Dataset, ess: float, size: int) -> tuple[Values, int]:
    """Thinned and pooled draws, and how many equal batches of them are nearly independent."""
    chains, draws = posterior.sizes["chain"], posterior.sizes["draw"]
    each = max(1, int(min(ess / ESS_PER_BATCH, MOST_BATCHES) / chains))
    most = int(np.clip(MOST_VALUES // size, FEWEST_DRAWS, MOST_DRAWS))
    length = max(1, min(draws, most // chains) // each)
    kept = np.linspace(0, draws - 1, each * length).round().astype(int)
    arrays = {str(name): array.values[:, kept] for name, array in posterior.data_vars.items()}
    return {name: v.reshape(-1, *v.shape[2:]) for name, v in arrays.items()}, chains * each


def _obvious_fault(columns: Columns, density: Density) -> str:
    labels = np.array(columns.labels)
    if (wild := ~np.isfinite(columns.values).all(axis=(0, 1))).any():
        return f"Some draws of {labels[wild][0]} are not finite."
    frozen = (np.ptp(columns.values, axis=1) == 0).all(axis=0) & (columns.values.shape[1] > 1)
    if (frozen := frozen & ~np.isin(columns.variables, density.may_be_constant)).any():
        return f"It never changes {labels[frozen][0]}. Check its update, or take smaller steps."
    return ""


def _impossible(values: Values, start: Positions, names: list[str]) -> str:
    """Values outside the support don't come back from the unconstrained scale as they went."""
    remedy = "Draws must be on the natural scale, and within the model's support."
    for name in names:
        given, found = values[name], start[0][name]
        if not np.allclose(found, given, rtol=1e-4, atol=1e-3 * given.std()):
            return f"Some draws of {name} are impossible. {remedy}"
    # A right draw may round to the edge of its support, as a share of exactly 0 or 1.
    is_edge = summed(
        np.isin(values[name], (0, 1)) & (values[name].dtype.kind == "f") for name in names
    )
    if (~np.isfinite(start[1]) & (is_edge == 0)).any():
        return f"The model has no density at some of the draws. {remedy}"
    return ""


def _unconverged(
    density: Density, posterior: xr.Dataset, doubt: tuple[str, str] | None
) -> NotApplicable:
    assert doubt
    cause = why_stuck({str(name): a.values for name, a in posterior.data_vars.items()}, density)
    return NotApplicable(f"{doubt[1]}. {cause or 'Check a longer run'}".rstrip("."))


def _repairs(density: Density, values: Values, drift: Drift) -> Iterator[str]:
    """The common slips whose repair, by importance weights, stops the drift."""
    if density.discrete:
        return
    free = density.layout.to_free(values)
    jacobian = density.safe_log_density(density.unconstrain(values)) - density.log_joint(free)
    slips = {
        "a missing Jacobian, or the Hastings term of a step on the log or logit scale": jacobian,
        "a Jacobian that is counted twice: target.log_density includes it": -jacobian,
    }
    for name, term in density.log_prior(free).items():
        slips[f"the prior of {name} being left out"] = summed([term])
    fits = {}
    for slip, log_weights in slips.items():
        weights = np.nan_to_num(special.softmax(log_weights) * len(log_weights))
        if weights.any() and np.mean(weights**2) < 1 / LEAST_WEIGHT:
            fits[slip] = drift.pvalue(weights.reshape(drift.log_density_ranks[0].shape))
    if likely := [slip for slip, pvalue in fits.items() if pvalue > PLAUSIBLE]:
        yield f"That would follow from {'; or from '.join(likely)}."
