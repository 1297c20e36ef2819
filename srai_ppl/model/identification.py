"""Name the columns whose coefficients the data can't determine."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from srai_ppl.errors import ModelError
from srai_ppl.model.cells import Cells
from srai_ppl.model.families.base import other_families
from srai_ppl.model.families.stacked import Stacked
from srai_ppl.model.glm import Likelihood
from srai_ppl.numerics.newton import Maximum, maximise
from srai_ppl.numerics.qr import triangular_factor

# A column is collinear when less than this share of its length is its own.
OWN_SHARE = 1e-12
# In the likelihood's basis a variance is about 1, unless the likelihood has no peak.
SUSPECT_VARIANCE = 1e4
SPIKE = 1e-6  # there, a standard error of a fit that passes through its rows exactly
MANY_ROWS = 100_000
MOST_STEPS = 750  # from far below, a log link climbs by 1 in each, and a float ends at e⁷⁰⁹


def require_full_rank(triangle: np.ndarray, terms: Sequence[str], remedy: str) -> None:
    """Refuse collinear columns, given any matrix with the design's cross-products."""
    factor = triangular_factor([triangle])
    lengths = np.linalg.norm(factor, axis=0)
    dependent = np.flatnonzero(np.abs(factor.diagonal()) <= OWN_SHARE * lengths)
    if not len(dependent):
        return
    k = int(dependent[0])
    if lengths[k] == 0:
        raise ModelError(f"The column {terms[k]} is zero in every row. {remedy}")
    shares = np.abs(solve_triangular(factor[:k, :k], factor[:k, k])) * lengths[:k] / lengths[k]
    others = ", ".join(terms[j] for j in np.flatnonzero(shares > 1e-6).tolist())
    raise ModelError(
        f"The column {terms[k]} is collinear with {others}, so the data can't tell their "
        f"coefficients apart. {remedy}"
    )


