"""Likelihood families, priors and conjugate updates."""
