"""Extra hours of sleep of ten patients under two drugs, as paired differences.

Cushny and Peebles (1905), as analysed by Student (1908), The probable error of a mean.
"""

import numpy as np

import srai_ppl as sp

first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
model = sp.Conjugate(second - first, "normal", prior="flat")
