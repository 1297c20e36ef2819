"""British coal-mining disasters in each year from 1851 to 1962: when did their rate change?

Jarrett (1979), A note on the intervals between coal-mining disasters, Biometrika 66, counted
by year from the dates in R's `boot::coal`. The record runs from March 1851 to March 1962.
A plain PyMC model. Every variable has a closed full conditional, the year by enumeration.
"""

import numpy as np
import pymc as pm

DISASTERS = [
    4, 5, 4, 1, 0, 4, 3, 4, 0, 6, 3, 3, 4, 0, 2, 6, 3, 3, 5, 4, 5, 3, 1, 4, 4, 1, 5, 5, 3, 4,
    2, 5, 2, 2, 3, 4, 2, 1, 3, 2, 2, 1, 1, 1, 1, 3, 0, 0, 1, 0, 1, 1, 0, 0, 3, 1, 0, 3, 2, 2,
    0, 1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 1, 1, 0, 2, 3, 3, 1, 1, 2, 1, 1, 1, 1, 2,
    3, 3, 0, 0, 0, 1, 4, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1,
]  # fmt: skip
YEARS = np.arange(1851, 1963)

with pm.Model(coords={"year": YEARS, "period": ["early", "late"]}) as model:
    change = pm.DiscreteUniform("change", YEARS[1], YEARS[-1])  # the first year of the late period
    rate = pm.Gamma("rate", 1, 0.5, dims="period")
    expected = pm.math.switch(change > YEARS, rate[0], rate[1])
    pm.Poisson("disasters", expected, observed=DISASTERS, dims="year")
