"""Alternate a block's update with one that is known to be right, at the observed data.

Many chains take the two in turn, with the other blocks held still. If both keep the conditional,
neither moves anything on average. If the chains have not settled, both move it the same way. Only
if they keep different laws does each go on undoing the other's work. The prior isn't drawn from.
"""

import numpy as np

from srai_ppl.comparison.checking import paired
from srai_ppl.comparison.checking.result import Finding
from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.errors import NotApplicable
from srai_ppl.samplers.gibbs.blocks.draws import BELOW_ONE, SMALLEST

BACKGROUNDS, CHAINS = 3, 200  # states of the other blocks, and chains at each
ROUNDS, SETTLING_ROUNDS = 8, 6
UPDATES, REFERENCE_STEPS = 3, 8  # in each round
PLENTY = 50  # moves of an entry, after which another's having none is no accident


class ReferenceWalk:
    """Metropolis for all chains at once, with symmetric jumps sized by a fixed pool of values."""

    def __init__(self, subject: Subject, pool: np.ndarray) -> None:
        self.subject, self.pool = subject, pool
        widths = np.subtract(*np.quantile(pool, [0.9, 0.1], axis=0))
        self.widths = np.maximum(widths, subject.whole)

    def run(self, states: np.ndarray, steps: int) -> np.ndarray:
        subject, states = self.subject, states.copy()
        terms = subject.terms(states)
        for _ in range(steps):
            values = states[:, subject.positions] + self._jumps(len(states))
            allowed, trials = subject.allows(values), states.copy()
            trials[np.ix_(allowed, subject.positions)] = values[allowed]
            found = subject.terms(trials)
            gain = (found - terms).sum(axis=1)
            moved = np.isfinite(gain) & (gain > -subject.rng.standard_exponential(len(states)))
            states[moved], terms[moved] = trials[moved], found[moved]
        return states

    def _jumps(self, count: int) -> np.ndarray:
        """Along the difference of two values of the pool, which keeps any sum, or of one entry."""
        subject, rng, rows = self.subject, self.subject.rng, np.arange(count)
        first, second = self.pool[rng.integers(len(self.pool), size=(2, count))]
        reach = 10 ** rng.uniform(-0.7, 0.3, (count, 1))
        together = (first - second) * reach / np.sqrt(subject.size)
        # Whole numbers exchange a few entries, or all of them if their total is fixed.
        chosen = subject.tied | (rng.random(first.shape) < 3 * reach / subject.size)
        together = np.where(subject.whole, (first - second) * chosen, together)
        entry, alone = rng.integers(subject.size, size=count), np.zeros_like(together)
        jump = self.widths[entry] * reach[:, 0] * rng.standard_normal(count)
        alone[rows, entry] = np.where(
            subject.whole[entry], np.sign(jump) * np.ceil(abs(jump)), jump
        )
        singly = (rng.random(count) < 0.5) & ~subject.tied[entry]
        return np.where(singly[:, None], alone, together)


def alternation_test(subject: Subject) -> Finding:
    differences, moves = [], np.zeros((2, subject.size))
    for background in subject.spaced(BACKGROUNDS):
        path, terms = _alternate(subject, background)
        impossible = np.array(list(subject.natural.terms))[(terms == -np.inf).any(axis=(0, 1))]
        if impossible.size:
            return Finding(0.0, f"It draws values at which {impossible[0]} has no density.")
        log_densities = (terms - terms[0, 0]).sum(axis=2, keepdims=True)
        differences.append(_by_side(paired.changes(path, log_densities)))
        moves += _by_side(np.diff(path, axis=0) != 0).sum(axis=1)
    if stuck := _stuck(subject, *moves):
        return Finding(0.0, stuck)
    if not moves.any(axis=1).all():
        raise NotApplicable("it hardly moves at the observed data")
    groups = [*differences, np.concatenate(differences, axis=1)]
    own, reference = (np.array([paired.scores(group[side]) for group in groups]) for side in (0, 1))
    opposed = np.sign(own) * np.minimum(abs(own), abs(reference)) * (own * reference < 0)
    pvalue, effect = paired.worst(opposed, paired.quantities(subject.labels, ["the log density"]))
    if pvalue >= subject.level:
        return Finding(pvalue)
    return Finding(pvalue, f"At the observed data, the update {effect}.")


def _alternate(subject: Subject, background: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The block's values and the density's terms, at the start and after each side's turns."""
    states, where = np.tile(background, (CHAINS, 1)), subject.positions
    surveyed = ReferenceWalk(subject, subject.states[:, where])
    for _ in range(1 if subject.ignores_own_value else SETTLING_ROUNDS):
        states = _own_turn(subject, surveyed.run(states, REFERENCE_STEPS))
    references = ReferenceWalk(subject, states[:, where]), surveyed
    path = [references[0].run(_own_turn(subject, states), REFERENCE_STEPS)]
    for _ in range(ROUNDS):
        path.append(_own_turn(subject, path[-1]))
        path.append(references[1].run(references[0].run(path[-1], REFERENCE_STEPS), 2))
    return np.array([s[:, where] for s in path]), np.array([subject.terms(s) for s in path])


def _own_turn(subject: Subject, states: np.ndarray) -> np.ndarray:
    subject.progress.advance()
    times = 1 if subject.ignores_own_value else UPDATES
    states = np.array([subject.update(state, times) for state in states])
    # A right draw can round to the edge of its support, where the density is 0 or infinite.
    values, real = states[:, subject.positions], ~subject.whole
    values[real & (subject.lower == 0) & (values < SMALLEST)] = SMALLEST
    values[real & (subject.upper == 1) & (values == 1)] = BELOW_ONE
    states[:, subject.positions] = values
    return states


def _by_side(steps: np.ndarray) -> np.ndarray:
    """Each chain's total over the block's own turns, and over the reference's."""
    return np.stack([steps[0::2].sum(axis=0), steps[1::2].sum(axis=0)])


def _stuck(subject: Subject, own: np.ndarray, reference: np.ndarray) -> str | None:
    """Standing still keeps every law, and samples none."""
    if not own.any() and reference.sum() >= PLENTY:
        rejects = subject.block.steps[0].rejects
        cause = " Every proposal was rejected: take smaller steps." if rejects else ""
        return f"It never moves.{cause}"
    others = [block for i, block in enumerate(subject.sweep.blocks) if i != subject.index]
    shared = subject.natural.packing.positions(name for b in others for name in b.variables)
    idle = (own == 0) & (reference >= PLENTY) & ~np.isin(subject.positions, shared)
    if idle.any() and np.median(own[own > 0]) >= PLENTY:
        return f"It never changes {subject.labels[int(np.argmax(idle))]}."
    return None
