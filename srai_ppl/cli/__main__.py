"""`python -m srai_ppl.cli` is the command `srai-ppl`."""

import sys

from srai_ppl.cli import main

sys.exit(main())
