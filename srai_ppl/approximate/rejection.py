"""Rejection sampling: independent draws from under an envelope."""

import math
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from srai_ppl.approximate.sources import Proposal, Source, check_proposal, source_of
from srai_ppl.approximate.weights import Weighted
from srai_ppl.densities.base import Density
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError, NotApplicable

MARGIN = 0.1  # of a bound that is found, in logs, above the highest ratio seen
ROUNDING = 1e-9
BUDGET_SECONDS = 30.0
FEWEST_PROPOSALS = 4000


@dataclass(frozen=True)
class Rejection:
    """Draw θ from a proposal q, and keep it with probability p(y | θ) p(θ)/(bound × q(θ)).

    Args:
        proposal: A frozen SciPy distribution on the natural scale, a dict of them by variable, or
            `"prior"`. By default a mixture of Student t distributions is fitted to the posterior.
        bound: A number M with p(y | θ) p(θ) ≤ M q(θ) everywhere, all constants included. One that
            is too low is an error. By default it is just above the highest ratio seen, and every
            proposal is judged by its final value.
        log_bound: The same in logs, for a likelihood too small for a float.

    Returns:
        A `method` for `fit`. The fit's attributes hold `acceptance_rate` and `log_bound`.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> fit = sp.fit(model, sp.Rejection("prior"), seed=1)
        >>> round(float(fit["posterior"]["rate"].mean()), 1)  # Gamma(10, 4) has mean 2.5
        2.5
    """

    proposal: Proposal = None
    bound: float | None = None
    log_bound: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        check_proposal(self.proposal)
        limits = ("bound", self.bound, 0), ("log_bound", self.log_bound, -math.inf)
        for name, value, lowest in limits:
            if value is not None and not (
                isinstance(value, Real) and lowest < float(value) < math.inf
            ):
                raise ModelError(f"{name} must be a finite number above {lowest}, not {value!r}.")
        if self.bound is not None and self.log_bound is not None:
            raise ModelError("Give bound or log_bound, not both.")
        if self.proposal is None and self._stated is not None:
            raise ModelError("A bound belongs to a proposal. Give both, or neither.")

    @property
    def _stated(self) -> float | None:
        return self.log_bound if self.bound is None else math.log(self.bound)

    def sample(self, density: Density, settings: Settings) -> Draws:
        rng, count = settings.rng(), settings.chains * settings.draws
        source = source_of(density, self.proposal, rng)
        kept, log_bound, tried = self._collect(source, rng, count)
        attrs = {
            "plan": f"{tried:,} proposals from {source.description}",
            "proposals": tried,
            "acceptance_rate": len(kept) / tried,
            "log_bound": log_bound,
        }
        values = source.finish(rng, kept.take(np.arange(count)).rows)
        return Draws(settings.by_chain(values), attrs=attrs, independent=True)

    def _collect(
        self, source: Source, rng: np.random.Generator, count: int
    ) -> tuple[Weighted, float, int]:
        """Each proposal holds log(w/u), the highest bound under which it would be kept."""
        log_bound = self._covering(source.survey(rng), -math.inf)
        parts: list[Weighted] = []
        tried, more = 0, max(count, FEWEST_PROPOSALS)
        while True:
            for batch in source.batches(rng, more):
                log_bound = self._covering(batch.log_weights, log_bound)
                scores = batch.log_weights + rng.standard_exponential(len(batch))
                parts.append(Weighted(scores, batch.rows).take(scores > log_bound))
            kept, tried = Weighted.join(parts), tried + more
            parts = [kept := kept.take(kept.log_weights > log_bound)]
            if len(kept) >= count:
                return kept, log_bound, tried
            needed = (count - len(kept)) * tried / (len(kept) + 1)
            if needed > max(BUDGET_SECONDS / source.cost, 20 * count):
                raise NotApplicable(
                    f"only {len(kept):,} of {tried:,} proposals were accepted, so the envelope is "
                    "too far above the posterior"
                )
            more = int(min(1.1 * needed + 100, 10 * tried))

    def _covering(self, log_weights: np.ndarray, log_bound: float) -> float:
        """The bound after seeing these ratios."""
        highest = float(np.nanmax(log_weights, initial=-math.inf))
        if highest == math.inf:
            raise ModelError(
                "The envelope is too low: the proposal has no density in places where the "
                "posterior has. Choose a proposal that covers the whole support."
            )
        if self._stated is None:
            return highest + MARGIN if highest > log_bound else log_bound
        if highest > self._stated + ROUNDING * (1 + abs(highest)):
            plain = f"{math.exp(highest):.6g}, or " if abs(highest) < 700 else ""
            raise ModelError(
                f"The envelope is too low: likelihood × prior / proposal reaches {plain}"
                f"{highest:.6g} in logs, but the log of the bound is {self._stated:.6g}. Raise the "
                "bound, or leave it out to have it found."
            )
        return self._stated
