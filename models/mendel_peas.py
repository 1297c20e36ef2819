"""The shape and colour of 556 peas from a cross of two traits, where theory says 9 : 3 : 3 : 1.

Mendel (1866), Versuche über Pflanzen-Hybriden.
"""

import srai_ppl as sp

peas = {"round yellow": 315, "round green": 108, "wrinkled yellow": 101, "wrinkled green": 32}
model = sp.Conjugate(peas, "multinomial", prior="flat")
