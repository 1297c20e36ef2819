"""The families of a regression's response. Each has a file, and its name in this list."""

FAMILIES = (
    "gaussian",
    "bernoulli",
    "binomial",
    "poisson",
    "negative_binomial",
    "ordinal",
    "gamma",
    "lognormal",
)
