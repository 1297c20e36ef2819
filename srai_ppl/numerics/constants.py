"""The constant of a normal density."""

import math

LOG_2PI = math.log(2 * math.pi)
LOG_ROOT_2PI = LOG_2PI / 2
