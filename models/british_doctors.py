"""Coronary deaths among British doctors, by smoking and by age band, from 35-44 (1) to 75-84 (5).

Doll and Hill (1966), as tabulated by Breslow (1985), Cohort analysis in epidemiology.
"""

import srai_ppl as sp

cohorts = {
    "band": [1, 2, 3, 4, 5] * 2,
    "smokes": [1] * 5 + [0] * 5,
    "deaths": [32, 104, 206, 186, 102, 2, 12, 28, 28, 31],
    "years": [52407, 43248, 28612, 12663, 5317, 18790, 10673, 5710, 2585, 1462],
}
model = sp.Regression(
    "deaths ~ smokes * band + I(band^2)", cohorts, family="poisson", exposure="years"
)
