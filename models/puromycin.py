"""An enzyme's reaction rate against substrate concentration, in cells treated with puromycin.

Treloar's data, in Bates and Watts (1988), Nonlinear Regression Analysis and Its Applications.
A plain PyMC model, since the Michaelis-Menten curve is not linear in its parameters.
"""

import pymc as pm

with pm.Model() as model:
    concentration = pm.Data(
        "concentration", [0.02, 0.02, 0.06, 0.06, 0.11, 0.11, 0.22, 0.22, 0.56, 0.56, 1.1, 1.1]
    )
    highest = pm.LogNormal("highest", 5, 1)
    half_saturation = pm.LogNormal("half_saturation", -2, 2)
    pm.Normal(
        "rate",
        highest * concentration / (half_saturation + concentration),
        pm.HalfNormal("sigma", 50),
        observed=[76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200],
        shape=concentration.shape,
    )
