"""Draws from a density of one variable, by inverting its distribution function."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_whole
from srai_ppl.densities.base import finite_or_impossible
from srai_ppl.errors import ModelError
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.results.tree import dataset, tree
from srai_ppl.samplers.distributions import Continuous

MOST_CELL_SHARE = 1e-4
MOST_ROUNDS = 80
MOST_END_SHARE = 1e-3
DISTANCES = np.geomspace(1e-30, 1e30, 12_001)


def inverse_cdf(
    density: Callable[[Any], ArrayLike] | Continuous,
    bounds: tuple[float, float] = (-math.inf, math.inf),
    draws: int = 1000,
    *,
    log: bool = False,
    seed: Seed = None,
) -> xr.DataTree:
    """Independent draws x = F⁻¹(u), for uniform u and the distribution function F of a density.

    Args:
        density: A function of x, which need not integrate to one, or a frozen SciPy distribution.
        bounds: The ends of the support. Either may be infinite.
        draws: How many, in one chain.
        log: Whether the function gives the density's logarithm.
        seed: The same seed gives the same draws.

    Returns:
        A DataTree with `x` in `posterior`, and the density's `log_integral` as an attribute.

    Examples:
        >>> import srai_ppl as sp
        >>> drawn = sp.inverse_cdf(lambda x: x**2, bounds=(0, 1), draws=100_000, seed=1)
        >>> round(float(drawn["posterior"]["x"].mean()), 2)  # Beta(3, 1) has mean 0.75
        0.75
    """
    draws = as_whole(draws, "draws")
    check_limit("draws", draws)
    if isinstance(density, Continuous):
        density, log = density.logpdf, True
    if not callable(density):
        raise ModelError(f"density must be a function of x, not {density!r}.")
    grid, masses, log_scale = _tabulate(
        lambda x: _log_density(density, x, log), _first_grid(bounds)
    )
    totals = np.append(0, np.cumsum(masses))
    uniform = np.random.default_rng(seed_sequence(seed)).random(draws)
    attrs = {"method": "inverse_cdf", "log_integral": log_scale + math.log(totals[-1])}
    x = np.interp(uniform * totals[-1], totals, grid)
    return tree({"posterior": dataset({"x": x[None]})}, attrs | {"independent": 1})


def _first_grid(bounds: Any) -> np.ndarray:
    """Points at every scale from zero and from each end, and evenly between finite ends."""
    try:
        lower, upper = map(float, bounds)
    except (TypeError, ValueError):
        lower = upper = math.nan
    if not lower < upper:
        raise ModelError(f"bounds must be two numbers, the lower one first, not {bounds!r}.")
    parts = [lower + DISTANCES, upper - DISTANCES, DISTANCES, -DISTANCES]
    if math.isfinite(upper - lower):
        parts.append(np.linspace(lower, upper, 20_001))
    grid = np.unique(np.concatenate(parts))
    return grid[(lower < grid) & (grid < upper)]


def _log_density(density: Callable[[Any], Any], x: np.ndarray, log: bool) -> np.ndarray:
    """The log density. Overflow far out in a tail counts as no mass."""

    def one(value: float) -> float:
        try:
            return density(value)
        except OverflowError:
            return math.nan

    with np.errstate(all="ignore"):
        try:
            values = np.broadcast_to(np.asarray(density(x.copy()), dtype=float), x.shape)
        except (TypeError, ValueError):  # it takes one number at a time
            values = np.array([one(value) for value in x.tolist()], dtype=float)
        if not log and (values < 0).any():
            worst = np.nanargmin(values)
            raise ModelError(
                f"density must not be negative, but it is {values[worst]:.4g} at {x[worst]:.4g}. "
                "Narrow the bounds or, for a log density, pass log=True."
            )
        values = values if log else np.log(values)
    return finite_or_impossible(values)


def _tabulate(
    log_density: Callable[[np.ndarray], np.ndarray], grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Split cells until none holds much mass. Returns the grid, masses, and their log scale."""
    log_p = log_density(grid)
    if not np.isfinite(log_p).any():
        raise ModelError(
            "density is zero wherever it was tried. Give bounds closer to its mass, or give its "
            "logarithm with log=True."
        )
    for _ in range(MOST_ROUNDS):
        values = np.exp(log_p - log_p.max())
        masses = (values[1:] + values[:-1]) / 2 * np.diff(grid)
        middles = (grid[1:] + grid[:-1]) / 2
        steep = np.abs(np.diff(values)) * np.diff(grid) > MOST_CELL_SHARE**2 * masses.sum()
        coarse = steep | (masses > MOST_CELL_SHARE * masses.sum())
        cells = np.flatnonzero(coarse & (grid[:-1] < middles) & (middles < grid[1:]))
        if not cells.size:
            break
        log_p = np.insert(log_p, cells + 1, log_density(middles[cells]))
        grid = np.insert(grid, cells + 1, middles[cells])
    else:
        raise ModelError("density varies too wildly to be tabulated. Give narrower bounds.")
    _require_resolved(grid, log_p, masses)
    return grid, masses, float(log_p.max())


def _require_resolved(grid: np.ndarray, log_p: np.ndarray, masses: np.ndarray) -> None:
    """Mass at the grid's extremes, or at a pole between neighbouring floats, means more unseen."""
    sizes = np.abs(grid[1:] + grid[:-1]) / 2
    extreme = (sizes > DISTANCES[-1] / 10) | (sizes < DISTANCES[0] * 10)
    with np.errstate(invalid="ignore"):
        at_pole = (np.diff(grid) <= np.spacing(sizes)) & (np.abs(np.diff(log_p)) > 0.1)
    if masses[extreme | at_pole].sum() > MOST_END_SHARE * masses.sum():
        raise ModelError(
            "density has no finite integral between these bounds, or its mass lies beyond 1e29, "
            "within 1e-29 of zero or within rounding of a pole. Narrow the bounds, or transform x."
        )
