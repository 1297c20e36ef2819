"""Importance sampling, as a way to fit."""

from dataclasses import dataclass

import numpy as np

from srai_ppl.approximate.sources import Proposal, check_proposal, source_of
from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.results.tree import dataset

SURPLUS = 4  # effective proposals for each kept draw, so that resampling repeats few
BUDGET_SECONDS = 3.0
MOST_HELD_VALUES = 2e7


@dataclass(frozen=True)
class Importance:
    """Draw θ from a proposal q, weight it by p(y | θ) p(θ)/q(θ), and resample by the weights.

    Args:
        proposal: A frozen SciPy distribution on the natural scale, a dict of them by variable, or
            `"prior"`. By default a mixture of Student t distributions is fitted to the posterior.

    Returns:
        A `method` for `fit` or `evidence`. The fit's group `importance` keeps every `log_weight`,
        and its attributes `weights_ess` and `pareto_k` say how good they are.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> fit = sp.fit(model, sp.Importance("prior"), seed=1)
        >>> round(float(fit["posterior"]["rate"].mean()), 1)  # Gamma(10, 4) has mean 2.5
        2.5
    """

    proposal: Proposal = None

    def __post_init__(self) -> None:
        check_proposal(self.proposal)

    def sample(self, density: Density, settings: Settings) -> Draws:
        rng, count = settings.rng(), settings.chains * settings.draws
        source = source_of(density, self.proposal, rng)
        affordable = min(BUDGET_SECONDS / source.cost, MOST_HELD_VALUES / density.size)
        fewest = max(2 * count, 2000)
        most = int(np.clip(affordable, fewest, 50 * fewest))
        sample = source.sample(rng, fewest, most, lambda s: SURPLUS * count / max(s.ess, 1))
        if not sample.ess:
            raise NotApplicable("no proposal fell where the posterior has any density")
        values = source.finish(rng, sample.resample(rng, count).rows)
        attrs = {
            "plan": f"{len(sample):,} weighted draws, resampled, from {source.description}",
            "proposals": len(sample),
            "weights_ess": sample.ess,
            "pareto_k": sample.pareto_k,
        }
        weights = dataset({"log_weight": sample.log_weights[None]})
        return Draws(
            settings.by_chain(values),
            groups={"importance": weights},
            attrs=attrs,
            independent=True,
            problems=source.problems(rng, sample),
        )
