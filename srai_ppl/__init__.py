"""Declare a model once, fit it every way, and learn which answers to trust."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that a fit never waits for PyMC or for plotting.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
