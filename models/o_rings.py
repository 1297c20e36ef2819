"""Whether any O-ring was damaged on 23 space shuttle flights, by the temperature at launch in °F.

Dalal, Fowlkes and Hoadley (1989), Risk analysis of the space shuttle: pre-Challenger prediction of
failure, Journal of the American Statistical Association 84.
"""

import srai_ppl as sp

damaged = [53, 57, 58, 63, 70, 70, 75]
intact = [66, 67, 67, 67, 68, 69, 70, 70, 72, 73, 75, 76, 76, 78, 79, 81]
flights = {"temperature": damaged + intact, "damage": [1] * len(damaged) + [0] * len(intact)}
model = sp.Regression("damage ~ temperature", flights, family="bernoulli")
