"""PyMC's own engines, run on a model's PyMC form. Importing these imports PyMC."""
