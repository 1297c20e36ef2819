"""Hours between failures of an aircraft's air conditioning.

Cox and Snell (1981), Applied Statistics: Principles and Examples.
"""

import srai_ppl as sp

model = sp.Conjugate([3, 5, 7, 18, 43, 85, 91, 98, 100, 130, 230, 487], "exponential")
