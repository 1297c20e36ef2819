"""Regressions with group effects, by maximum likelihood."""
