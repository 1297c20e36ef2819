"""Seconds that blood took to clot, at nine concentrations of plasma and with two lots of an agent.

McCullagh and Nelder (1989), Generalized Linear Models, pages 300-302, as given in R's help for glm.
"""

import srai_ppl as sp

samples = {
    "lot": ["first"] * 9 + ["second"] * 9,
    "plasma": [5, 10, 15, 20, 30, 40, 60, 80, 100] * 2,
    "seconds": [118, 58, 42, 35, 27, 25, 21, 19, 18, 69, 35, 26, 21, 18, 16, 13, 12, 12],
}
model = sp.Regression("seconds ~ log(plasma) + lot", samples, family="gamma")
