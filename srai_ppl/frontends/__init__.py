"""The four model templates. Each gives a density and a PyMC model."""
