"""Flour beetles killed by five hours of carbon disulphide, at eight doses in log10 mg/l.

Bliss (1935), The calculation of the dosage-mortality curve, Annals of Applied Biology 22.
"""

import srai_ppl as sp

batches = {
    "dose": [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839],
    "exposed": [59, 60, 62, 56, 63, 59, 62, 60],
    "killed": [6, 13, 18, 28, 52, 53, 61, 60],
}
model = sp.Regression("killed ~ dose", batches, family="binomial", link="probit", trials="exposed")
