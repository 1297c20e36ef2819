"""The quick screen with which `fit` guards its own draws."""

import numpy as np

from srai_ppl.densities.base import Values
from srai_ppl.densities.run import Draws
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.numerics.diagnostics import effective_size, screen

LEAST_DRAWS = 10
LEAST_ESS = 400
MOST_R_HAT = 1.02
MOST_REPEATS = 50
MOST_DIVERGENT_SHARE = 0.01
CLOSELY_WATCHED = 2  # elements that get the rank-based screen, besides every scalar


def convergence_problems(
    draws: Draws, settled: tuple[str, ...], threads: int | None = 1
) -> list[str]:
    """What is wrong with the draws. Variables in `settled` may rightly be constant."""
    problems = list(draws.problems)
    for name, value in draws.values.items():
        if value.dtype.kind == "f" and np.isnan(value.sum()) and np.isnan(value).any():
            problems.append(f"{name} has draws that are not numbers")
    if draws.independent or problems:
        return problems
    if is_too_short(draws):
        return [f"chains of fewer than {LEAST_DRAWS} draws are too short to judge"]
    names, columns = _watched(draws, settled, threads)
    if names:
        problems += _mixing_problems(names, columns)
    if "accepted" in draws.stats and _longest_stay(draws.stats["accepted"]) > MOST_REPEATS:
        problems.append(f"a chain stayed at one point for over {MOST_REPEATS} draws")
    # Not per step: in a funnel, heavy thinning would dilute the one sign of the missing neck.
    share = np.mean(draws.stats.get("diverging", 0))
    if share > MOST_DIVERGENT_SHARE:
        problems.append(f"{share:.1%} of the draws diverged")
    return problems


def is_too_short(draws: Draws) -> bool:
    return next(iter(draws.values.values())).shape[1] < LEAST_DRAWS


def _watched(
    draws: Draws, settled: tuple[str, ...], threads: int | None
) -> tuple[list[str], np.ndarray]:
    """Every scalar, and the slowest few elements of the arrays."""
    names: list[str] = []
    columns: list[np.ndarray] = []
    slowest = []
    for name, value in draws.values.items():
        flat = value.reshape(*value.shape[:2], -1)
        if not flat.size:
            continue
        flat = np.ascontiguousarray(flat, dtype=float)
        sizes = _effective_sizes(flat, threads)
        if name in settled:
            sizes[(flat == flat[0, 0]).all(axis=(0, 1))] = np.inf
        worst = int(sizes.argmin())
        if sizes[worst] == np.inf:
            continue
        if value.ndim == 2:
            names, columns = [*names, name], [*columns, flat[:, :, worst]]
        else:
            slowest.append((sizes[worst], name, flat[:, :, worst]))
    for _, name, column in sorted(slowest, key=lambda item: item[0])[:CLOSELY_WATCHED]:
        names, columns = [*names, name], [*columns, column]
    return names, np.stack(columns, axis=-1) if columns else np.zeros(0)


def _effective_sizes(flat: np.ndarray, threads: int | None) -> np.ndarray:
    def some(part: slice) -> Values:
        return {"sizes": effective_size(flat[:, :, part])}

    return in_chunks(some, flat.shape[2], flat[:, :, 0].size, threads=threads)["sizes"]


def _mixing_problems(names: list[str], columns: np.ndarray) -> list[str]:
    stuck = (columns == columns[0, 0]).all(axis=(0, 1))
    if stuck.any():
        return [f"{names[stuck.argmax()]} is constant: its chains never moved"]
    bulk, tail, r_hat = screen(columns)
    sizes, problems = np.fmin(bulk, tail), []
    total = columns.shape[0] * columns.shape[1]
    # R-hat² − 1 is about (split chains)/ESS by chance alone, so a short run gets that much room.
    if r_hat.max() > max(MOST_R_HAT, 1 + 8 * columns.shape[0] / total):
        problems.append(f"{names[r_hat.argmax()]} has R-hat {r_hat.max():.3f}: the chains disagree")
    if sizes.min() < min(LEAST_ESS, total / 10):
        problems.append(f"{names[sizes.argmin()]} has only {sizes.min():.0f} effective draws")
    return problems


def _longest_stay(accepted: np.ndarray) -> int:
    moved = np.ones((len(accepted), accepted.shape[1] + 2), dtype=bool)  # a chain's ends count too
    moved[:, 1:-1] = accepted.reshape(*accepted.shape[:2], -1).any(axis=2)
    return int(np.diff(np.flatnonzero(moved)).max()) - 1
