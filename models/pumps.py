"""Failures of ten pumps in a power plant, over thousands of hours of operation.

MRC Biostatistics Unit, BUGS Examples, Volume 1, with the priors used there.
"""

import srai_ppl as sp

model = sp.Hierarchical(
    [5, 1, 5, 14, 3, 19, 1, 1, 4, 22],
    "poisson",
    groups=range(1, 11),
    exposure=[94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5],
    prior={"alpha": sp.Prior("Exponential", lam=1), "beta": sp.Prior("Gamma", alpha=0.1, beta=1)},
)
