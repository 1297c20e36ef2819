"""Frames, files and formulas to validated arrays: the only place that sees raw input."""
