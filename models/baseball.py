"""Hits of 18 players in their first 45 at-bats of 1970.

Efron and Morris (1975), Data analysis using Stein's estimator and its generalizations, JASA 70.
"""

import srai_ppl as sp

hits = [18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]
model = sp.EmpiricalBayes(hits, "binomial", trials=45)
