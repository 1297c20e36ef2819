"""Germination of two varieties of seed in two root extracts, with an effect for each of 21 plates.

Crowder (1978), Beta-binomial ANOVA for proportions, Applied Statistics 27, Table 3.
"""

import srai_ppl as sp

plates = {
    "plate": list(range(1, 22)),
    "variety": ["O75"] * 11 + ["O73"] * 10,
    "extract": ["bean"] * 5 + ["cucumber"] * 6 + ["bean"] * 5 + ["cucumber"] * 5,
    "sown": [39, 62, 81, 51, 39, 6, 74, 72, 51, 79, 13, 16, 30, 28, 45, 4, 12, 41, 30, 51, 7],
    "grew": [10, 23, 23, 26, 17, 5, 53, 55, 32, 46, 10, 8, 10, 8, 23, 0, 3, 22, 15, 32, 3],
}
model = sp.Regression(
    "grew ~ variety * extract + (1 | plate)", plates, family="binomial", trials="sown"
)
