"""The Bayesian verbs: fit, predict, evidence and decisions."""
