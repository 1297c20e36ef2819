"""The regression template."""

from srai_ppl.templates.regression.template import Regression

__all__ = ["Regression"]