def maximum_likelihood(
    cells: Cells, terms: Sequence[str], remedy: str
) -> tuple[Likelihood, Maximum]:
    """The likelihood and its peak, or an error that names why there is none.

    `terms` labels the columns of `cells.X`. The peak can still be unconverged, where an extra
    parameter such as α has no finite estimate.
    """
    require_full_rank(cells.triangle[:, :-1], terms, remedy)
    likelihood = Likelihood(cells)
    refuse_spike(likelihood)
    start, tolerance = likelihood.start, 1e-7
    if len(cells.X) > MANY_ROWS:
        # A sample does the first steps. The last leaves an error near the tolerance squared.
        sample = likelihood.of_rows(np.arange(0, len(cells.X) // cells.family.predictors, 17))
        rough, tolerance = maximise(sample.derivatives, start, tolerance=0.1, iterations=15), 1e-4
        if rough.converged and (np.abs(rough.covariance) < 100 * 17).all():
            start = rough.point
    peak = highest_peak(likelihood, [start, *likelihood.other_starts], tolerance)
    variances = peak.covariance.diagonal()[: likelihood.width]
    if not cells.family.is_linear_gaussian and not (
        peak.converged and all(variances < SUSPECT_VARIANCE)
    ):
        _refuse_separation(cells, terms, remedy)
        if variances.max(initial=0) >= SUSPECT_VARIANCE:
            return climb_past_outliers(likelihood, peak.point)
    return likelihood, peak


def highest_peak(likelihood: Likelihood, starts: Sequence[np.ndarray], tolerance: float) -> Maximum:
    """The best of the climbs from these starts.

    A heavy-tailed likelihood grows without bound about a fit through a few rows, as its scale and
    its degrees of freedom vanish. Such a spike is no estimate, and is passed over.
    """
    peaks = [
        maximise(likelihood.derivatives, start, tolerance=tolerance, iterations=MOST_STEPS)
        for start in starts
    ]
    broad = [peak for peak in peaks if not _is_spike(likelihood, peak)]
    return max(broad or peaks, key=lambda peak: np.fmax(peak.value, -np.inf))


def _is_spike(likelihood: Likelihood, peak: Maximum) -> bool:
    return bool(np.linalg.norm(peak.root, axis=1)[: likelihood.width].min(initial=1) < SPIKE)


def refuse_spike(likelihood: Likelihood) -> None:
    """Refuse tied responses that leave a heavy-tailed likelihood no peak but a spike."""
    cells = likelihood.cells
    if not any(start.has_ties for start in cells.starts):
        return
    peak = highest_peak(likelihood, [likelihood.start, *likelihood.other_starts], 1e-3)
    scale = np.sqrt(np.mean((cells.rows.y - cells.rows.offset) ** 2))
    if _is_spike(likelihood, peak) or cells.unit < OWN_SHARE * scale or not scale:
        raise ModelError(
            f"So many rows can be fitted exactly that the {cells.family.name} family takes all the "
            "others for outliers, and sigma falls to zero."
            + other_families(
                ordinal="For a few tied values",
                hurdle_gamma="For amounts with exact zeros",
                gaussian="Otherwise",
            )
        )


def climb_past_outliers(likelihood: Likelihood, point: np.ndarray) -> tuple[Likelihood, Maximum]:
    """Go on from this point, in bases rebuilt from the rows' information.

    The first basis gives every row a say. An outlier that is then predicted with certainty has
    none, and what the other rows know of its direction is lost in the Hessian's rounding.
    """
    cells, width = likelihood.cells, likelihood.width
    for _ in range(3):
        beta, free = likelihood.coefficients(point), point[width:]
        curvatures = likelihood.by_row(point[:width] @ likelihood.columns, free)[1][2]
        likelihood = Likelihood(rebased(cells, beta, curvatures))
        start = np.append(likelihood.root @ (beta - likelihood.origin), free)
        peak = maximise(likelihood.derivatives, start, iterations=60)
        point = peak.point
        if (peak.covariance.diagonal()[:width] < SUSPECT_VARIANCE).all():
            break
    return likelihood, peak


def rebased(cells: Cells, beta: np.ndarray, curvatures: np.ndarray) -> Cells:
    """The cells with their rough fit replaced by this β, and these rows' information."""
    weights = curvatures.clip(OWN_SHARE**2 * curvatures.max())
    root = triangular_factor([cells.X], weights) * cells.unit
    return replace(cells, triangle=triangular_factor([root, root @ beta]))


def _refuse_separation(cells: Cells, terms: Sequence[str], remedy: str) -> None:
    """Find the sparsest direction along which no row's likelihood falls, and some row's rises."""
    from scipy.optimize import linprog

    X = cells.X
    constant = np.ptp(X, axis=0) == 0
    X = X - X.mean(axis=0) * (~constant & constant.any())
    rising = _rising_directions(cells, X / np.abs(X).max(axis=0))
    price = np.ones(rising.shape[1])
    price[: len(terms)][constant] = price[len(terms) :] = 1e-3
    both = np.hstack([rising, -rising])
    found = linprog(
        np.tile(price, 2),
        A_ub=-np.vstack([both, both.mean(axis=0)]),
        b_ub=np.append(np.zeros(len(both)), -1.0),
    )
    if not found.success:
        return
    sizes = found.x.reshape(2, -1).sum(axis=0)[: len(terms)]
    used = sizes > 1e-6 * found.x.max()
    named = [terms[j] for j in np.flatnonzero(used & ~constant).tolist()]
    cause = f"{', '.join(named)} predicts" if named else "a constant predicts"
    raise ModelError(
        f"Separation: {cause} some or all of the responses perfectly, so the likelihood rises for "
        f"ever and no finite estimate exists. {remedy}"
    )


def _rising_directions(cells: Cells, X: np.ndarray) -> np.ndarray:
    """Rows a such that a·d ≥ 0 keeps a row's likelihood from falling along the direction d."""
    if isinstance(cells.family, Stacked):
        return cells.family.rising_directions(X, cells.rows)
    open_below, open_above = cells.family.open_ends(cells.rows)
    if not cells.family.has_cutpoints:
        return np.vstack([X[~open_below], -X[~open_above]])
    level = cells.rows.y.astype(int)
    cutpoints = np.eye(level.max() + 1)[:, 1:-1]  # the first cutpoint is the intercept
    under_upper = np.hstack([-X, cutpoints[level]])[~open_above]
    over_lower = np.hstack([X, -cutpoints[level - 1]])[~open_below]
    return np.vstack([under_upper, over_lower])
