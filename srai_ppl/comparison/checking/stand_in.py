"""A proposal by itself, on a simple target that is wide enough to accept most of its moves.

A right Hastings ratio keeps any target. A narrow posterior hides a wrong one, and this doesn't.
"""

import numpy as np
from scipy import special

from srai_ppl.comparison.checking import paired
from srai_ppl.comparison.checking.result import Finding
from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.errors import NotApplicable

CHAINS, TRIAL_STEPS = 1000, 200
WIDEST_LOG = 2.0  # standard deviation on a log or logit scale


class StandIn:
    """Independent entries: normal on an unbounded scale, or uniform on a range of whole numbers."""

    def __init__(self, subject: Subject, centre: np.ndarray, steps: int) -> None:
        proposed = _propose(subject, np.tile(centre, (TRIAL_STEPS, 1)))[0]
        self.lower, self.upper, self.whole = subject.lower, subject.upper, subject.whole
        self.floor, self.ceiling = (np.isfinite(e) & ~self.whole for e in (self.lower, self.upper))
        self.centre = self._unbounded(centre)
        jumps = self._unbounded(proposed) - self.centre
        step = np.sqrt(np.mean(np.where(np.isfinite(jumps), jumps, 0.0) ** 2, axis=0))
        step = np.where(step > 0, step, step.max())
        # Wider than a chain will travel, so that a drift adds up over all its steps.
        width = 2 * step * np.sqrt(max(subject.size, steps))
        self.width = np.where(self.floor | self.ceiling, np.minimum(width, WIDEST_LOG), width)
        reach = np.ceil(width * np.sqrt(subject.size))
        self.first = np.maximum(self.lower, centre - reach)
        self.last = np.minimum(self.upper, centre + reach)

    def _gaps(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        above = np.where(self.floor, values - self.lower, 1.0)
        return above, np.where(self.ceiling, self.upper - values, 1.0)

    def _unbounded(self, values: np.ndarray) -> np.ndarray:
        above, below = self._gaps(values)
        return np.where(self.floor | self.ceiling, np.log(above) - np.log(below), values)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        shape = count, len(self.centre)
        free = self.centre + self.width * rng.standard_normal(shape)
        cases = [self.whole, self.floor & self.ceiling, self.floor, self.ceiling]
        values = [
            self.first + np.floor(rng.random(shape) * (self.last - self.first + 1)),
            self.lower + (self.upper - self.lower) * special.expit(free),
            self.lower + np.exp(free),
            self.upper - np.exp(-free),
        ]
        return np.select(cases, values, free)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        above, below = self._gaps(values)
        scores = (self._unbounded(values) - self.centre) / self.width
        real = -(scores**2) / 2 - np.log(above) - np.log(below)
        whole = np.where((values >= self.first) & (values <= self.last), 0.0, -np.inf)
        return np.where(self.whole, whole, real).sum(axis=1)


def stand_in_test(subject: Subject, steps: int) -> Finding:
    if subject.tied.any() or set(subject.block.variables) & set(subject.natural.restricted):
        raise NotApplicable("its entries are bound to each other")
    rng, centre = subject.rng, subject.states[-1, subject.positions]
    target = StandIn(subject, centre, steps)
    start = values = target.draw(rng, CHAINS)
    if not np.isfinite(target.log_density(start)).all():
        raise NotApplicable("its steps give no width for a stand-in target")
    for _ in range(steps):
        new, log_ratios = _propose(subject, values)
        gain = target.log_density(new) - target.log_density(values)
        if np.isnan(new).any() or np.isnan(log_ratios[np.isfinite(gain)]).any():
            raise NotApplicable("it gives nan away from the posterior")
        accepted = gain + log_ratios > -rng.standard_exponential(CHAINS)
        values = np.where(accepted[:, None], new, values)
    if np.array_equal(start, values):
        raise NotApplicable("it never moved on a stand-in target")
    path = np.stack([start, values])
    log_densities = np.stack([target.log_density(ends) for ends in path])[..., None]
    found = paired.scores(paired.changes(path, log_densities)[0])
    pvalue, effect = paired.worst(found, paired.quantities(subject.labels, ["the log density"]))
    if pvalue >= subject.level:
        return Finding(pvalue)
    return Finding(
        pvalue,
        f"On a simple target the proposal {effect}, so its Hastings term is missing or wrong. "
        "Return log q(old | new) − log q(new | old), with the Jacobian of any change of scale.",
    )


def _propose(subject: Subject, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    subject.progress.advance()
    states = subject.placed(subject.states[-1], values)
    new, log_ratios = zip(*(subject.caller(state)(subject.rng) for state in states), strict=True)
    return np.array(new), np.array(log_ratios)
