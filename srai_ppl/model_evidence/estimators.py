"""The ways to the integral of a density. Here a prior may be improper or unnormalised."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from srai_ppl.alerts import collected_warnings, warn
from srai_ppl.approximate.bridge import bridge, could_be_drawn_from
from srai_ppl.approximate.laplace import laplace_mode, laplace_target
from srai_ppl.approximate.lattice import integrate
from srai_ppl.approximate.quadrature import grid_problems, integrands, is_quick
from srai_ppl.approximate.sources import Automatic, FromPrior, OverSmallGroups, Source, source_of
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import Density, Target
from srai_ppl.densities.general import general_density
from srai_ppl.errors import ConvergenceWarning, ModelError, NotApplicable
from srai_ppl.inference.fit import fit
from srai_ppl.model_evidence.results import Evidence
from srai_ppl.results.draws import flat_draws

if TYPE_CHECKING:
    from srai_ppl.densities.pymc.discrete import DiscreteParts

WANTED_SE = 0.002
GOOD_ENOUGH_SE = 0.02  # `auto` tries no further method
BUDGET_SECONDS = 2.0
FEWEST_DRAWS, MOST_DRAWS = 4000, 400_000
PRIOR_DRAWS = SUMMED_DRAWS = 100_000
BRIDGE_CHAINS, BRIDGE_DRAWS = 4, 12_000
MOST_DIVERGENT_SHARE = 0.005


@dataclass(frozen=True)
class Effort:
    """What the user chose, besides the method."""

    rng: np.random.Generator
    draws: int | None = None
    proposal: Any = None
    fit: Any = None


def by_closed_form(target: Target, effort: Effort) -> Evidence:
    density = _whole(target)
    log_value = density.exact().log_evidence
    if log_value is None:
        raise NotApplicable("its closed form needs a proper prior")
    return Evidence(log_value, 0.0, "exact")


def by_quadrature(target: Target, effort: Effort) -> Evidence:
    integrals = [integrate(piece) for piece in integrands(target)]
    return Evidence(
        sum(integral.log_value for integral in integrals),
        sum(integral.error for integral in integrals),
        "quadrature",
        tuple(grid_problems(integrals)),
        diagnostics={"nodes": sum(integral.nodes for integral in integrals)},
    )


def by_laplace(target: Target, effort: Effort) -> Evidence:
    target = laplace_target(target) if isinstance(target, Density) else target
    mode, doubts = laplace_mode(target)
    log_value = mode.log_mass
    if not target.is_exact:  # its marginal rests on a stand-in for the prior
        points = np.tile(mode.point, (200, 1))
        log_value += Weighted(target.complete(effort.rng, points)[1], {}).log_mean  # type: ignore[attr-defined]
    note = "Laplace's approximation has an error that it can't estimate itself."
    return Evidence(log_value, math.nan, "laplace", tuple(doubts), (note,))


def by_prior(target: Target, effort: Effort) -> Evidence:
    density = _whole(target)
    if density.improper:
        raise NotApplicable("an improper prior has no draws")
    source = FromPrior(density)
    usual = int(np.clip(BUDGET_SECONDS / source.cost, FEWEST_DRAWS, PRIOR_DRAWS))
    return _mean_weight(source, replace(effort, draws=effort.draws or usual), "prior")


def by_importance(target: Target, effort: Effort) -> Evidence:
    if effort.proposal is not None:
        source = source_of(_whole(target), effort.proposal, effort.rng)
        return _mean_weight(source, effort, "importance")
    found = _mean_weight(Automatic(target, effort.rng), effort, "importance")
    if found.se > GOOD_ENOUGH_SE:
        with suppress(NotApplicable):
            closer = _mean_weight(OverSmallGroups(_whole(target), effort.rng), effort, "importance")
            return min(found, closer, key=lambda result: result.se)
    return found


def affordable_draws(source: Source, effort: Effort) -> tuple[int, int]:
    """The fewest and the most proposals to draw."""
    most = int(np.clip(BUDGET_SECONDS / source.cost, FEWEST_DRAWS, MOST_DRAWS))
    return effort.draws or FEWEST_DRAWS, effort.draws or most


def _mean_weight(source: Source, effort: Effort, method: str) -> Evidence:
    sample = source.sample(
        effort.rng,
        *affordable_draws(source, effort),
        shortfall=lambda sample: (sample.se / WANTED_SE) ** 2,
        keep=lambda rows: {},
    )
    return Evidence(
        sample.log_mean,
        sample.se,
        method,
        tuple(source.problems(effort.rng, sample)),
        diagnostics={"draws": len(sample), "ess": sample.ess, "pareto_k": sample.pareto_k},
        log_weights=sample.log_weights,
    )


def by_bridge(target: Target, effort: Effort) -> Evidence:
    density = _whole(target)
    density.require_continuous()
    drawn = _posterior(density, effort) if effort.fit is None else effort.fit
    points = _points(density, drawn)
    log_value, se, problems = bridge(density, points, effort.rng)
    if effort.fit is not None and not could_be_drawn_from(density, points, effort.rng):
        problems.append("fit does not follow this model's posterior, as if its priors were others")
    if not drawn.attrs.get("converged", True):
        problems.append("the chains behind it have not converged")
    if (share := _divergent_share(drawn)) > MOST_DIVERGENT_SHARE:
        problems.append(f"{share:.1%} of its draws diverged, so they may miss part of the mass")
    diagnostics = {"draws": math.prod(points.shape[:2])}
    return Evidence(log_value, se, "bridge", tuple(problems), diagnostics=diagnostics)


def by_sum(target: Target, effort: Effort) -> Evidence:
    parts = _discrete_parts(target)
    from srai_ppl.model_evidence.summation import sum_over

    return sum_over(parts, parts.all_states(), _proposals(parts, effort), effort.rng)


def by_chib(target: Target, effort: Effort) -> Evidence:
    parts = _discrete_parts(target)
    from srai_ppl.model_evidence.summation import chib

    drawn = _posterior(parts.density, effort) if effort.fit is None else effort.fit
    points = _points(parts.density, drawn)
    found = chib(parts, points, _proposals(parts, effort), GOOD_ENOUGH_SE, effort.rng)
    if drawn.attrs.get("converged", True):
        return found
    return replace(found, problems=(*found.problems, "the chains behind it have not converged"))


def _discrete_parts(target: Target) -> "DiscreteParts":
    if not target.discrete:
        raise NotApplicable("it has no discrete variable")
    from srai_ppl.densities.pymc.discrete import DiscreteParts
    from srai_ppl.samplers.gibbs.blocks.planning import check_discrete_indices

    density = general_density(_whole(target))
    check_discrete_indices(density)
    return DiscreteParts(density)


def _proposals(parts: "DiscreteParts", effort: Effort) -> int:
    return effort.draws or int(np.clip(BUDGET_SECONDS / parts.cost, FEWEST_DRAWS, SUMMED_DRAWS))


def _points(density: Density, drawn: Any) -> np.ndarray:
    """A fit's draws, as points[chain, draw, axis]."""
    sizes = drawn["posterior"].sizes
    with np.errstate(all="ignore"):
        return density.unconstrain(flat_draws(drawn)).reshape(sizes["chain"], sizes["draw"], -1)


