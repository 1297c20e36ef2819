"""What a model is: likelihood families, priors and conjugate updates."""
