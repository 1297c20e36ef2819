"""Mean-field variational Bayes: coordinate ascent where it is closed, else an optimiser."""

import numpy as np

from srai_ppl.approximate.coordinate_ascent import coordinate_ascent
from srai_ppl.approximate.elbo import Elbo, maximise_elbo
from srai_ppl.approximate.gaussian import MOST_DENSE_PARAMETERS, approximation_group, modes_left_out
from srai_ppl.approximate.mean_field.choice import closed_field
from srai_ppl.densities.base import Density, listed
from srai_ppl.densities.modes import find_modes
from srai_ppl.densities.run import Draws, Settings
from srai_ppl.errors import NotApplicable
from srai_ppl.execution.progress import Progress
from srai_ppl.samplers.starts import start_point

CLOSED = "coordinate ascent on independent factors"
NOT_CLOSED = "Not coordinate ascent, because {}."
OPTIMISED = "independent Gaussians on the unconstrained scale, by L-BFGS on the ELBO"
UNSETTLED = "the ELBO was still rising when the search for its maximum stopped"


def variational(density: Density, settings: Settings) -> Draws:
    """Independent draws from the factorised distribution with the highest evidence lower bound."""
    progress = settings.progress or Progress()
    try:
        field = closed_field(density)
    except NotApplicable as reason:
        result = _optimise(density, settings, progress)
        result.attrs["plan"] += "\n" + NOT_CLOSED.format(reason)
        return result
    history, settled = coordinate_ascent(field, progress)
    group = approximation_group(*field.moments(), elbo=history[-1], elbo_history=history)
    return Draws(
        settings.by_chain(field.draw(settings.rng(), settings.chains * settings.draws)),
        groups={"approximation": group},
        attrs={"plan": "\n".join([CLOSED, *field.plan])},
        independent=True,
        problems=[] if settled else [UNSETTLED],
    )


def plan(density: Density) -> list[str]:
    try:
        return [CLOSED, *closed_field(density).plan]
    except NotApplicable as reason:
        return [f"{listed(density.labels())}: {OPTIMISED}", NOT_CLOSED.format(reason)]


def _optimise(density: Density, settings: Settings, progress: Progress) -> Draws:
    mean, sds, doubts = _start(density)
    mean = start_point(density, density, mean, settings.start(0))
    elbo = Elbo(density, progress, stream=0)
    mean, sds, history, settled = maximise_elbo(elbo, mean, sds)
    # The optimum is fitted to its own base draws, so others judge it.
    value = Elbo(density, progress, stream=1).evaluate(mean, sds)[0]
    points = settings.rng().normal(mean, sds, (settings.chains * settings.draws, density.size))
    centre, spread, rotated = _readable_moments(density, mean, sds)
    lines = [f"{OPTIMISED} over {len(elbo.noise):,} fixed, antithetic draws"]
    if rotated:
        lines.append("the coefficients' factors are independent in a basis that whitens the design")
    group = approximation_group(density.labels(), centre, spread, elbo=value, elbo_history=history)
    return Draws(
        settings.by_chain(density.constrain(points)),
        groups={"approximation": group},
        attrs={"plan": "\n".join(lines)},
        independent=True,
        problems=doubts if settled else [*doubts, UNSETTLED],
    )


def _start(density: Density) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Means and standard deviations from the heaviest mode, and any reason to doubt one mode."""
    try:
        # A hierarchy's joint mode lies in the neck of a funnel, and its marginal's doesn't.
        marginal = density.collapsed() if density.is_hierarchy else None
        if marginal is None and not density.has_cheap_hessian:
            raise NotApplicable("it has too many parameters for Newton's method")
        modes = find_modes(marginal or density)
    except NotApplicable:
        return density.starts()[0], np.full(density.size, 0.1), []
    best, doubts = modes[0], modes_left_out(modes)
    sds = 1 / np.linalg.norm(np.linalg.inv(best.root), axis=0)
    if marginal is None:
        return best.point, sds, doubts
    rng = np.random.default_rng(0)  # it only places the start
    near = rng.normal(best.point, np.minimum(sds, 0.1), (32, marginal.size))
    points = density.unconstrain(marginal.complete(rng, near)[0])
    return points.mean(axis=0), points.std(axis=0) / 2, doubts


def _readable_moments(
    density: Density, mean: np.ndarray, sds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The mean and covariance (or variances) on the labelled axes, and whether those differ."""
    probes = np.stack([mean, mean + sds])
    shown = density.readable(probes)
    axes = np.flatnonzero((shown != probes).any(axis=0))
    moved = np.tile(mean, (len(axes), 1))
    moved[np.arange(len(axes)), axes] += sds[axes]
    root = (density.readable(moved) - shown[0])[:, axes] if len(axes) else np.zeros((0, 0))
    variances = sds**2
    variances[axes] = (root**2).sum(axis=0)
    if density.size > MOST_DENSE_PARAMETERS:
        return shown[0], variances, len(axes) > 1
    covariance = np.diag(variances)
    covariance[np.ix_(axes, axes)] = root.T @ root
    return shown[0], covariance, len(axes) > 1
