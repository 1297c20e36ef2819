"""`bayes_test`: the posterior probability of a null hypothesis, and whether to reject it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from srai_ppl.data.values import as_positive, as_probability, one_of
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.seeds import Seed
from srai_ppl.frontends.base import Template
from srai_ppl.inference.engines import Model
from srai_ppl.model_evidence.comparable import default_refusal, require_full_model
from srai_ppl.model_evidence.estimators import METHODS, warn_if_unreliable
from srai_ppl.model_evidence.factors import CANCELLED, Ratio, shown
from srai_ppl.model_evidence.hypotheses import (
    Hypothesis,
    complement,
    describe,
    points_of,
    read_hypothesis,
)
from srai_ppl.model_evidence.results import Evidence
from srai_ppl.model_evidence.scale import show_factor
from srai_ppl.model_evidence.verb import effort_of, normalised
from srai_ppl.model_evidence.weighing import Weigher, require_normalised
from srai_ppl.model_evidence.widths import WidthCurve

# By parameter, a value or a range whose open end is None.
type Stated = Mapping[str, ArrayLike | tuple[float | None, float | None]]


@dataclass(frozen=True, repr=False, eq=False)
class BayesTest(Ratio):
    """`.bayes_factor` against the null, `.null_probability` after the data, and `.reject`."""

    null: str
    alternative: str
    prior_probability: float
    costs: tuple[float, float]

    @property
    def bayes_factor(self) -> float:
        """p(y | alternative)/p(y | null)."""
        return self.value

    @property
    def log_bayes_factor(self) -> float:
        """Its logarithm, which stays finite where the factor overflows."""
        return self.log_value

    @property
    def _log_odds(self) -> float:
        """Against the null: the prior odds times the Bayes factor."""
        return float(self.log_value - logit(self.prior_probability))

    @property
    def null_probability(self) -> float:
        """P(null | y)."""
        return float(expit(-self._log_odds))

    @property
    def reject(self) -> bool:
        """Whether cost I × P(null | y) ≤ cost II × P(alternative | y)."""
        return self._log_odds >= math.log(self.costs[0] / self.costs[1])

    def _numbers(self) -> dict[str, Any]:
        names = ("bayes_factor", "prior_probability", "null_probability", "reject")
        return super()._numbers() | {name: getattr(self, name) for name in names}

    def _heading(self) -> str:
        return f"Bayesian test of {self.null} against {self.alternative}"

    def _rows(self) -> pd.DataFrame:
        prior = [1 - self.prior_probability, self.prior_probability]
        posterior = expit([self._log_odds, -self._log_odds])
        table = shown(self.table).assign(prior=prior, posterior=posterior)
        return table.set_axis(["alternative", "null"]).iloc[::-1]

    def _notes(self) -> list[str]:
        first, second = self.costs
        return [
            f"Bayes factor against the null: {show_factor(self.log_value)}, {self.label}.",
            f"{'Reject' if self.reject else 'Keep'} the null: with costs {first:g} (type I) and "
            f"{second:g} (type II), it is rejected at a probability of "
            f"{second / (first + second):.3g} or less.",
            *super()._notes(),
        ]


def bayes_test(
    model: Model,
    null: Stated,
    alternative: Stated | None = None,
    prior_probability: float | None = 0.5,
    costs: tuple[float, float] = (1, 1),
    *,
    method: str = "auto",
    draws: int | None = None,
    seed: Seed = None,
) -> BayesTest:
    """Test a hypothesis about a model's parameters: posterior odds = prior odds × Bayes factor.

    Args:
        model: A template or a `pm.Model`. The tested parameters need a proper prior and, for a
            point, a stated one. The others may have a default or an improper prior.
        null: Values or ranges by parameter, such as `{"p": 0.5}` or `{"beta[x]": (None, 0)}`.
            A value fixes the parameter and leaves every other prior as it is. A range cuts the
            prior down to it. For two groups under JZS, `"mu"` is the first mean less the second.
        alternative: The same form. By default it is everything but the null.
        prior_probability: Of the null. For two ranges, None takes it from the model's prior.
        costs: Of rejecting a true null (type I), and of keeping a false one (type II).
        method: `auto`, `quadrature`, `laplace` or `importance`, as in `evidence`.
        draws: As in `evidence`.
        seed: The same seed gives the same answer.

    Returns:
        A result with `.bayes_factor` against the null, `.null_probability` and `.reject`.

    Examples:
        >>> import srai_ppl as sp
        >>> coin = sp.Conjugate(7, "binomial", trials=10, prior=sp.Prior("Beta", alpha=1, beta=1))
        >>> print(f"{sp.bayes_test(coin, {'p': 0.5}).bayes_factor:.3f}")
        0.776

    Each hypothesis's evidence is integrated in its own right, so a null far in a tail is as
    accurate as any other. `.plot()` shows how the answer depends on the prior's width.
    """
    require_full_model(model)
    if prior_probability is not None:
        prior_probability = as_probability(prior_probability, "prior_probability")
    if len(losses := as_positive(costs, "costs")) != 2:
        raise ModelError(f"costs must be two numbers, for errors of type I and II, not {costs!r}.")
    weigher = Weigher(model, one_of(method, METHODS, "method"), effort_of(draws, seed))
    names = weigher.parameters.names
    zero = read_hypothesis(null, names, "null")
    one = {} if alternative is None else read_hypothesis(alternative, names, "alternative")
    _require_testable(weigher, zero, one)
    if prior_probability is None and (points_of(zero) or points_of(one)):
        raise ModelError("The prior gives a single point no probability: state prior_probability.")
    with single_threaded_blas():
        below, null_mass = _weigh(weigher, [zero], "null")
        whole = [
            label for name in weigher.density.discrete for label in weigher.parameters.names[name]
        ]
        above, other_mass = _weigh(
            weigher, [one] if one else complement(zero, whole), "alternative"
        )
    warn_if_unreliable(above, below)
    if prior_probability is None:
        prior_probability = float(expit(null_mass.log_value - other_mass.log_value))
    again = partial(
        bayes_test, null=null, alternative=alternative, method=method, draws=draws, seed=seed
    )
    tested = [weigher.parameters.own_labels(label) for label in zero | one]
    return BayesTest(
        {"the alternative": above, "the null": below},
        (CANCELLED,) if weigher.density.improper else (),
        WidthCurve(again, [model], [[label for labels in tested for label in labels]]),
        describe(zero),
        describe(one) or "the rest",
        prior_probability,
        (float(losses[0]), float(losses[1])),
    )


def _weigh(weigher: Weigher, boxes: list[Hypothesis], role: str) -> tuple[Evidence, Evidence]:
    try:
        found, mass = weigher.weigh(boxes)
    except NotApplicable as reason:
        raise NotApplicable(f"The {role} can't be tested: {str(reason).rstrip('.')}.") from None
    return normalised(weigher.model, weigher.density, found, weigher.effort), mass


def _require_testable(weigher: Weigher, null: Hypothesis, alternative: Hypothesis) -> None:
    if null == alternative:
        raise ModelError(f"null and alternative are the same hypothesis, {describe(null)}.")
    require_normalised(weigher.model)
    places, improper = weigher.parameters.places, weigher.density.improper
    if flat := [x for x in null | alternative if x in improper or places[x][0] in improper]:
        raise ModelError(
            f"The prior of {', '.join(flat)} is improper, so a hypothesis about it has no "
            "probability or evidence. State a proper prior, such as Prior('JZS') for a mean."
        )
    unshared = points_of(null).keys() ^ points_of(alternative).keys()
    if not isinstance(weigher.model, Template):
        return
    if defaulted := sorted(unshared.intersection(weigher.model.defaulted)):
        raise ModelError(default_refusal(defaulted, "one hypothesis fixes"))
