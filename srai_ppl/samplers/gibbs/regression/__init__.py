"""A blocked Gibbs sampler for every regression."""
