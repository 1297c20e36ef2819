"""`simulate`: what a model expects before it sees the response."""

import numpy as np
import xarray as xr

from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_whole
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.seeds import Seed, seed_sequence
from srai_ppl.frontends.base import data_groups
from srai_ppl.inference.engines import Model, density_of
from srai_ppl.results.tree import dataset, tree


def simulate(model: Model, draws: int = 1000, *, seed: Seed = None) -> xr.DataTree:
    """Draw θ from the prior and then y from p(y | θ), at the model's own rows.

    Args:
        model: A template or a `pm.Model`, with proper priors.
        draws: How many pairs to draw.
        seed: The same seed gives the same draws.

    Returns:
        A DataTree with `prior` and `prior_predictive`, each of one chain, beside the data.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate([7, 9], "binomial", trials=20)
        >>> sp.simulate(model, draws=500, seed=1)["prior_predictive"]["y"].shape
        (1, 500, 2)
    """
    draws, root = as_whole(draws, "draws"), seed_sequence(seed)
    check_limit("draws", draws)
    density, rng = density_of(model), np.random.default_rng(root)
    if density.improper:
        raise NotApplicable(
            f"The prior of {', '.join(density.improper)} is improper, so it has no draws. State a "
            "proper prior."
        )
    layout = density.layout
    check_limit(
        "stored_values", draws * (density.size + sum(map(np.size, layout.observed.values())))
    )
    try:
        values = density.draw_prior(rng, draws)
    except NotApplicable as reason:
        raise NotApplicable(f"The model can't be simulated: {str(reason).rstrip('.')}.") from None
    drawn = {
        "prior": {name: values[name] for name in layout.variables},
        "prior_predictive": density.draw_data(rng, values),
    }
    groups = {
        name: dataset({k: v[None] for k, v in group.items()}, layout.dims, layout.coords)
        for name, group in drawn.items()
    }
    return tree(groups | data_groups(layout), {"seed": str(root.entropy)})
