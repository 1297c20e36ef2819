"""How satisfied 1,681 tenants in Copenhagen were, by their homes and their say in running them.

Madsen (1976), Scandinavian Journal of Statistics 3; the data set `housing` of R's MASS.
"""

from itertools import product

import pandas as pd

import srai_ppl as sp

GRADES = ["low", "medium", "high"]
HOMES = ["tower", "apartment", "atrium", "terrace"]
homes = pd.DataFrame(
    product(GRADES, HOMES, ["low", "high"], GRADES),
    columns=["influence", "home", "contact", "satisfaction"],
).astype(dict.fromkeys(["influence", "satisfaction"], pd.CategoricalDtype(GRADES)))
homes["tenants"] = [
    21, 21, 28, 14, 19, 37, 61, 23, 17, 78, 46, 43, 13, 9, 10, 20, 23, 20, 18, 6, 7, 57, 23, 13,
    34, 22, 36, 17, 23, 40, 43, 35, 40, 48, 45, 86, 8, 8, 12, 10, 22, 24, 15, 13, 13, 31, 21, 13,
    10, 11, 36, 3, 5, 23, 26, 18, 54, 15, 25, 62, 6, 7, 9, 7, 10, 21, 7, 5, 11, 5, 6, 13,
]  # fmt: skip
model = sp.Regression(
    "satisfaction ~ influence + home + contact", homes, "categorical", frequency_weights="tenants"
)
