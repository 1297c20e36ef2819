"""Priors as JSON, so that a saved fit can be fitted again to some of its rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from srai_ppl.model.priors.prior import Prior

type Stated = Mapping[str, Prior | list[Prior | None]]  # None stands for a default


def priors_to_json(stated: Stated) -> dict[str, Any]:
    """Each distinct prior once, and by variable its place among them."""
    places: dict[Prior | None, int] = {None: 0}

    def place(given: Any) -> Any:
        if isinstance(given, list):
            return list(map(place, given))
        return places.setdefault(given, len(places))

    by_variable = {name: place(given) for name, given in stated.items()}
    distinct = [
        [prior.name, prior.on, {k: np.asarray(v).tolist() for k, v in prior.parameters.items()}]
        for prior in places
        if prior is not None
    ]
    return {"distinct": distinct, "variables": by_variable}


def priors_from_json(saved: Mapping[str, Any]) -> dict[str, Any]:
    priors = [None, *(Prior(name, on=on, **numbers) for name, on, numbers in saved["distinct"])]
    return {
        name: [priors[k] for k in places] if isinstance(places, list) else priors[places]
        for name, places in saved["variables"].items()
    }
