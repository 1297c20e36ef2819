"""Ammonia lost, in tenths of a percent, on 21 days at a plant that oxidises it to nitric acid.

Brownlee (1965), Statistical Theory and Methodology in Science and Engineering, 2nd edition.
"""

import srai_ppl as sp

days = {
    "loss": [42, 37, 37, 28, 18, 18, 19, 20, 15, 14, 14, 13, 11, 12, 8, 7, 8, 8, 9, 15, 15],
    "air": [80, 80, 75, 62, 62, 62, 62, 62, 58, 58, 58, 58, 58, 58, 50, 50, 50, 50, 50, 56, 70],
    "water": [27, 27, 25, 24, 22, 23, 24, 24, 23, 18, 18, 17, 18, 19, 18, 18, 19, 19, 20, 20, 20],
    "acid": [89, 88, 90, 87, 87, 87, 93, 93, 87, 80, 89, 88, 82, 93, 89, 86, 72, 79, 80, 82, 91],
}
model = sp.Regression("loss ~ air + water + acid", days)
