"""Where a likelihood levels off at a positive height, so that a flat prior has infinite mass.

A truncated response tends to a fixed law as η runs past the end of its range, an extra zero costs
the same at any η, and an angle comes round again. So each row is probed far out on both sides.
"""

import numpy as np

from srai_ppl.model.links import LINKS
from srai_ppl.model.priors.tails import tail_orders
from srai_ppl.model.rows import CEILING, FLOOR, Rows
from srai_ppl.model.specification import Specification

# Distances of η: on the scale of a logarithm, and in units of a large effect.
FAR_LOGS, FAR_UNITS = np.linspace(14, 28, 8), np.geomspace(1e2, 1e6, 8)
LEAST_FALL = 1e-3  # of a row's log-likelihood, from one distance to the next


def is_truncated(rows: Rows) -> bool:
    return bool(np.isfinite(rows.bounds[:, FLOOR:]).any()) if rows.bounds.size else False


def bounding_rows(model: Specification, flat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose likelihood falls to zero as η → −∞, and those for which as η → ∞."""
    family, rows = model.family, model.rows
    below, above = (~end for end in family.open_ends(rows))
    if family.is_linear_gaussian:
        return below, above
    unit, centres = family.large_effect(rows), family.working_data(rows)[0] + rows.offset
    is_logarithmic = family.link == "log" or LINKS[family.link].complement is not None
    units = np.maximum(unit, np.abs(centres)) if family.needs_positive_eta else unit
    distances = FAR_LOGS[:, None] if is_logarithmic else units * FAR_UNITS[:, None]
    pairs = zip(family.parameters, family.first_extras(rows, unit), strict=True)
    extra = np.tile([each.transform.constrain(free) for each, free in pairs], (len(distances), 1))
    with np.errstate(all="ignore"):
        for bounds, sign in ((below, -1), (above, 1)):
            found = family.derivatives(centres + sign * distances, rows, extra, slice(1))
            bounds &= ~(np.diff(found[0], axis=0) > -LEAST_FALL).any(axis=0)
    # A truncated Normal tends to an exponential law if η grows as σ² does, and p flat coefficients
    # then multiply the prior of σ by σ²ᵖ.
    is_normal_and_cut = family.parameter_names == ("sigma",) and is_truncated(rows)
    if is_normal_and_cut and tail_orders(model.priors.extras[0])[1] <= 2 * flat.sum():
        below &= np.isinf(rows.bounds[:, FLOOR])
        above &= np.isinf(rows.bounds[:, CEILING])
    return below, above


def has_plateau(X: np.ndarray, below: np.ndarray, above: np.ndarray) -> bool:
    """Whether some direction of these columns' coefficients moves no row against its bounds."""
    basis, width = np.linalg.qr(X)[0], X.shape[1]
    if _has_full_rank(basis[below & above]):
        return False
    rising = np.vstack([basis[below], -basis[above]])
    if not _has_full_rank(rising):
        return True
    from scipy.optimize import linprog

    limits = np.append(np.zeros(len(rising)), -1.0)
    constraints = -np.vstack([rising, rising.mean(axis=0)])
    return bool(linprog(np.zeros(width), constraints, limits, bounds=(None, None)).success)


def _has_full_rank(rows: np.ndarray) -> bool:
    """For some rows of an orthonormal basis."""
    return len(rows) >= rows.shape[1] and np.linalg.matrix_rank(rows, tol=1e-9) == rows.shape[1]
