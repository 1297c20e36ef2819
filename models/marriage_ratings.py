"""How 6,366 women rated their marriage, from very poor (1) to very good (5), by religiousness.

Counted from the survey in Fair (1978), A theory of extramarital affairs, Journal of Political
Economy 86.
"""

import pandas as pd

import srai_ppl as sp

counts = {
    "not": [18, 56, 178, 346, 423],
    "mildly": [36, 146, 401, 835, 849],
    "fairly": [38, 121, 344, 877, 1042],
    "strongly": [7, 25, 70, 184, 370],
}
answers = pd.DataFrame(
    [(level, *answer) for level, row in counts.items() for answer in enumerate(row, start=1)],
    columns=["religious", "rating", "women"],
).astype({"religious": pd.CategoricalDtype(list(counts))})
model = sp.Regression("rating ~ religious", answers, family="ordinal", frequency_weights="women")
