"""Weeks of remission from leukaemia, under 6-mercaptopurine or a placebo.

Freireich and others (1963), Blood 21, 699-716, as given in R's MASS::gehan. Twelve patients were
still in remission when last seen, so their times are right-censored.
"""

import srai_ppl as sp

placebo = [1, 22, 3, 12, 8, 17, 2, 11, 8, 12, 2, 5, 4, 15, 8, 23, 5, 11, 4, 1, 8]
relapsed = [10, 7, 23, 22, 6, 16, 6, 13, 6]
in_remission = [32, 34, 32, 25, 11, 20, 19, 17, 35, 9, 6, 10]
patients = {
    "weeks": placebo + relapsed + in_remission,
    "treated": [False] * 21 + [True] * 21,
    "in_remission": [False] * 30 + [True] * 12,
}
model = sp.Regression("weeks ~ treated", patients, family="weibull", censored="in_remission")
