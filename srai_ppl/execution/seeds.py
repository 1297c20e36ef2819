"""A user's `seed=` as the root of independent streams."""

import numpy as np

from srai_ppl.errors import ModelError

type Seed = int | np.random.Generator | np.random.SeedSequence | None


def seed_sequence(seed: Seed) -> np.random.SeedSequence:
    """Takes None, a whole number, a `SeedSequence` (left unchanged) or a `Generator`."""
    if isinstance(seed, np.random.Generator):
        seed = int(seed.integers(2**63))
    if isinstance(seed, np.random.SeedSequence):
        return np.random.SeedSequence(seed.entropy, spawn_key=seed.spawn_key)
    try:
        return np.random.SeedSequence(seed)
    except (TypeError, ValueError):
        raise ModelError(f"seed must be a whole number of at least 0, not {seed!r}.") from None
