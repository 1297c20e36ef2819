"""`check`: run each test that applies on each block, and give the verdicts."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from srai_ppl.comparison.checking.balance import balance_test
from srai_ppl.comparison.checking.implied import implied_test
from srai_ppl.comparison.checking.joint import JointDraws, draw_joint, joint_test
from srai_ppl.comparison.checking.result import COLUMNS, FALSE_ALARM_RATE, Check
from srai_ppl.comparison.checking.stand_in import stand_in_test
from srai_ppl.comparison.checking.subject import Finding, Subject, survey
from srai_ppl.comparison.checking.tug import tug_test
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.seeds import seed_sequence
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.inference.engines import density_of
from srai_ppl.samplers.gibbs.blocks.sweep import Sweep
from srai_ppl.samplers.own import Gibbs, Independent, Metropolis

RANDOM_TESTS = 3  # of a block, which share its part of the false alarms
POSTERIOR_STATES, PRIOR_STATES = 6, 4  # at which a conditional's density is compared
STAND_IN_STEPS, CONFIRMING_STEPS = 60, 3


def check(
    model: Any,
    kernel: Gibbs | Metropolis,
    seed: Any = None,
    *,
    executor: Any = None,
    progress: bool | None = None,
) -> Check:
    """Test whether each block of a sampler keeps the model's posterior, and name any that doesn't.

    The tests are built from the model, so no reference answer is needed:

    - exact: the function is called with an `rng` that returns chosen quantiles. The density that
      this implies must be the model's conditional, or give the Hastings ratio that is used.
    - posterior: at the observed data, the update must not pull against one that is known to be
      right, and must move.
    - proposal: a proposal must keep a wide, simple target.
    - joint: parameters and data drawn from the model must keep their law under the update.

    A right sampler fails about one check in a thousand, or fewer. A block to which no test applies
    does not pass. Whether the chain mixes well is for `compare` to say.

    Args:
        model: A template or a `pm.Model`. Its priors may be vague or improper.
        kernel: A `Gibbs` or `Metropolis` sampler.
        seed: The same seed gives the same result, wherever it is computed.
        executor: A `concurrent.futures` executor or a Dask `Client` to spread the blocks over.
        progress: Show a bar.
    """
    if not isinstance(kernel, Gibbs | Metropolis):
        raise ModelError(
            f"kernel must be an sp.Gibbs or an sp.Metropolis, not {kernel!r}. To test a named "
            "method or finished draws, use sp.compare."
        )
    root, sweep = seed_sequence(seed), kernel.bind(density_of(model))
    first, *seeds = root.spawn(1 + len(sweep.blocks))
    with Progress("Checking", len(seeds), progress) as bar:
        plan, tasks = _plan(sweep, np.random.default_rng(first)), list(enumerate(seeds))
        # One thread, since the tests spend their time in Python.
        reports = run_tasks(_examine, plan, tasks, threads=1, executor=executor, progress=bar)
    names = [block.name for block in sweep.blocks]
    table = pd.DataFrame([report.row() for report in reports], pd.Index(names, name="block"))
    return Check(table, {name: r.skipped for name, r in zip(names, reports, strict=True)})


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    states: np.ndarray
    joint: JointDraws | str  # or why there are none


def _plan(sweep: Sweep, rng: np.random.Generator) -> _Plan:
    with np.errstate(all="ignore"), single_threaded_blas():
        states = survey(sweep.density, rng)
        sweep.chain_at(rng, states[-1])  # what can't be compiled is refused here, by name
        try:
            return _Plan(sweep, states, draw_joint(sweep.density, rng))
        except NotApplicable as reason:
            return _Plan(sweep, states, str(reason))


@dataclass
class _Report:
    findings: dict[str, Finding] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    error: str = ""

    def run(self, name: str, test: Callable[..., Finding], *arguments: Any) -> None:
        try:
            self.findings[name] = test(*arguments)
        except NotApplicable as reason:
            self.skipped[name] = str(reason)

    @property
    def hint(self) -> str:
        """From the test that can say the most."""
        order = ("exact", "proposal", "posterior", "joint")
        faults = [self.findings[name].fault for name in order if name in self.findings]
        return next(filter(None, faults), self.error)

    def row(self) -> dict[str, Any]:
        verdict = "failed" if self.hint else "passed" if self.findings else "untested"
        values = {
            column: self.findings[name].value if name in self.findings else np.nan
            for name, column in COLUMNS.items()
        }
        return {"verdict": verdict, **values, "hint": self.hint}


def _examine(plan: _Plan, task: tuple[int, np.random.SeedSequence], progress: Progress) -> _Report:
    (index, seed), report = task, _Report()
    level = FALSE_ALARM_RATE / (RANDOM_TESTS * len(plan.sweep.blocks))
    subject = Subject(plan.sweep, index, plan.states, level, np.random.default_rng(seed), progress)
    try:
        with np.errstate(all="ignore"):
            _run_tests(subject, plan.joint, report)
    except CancelledError:
        raise
    except ModelError as error:
        report.error = str(error)
    except Exception as error:  # whatever the user's function raises is a fault of its block
        report.error = f"It raised {type(error).__name__}: {error}"
    progress.advance(1)
    return report


def _run_tests(subject: Subject, joint: JointDraws | str, report: _Report) -> None:
    subject.tune()
    if subject.forgetful:
        far = subject.states[:0] if isinstance(joint, str) else joint.states[:PRIOR_STATES]
        states = np.array([*subject.spaced(POSTERIOR_STATES), *far])
        report.run("exact", implied_test, subject, states)
    elif subject.block.conditional or subject.block.proposal:
        report.run("exact", balance_test, subject)
    exact = "exact" in report.findings
    report.run("posterior", tug_test, subject)
    if subject.block.proposal:
        known = exact or isinstance(subject.block.proposal, Independent)
        report.run(
            "proposal", stand_in_test, subject, CONFIRMING_STEPS if known else STAND_IN_STEPS
        )
    if isinstance(joint, str):
        report.skipped["joint"] = joint
        return
    right_here = exact and not report.hint and bool(subject.block.conditional)
    report.run("joint", joint_test, subject, joint)
    if right_here and report.hint:
        del report.findings["joint"]
        report.skipped["joint"] = "it is exact for the observed data, but not for other data"
