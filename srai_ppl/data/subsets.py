"""Some of a design's rows, coded as they were among all of them."""

from dataclasses import replace

import numpy as np

from srai_ppl.data.design import Design


def rows_of(design: Design, kept: np.ndarray) -> Design:
    """Every column stays. A group that has no row left goes."""
    factors = []
    for factor in design.factors:
        present, codes = np.unique(factor.codes[kept], return_inverse=True)
        levels = [factor.levels[code] for code in present]
        factors.append(replace(factor, codes=codes, levels=levels, Z=factor.Z[kept]))
    return replace(
        design,
        y=design.y[kept],
        X=design.X[kept],
        factors=tuple(factors),
        offset=None if design.offset is None else design.offset[kept],
        columns={role: column[kept] for role, column in design.columns.items()},
        rows=design.rows[kept],
    )
