"""One of several unordered levels, counted from 0: a multinomial response of a single trial."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srai_ppl.model.families.multinomial import Multinomial
from srai_ppl.model.rows import Rows


class Categorical(Multinomial):
    name = "categorical"
    response = "nominal"
    roles = required_roles = ()

    def law(self, columns: Mapping[str, str]) -> str:
        return "Categorical(p)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        """PyMC's own distribution counts the levels from 0, and results may number them freely."""
        import pymc as pm
        import pytensor.tensor as pt

        codes = data["codes"]

        def dist(p: Any, _counts: Any, size: Any) -> Any:
            return pt.as_tensor(codes)[pm.Categorical.dist(p=p, size=size)]

        def logp(value: Any, p: Any, counts: Any) -> Any:
            return counts * pt.log(pt.switch(pt.eq(value[..., None], codes), p, 0.0).sum(axis=-1))

        pm.CustomDist(
            "y", self.pymc_probabilities(eta), data.get("frequency_weights", 1.0),
            dist=dist, logp=logp, signature="(k),()->()", observed=y, dims="obs",
        )  # fmt: skip

    def stack(self, rows: Rows, offsets: Sequence[np.ndarray]) -> Rows:
        counts = np.equal.outer(rows.y, np.arange(len(self.levels))).astype(float)
        return super().stack(rows._replace(y=counts), offsets)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        below = self.probabilities(eta, extra).cumsum(axis=-1)[..., :-1]
        return (rng.random((*below.shape[:-1], 1)) > below).sum(axis=-1)
