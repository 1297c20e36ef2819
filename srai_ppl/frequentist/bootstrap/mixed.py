"""The bootstrap of a mixed model: from its fit, or by resampling whole groups."""

from dataclasses import replace

import numpy as np
import xarray as xr

from srai_ppl.alerts import option, warn
from srai_ppl.data.factors import Factor
from srai_ppl.densities.base import Layout as ModelLayout
from srai_ppl.errors import ModelError, ModelWarning
from srai_ppl.execution.progress import Progress
from srai_ppl.frequentist.bootstrap.plan import THREADED_ROWS, Jackknife, RefittingPlan
from srai_ppl.frequentist.bootstrap.samples import Sample
from srai_ppl.frequentist.clusters import cluster_starts
from srai_ppl.frequentist.estimate.mixed.solution import MixedSolution
from srai_ppl.frequentist.estimate.problem import Problem
from srai_ppl.frequentist.layout import Layout
from srai_ppl.numerics.sparse_cholesky import is_nested

MOST_KEPT_EFFECTS = 2000
MOST_JACKKNIFE_FITS = 200


class MixedPlan(RefittingPlan):
    """Refits each resample from the data's own peak.

    A replicate holds the parameters, and then the effects of the `kept` factors.
    """

    def __init__(self, fit: MixedSolution, layout: ModelLayout, kept: list[int]) -> None:
        self.fit, self.problem, self.kept, self.model_layout = fit, fit.problem, kept, layout
        names = [f"{fit.problem.factors[f].name}_effect" for f in kept]
        dims = {**fit.layout.dims, **{name: layout.dims[name] for name in names}}
        self.layout = Layout(dims, {**layout.coords, **fit.layout.coords})
        self.estimate = self._row(fit.parameters, fit.effects)
        self.threads = 1 if len(fit.problem.X) < THREADED_ROWS else None

    def further_groups(self) -> dict[str, xr.Dataset]:
        return {"group_effects": self.fit.effects_group(self.model_layout)}

    def _row(self, parameters: np.ndarray, effects: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([parameters, *(effects[f].ravel() for f in self.kept)])


class NewGroups(MixedPlan):
    """Draws new group effects, and responses given them. A smooth keeps its fitted curve.

    The replicate of a group's effect is its estimate, plus the error made in the new group's.
    """

    jackknife_parts = 0

    def __init__(self, fit: MixedSolution, layout: ModelLayout) -> None:
        factors, few = fit.problem.factors, sum(e.size for e in fit.effects) <= MOST_KEPT_EFFECTS
        super().__init__(fit, layout, [f for f, own in enumerate(factors) if few or own.shares_sd])
        self.units = min((len(f.levels) for f in factors if not f.shares_sd), default=np.inf)
        self.rows = fit.problem.expanded()
        # Correcting the bias of an estimate on a boundary would only narrow its interval.
        self.interval = "percentile" if fit.is_on_boundary else "bca"

    def refit(self, rng: np.random.Generator) -> np.ndarray:
        fit, problem = self.fit, self.rows
        noise = rng.standard_normal(len(fit.mode.latent))
        drawn = fit.marginal.covariances.effects(fit.joint_peak.theta, noise)
        true = [
            fitted if factor.shares_sd else new
            for factor, fitted, new in zip(problem.factors, fit.effects, drawn, strict=True)
        ]
        eta = fit.predictor(problem.X, problem.factors, effects=true) + problem.rows.offset
        y = problem.family.draw(rng, eta[None], problem.rows, fit.extra[None])
        parameters, found = fit.refit_with_effects(problem.with_rows(y=y[0].astype(float)))
        errors = zip(fit.effects, found, true, strict=True)
        return self._row(parameters, [fitted + new - old for fitted, new, old in errors])


class WholeGroups(MixedPlan):
    """Resamples clusters. The groups within one that is drawn twice count as different groups."""

    def __init__(self, fit: MixedSolution, layout: ModelLayout) -> None:
        factors, clusters = fit.problem.factors, fit.problem.clusters
        assert clusters is not None
        super().__init__(fit, layout, [f for f, own in enumerate(factors) if own.shares_sd])
        self.units: int = fit.problem.units
        self.members, self.sizes = Sample(*cluster_starts(clusters)), np.bincount(clusters)
        self.is_within = [is_nested(f.codes[: len(clusters)], clusters) for f in factors]
        self.jackknife_parts = min(self.units, MOST_JACKKNIFE_FITS)
        self.interval = "percentile" if fit.is_on_boundary else "widened-bca"
        pairs = zip(factors, self.is_within, strict=True)
        if across := [f.name for f, is_within in pairs if not (is_within or f.shares_sd)]:
            warn(
                f"The groups of {', '.join(across)} run across the clusters and are not resampled, "
                f"so the intervals leave out their variation. {option('scheme', 'parametric')} "
                "includes it.",
                ModelWarning,
            )

    def jackknife(self, part: int, progress: Progress) -> Jackknife:
        """Without one cluster. Where they are many, without one of some equal shares of them."""
        order = np.random.default_rng(0).permutation(self.units)
        try:
            values = self._of_clusters(np.flatnonzero(order % self.jackknife_parts != part))
        except (ModelError, np.linalg.LinAlgError):
            values = np.full(len(self.estimate), np.nan)
        return Jackknife(values[None])

    def refit(self, rng: np.random.Generator) -> np.ndarray:
        return self._of_clusters(rng.integers(self.units, size=self.units))

    def _of_clusters(self, chosen: np.ndarray) -> np.ndarray:
        resample: Problem = self.problem.take(self.members.take(chosen))
        copies = np.repeat(np.arange(len(chosen)), self.sizes[chosen])
        factors = tuple(
            _split(factor, copies) if is_within else factor
            for factor, is_within in zip(resample.factors, self.is_within, strict=True)
        )
        return self._row(*self.fit.refit_with_effects(replace(resample, factors=factors)))


def _split(factor: Factor, copies: np.ndarray) -> Factor:
    """The factor with a level of its own for each group in each copy of a cluster."""
    keys = np.resize(copies, len(factor.codes)) * len(factor.levels) + factor.codes
    levels, codes = np.unique(keys, return_inverse=True)
    return replace(factor, codes=codes, levels=levels.tolist())
