"""A sampler for any regression with group effects, on axes that a sparse Gaussian whitens."""
