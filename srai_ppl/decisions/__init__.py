"""Bayes’ rule on a table, decisions, and the value of information."""
