"""The regression template."""

from srai_ppl.frontends.regression.template import Regression

__all__ = ["Regression"]
