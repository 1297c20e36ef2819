"""PyMC's own choice of step methods, which also handles discrete variables."""

from collections import deque
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import CompoundStep

from srai_ppl.densities.base import Density, Stats, Values
from srai_ppl.densities.general import general_density
from srai_ppl.densities.pymc.adapter import PyMCDensity
from srai_ppl.densities.pymc.memo import LOCK, Memo, memo_of
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import ModelError
from srai_ppl.inference.pymc_engines.nuts import STATS
from srai_ppl.inference.pymc_engines.preparation import Preparation, starting_points
from srai_ppl.samplers.driver import sample
from srai_ppl.samplers.kernel import MarkovKernel


def pymc(density: Density, settings: Settings) -> Draws:
    """The steps that `pm.sample` would choose. They run in Python, so chains take turns."""
    if settings.executor is not None:
        raise ModelError("The pymc method runs in this process only. Leave out executor=.")
    with LOCK:
        preparation = Preparation(density)
        with preparation.timing():
            form = general_density(density)
            kernel = PyMCSteps(form, settings)
            starts = starting_points(density, settings)
            form.constrain(starts)
        init = tuple(form.packing.split(start) for start in starts)
        draws = sample(kernel, replace(settings, threads=1, init=init))
    draws.compile_seconds = preparation.seconds
    return draws


@dataclass
class _Chain:
    point: Values
    # BFMI compares successive steps, so draws report these in turn, whatever the thinning.
    energies: deque[float] = field(default_factory=deque)


class PyMCSteps(MarkovKernel):
    """PyMC's steps hold their own state, so one chain must end before the next begins."""

    tune = 1000

    def __init__(self, form: PyMCDensity, settings: Settings) -> None:
        shapes = *form.packing.shapes.values(), *(v.shape for v in form.natural.data.values())
        self.step, self.fresh = _steps(
            form.model, memo_of(form.model), shapes, settings.target_accept
        )
        self.form, self.draws = form, settings.draws
        self.tune = self.tune if settings.tune is None else settings.tune
        self.plan = step_plan(form.model)
        self.cost = 1e-3 * len(self.step.methods) + 10 * form.cost

    def init(self, rng: np.random.Generator, start: Values | None) -> _Chain:
        assert start is not None
        self.step.sampling_state = self.fresh
        self.step.setup_chain(rng, self.tune, self.draws)
        self.step.reset_tuning()
        variables = self.form.packing.variables
        return _Chain({name: v.astype(variables[name].dtype) for name, v in start.items()})

    def run(
        self, rng: np.random.Generator, state: _Chain, draws: int, thin: int, tuning: bool
    ) -> tuple[np.ndarray, Stats]:
        if not tuning:
            self.step.stop_tuning()
        rows, records = np.empty((draws, self.form.size)), []
        for draw in range(draws):
            reports = []
            with np.errstate(all="ignore"):
                for _ in range(thin):
                    state.point, found = self.step.step(state.point)
                    reports += found
            rows[draw] = self.form.packing.join(state.point)
            records.append(_statistics(reports))
            if "energy" in records[-1] and not tuning:
                state.energies.extend(report["energy"] for report in reports if "energy" in report)
                records[-1]["energy"] = state.energies.popleft()
        return rows, {name: np.array([record[name] for record in records]) for name in records[0]}

    def finish(self, rng: np.random.Generator, rows: np.ndarray) -> Values:
        return self.form.constrain(rows)


def step_plan(model: Any) -> list[str]:
    """Which of PyMC's steps each variable gets."""
    return [
        f"{', '.join(model.values_to_rvs[value].name for value in values)}: PyMC's {step.__name__}"
        for step, values in assign_step_methods(model)[1].items()
    ]


@lru_cache(maxsize=4)  # steps refer to their model, so they can't live in its memo
def _steps(model: Any, memo: Memo, shapes: tuple, target_accept: float | None) -> tuple[Any, Any]:
    """The compiled steps, and their state before any tuning."""
    _, chosen = assign_step_methods(model)
    if target_accept and pm.NUTS not in chosen:
        raise ModelError("target_accept is for NUTS, which PyMC gives none of these variables.")
    options = {"nuts": {"target_accept": target_accept}} if target_accept else {}
    steps = instantiate_steppers(model, [], chosen, step_kwargs=options)
    step = CompoundStep(steps if isinstance(steps, list) else [steps])
    return step, step.sampling_state


def _statistics(reports: list[dict[str, Any]]) -> dict[str, Any]:
    """NUTS's last report, with any divergence since the last kept draw; or else the acceptance."""
    of_nuts = [report for report in reports if "tree_size" in report]
    if not of_nuts:
        accepted = [report["accepted"] for report in reports if "accepted" in report]
        return {"acceptance_rate": np.mean(accepted or 1.0)}
    theirs = {"lp": "model_logp", "n_steps": "tree_size", "acceptance_rate": "mean_tree_accept"}
    last = {name: of_nuts[-1][theirs.get(name, name.removeprefix("tree_"))] for name in STATS}
    return last | {"diverging": any(report["diverging"] for report in of_nuts)}
