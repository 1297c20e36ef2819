"""Parameters and data drawn from the joint are a posterior draw, and stay one under a right update.

This is Geweke's (2004) idea, with each draw paired with its own update.
"""

from dataclasses import dataclass

import numpy as np

from srai_ppl.comparison.checking import paired
from srai_ppl.comparison.checking.result import Finding
from srai_ppl.comparison.checking.subject import TUNING_STEPS, Subject
from srai_ppl.densities.base import Values
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.links import reads
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.gibbs.blocks.steps import Chain
from srai_ppl.samplers.gibbs.blocks.sweep import Sweep
from srai_ppl.samplers.own import Metropolis

UPDATES = 10
MOST_DRAWS, FEWEST_DRAWS, MOST_VALUES = 500, 100, 5_000_000
WIDEST_RANGE = 1e12  # of a variable's magnitude; beyond it, rounding decides what an update does
OVERFLOW = "the prior is too vague to simulate from"
LOG_DENSITIES = ["the log-prior", "the log-likelihood"]


@dataclass(frozen=True)
class JointDraws:
    states: np.ndarray
    data: Values

    def observed(self, row: int) -> Values:
        return {name: values[row] for name, values in self.data.items()}


def draw_joint(density: PyMCDensity, rng: np.random.Generator) -> JointDraws:
    """All the draws are used or none, since choosing among them would change their law."""
    count = int(np.clip(MOST_VALUES // sum(density.term_sizes.values()), FEWEST_DRAWS, MOST_DRAWS))
    try:
        values = density.layout.to_free(density.draw_prior(rng, count))
        draws = JointDraws(density.natural.packing.join(values), density.draw_data(rng, values))
    except NotApplicable:
        raise
    except NotImplementedError as error:
        raise NotApplicable("the model has a distribution that can't be drawn from") from error
    except (ValueError, OverflowError) as error:
        raise NotApplicable(OVERFLOW) from error
    whole = density.natural.packing.positions(density.discrete)
    small, large = np.quantile(np.abs(np.delete(draws.states, whole, 1)), [0.01, 0.99], axis=0)
    finite = all(np.isfinite(array).all() for array in (draws.states, *draws.data.values()))
    if not finite or (large > WIDEST_RANGE * small).any():
        raise NotApplicable(OVERFLOW)
    return draws


def joint_test(subject: Subject, draws: JointDraws) -> Finding:
    chain, block = subject.chain, subject.index
    try:
        after = _updated(subject, subject.sweep, chain, block, draws)
        pvalue, effect = _compare(subject, draws, after)
        if pvalue >= subject.level:
            return Finding(pvalue)
        _require_data_are_read(subject, draws)
    finally:
        subject.sweep.update(
            subject.rng, chain, block, subject.states[-1], 0
        )  # the real data again
    _require_faithful_simulation(subject, draws)
    return Finding(pvalue, f"On data simulated from the model, the update {effect}.")


def _updated(
    subject: Subject, sweep: Sweep, chain: Chain, block: int, draws: JointDraws
) -> np.ndarray:
    after = np.empty_like(draws.states)
    times = 1 if sweep is subject.sweep and subject.ignores_own_value else UPDATES
    for row, state in enumerate(draws.states):
        subject.progress.advance()
        try:
            rows = sweep.update(subject.rng, chain, block, state, times, draws.observed(row))
        except Exception as error:  # it may rightly count on what the real data are like
            raise NotApplicable(f"it raised {type(error).__name__} on simulated data") from error
        after[row] = rows[-1]
    return after


def _compare(subject: Subject, draws: JointDraws, after: np.ndarray) -> tuple[float, str]:
    natural, path = subject.natural, np.stack([draws.states, after])
    terms = np.stack(
        [
            natural.totals.compiled(natural.data_with(draws.observed(row))).evaluate(path[:, row])
            for row in range(len(after))
        ],
        axis=1,
    )
    if not np.isfinite(terms[0]).all() or np.isnan(terms).any():
        raise NotApplicable("the log density overflows on simulated data")
    if np.array_equal(*path):
        raise NotApplicable("it never moved on simulated data")
    observed = np.isin(list(natural.terms), list(natural.observed))
    log_densities = np.stack(
        [terms[..., ~observed].sum(axis=2), terms[..., observed].sum(axis=2)], 2
    )
    differences = paired.changes(path[..., subject.positions], log_densities)[0]
    return paired.worst(
        paired.scores(differences), paired.quantities(subject.labels, LOG_DENSITIES)
    )


def _require_data_are_read(subject: Subject, draws: JointDraws) -> None:
    """A function that holds its own copy of the data can be right for those data alone."""
    natural = subject.natural
    symbols = [natural.symbol(name) for name in subject.block.variables]
    if not reads([natural.terms[name] for name in natural.observed], symbols):
        return

    def outcome(row: int, observed: Values) -> np.ndarray:
        rng, state = np.random.default_rng(row), draws.states[row]
        return subject.sweep.update(rng, subject.chain, subject.index, state, UPDATES, observed)

    if all(np.array_equal(outcome(i, draws.observed(i)), outcome(i, {})) for i in range(20)):
        raise NotApplicable("it doesn't read the observations from `data`")


def _require_faithful_simulation(subject: Subject, draws: JointDraws) -> None:
    """A series that is its own predictor, say, isn't simulated as its density says.

    Then the built-in random walk fails too.
    """
    walk = Metropolis().bind(subject.density)
    chain = walk.chain_at(subject.rng, subject.states[-1])
    walk.run(subject.rng, chain, TUNING_STEPS, 1, tuning=True)
    if _compare(subject, draws, _updated(subject, walk, chain, 0, draws))[0] < 0.001:
        raise NotApplicable("the model's simulated data don't follow its density")
