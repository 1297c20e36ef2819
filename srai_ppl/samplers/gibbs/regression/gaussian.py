"""The sweep for a Gaussian response, whose rows are their own working rows."""

import math
from typing import Any

import numpy as np

from srai_ppl.densities.linear.cross_products import CrossProducts
from srai_ppl.densities.linear.density import LinearDensity
from srai_ppl.densities.linear.fixed_prior import FixedPrior
from srai_ppl.densities.linear.joint import Fixed, Groups
from srai_ppl.model.priors.conjugacy import precision_update
from srai_ppl.model.priors.log_priors import log_prior
from srai_ppl.model.priors.tails import precision_gamma
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.algebra import assign
from srai_ppl.numerics.jit import compiled, inner
from srai_ppl.numerics.on_demand import on_demand
from srai_ppl.samplers.gibbs.regression.block import draw_block, products
from srai_ppl.samplers.gibbs.regression.mixtures import draw_prior
from srai_ppl.samplers.gibbs.regression.nesting import Nests, trade_nested
from srai_ppl.samplers.gibbs.regression.state import Chain, Working, group_at
from srai_ppl.samplers.gibbs.regression.sweep import RegressionSweep
from srai_ppl.samplers.slice import adapted_width, slice_step


class GaussianSweep(RegressionSweep):
    def __init__(self, density: LinearDensity, seeks_modes: bool = True) -> None:
        super().__init__(density, seeks_modes)
        if [factor.shares_sd for factor in self.coordinates.cells.factors] == [False]:
            self._reduce_to_levels()
        rows, priors = self.fixed.likelihood.rows, density.model.priors
        self.working = Working(rows.sizes, rows.sizes * rows.y)
        gamma = precision_gamma(priors.extras[0])
        count = self.coordinates.cells.count + priors.relative.sum()
        self.noise = np.array([count, *(gamma or (math.nan, math.nan))], dtype=float)
        sigma = "Gamma on its precision" if gamma else "a slice step"
        self.plan = [*self.block_lines(), f"sigma: {sigma}, given the sum of squared residuals"]
        self.plan += self.other_lines()
        self.cost = self.block_cost()

    def _reduce_to_levels(self) -> None:
        """Stand-in rows with the same cross-products: one for each effect, and a few more."""
        fixed, (factor,) = self.fixed, self.coordinates.cells.factors
        rows, size = fixed.likelihood.rows, self.coordinates.width + 1
        sums = CrossProducts(fixed.columns, rows.y, rows.sizes, [factor], self.coordinates.ordering)
        units = np.sqrt(sums.within.diagonal()) + 1e-150
        values, axes = np.linalg.eigh(sums.within / units / units[:, None])
        within = (axes * np.sqrt(np.maximum(values, 0))).T * units
        dense = np.vstack([sums.between.reshape(-1, size), within]).T.copy()
        terms = len(factor.terms)
        own = np.vstack([sums.roots[sums.classes].reshape(-1, terms), np.zeros((size, terms))])
        codes = np.append(np.arange(len(factor.levels)).repeat(terms), np.zeros(size))
        likelihood = fixed.likelihood._replace(rows=Rows.of(dense[-1]))
        self.fixed = fixed._replace(likelihood=likelihood, columns=dense[:-1])
        self.groups = self.groups._replace(
            codes=codes[None].astype(np.uint32), columns=own.T.copy()
        )

    def advance(
        self, rng: np.random.Generator, state: Any, out: np.ndarray, thin: int, tuning: bool
    ) -> None:
        model = self.fixed, self.groups, self.nests, self.working, self.noise
        _sweeps(rng, *model, state.chain, out, thin, tuning)


@inner
def _sigma_conditional(log_sigma: float, arguments: Any) -> float:
    row, count, squares = arguments
    sigma = math.exp(log_sigma)
    return log_prior(row, sigma)[0] + (1 - count) * log_sigma - squares / (2 * sigma * sigma)


@on_demand
def _relative_squares(rng: np.random.Generator, prior: FixedPrior, point: np.ndarray) -> float:
    """What the priors that are stated in units of σ add to the sum of squares."""
    return draw_prior(rng, prior, point)[2]


@inner
def draw_sigma(
    rng: np.random.Generator, fixed: Fixed, weights: np.ndarray, noise: np.ndarray, chain: Chain,
    tuning: bool,
) -> None:  # fmt: skip
    """`noise` is the count of normal terms, and the shape and rate of a conjugate prior or NaN."""
    axis, y, eta, squares = len(fixed.columns), fixed.likelihood.rows.y, chain.eta, 0.0
    for i in range(len(y)):
        squares += weights[i] * (y[i] - eta[i]) ** 2
    if axis and fixed.prior.relative[-1]:
        squares += _relative_squares(rng, fixed.prior, chain.point)
    if math.isnan(noise[1]):
        old, arguments = chain.point[axis], (fixed.prior.extra_rows[0], noise[0], squares)
        chain.point[axis] = slice_step(_sigma_conditional, arguments, old, chain.widths[axis], rng)
        chain.widths[axis] = adapted_width(chain.widths[axis], chain.point[axis] - old, tuning)
    else:
        shape, rate = precision_update(noise[1], noise[2], noise[0], squares)
        chain.point[axis] = math.log(rate / rng.standard_gamma(shape)) / 2


@compiled
def _sweeps(
    rng: np.random.Generator, fixed: Fixed, groups: Groups, nests: Nests, working: Working,
    noise: np.ndarray, chain: Chain, out: np.ndarray, thin: int, tuning: bool,
) -> None:  # fmt: skip
    columns, factors = fixed.columns, range(len(groups.table))
    sums = [products(columns, group_at(groups, chain, f), working.weights) for f in factors]
    for row in range(len(out)):
        for _ in range(thin):
            precision = math.exp(-2 * chain.point[len(columns)])
            for f in factors:
                group, prior = group_at(groups, chain, f), draw_prior(rng, fixed.prior, chain.point)
                draw_block(
                    rng, columns, chain, group, sums[f], working, precision, prior[:2], 0.0, tuning
                )
            trade_nested(rng, groups, nests, chain)
            draw_sigma(rng, fixed, working.weights, noise, chain, tuning)
        assign(out[row], chain.point)
