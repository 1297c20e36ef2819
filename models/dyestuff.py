"""The yield of five samples from each of six batches of a dye.

Davies and Goldsmith (1972), Statistical Methods in Research and Production, section 6.4.
"""

import numpy as np

import srai_ppl as sp

batches = {
    "A": [1545, 1440, 1440, 1520, 1580],
    "B": [1540, 1555, 1490, 1560, 1495],
    "C": [1595, 1550, 1605, 1510, 1560],
    "D": [1445, 1440, 1595, 1465, 1545],
    "E": [1595, 1630, 1515, 1635, 1625],
    "F": [1520, 1455, 1450, 1480, 1445],
}
model = sp.EmpiricalBayes(np.ravel(list(batches.values())), "normal", np.repeat(list(batches), 5))
