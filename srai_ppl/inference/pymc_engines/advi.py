"""PyMC's automatic differentiation variational inference, with a test that it has converged."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor

from srai_ppl.alerts import option
from srai_ppl.approximate.gaussian import approximation_group
from srai_ppl.densities.base import Density
from srai_ppl.densities.general import general_density
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.memo import LOCK, Memo, memo_of
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError
from srai_ppl.execution.progress import Progress
from srai_ppl.inference.pymc_engines.preparation import Preparation, starting_points

PLAN = "PyMC's ADVI: independent Gaussians on the unconstrained scale, by stochastic gradients"
WINDOW, MOST_STEPS = 2000, 60_000
FIRST_RATE, FIRST_SD = 0.1, 0.1
TEST_PAIRS = 2000  # antithetic draws that measure the distance from the optimum
FULL_TEST_UP_TO = 200  # parameters
MOST_SHIFT, MOST_STRETCH = 0.1, 0.1  # of a mean, in posterior sds, and of a log sd


@dataclass(frozen=True)
class _Estimate:
    mean: np.ndarray
    sd: np.ndarray
    elbo: float
    distance: np.ndarray  # from the optimum, along each axis; at most 1 once converged


def advi(density: Density, settings: Settings) -> Draws:
    """PyMC's ADVI: independent Gaussians on the unconstrained scale, by stochastic gradients.

    `tune` is the most steps to take.
    """
    _refuse_sampler_options(settings)
    with LOCK:
        preparation = Preparation(density)
        with preparation.timing():
            form = general_density(density)
            form.compiled(gradient=True)
            optimiser = _optimiser(form.model, memo_of(form.model), *form.packing.shapes.values())
            start = starting_points(density, settings, spread=False)[0]
            form.constrain(start[None])
        rng = settings.rng()
        optimiser.reset(start, rng)
        most = settings.tune or MOST_STEPS
        found, trace = _ascend(optimiser, form, most, rng, settings.progress or Progress())
    noise = rng.standard_normal((settings.chains * settings.draws, form.size))
    labels = form.labels()
    group = approximation_group(
        labels, found.mean, found.sd**2, elbo=found.elbo, elbo_history=trace
    )
    problems = []
    if not found.distance.max() <= 1:
        worst = labels[found.distance.argmax()]
        problems = [f"after {len(trace):,} steps, {worst} is still far from the optimum"]
    return Draws(
        settings.by_chain(form.constrain(found.mean + found.sd * noise)),
        groups={"approximation": group},
        attrs={"plan": PLAN, "tune": len(trace)},
        independent=True,
        problems=problems,
        compile_seconds=preparation.seconds,
    )


def _refuse_sampler_options(settings: Settings) -> None:
    first = settings.start(0) or {}
    given = {
        "thin": settings.thin not in (None, 1),
        "tune=0": settings.tune == 0,
        "save_warmup": settings.save_warmup,
        "target_accept": settings.target_accept is not None,
        "executor": settings.executor is not None,
        "an init for each chain": any(
            start.keys() != first.keys()
            or not all(np.array_equal(start[name], first[name]) for name in first)
            for start in settings.init
        ),
    }
    if refused := [name for name, is_given in given.items() if is_given]:
        raise ModelError(
            f"advi is one optimisation, not a Markov chain, so it can't take {', '.join(refused)}. "
            f"Leave that out, or use {option('method', 'nuts')}."
        )


class _Optimiser:
    """PyMC's compiled step of Adam on the ELBO, which can be wound back for another fit."""

    def __init__(self, model: Any) -> None:
        inference = pm.ADVI(model=model, random_seed=0)
        self.rate = pytensor.shared(FIRST_RATE)
        self.step = inference.objective.step_function(
            obj_optimizer=pm.adam(learning_rate=self.rate, beta2=0.99), score=True
        )
        self.group = inference.approx.groups[0]
        self.mean, self.rho = (self.group.shared_params[name] for name in ("mu", "rho"))
        changing = [given.variable for given in self.step.maker.inputs if given.update is not None]
        self.fresh = {variable: variable.get_value() for variable in changing}
        # PyMC's order of the variables, as positions in the model's own order.
        slices = [self.group.ordering[value.name][1] for value in model.value_vars]
        self.order = np.r_[*slices]

    def reset(self, start: np.ndarray, rng: np.random.Generator) -> None:
        for variable, value in self.fresh.items():
            is_generator = isinstance(value, np.random.Generator)
            variable.set_value(
                np.random.default_rng(rng.integers(2**63)) if is_generator else value
            )
        self.mean.set_value(start[np.argsort(self.order)])
        self.rho.set_value(np.full(len(start), np.log(np.expm1(FIRST_SD))))
        self.rate.set_value(FIRST_RATE)

    def position(self) -> np.ndarray:
        """The means, and the inverse softplus of the standard deviations."""
        return np.array([v.get_value(borrow=True)[self.order] for v in (self.mean, self.rho)])


