"""The quick screen with which `fit` guards its own draws, and advice that fits the cause."""

from contextlib import suppress

import numpy as np

from srai_ppl.alerts import option
from srai_ppl.densities.base import Density, Values
from srai_ppl.densities.modes import climb
from srai_ppl.densities.run import Draws
from srai_ppl.execution.chunks import in_chunks
from srai_ppl.numerics.diagnostics import effective_size, screen

LEAST_DRAWS = 10
LEAST_ESS = 400
MOST_R_HAT = 1.02
MOST_REPEATS = 50
MOST_DIVERGENT_SHARE = 0.01
CLOSELY_WATCHED = 2  # elements that get the rank-based screen, besides every scalar
APART_R_HAT, TOGETHER_R_HAT = 1.5, 1.1  # of chains that hardly overlap, and that do
FAR_BELOW = 25.0  # a fall in log density, beyond 1 for each axis: over 7 sd along one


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
    return names, np.moveaxis(np.array(columns), 0, -1) if columns else np.zeros(0)


def _effective_sizes(flat: np.ndarray, threads: int | None) -> np.ndarray:
    def some(part: slice) -> Values:
        return {"sizes": effective_size(flat[:, :, part])}

    return in_chunks(some, flat.shape[2], flat[:, :, 0].size, threads=threads)["sizes"]


def _mixing_problems(names: list[str], columns: np.ndarray) -> list[str]:
    stuck = np.array([(column == column[0, 0]).all() for column in columns.T])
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


def advice(name: str, problems: list[str], draws: Draws, density: Density | None) -> str:
    """The warning for a fit by the engine `name`: its problems, and what would mend them."""
    found = "; ".join(problems)
    if draws.independent:
        remedy = f"Use a sampler, such as {option('method', 'auto')}."
    elif cause := why_stuck(draws.values, density):
        remedy = cause
    elif "diverged" in found:
        remedy = "Raise target_accept to 0.95 or more, or reparametrise the model."
    elif any(sign in found for sign in ("R-hat", "effective draws", "too short")):
        remedy = "Ask for more draws or a larger thin, or try another method."
    elif "stayed at one point" in found:
        remedy = "Take smaller steps, or try another method."
    else:
        remedy = "Try another method."
    return f"The {name} fit has not converged: {found}. {remedy}"


def why_stuck(values: Values, density: Density | None) -> str:
    """A cause that more draws would not mend, and its remedy; or "" if these chains show none."""
    arrays = {name: value.reshape(*value.shape[:2], -1) for name, value in values.items()}
    columns = np.dstack(list(arrays.values())).astype(float)
    if columns.shape[1] < LEAST_DRAWS or not np.isfinite(columns).all():
        return ""
    is_frozen = (columns == columns[:, :1]).all(axis=(1, 2))
    moves = np.ptp(columns, axis=(0, 1)) > 0
    r_hat = np.where(moves, screen(columns)[2], 1)
    if r_hat.max() < TOGETHER_R_HAT and not is_frozen.any():
        return ""
    if density is not None and (is_far := _far_from_mode(values, density)).any():
        return (
            f"{_chains(is_far)} far from the mode, where the density is negligible. Start nearer "
            "with init=, warm up for longer, or change the size of the steps."
        )
    if is_frozen.any():
        return f"{_chains(is_frozen)} stuck at one point. Take smaller steps, or check the update."
    if r_hat.max() < APART_R_HAT:
        return ""
    worst = int(r_hat.argmax())
    owners = np.repeat(list(arrays), [array.shape[2] for array in arrays.values()])
    name = owners[worst]
    for group in (owners == name, r_hat > TOGETHER_R_HAT):
        if _are_mirror_images(columns[:, :, group & moves]):
            return (
                f"The chains sit at mirror images: {name} switches sign or labels between them, "
                "and no length of run will join them. Fix the sign or the order in the model, or "
                "summarise and compare what the switch leaves alone, with transform=."
            )
    if not np.ptp(columns[:, :, worst], axis=1).any():
        return f"No chain moves in {name}. Take smaller steps in it, or check its update."
    # Chains that are merely slow wander, whereas a chain in a mode of its own has settled there.
    own_sizes = [effective_size(chain[None, :, None])[0] for chain in columns[:, :, worst]]
    if np.median(own_sizes) < LEAST_DRAWS:
        return ""
    return (
        f"The chains sit in separate modes of {name}, and no length of run is likely to join them. "
        f"Use a method that jumps between modes, such as tempering or {option('method', 'auto')}."
    )


def _chains(chosen: np.ndarray) -> str:
    if chosen.all():
        return "Every chain is"
    numbers = ", ".join(map(str, np.flatnonzero(chosen)))
    return f"Chain {numbers} is" if chosen.sum() == 1 else f"Chains {numbers} are"


def _are_mirror_images(columns: np.ndarray) -> bool:
    """Whether the chains agree once signs and order are ignored."""
    return bool(screen(np.sort(np.abs(columns), axis=2))[2].max() < TOGETHER_R_HAT)


def _far_from_mode(values: Values, density: Density) -> np.ndarray:
    """Which chains, a quarter of the way in, lie far below the best point that is known."""
    is_far = np.zeros(0, bool)
    if density.discrete or not set(density.layout.variables) <= set(values):
        return is_far
    # A faulty sampler's matrices may be singular.
    with np.errstate(all="ignore"), suppress(np.linalg.LinAlgError):
        points = density.unconstrain({name: v[:, v.shape[1] // 4] for name, v in values.items()})
        known = np.vstack([points, density.starts()[:1]])
        log_p = density.safe_log_density(known)
        best = log_p.max()
        # A funnel's highest point is deep in its neck, where there is no mass.
        if density.has_cheap_hessian and not density.geometry().may_have_funnel:
            best = np.fmax(best, climb(density, known[log_p.argmax()], tolerance=1.0).value)
        is_far = log_p[:-1] < best - density.size - FAR_BELOW
    return is_far
