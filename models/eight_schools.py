"""The effect of coaching on test scores in eight schools, each with its standard error.

Rubin (1981), Estimation in parallel randomized experiments, Journal of Educational Statistics 6.
"""

import srai_ppl as sp

model = sp.Hierarchical(
    [28, 8, -3, 7, -1, 1, 18, 12],
    "normal",
    groups=list("ABCDEFGH"),
    sigma=[15, 10, 16, 11, 9, 11, 10, 18],
    prior={"mu": sp.Prior("Normal", mu=0, sigma=5), "tau": sp.Prior("HalfCauchy", beta=5)},
)
