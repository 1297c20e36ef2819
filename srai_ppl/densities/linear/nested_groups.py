"""The marginal of a generalised linear model with small groups that are nested in many others.

Given the scales and the coefficients, the outer groups are independent: call each, with the levels
that lie in it, a *cluster*. So its effects needn't be proposed. They too are summed over a randomly
shifted lattice, at each of whose nodes `SmallGroupMarginal` integrates out the largest factor. A
mean of unbiased estimates is unbiased, and one node of each cluster is kept, as in `level_draws`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from srai_ppl.densities.linear.level_draws import lattice_rule, to_quantiles
from srai_ppl.densities.linear.small_groups import Nodes, SmallGroupMarginal
from srai_ppl.densities.linear.working import ApproximateMarginal

# For each cluster, and then for each level of the largest factor at each of those.
NODE_COUNTS = ((2, 2), (3, 2), (3, 3), (3, 5), (5, 3), (5, 5), (5, 8), (8, 5), (8, 8), (13, 13))


class NestedGroupMarginal(SmallGroupMarginal):
    """Its axes leave out the clusters' effects, which are the first unknowns of the guide."""

    def __init__(self, guide: ApproximateMarginal, scales: np.ndarray) -> None:
        ordering = guide.coordinates.ordering
        self.summed, self.terms = len(ordering.first), ordering.cluster_size
        self.cluster_shifts = np.random.default_rng(1).random(self.summed)
        super().__init__(guide, scales)
        self.description += (
            f"\nthe effects that those are nested in: the same, at {self.nodes.outer} nodes for "
            f"each of {self.summed // self.terms} groups"
        )

    def _clusters_of_levels(self) -> np.ndarray:
        ordering, factors = self.coordinates.ordering, self.coordinates.cells.factors
        (outer, places), largest = next(iter(ordering.others.items())), min(ordering.terms)
        clusters = super()._clusters_of_levels()
        clusters[factors[largest].codes] = places[factors[outer].codes, 0] // self.terms
        return clusters

    def _matrix(self, values: np.ndarray, columns: np.ndarray) -> Any:
        from scipy.sparse import csr_array

        starts = np.arange(len(values) + 1) * values.shape[1]
        shape = (len(values), self.guide.elimination.size - 1)
        return csr_array((values.ravel(), columns.ravel(), starts), shape)

    def _choices_of_nodes(self) -> Sequence[Nodes]:
        inner_terms = self.Z.shape[1]
        return [Nodes(k, n) for n, k in NODE_COUNTS if k > inner_terms and n > self.terms]

    def _integrate_effects(
        self, z: np.ndarray, roots: list[np.ndarray], out: np.ndarray,
        rng: np.random.Generator | None,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Each point has a copy for each node. Arrays are shaped (points, nodes, clusters, …)."""
        (count, nodes), clusters = (len(z), self.nodes.outer), self.summed // self.terms
        rule = lattice_rule(nodes, self.terms)
        shifts = (
            rng.random((count, self.summed)) if rng else np.tile(self.cluster_shifts, (count, 1))
        )
        x = (shifts.reshape(count, 1, clusters, -1) + rule.lattice[:, None]) % 1
        inverse_q = np.empty(x.shape)
        to_quantiles(rule, x.reshape(-1), inverse_q.reshape(-1))

        z = np.hstack([x.reshape(count * nodes, -1), z.repeat(nodes, axis=0)])
        dense, log_jacobian = self.guide.elimination.unwhitened(roots, z)
        extras, constant = self._extras_and_constant(dense[::nodes])
        roots = [root.repeat(nodes, axis=0) for root in roots]
        own = np.empty((count * nodes, *out.shape[1:]))
        by_cluster = self._integrate_levels(dense, roots, extras.repeat(nodes, axis=0), own, rng)
        priors = self._log_priors(dense, roots)
        log_w = (priors[:, : self.summed].reshape(x.shape) + np.log(inverse_q)).sum(axis=3)
        log_w += by_cluster.T.reshape(log_w.shape)
        log_w[np.isnan(log_w)] = -np.inf  # a far node can overflow the likelihood

        top = log_w.max(axis=1, keepdims=True)
        sums = np.exp(log_w - top).cumsum(axis=1)
        estimates = (top[:, 0] + np.log(sums[:, -1] / nodes)).sum(axis=1)
        shared = log_jacobian + constant + priors[::nodes, self.summed :].sum(axis=1)

        # Each cluster keeps a node with probability ∝ its weight.
        reached = sums[:, -1:] * (rng.random(top.shape) if rng else 0.5)
        kept = (sums[:, :-1] <= reached).sum(axis=1) + nodes * np.arange(count)[:, None]
        out[:] = own[kept[:, self.clusters], np.arange(len(self.clusters))]
        outer = dense[kept.repeat(self.terms, axis=1), np.arange(self.summed)]
        return np.hstack([outer, dense[::nodes, self.summed :]]), shared + estimates
