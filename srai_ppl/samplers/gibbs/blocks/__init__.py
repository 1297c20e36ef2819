"""Samplers that update the variables of any PyMC model block by block, on the natural scale."""
