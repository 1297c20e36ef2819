"""The errors and warnings that users meet."""


class ModelError(ValueError):
    """The model, or what was asked of it, has no answer."""


class DataError(ValueError):
    """The data break a rule of the model."""


class NotApplicable(ModelError):
    """A method does not apply to this model. The message says why."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class ModelWarning(UserWarning):
    """The answer is right for the model as written, but the model deserves a second look."""
