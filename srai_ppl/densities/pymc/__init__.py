"""Any `pm.Model`, as the engines see it. Importing from here imports PyMC."""
