"""Detailed balance, move by move: find the scores that lead back, and so the true Hastings ratio.

This serves a proposal, and a function that makes one Metropolis-Hastings step of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from srai_ppl.comparison.checking.implied import BLUNTEST, describe_term, tolerance
from srai_ppl.comparison.checking.quantiles import UNFOLLOWED, Quantiles, ScoreMap
from srai_ppl.comparison.checking.result import Finding
from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.errors import NotApplicable

MOVES, FEWEST_MOVES = 16, 6
SURE = 30.0  # a score whose uniform number is so small that it accepts any likely move
NEVER_REJECTS = -1e-9  # a log acceptance probability


@dataclass(frozen=True)
class Move:
    """The log Hastings ratio that the code uses for one move, and the one that it should use."""

    used: float
    right: float
    terms: np.ndarray  # the change in each term of the joint log density
    allowed: float


class Proposer:
    """The block's proposal from one state, as a map of scores."""

    def __init__(self, subject: Subject, state: np.ndarray) -> None:
        self.rng, self.call = Quantiles(), subject.caller(state)
        self.old, self.decides = state[subject.positions], bool(subject.block.conditional)
        self.map = ScoreMap(lambda scores: self.play(scores)[0], sum(subject.freedom.values()))

    def play(self, scores: np.ndarray, verdict: float = -SURE) -> tuple[np.ndarray, float]:
        """A function that decides for itself does so by one last uniform number."""
        found = self.rng.play(self.call, np.append(scores, verdict) if self.decides else scores)
        if self.rng.used < len(scores):
            raise NotApplicable(UNFOLLOWED)
        return found

    def log_acceptance(self, scores: np.ndarray) -> float:
        """By bisection on the uniform number."""
        new, low, high = self.play(scores)[0], -SURE, 8.0
        for _ in range(45):
            middle = (low + high) / 2
            values = self.play(scores, middle)[0]
            if np.array_equal(values, new):
                low = middle
            elif np.allclose(values, self.old, rtol=1e-12, atol=0):
                high = middle
            else:
                raise NotApplicable(UNFOLLOWED)
        return float(special.log_ndtr(low))


def balance_test(subject: Subject) -> Finding:
    if subject.whole.any():
        raise NotApplicable("it draws whole numbers")
    moves = [move for state in subject.spaced(MOVES) if (move := _move(subject, state))]
    if len(moves) < FEWEST_MOVES:
        raise NotApplicable("too few of its moves could be retraced")
    gaps = np.array([move.right - move.used for move in moves])
    error = float(np.abs(gaps).max())
    allowed = np.array([move.allowed for move in moves])
    if (np.abs(gaps) <= allowed).all():
        return Finding(error)
    if np.mean(np.abs(gaps) > allowed) < 0.5:  # a rare second branch would look like this
        raise NotApplicable(UNFOLLOWED)
    worst = moves[int(np.argmax(np.abs(gaps)))]
    return Finding(
        error,
        f"{next(_causes(subject, moves, gaps, allowed))} For one move, log q(old | new) − "
        f"log q(new | old) is {worst.right:.3g}, but it uses {round(worst.used, 6) + 0:.3g}.",
    )


def _move(subject: Subject, state: np.ndarray) -> Move | None:
    subject.progress.advance()
    out = Proposer(subject, state)
    scores = np.clip(subject.rng.standard_normal(out.map.size), -2, 2)
    new, used = out.play(scores)
    if not subject.allows(new) or np.allclose(new, out.old, rtol=1e-12, atol=0):
        return None
    ends = subject.placed(state, np.array([out.old, new]))
    terms = subject.terms(ends)
    back = Proposer(subject, ends[1])
    returning = back.map.solve(out.old, -scores) if np.isfinite(terms).all() else None
    if returning is None:
        return None
    there, home = out.map.at(scores), back.map.at(returning)
    # A proposal that is reflected or drawn again at a bound has a density that this can't see.
    out.map.require_unfolded([there.signs], reach=6.0)
    back.map.require_unfolded([home.signs], reach=6.0)
    change = terms[1] - terms[0]
    if out.decides:
        forth, again = out.log_acceptance(scores), back.log_acceptance(returning)
        if min(forth, again) > NEVER_REJECTS:  # such as a scan, which need not be reversible
            return None
        used = forth - again - change.sum()
    allowed = tolerance(terms, there.noise + home.noise)
    if not (allowed < BLUNTEST and np.isfinite(used)):
        return None
    return Move(used, home.log_density - there.log_density, change, allowed)


def _causes(
    subject: Subject, moves: list[Move], gaps: np.ndarray, allowed: np.ndarray
) -> Iterator[str]:
    right = np.array([move.right for move in moves])
    if (np.abs(gaps - right) <= allowed).all():
        yield "The Hastings term, or the Jacobian of the scale that it moves on, is missing."
    if (np.abs(gaps - 2 * right) <= allowed).all():
        yield "The Hastings term has the wrong sign."
    changes = np.array([move.terms for move in moves]).T
    for name, change in zip(subject.natural.terms, changes, strict=True):
        if (np.abs(gaps - change) <= allowed).all():
            yield f"Its acceptance ratio leaves out {describe_term(subject, name)}."
    yield f"The {'Hastings term' if subject.block.proposal else 'acceptance ratio'} is wrong."
