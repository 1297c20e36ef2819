"""`target`: a model as the function that a hand-written sampler or an optimiser needs."""

from srai_ppl.errors import NotApplicable
from srai_ppl.inference.engines import Model, density_of
from srai_ppl.samplers.target import Target


def target(model: Model) -> Target:
    """A model's log posterior density and its gradient, as functions of one flat vector.

    The vector is unconstrained: a positive variable appears as its logarithm, for example, and the
    density includes the Jacobian. The result works in plain Python and under `numba.njit`, and it
    pickles, so a process pool can use it.

    Args:
        model: A template or a `pm.Model`, whose free variables are all continuous.

    Returns:
        A `Target`, with `size`, `labels`, `log_density(x)`, `value_and_gradient(x)`,
        `to_values(x)`, `from_values(values)` and `start(rng)`.

    Examples:
        >>> import srai_ppl as sp
        >>> from scipy.optimize import minimize
        >>> model = sp.Conjugate([3, 1, 4], "poisson", prior=sp.Prior("Gamma", alpha=2, beta=1))
        >>> target = sp.target(model)
        >>> target.labels
        ['log(rate)']
        >>> mode = minimize(lambda x: -target.log_density(x), [0.0]).x
        >>> round(float(target.to_values(mode)["rate"]), 3)
        2.5
    """
    found = Target(density_of(model))
    try:
        found.require_continuous()
        found.density.compiled()
    except NotApplicable as reason:
        raise NotApplicable(f"The model has no target: {reason}.") from None
    return found
