"""Thirteen trials of the BCG vaccine against tuberculosis, at different latitudes.

Colditz and others (1994), JAMA 271, 698-702, as given in R's metadat::dat.bcg. The response is each
trial's log risk ratio, whose standard error is taken as known.
"""

import numpy as np

import srai_ppl as sp

ill = np.array([4, 6, 3, 62, 33, 180, 8, 505, 29, 17, 186, 5, 27])
vaccinated = np.array(
    [123, 306, 231, 13598, 5069, 1541, 2545, 88391, 7499, 1716, 50634, 2498, 16913]
)
ill_controls = np.array([11, 29, 11, 248, 47, 372, 10, 499, 45, 65, 141, 3, 29])
controls = np.array([139, 303, 220, 12867, 5808, 1451, 629, 88391, 7277, 1665, 27338, 2341, 17854])
trials = {
    "trial": range(1, 14),
    "latitude": [44, 55, 42, 52, 13, 44, 19, 13, 27, 42, 18, 33, 33],
    "log_ratio": np.log(ill / vaccinated * controls / ill_controls),
    "se": np.sqrt(1 / ill - 1 / vaccinated + 1 / ill_controls - 1 / controls),
}
model = sp.Regression("log_ratio ~ latitude + (1 | trial)", trials, sigma="se")
