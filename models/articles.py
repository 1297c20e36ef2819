"""Articles that 915 biochemists published in the last three years of their doctorates.

Long (1990), The origins of sex differences in science, Social Forces 68, tallied from R's pscl.
"""

import pandas as pd

import srai_ppl as sp

students = {
    "man": {0: 136, 1: 135, 2: 87, 3: 54, 4: 38, 5: 16, 6: 9, 7: 11, 8: 1, 9: 2, 11: 1, 12: 2,
            16: 1, 19: 1},
    "woman": {0: 139, 1: 111, 2: 91, 3: 30, 4: 29, 5: 11, 6: 8, 7: 1, 10: 1},
}  # fmt: skip
tally = pd.DataFrame(
    [(sex, *pair) for sex, own in students.items() for pair in own.items()],
    columns=["sex", "articles", "students"],
)
model = sp.Regression(
    "articles ~ sex", tally, family="zero_inflated_poisson", frequency_weights="students"
)
