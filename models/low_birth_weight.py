"""The share of babies with a low birth weight: 59 of 189.

Hosmer and Lemeshow (1989), Applied Logistic Regression.
"""

import srai_ppl as sp

model = sp.Conjugate(59, "binomial", trials=189, prior="jeffreys")
