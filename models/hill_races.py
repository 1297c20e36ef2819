"""Record times in minutes for 35 Scottish hill races, by their miles and their feet of climb.

Atkinson (1986), Statistical Science 1, 397-402, as given in R's MASS. The time of 78.65 minutes for
the three miles of Knock Hill is thought to be an hour too long.
"""

import srai_ppl as sp

races = {
    "miles": [
        2.5, 6, 6, 7.5, 8, 8, 16, 6, 5, 6, 28, 5, 9.5, 6, 4.5, 10, 14, 3, 4.5, 5.5, 3, 3.5, 6, 2, 3,
        4, 6, 5, 6.5, 5, 10, 6, 18, 4.5, 20,
    ],
    "climb": [
        650, 2500, 900, 800, 3070, 2866, 7500, 800, 800, 650, 2100, 2000, 2200, 500, 1500, 3000,
        2200, 350, 1000, 600, 300, 1500, 2200, 900, 600, 2000, 800, 950, 1750, 500, 4400, 600, 5200,
        850, 5000,
    ],
    "minutes": [
        16.083, 48.35, 33.65, 45.6, 62.267, 73.217, 204.617, 36.367, 29.75, 39.75, 192.667, 43.05,
        65, 44.133, 26.933, 72.25, 98.417, 78.65, 17.417, 32.567, 15.95, 27.9, 47.633, 17.933,
        18.683, 26.217, 34.433, 28.567, 50.5, 20.95, 85.583, 32.383, 170.25, 28.1, 159.833,
    ],
}  # fmt: skip
model = sp.Regression("minutes ~ miles + climb", races, family="student_t")
