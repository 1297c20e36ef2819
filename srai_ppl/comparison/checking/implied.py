"""The density that a conditional's code implies must be the joint density, up to a constant."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from srai_ppl.comparison.checking.result import Finding
from srai_ppl.comparison.checking.stages import Stage, stages
from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.errors import NotApplicable

POINTS = 7
PRECISION = 1e-6  # relative; PyTensor keeps some constants in single precision
BLUNTEST = 0.01  # tolerance in the log density at which a comparison still means something


@dataclass(frozen=True)
class Profile:
    """The implied log density, and the joint's terms, at several values of the block."""

    scores: np.ndarray
    values: np.ndarray
    log_density: np.ndarray
    terms: np.ndarray
    noise: float

    def error(self, correction: np.ndarray | float = 0.0) -> float:
        return float(np.ptp(self.log_density + correction - (self.terms - self.terms[0]).sum(1)))

    def tolerance(self) -> float:
        return tolerance(self.terms, self.noise)

    def fits(self, correction: np.ndarray | float = 0.0) -> bool:
        return self.error(correction) <= self.tolerance() < BLUNTEST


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
        try:
            profiles = [(s, _profile(s, _some_scores(s))) for s in stages(subject, state)]
        except NotApplicable as obstacle:
            reason = str(obstacle)
            continue
        for stage, profile in profiles:
            # A gross error counts even where the terms are too large for a fine comparison.
            if profile.error() > profile.tolerance():
                hint = next(_causes(stage, profile), "")
                drawn = f" for {subject.labels[stage.entries[0]]}" if len(profiles) > 1 else ""
                gap = f"Its log density{drawn} is off by up to {profile.error():.2g}."
                return Finding(profile.error(), f"{hint} {gap}".strip())
        if all(profile.fits() for _, profile in profiles):
            found.append(max(profile.error() for _, profile in profiles))
    if 2 * len(found) < len(states):
        raise NotApplicable(reason)
    return Finding(max(found))


def _some_scores(stage: Stage) -> np.ndarray:
    size = stage.span.stop - stage.span.start
    return np.clip(stage.subject.rng.normal(0, 1.3, (POINTS, size)), -3, 3)


def _profile(stage: Stage, scores: np.ndarray, rates: bool = False) -> Profile:
    draw = stage.map(rates)
    points = [draw.at(row) for row in scores]
    draw.require_unfolded([point.signs for point in points], reach=5.0)
    values = np.array([point.values for point in points])
    terms = stage.terms(values)
    if not np.isfinite(terms).all():
        raise NotApplicable("the model's density is not finite at its draws")
    log_density = np.array([point.log_density for point in points])
    noise = stage.noise + max(point.noise for point in points)
    return Profile(scores, values, log_density, terms, noise)


def _causes(stage: Stage, profile: Profile) -> Iterator[str]:
    """The common slips whose repair makes the two densities equal."""
    subject, scores, logs = stage.subject, profile.scores, np.log(profile.values)
    if replace(profile, terms=stage.terms(profile.values, stale=True)).fits():
        yield "It uses a stale value: each draw must be given those that were drawn before it."
    for name, term in zip(subject.natural.terms, profile.terms.T, strict=True):
        # Zeros in place of a gamma prior's parameters leave 1/x behind.
        if np.ptp(term) and any(
            profile.fits(term - term[0] + left) for left in (0.0, logs.sum(axis=1))
        ):
            yield f"It leaves out {describe_term(subject, name)}."
        if profile.fits(term[0] - term):
            yield f"It counts {describe_term(subject, name)} twice."
    with suppress(NotApplicable):
        if _profile(stage, scores, rates=True).fits():
            yield "It gives a rate where NumPy takes a scale: pass 1 / rate."
    draw, middle = stage.map(), np.zeros(scores.shape[1])
    for power, slip in ((0.5, "variance"), (-0.5, "precision")) if draw.diagonal else ():
        mended = draw.function(middle) + scores * np.abs(draw.slopes(middle)) ** power
        normal = -(scores**2).sum(axis=1) / 2
        if Profile(scores, mended, normal, stage.terms(mended), profile.noise).fits():
            yield f"It uses a {slip} as a standard deviation."
    # In a block of several variables, the power may be of the positive ones alone, or of one.
    logs = logs[:, subject.lower[stage.entries] == 0]
    powers = [p * v for p in (-2, -1, -0.5, 0.5, 1, 2) for v in (logs.sum(axis=1), *logs.T[:5])]
    if any(map(profile.fits, powers)):
        yield "It is off by a power of the value: a missing Jacobian, or a shape that is off."


def describe_term(subject: Subject, name: str) -> str:
    if name in subject.natural.observed:
        return f"the likelihood of {name}"
    return f"the prior of {name}" if name in subject.natural.packing.shapes else f"the term {name}"
