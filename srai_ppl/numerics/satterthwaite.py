"""The degrees of freedom of a variance that is a sum of squared influence values."""

import numpy as np


def effective_df(concentration: np.ndarray, units: float) -> np.ndarray:
    """Satterthwaite's 2 E[v]²/Var[v] for v = Σu², given the `concentration` Σu⁴/(Σu²)².

    It is near `units` − 1 for normal u, and falls to 2 where one unit supplies all of v.
    """
    relative_variance = concentration - (units - 3) / (units * (units - 1))
    return 2 / np.fmax(relative_variance, 2 / (units - 1))