def _posterior(density: Density, effort: Effort) -> Any:
    each = -(-(effort.draws or BRIDGE_DRAWS) // BRIDGE_CHAINS)
    with collected_warnings():
        drawn = fit(density, draws=each, chains=BRIDGE_CHAINS, seed=effort.rng)
        if _divergent_share(drawn) > MOST_DIVERGENT_SHARE / 5:
            # Gradients fail in a funnel's neck, and the mass that they skip would be missing from
            # the evidence. Conditional draws get there, and are cheap enough to take more of.
            with suppress(NotApplicable):
                each *= 1 if effort.draws else 4
                other = fit(density, "gibbs", each, BRIDGE_CHAINS, seed=effort.rng)
                return other if other.attrs["converged"] else drawn
    return drawn


def _divergent_share(drawn: Any) -> float:
    stats = drawn.children.get("sample_stats", {})
    return float(stats["diverging"].mean()) if "diverging" in stats else 0.0


def _whole(target: Target) -> Density:
    if not isinstance(target, Density):
        raise NotApplicable("it needs a whole model, not one hypothesis within it")
    return target


ESTIMATORS: dict[str, Callable[[Target, Effort], Evidence]] = {
    "exact": by_closed_form,
    "quadrature": by_quadrature,
    "laplace": by_laplace,
    "prior": by_prior,
    "importance": by_importance,
    "bridge": by_bridge,
    "sum": by_sum,
    "chib": by_chib,
}
METHODS = ["auto", *ESTIMATORS]
FOR_DISCRETE = ["sum", "chib", "prior"]  # best first


def candidates(target: Target) -> list[str]:
    """The methods that `"all"` tries."""
    if target.discrete:
        return FOR_DISCRETE
    return [method for method in ESTIMATORS if method not in ("sum", "chib")]


def estimate(target: Target, method: str, effort: Effort) -> Evidence:
    """log ∫ exp(log_density), by the named method."""
    if method == "auto":
        return _most_accurate(target, effort)
    try:
        return ESTIMATORS[method](target, effort)
    except NotApplicable as reason:
        raise NotApplicable(
            f"The method {method!r} can't give this evidence: {str(reason).rstrip('.')}. "
            "method='auto' chooses one that can."
        ) from reason


def _most_accurate(target: Target, effort: Effort) -> Evidence:
    with suppress(NotApplicable):
        return by_closed_form(target, effort)
    order = ["quadrature", "importance", "bridge"] if is_quick(target) else ["importance", "bridge"]
    found, reasons = [], []
    for method in FOR_DISCRETE if target.discrete else order:
        try:
            found.append(ESTIMATORS[method](target, effort))
        except NotApplicable as reason:
            reasons.append(f"not {method}, because {str(reason).rstrip('.')}")
            continue
        if found[-1].se <= (WANTED_SE if method == "quadrature" else GOOD_ENOUGH_SE):
            break
    if not found:
        raise ModelError(f"No method can give this evidence: {'; '.join(reasons)}.")
    return min(reversed(found), key=lambda result: result.se)


def warn_if_unreliable(*results: Evidence) -> None:
    for result in results:
        if result.problems:
            warn(
                f"The evidence by {result.method!r} is not reliable: {'; '.join(result.problems)}. "
                "Ask for more draws, or try another method.",
                ConvergenceWarning,
            )
