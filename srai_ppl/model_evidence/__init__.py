"""The evidence of a model, and what follows from it: Bayes factors and Bayesian tests."""
