"""Constants that densities share."""

import math
import sys

LOG_2PI = math.log(2 * math.pi)
LOG_ROOT_2PI = LOG_2PI / 2
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
TINY = sys.float_info.min
