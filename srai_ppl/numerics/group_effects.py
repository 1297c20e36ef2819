"""Add each row's group effects to its linear predictor, with no temporary array."""

import numpy as np

from srai_ppl.numerics.jit import as_plain_floats, njit


def add_effects(etas: np.ndarray, effects: np.ndarray, codes: np.ndarray, Z: np.ndarray) -> None:
    """etas[m, i] += Z[i] @ effects[m, codes[i]]."""
    draws, levels, terms = effects.shape
    # Compiled code checks no index.
    if etas.shape != (draws, len(codes)) or Z.shape != (len(codes), terms):
        raise ValueError(f"Effects shaped {effects.shape} don't fit a design shaped {Z.shape}.")
    if len(codes) and not 0 <= codes.min() <= codes.max() < levels:
        raise ValueError(f"There are effects for {levels} levels, which some rows are not in.")
    _add(etas, as_plain_floats(effects), codes.astype(np.uint64), as_plain_floats(Z))


@njit(cache=True, nogil=True)
def _add(etas: np.ndarray, effects: np.ndarray, codes: np.ndarray, Z: np.ndarray) -> None:
    for m in range(len(etas)):
        for term in range(Z.shape[1]):
            eta, effect = etas[m], effects[m, :, term]
            for i in range(len(eta)):
                eta[i] += Z[i, term] * effect[codes[i]]
