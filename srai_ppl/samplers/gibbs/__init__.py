"""Gibbs samplers: each block of variables in turn, given the rest. Start at `normal_sample`."""
