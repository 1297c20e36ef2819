"""Units whose parameters come from one population."""
