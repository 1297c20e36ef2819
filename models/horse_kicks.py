"""Deaths by horse kick in the Prussian army, for each of 200 corps-years.

Bortkiewicz's counts, as in Friendly (2000), Visualizing Categorical Data.
"""

import numpy as np

import srai_ppl as sp

deaths = np.repeat([0, 1, 2, 3, 4], [109, 65, 22, 3, 1])
model = sp.Conjugate(deaths, "poisson", prior=sp.Prior("Gamma", alpha=1, beta=1))
