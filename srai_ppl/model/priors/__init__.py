"""Priors: how they are stated, their densities and their conjugate updates."""
