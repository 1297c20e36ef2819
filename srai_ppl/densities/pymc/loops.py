"""A PyTensor `scan`, as in an autoregression, stepped through once for all draws together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import ancestors
from pytensor.scan.op import Scan

from srai_ppl.densities.pymc.interpreter import AllDraws, Batch
from srai_ppl.errors import NotApplicable


def has_loop(outputs: Sequence[Any], inputs: Sequence[Any] = ()) -> bool:
    """Whether a loop lies between the inputs and the outputs, even inside a distribution."""
    between = set(ancestors(outputs, blockers=inputs)) - set(inputs)
    return any(
        isinstance(op, Scan) or (isinstance(op, OpFromGraph) and has_loop(op.inner_outputs))
        for op in (variable.owner.op for variable in between if variable.owner)
    )


def run_loop(graph: AllDraws, op: Any, inputs: list[Any]) -> list[Any]:
    """The loop's outputs. Each recurrent one comes in as a buffer that starts with its history."""
    if op.info.as_while or op.info.n_mit_mot or isinstance(inputs[0], Batch):
        raise NotApplicable("its loop may take a different course for each draw")
    buffers = [*op.outer_mitsot(inputs), *op.outer_sitsot(inputs)]
    lags = [*op.info.mit_sot_in_slices, *op.info.sit_sot_in_slices]
    recurrent = [
        [_row(buffer, time) for time in range(-min(own))]
        for buffer, own in zip(buffers, lags, strict=True)
    ]
    traced = [*recurrent, *([] for _ in range(op.info.n_nit_sot))]
    carried, fixed = op.outer_untraced_sit_sot(inputs), op.outer_non_seqs(inputs)
    if not inputs[0] and op.info.n_nit_sot:
        raise NotApplicable("its loop takes no step, and so shows no shape")
    for time in range(int(inputs[0])):
        now = [_row(sequence, time) for sequence in op.outer_seqs(inputs)]
        past = [rows[lag] for rows, own in zip(recurrent, lags, strict=True) for lag in own]
        found = graph.inside(op, [*now, *past, *carried, *fixed])
        for rows, value in zip(traced, found, strict=False):
            rows.append(value)
        carried = found[len(traced) :]
    return [*(Batch(np.stack([*map(graph.stacked, rows)], axis=1)) for rows in traced), *carried]


def _row(value: Any, time: int) -> Any:
    return Batch(value.draws[:, time]) if isinstance(value, Batch) else np.asarray(value[time])
