"""The severity of pneumoconiosis in 371 coal miners, by years at the coal face.

Ashford (1959), Biometrics 15; the data set `pneumo` of R's VGAM.
"""

import srai_ppl as sp

miners = {
    "years": [5.8, 15.0, 21.5, 27.5, 33.5, 39.5, 46.0, 51.5],
    "normal": [98, 51, 34, 35, 32, 23, 12, 4],
    "mild": [0, 2, 6, 5, 10, 7, 6, 2],
    "severe": [0, 1, 3, 8, 9, 8, 10, 5],
}
model = sp.Regression("cbind(normal, mild, severe) ~ log(years)", miners, family="multinomial")
