"""A collapsed block integrates out some variables, which later blocks must then draw afresh.

It keeps the posterior only together with those blocks (van Dyk and Park 2008), so is tested so.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srai_ppl.comparison.checking.subject import Subject
from srai_ppl.densities.pymc.links import reads
from srai_ppl.samplers.gibbs.blocks.state import Named
from srai_ppl.samplers.gibbs.blocks.sweep import Block, Sweep


def integrated_out(subject: Subject) -> list[str]:
    """The variables that share a term of the density with the block, but that it never reads."""
    natural, own = subject.natural, subject.block.variables
    if not subject.block.conditional:
        return []
    terms = [t for t in natural.terms.values() if reads([t], [natural.symbol(n) for n in own])]
    return [
        name
        for name in natural.packing.shapes
        if name not in own
        and reads(terms, [natural.symbol(name)])
        and subject.ignores(natural.packing.positions([name]))
    ]


def redrawing_blocks(sweep: Sweep, index: int, names: Sequence[str]) -> range:
    """The later blocks that must run until each of `names` is drawn again, if it ever is."""
    later = range(index + 1, len(sweep.blocks))
    firsts = [next((i for i in later if n in sweep.blocks[i].variables), index) for n in names]
    return range(index + 1, max(firsts, default=index) + 1)


def merged(sweep: Sweep, span: range) -> Sweep:
    """A sweep whose one block runs these blocks in turn."""
    blocks = sweep.blocks[span.start : span.stop]
    variables = tuple(dict.fromkeys(name for block in blocks for name in block.variables))

    def in_turn(rng: np.random.Generator, state: Named, data: Any) -> Any:
        for block in blocks:
            function: Any = block.conditional
            new = getattr(function, "py_func", function)(rng, state, data)
            if not isinstance(new, Mapping):
                parts = new if len(block.variables) > 1 else [new]
                new = dict(zip(block.variables, parts, strict=True))
            vars(state).update(new)
        return {name: state[name] for name in variables}

    steps = tuple(step for block in blocks for step in block.steps)
    conditional = in_turn if all(block.conditional for block in blocks) else None
    return Sweep(sweep.density, [Block(variables, steps, "", conditional)], None, sweep.layout)
