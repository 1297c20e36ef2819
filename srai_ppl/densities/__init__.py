"""What engines see of a model: named variables, a log density and its capabilities."""
