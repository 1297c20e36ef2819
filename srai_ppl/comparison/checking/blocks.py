"""Run each test that applies on each block of a Gibbs sweep."""

from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import numpy as np

from srai_ppl.comparison.checking.alternation import alternation_test
from srai_ppl.comparison.checking.balance import balance_test
from srai_ppl.comparison.checking.collapsed import integrated_out, merged, redrawing_blocks
from srai_ppl.comparison.checking.implied import implied_test
from srai_ppl.comparison.checking.joint import JointDraws, draw_joint, joint_test
from srai_ppl.comparison.checking.result import FALSE_ALARM_RATE, Report
from srai_ppl.comparison.checking.stand_in import stand_in_test
from srai_ppl.comparison.checking.subject import Subject, survey
from srai_ppl.errors import ModelError, NotApplicable
from srai_ppl.execution.blas import single_threaded_blas
from srai_ppl.execution.progress import Progress
from srai_ppl.execution.tasks import run_tasks
from srai_ppl.samplers.gibbs.blocks.sweep import Sweep
from srai_ppl.samplers.own import Independent

RANDOM_TESTS = 3  # of a block, which share its part of the false alarms
POSTERIOR_STATES, PRIOR_STATES = 6, 4  # at which a conditional's density is compared
STAND_IN_STEPS, CONFIRMING_STEPS = 60, 3


def check_blocks(
    sweep: Sweep, root: np.random.SeedSequence, executor: Any, progress: bool | None
) -> dict[str, Report]:
    first, *seeds = root.spawn(1 + len(sweep.blocks))
    with Progress("Checking", len(seeds), progress) as bar:
        plan, tasks = _plan(sweep, np.random.default_rng(first)), list(enumerate(seeds))
        # One thread, since the tests spend their time in Python.
        found = run_tasks(_examine, plan, tasks, threads=1, executor=executor, progress=bar)
    reports = [report for report, _ in found]
    faulty = [bool(report.hint) for report in reports]
    for index, (report, partners) in enumerate(found):
        if report.hint and (culprits := [sweep.names[i] for i in partners if faulty[i]]):
            reason = f"it may be a collapsed block, which needs {culprits[0]} to be right first"
            reports[index] = Report(skipped={"posterior": reason})
    return dict(zip(sweep.names, reports, strict=True))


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


def _examine(
    plan: _Plan, task: tuple[int, np.random.SeedSequence], progress: Progress
) -> tuple[Report, range]:
    """The block's report, and the later blocks with which it was tested, if it is collapsed."""
    (index, seed), report, partners = task, Report(), range(0)
    level = FALSE_ALARM_RATE / (RANDOM_TESTS * len(plan.sweep.blocks))
    setting = plan.states, level, np.random.default_rng(seed), progress
    subject = Subject(plan.sweep, index, *setting)
    try:
        with np.errstate(all="ignore"):
            _run_tests(subject, plan.joint, report)
            unread = integrated_out(subject) if report.hint else []
            if partners := redrawing_blocks(plan.sweep, index, unread):
                together = merged(plan.sweep, range(index, partners.stop))
                _run_tests(Subject(together, 0, *setting), plan.joint, report := Report())
            if report.hint and unread:
                report.cause = (
                    f"It never reads {', '.join(unread)}. Check the order: what a collapsed block "
                    "integrates out must be drawn later in the sweep, before any block reads it."
                )
    except CancelledError:
        raise
    except ModelError as error:
        report.error = str(error)
    except Exception as error:  # whatever the user's function raises is a fault of its block
        report.error = f"It raised {type(error).__name__}: {error}"
    progress.advance(1)
    return report, partners


def _run_tests(subject: Subject, joint: JointDraws | str, report: Report) -> None:
    subject.tune()
    if subject.block.conditional:
        far = subject.states[:0] if isinstance(joint, str) else joint.states[:PRIOR_STATES]
        states = np.array([*subject.spaced(POSTERIOR_STATES), *far])
        report.run("exact", implied_test, subject, states)
    may_be_metropolis = subject.block.conditional and not subject.ignores_own_value
    if subject.block.proposal or (may_be_metropolis and not report.findings):
        report.skipped.pop("exact", None)
        report.run("exact", balance_test, subject)
    exact = "exact" in report.findings
    report.run("posterior", alternation_test, subject)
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
