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
    "student_t",
    "beta",
    "beta_binomial",
    "zero_inflated_poisson",
    "zero_inflated_negative_binomial",
    "zero_inflated_binomial",
    "hurdle_poisson",
    "hurdle_negative_binomial",
    "hurdle_gamma",
    "hurdle_lognormal",
)
