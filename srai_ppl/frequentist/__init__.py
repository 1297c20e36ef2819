"""Estimates, tests, multiplicity and the bootstrap."""
