"""The number of great inventions and scientific discoveries in each year from 1860 to 1959.

The World Almanac and Book of Facts, 1975 edition, pages 315-318, as given in R's `discoveries`.
"""

import srai_ppl as sp

counts = [
    5, 3, 0, 2, 0, 3, 2, 3, 6, 1, 2, 1, 2, 1, 3, 3, 3, 5, 2, 4, 4, 0, 2, 3, 7, 12, 3, 10, 9, 2,
    3, 7, 7, 2, 3, 3, 6, 2, 4, 3, 5, 2, 2, 4, 0, 4, 2, 5, 2, 3, 3, 6, 5, 8, 3, 6, 6, 0, 5, 2,
    2, 2, 6, 3, 4, 4, 2, 2, 4, 7, 5, 3, 3, 0, 2, 2, 2, 1, 3, 4, 2, 2, 1, 1, 1, 2, 1, 4, 4, 3,
    2, 1, 4, 1, 1, 1, 0, 0, 2, 0,
]  # fmt: skip
years = {"year": list(range(1860, 1960)), "discoveries": counts}
model = sp.Regression("discoveries ~ s(year)", years, family="poisson")
