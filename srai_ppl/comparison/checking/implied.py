"""The density that a conditional's code implies must be the joint density, up to a constant."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from srai_ppl.comparison.checking.quantiles import UNFOLLOWED, Quantiles, ScoreMap
from srai_ppl.comparison.checking.subject import Finding, Subject
from srai_ppl.errors import NotApplicable

POINTS = 7
PRECISION = 1e-6  # relative; PyTensor keeps some constants in single precision
BLUNTEST = 0.01  # tolerance in the log density at which a comparison still means something


@dataclass(frozen=True)
class Profile:
    """The implied log density, and the joint's terms, at several values of the block."""

    log_density: np.ndarray
    terms: np.ndarray
    noise: float

    def error(self, correction: np.ndarray | float = 0.0) -> float:
        return float(np.ptp(self.log_density + correction - (self.terms - self.terms[0]).sum(1)))

    def fits(self, correction: np.ndarray | float = 0.0) -> bool:
        return self.error(correction) <= tolerance(self.terms, self.noise) < BLUNTEST


def tolerance(terms: np.ndarray, noise: float) -> float:
    """What differences and rounding can explain of a gap in log density."""
    ranges = np.ptp(terms, axis=0)
    rounding = 1000 * np.spacing(np.abs(terms[:, ranges > 0])).sum()
    return float(PRECISION * (1 + ranges.sum()) + 10 * noise + rounding)


def implied_test(subject: Subject, states: np.ndarray) -> Finding:
    """Compare the two densities with the other blocks at each of the states."""
    if subject.whole.any():
        raise NotApplicable("it draws whole numbers")
    found, reason = [], "rounding hides its density"
    for state in states:
        subject.progress.advance()
        scores = np.clip(subject.rng.normal(0, 1.3, (POINTS, sum(subject.freedom.values()))), -3, 3)
        try:
            values, profile = _profile(subject, state, scores)
        except NotApplicable as obstacle:
            reason = str(obstacle)
            continue
        allowed = tolerance(profile.terms, profile.noise)
        # A gross error counts even where the terms are too large for a fine comparison.
        if profile.error() > allowed:
            hint = next(_causes(subject, state, scores, values, profile), "")
            gap = f"Its log density is off by up to {profile.error():.2g}."
            return Finding(profile.error(), f"{hint} {gap}".strip())
        found += [profile.error()] if allowed < BLUNTEST else []
    if 2 * len(found) < len(states):
        raise NotApplicable(reason)
    return Finding(max(found))


def _map(subject: Subject, state: np.ndarray, size: int, rates: bool = False) -> ScoreMap:
    rng, call = Quantiles(rates), subject.caller(state)

    def draw(scores: np.ndarray) -> np.ndarray:
        values = rng.play(call, scores)[0]
        if rng.used < size:
            raise NotApplicable(UNFOLLOWED)
        return values

    return ScoreMap(draw, size)


def _profile(
    subject: Subject, state: np.ndarray, scores: np.ndarray, rates: bool = False
) -> tuple[np.ndarray, Profile]:
    draw = _map(subject, state, scores.shape[1], rates)
    points = [draw.at(row) for row in scores]
    draw.require_unfolded([point.signs for point in points], reach=5.0)
    values = np.array([point.values for point in points])
    terms = subject.terms(subject.placed(state, values))
    if not np.isfinite(terms).all():
        raise NotApplicable("the model's density is not finite at its draws")
    log_density = np.array([point.log_density for point in points])
    return values, Profile(log_density, terms, max(point.noise for point in points))


def _causes(
    subject: Subject, state: np.ndarray, scores: np.ndarray, values: np.ndarray, profile: Profile
) -> Iterator[str]:
    """The common slips whose repair makes the two densities equal."""
    logs = np.log(values).sum(axis=1)
    for name, term in zip(subject.natural.terms, profile.terms.T, strict=True):
        # Zeros in place of a gamma prior's parameters leave 1/x behind.
        if np.ptp(term) and any(profile.fits(term - term[0] + left) for left in (0.0, logs)):
            yield f"It leaves out {describe_term(subject, name)}."
        if profile.fits(term[0] - term):
            yield f"It counts {describe_term(subject, name)} twice."
    with suppress(NotApplicable):
        if _profile(subject, state, scores, rates=True)[1].fits():
            yield "It gives a rate where NumPy takes a scale: pass 1 / rate."
    draw, middle = _map(subject, state, scores.shape[1]), np.zeros(scores.shape[1])
    for power, slip in ((0.5, "variance"), (-0.5, "precision")) if draw.diagonal else ():
        mended = draw.function(middle) + scores * np.abs(draw.slopes(middle)) ** power
        terms = subject.terms(subject.placed(state, mended))
        if Profile(-(scores**2).sum(axis=1) / 2, terms, profile.noise).fits():
            yield f"It uses a {slip} as a standard deviation."
    if any(profile.fits(power * logs) for power in (-2, -1, 1, 2)):
        yield "It is off by a power of the value: a missing Jacobian, or a shape that is off."


def describe_term(subject: Subject, name: str) -> str:
    if name in subject.natural.observed:
        return f"the likelihood of {name}"
    return f"the prior of {name}" if name in subject.natural.packing.shapes else f"the term {name}"
