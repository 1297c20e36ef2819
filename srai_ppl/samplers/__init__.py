"""Markov chain kernels, and the driver that owns chains, seeds and warm-up."""
