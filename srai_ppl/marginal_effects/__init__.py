"""`means` and `effects`: what a regression says on the scale of its response."""
