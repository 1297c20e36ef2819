"""`check`: find the block of a sampler that does not keep the posterior."""
