"""Deaths after cardiac surgery on infants in twelve hospitals.

MRC Biostatistics Unit, BUGS Examples, Volume 1.
"""

import srai_ppl as sp

model = sp.Hierarchical(
    [0, 18, 8, 46, 8, 13, 9, 31, 14, 8, 29, 24],
    "binomial",
    groups=list("ABCDEFGHIJKL"),
    trials=[47, 148, 119, 810, 211, 196, 148, 215, 207, 97, 256, 360],
    prior={"mu": sp.Prior("Beta", alpha=1, beta=1), "kappa": sp.Prior("Exponential", lam=0.01)},
)
