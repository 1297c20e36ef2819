"""Yes or no: y ~ Bernoulli(p), which is the binomial family with one trial in each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.families.binomial import Binomial
from srai_ppl.model.families.pymc_response import observe_as
from srai_ppl.model.links import LINKS
from srai_ppl.model.rows import Rows


class Bernoulli(Binomial):
    name = "bernoulli"
    response = "binary"
    roles = required_roles = ()

    def law(self, columns: Mapping[str, str]) -> str:
        return "Bernoulli(p)"

    def observe(self, eta: Any, extras: list[Any], data: Mapping[str, Any], y: Any) -> None:
        observe_as("Bernoulli", y, data, logit_p=LINKS[self.link].pymc_log_odds(eta))

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, rows: Rows, extra: np.ndarray
    ) -> np.ndarray:
        return (rng.random(eta.shape) < self.inverse_link(eta)).astype(np.int64)

    def constants(self, rows: Rows) -> np.ndarray:
        return np.zeros(len(rows.y))
