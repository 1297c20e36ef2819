"""The share of ten crude oils that had turned to gasoline, by the temperature in °F.

Prater (1956), Petroleum Refiner 35, as analysed by Ferrari and Cribari-Neto (2004) and given in R's
betareg.
"""

import pandas as pd

import srai_ppl as sp

shares = {
    1: {205: 0.122, 275: 0.223, 345: 0.347, 407: 0.457},
    2: {218: 0.080, 273: 0.131, 347: 0.266},
    3: {212: 0.074, 272: 0.182, 340: 0.304},
    4: {235: 0.069, 300: 0.152, 365: 0.260, 410: 0.336},
    5: {307: 0.144, 367: 0.268, 395: 0.349},
    6: {267: 0.100, 360: 0.248, 402: 0.317},
    7: {235: 0.028, 275: 0.064, 358: 0.161, 416: 0.278},
    8: {285: 0.050, 365: 0.176, 444: 0.321},
    9: {351: 0.140, 424: 0.232},
    10: {365: 0.085, 379: 0.147, 428: 0.180},
}
runs = pd.DataFrame(
    [(oil, *run) for oil, own in shares.items() for run in own.items()],
    columns=["oil", "temperature", "share"],
)
model = sp.Regression("share ~ C(oil, Treatment(10)) + temperature", runs, family="beta")