@lru_cache(maxsize=4)  # it refers to its model, so it can't live in the model's memo
def _optimiser(model: Any, memo: Memo, *shapes: tuple[int, ...]) -> _Optimiser:
    return _Optimiser(model)


def _ascend(
    optimiser: _Optimiser, form: PyMCDensity, most: int, rng: np.random.Generator, bar: Progress
) -> tuple[_Estimate, np.ndarray]:
    """Average the iterates of each window, and shorten the steps once they only wander."""
    trace: list[float] = []
    bar.expect(most)
    while True:
        steps, began = min(WINDOW, most - len(trace)), optimiser.position()
        total = np.zeros_like(began)
        for step in range(steps):
            trace.append(-float(optimiser.step()))
            total += optimiser.position() if step >= steps // 4 else 0
            bar.advance(1)
        mean, rho = total / (steps - steps // 4)
        if not np.isfinite(total).all():
            raise ModelError(
                "advi met a log density or a gradient that is not finite. Give other initial "
                f"values with init=, or use {option('method', 'nuts')}."
            )
        found = _assess(form, mean, np.logaddexp(0, rho), rng)
        if found.distance.max() <= 1 or len(trace) == most:
            return found, np.array(trace)
        rate = optimiser.rate.get_value()
        travelling = np.abs(optimiser.position() - began).max() > 0.05 * rate * steps
        optimiser.rate.set_value(
            rate * (2 if travelling and rate < 1 else 1 if travelling else 0.4)
        )


def _assess(
    form: PyMCDensity, mean: np.ndarray, sd: np.ndarray, rng: np.random.Generator
) -> _Estimate:
    """At the optimum, the expected gradient is 0 and the expected curvature is 1/sd².

    A slow optimiser looks settled long before that, so the test is Newton's step to get there.
    """
    noise = rng.standard_normal((TEST_PAIRS, len(mean)))
    values, gradients = form.gradients(mean + sd * np.vstack([noise, -noise]))
    up, down = np.split(gradients * sd, 2)
    slope, odd = (up + down).mean(axis=0) / 2, (down - up) / 2
    elbo = values.mean() + np.log(sd * np.sqrt(2 * np.pi)).sum() + (noise**2).mean(0).sum() / 2
    if not np.isfinite(odd).all():
        return _Estimate(mean, sd, elbo, np.full(len(mean), np.inf))
    shift, curvature = slope, (odd * noise).sum(axis=0) / (noise**2).sum(axis=0)
    if len(mean) <= FULL_TEST_UP_TO:
        hessian = np.linalg.lstsq(noise, odd)[0]
        curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        covariance = axes / np.maximum(np.abs(curvatures), 1e-12) @ axes.T
        shift, curvature = covariance @ slope / np.sqrt(covariance.diagonal()), hessian.diagonal()
    stretch = np.log(np.maximum(curvature, 1e-300)) / 2
    distance = np.maximum(np.abs(shift) / MOST_SHIFT, np.abs(stretch) / MOST_STRETCH)
    return _Estimate(mean, sd, elbo, distance)
