"""Failures of ten pumps in a power plant, with the population of rates estimated from them.

MRC Biostatistics Unit, BUGS Examples, Volume 1.
"""

import srai_ppl as sp

model = sp.EmpiricalBayes(
    [5, 1, 5, 14, 3, 19, 1, 1, 4, 22],
    "poisson",
    groups=range(1, 11),
    exposure=[94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5],
)
