"""Read a template from a `pm.Model`'s graph. Every module here imports PyMC."""
