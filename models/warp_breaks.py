"""Breaks in a fixed length of yarn on 54 looms, for two wools at three tensions.

Tippett (1950), Technological Applications of Statistics, page 106.
"""

import pandas as pd

import srai_ppl as sp

breaks = {
    ("A", "low"): [26, 30, 54, 25, 70, 52, 51, 26, 67],
    ("A", "medium"): [18, 21, 29, 17, 12, 18, 35, 30, 36],
    ("A", "high"): [36, 21, 24, 18, 10, 43, 28, 15, 26],
    ("B", "low"): [27, 14, 29, 19, 29, 31, 41, 20, 44],
    ("B", "medium"): [42, 26, 19, 16, 39, 28, 21, 39, 29],
    ("B", "high"): [20, 21, 24, 17, 13, 15, 15, 16, 28],
}
looms = pd.DataFrame(
    [(*setting, count) for setting, counts in breaks.items() for count in counts],
    columns=["wool", "tension", "breaks"],
).astype({"tension": pd.CategoricalDtype(["low", "medium", "high"])})
model = sp.Regression("breaks ~ wool + tension", looms, family="negative_binomial")
