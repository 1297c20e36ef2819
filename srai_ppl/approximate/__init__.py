"""Laplace, variational, quadrature, importance and rejection engines."""
