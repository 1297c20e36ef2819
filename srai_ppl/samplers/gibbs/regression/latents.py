"""Latent variables, given which a binary or ordinal likelihood is Gaussian in η."""

import math

import numpy as np

from srai_ppl.model.families.base import Family
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.jit import inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.numerics.polya_gamma import polya_gamma
from srai_ppl.numerics.truncated_normal import truncated_normal
from srai_ppl.samplers.gibbs.regression.state import Working

NO_LATENTS, POLYA_GAMMA, ABOUT_ZERO, BETWEEN_CUTPOINTS = range(4)
DESCRIPTIONS = {
    POLYA_GAMMA: "Pólya-Gamma (Polson, Scott and Windle)",
    ABOUT_ZERO: "truncated Normal (Albert and Chib)",
    BETWEEN_CUTPOINTS: "truncated Normal between the cutpoints (Albert and Chib)",
}


def latents_for(family: Family) -> int:
    truncated = BETWEEN_CUTPOINTS if family.has_cutpoints else ABOUT_ZERO
    kinds = {"polya_gamma": POLYA_GAMMA, "truncated_normal": truncated}
    return kinds.get(family.latents.get(family.link, ""), NO_LATENTS)


@inner
def draw_latents(
    rng: np.random.Generator, kind: int, rows: Rows, cutpoints: np.ndarray, eta: np.ndarray,
    out: Working,
) -> None:  # fmt: skip
    """One latent variable for every trial, summed within each row."""
    if kind == POLYA_GAMMA:
        _draw_polya_gamma(rng, rows, eta, out)
    else:
        _draw_truncated(rng, kind, rows, cutpoints, eta, out)


@on_demand
def _draw_polya_gamma(rng: np.random.Generator, rows: Rows, eta: np.ndarray, out: Working) -> None:
    y, trials, offset, repeats = rows.y, rows.trials, rows.offset, rows.weights
    counts, tilts = out  # until the results overwrite them
    for i in range(len(eta)):
        counts[i], tilts[i] = repeats[i] * trials[i], eta[i] + offset[i]
    drawn = polya_gamma(rng, counts, tilts)
    for i in range(len(eta)):
        out.weighted_z[i] = repeats[i] * y[i] - counts[i] / 2 - drawn[i] * offset[i]
        out.weights[i] = drawn[i]


@on_demand
def _draw_truncated(
    rng: np.random.Generator, kind: int, rows: Rows, cutpoints: np.ndarray, eta: np.ndarray,
    out: Working,
) -> None:  # fmt: skip
    y, trials, offset, repeats = rows.y, rows.trials, rows.offset, rows.weights
    for i in range(len(eta)):
        count, successes = round(repeats[i] * trials[i]), round(repeats[i] * y[i])
        centre, total = eta[i] + offset[i], count * eta[i]
        for trial in range(count):
            if kind == ABOUT_ZERO:
                lower, upper = (0.0, math.inf) if trial < successes else (-math.inf, 0.0)
            else:
                lower, upper = cutpoints[int(y[i])], cutpoints[int(y[i]) + 1]
            total += truncated_normal(rng, lower - centre, upper - centre)
        out.weights[i], out.weighted_z[i] = count, total
