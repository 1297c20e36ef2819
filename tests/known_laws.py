"""Draws from known laws, shaped (chain, draw, variable), on which `compare` is measured."""

import numpy as np
from scipy import signal, special

SHAPE = (4, 1000)


def chains(rng, rho=0.0, count=3, shape=SHAPE):
    """Stationary standard normal chains with lag-one correlation `rho`."""
    noise = rng.normal(size=(*shape, count))
    noise[:, 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1], [1, -rho], noise, axis=1)


def rejecting(rng, draws, rate):
    """Chains that repeat their last value at this rate, as Metropolis does."""
    moves = np.where(rng.random(draws.shape[:2]) < rate, 0, np.arange(draws.shape[1]))
    return np.take_along_axis(draws, np.maximum.accumulate(moves, axis=1)[..., None], axis=1)


def correlated(normal, correlation):
    """Standard normals whose first two variables are given this correlation."""
    draws = normal.copy()
    draws[..., 1] = correlation * normal[..., 0] + np.sqrt(1 - correlation**2) * normal[..., 1]
    return draws


def student(rng, rho, count):
    """A multivariate t with 3 degrees of freedom, in which neighbours have a correlation of 0.6."""
    normal = signal.lfilter([0.8], [1, -0.6], chains(rng, rho, count), axis=2)
    return normal / np.sqrt((chains(rng, rho, 3) ** 2).mean(axis=2, keepdims=True))


def awkward(normal):
    """In turn a normal, a Cauchy, a skewed, a count and a rare binary variable."""
    level = special.ndtr(normal)
    return {
        "normal": normal[..., 0::5],
        "cauchy": np.tan(np.pi * (level[..., 1::5] - 0.5)),
        "skewed": np.exp(2 * normal[..., 2::5]),
        "count": np.floor(-2 * np.log(level[..., 3::5])).astype(int),
        "rare": level[..., 4::5] < 0.01,
    }


# For each: the draws of a method and of its reference, from a generator and a number of variables.
RIGHT = {
    "independent normals": lambda rng, count: [{"x": chains(rng, 0, count)} for _ in range(2)],
    "autocorrelated, skewed and discrete": lambda rng, count: [
        awkward(chains(rng, rho, count)) for rho in (0.65, 0.3)
    ],
    "multivariate t, with rejections": lambda rng, count: [
        {"x": rejecting(rng, student(rng, 0.3, count), 0.4)},
        {"x": student(rng, 0, count)},
    ],
}


def off_by(correlation, truth):
    """Independent draws whose first pair has the wrong correlation, and their reference."""
    return lambda rng, count: [
        {"x": correlated(chains(rng, 0, count), value)} for value in (correlation, truth)
    ]
