"""The frequentist fit of a template: estimates, standard errors, intervals and tests."""
