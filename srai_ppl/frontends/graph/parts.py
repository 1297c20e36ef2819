"""The way back from a template's variables to a model's unknowns, a part at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import logit

from srai_ppl.densities.base import Values
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.graph.algebra import lone_unknowns
from srai_ppl.frontends.graph.polynomials import Polynomial
from srai_ppl.frontends.graph.unknowns import ONE, Map, Unknowns
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.constants import LOG_ROOT_2PI

ABSENT = -1  # in place of an unknown's number, for an effect that the model has no use for
STATED_ON = {1.0: None, 0.5: "variance", -0.5: "precision"}  # by the power that gives the scale


@dataclass(frozen=True)
class Part:
    """Some unknowns that are the elements of one of the template's variables."""

    name: str
    numbers: np.ndarray

    def unknowns_at(self, values: Values) -> np.ndarray:
        """Shaped (draws, numbers)."""
        return values[self.name].reshape(len(values[self.name]), -1)

    def log_volume(self, values: Values) -> np.ndarray | float:
        """log |d unknowns / d values|."""
        return 0.0


@dataclass(frozen=True)
class Element(Part):
    """One unknown that is a function of one element."""

    function: Map
    place: int = 0

    def unknowns_at(self, values: Values) -> np.ndarray:
        return self.function(super().unknowns_at(values)[:, [self.place]])

    def log_volume(self, values: Values) -> np.ndarray:
        x = super().unknowns_at(values)[:, self.place]
        step = 1e-5 * np.minimum(np.abs(x), np.abs(1 - x) + 1e-4)
        return np.log(np.abs(self.function(x + step) - self.function(x - step)) / (2 * step))


@dataclass(frozen=True)
class Scores(Part):
    """The z of a factor's effects: z = mean + width · L⁻¹ effect, for their covariance L L'."""

    means: np.ndarray | float = 0.0
    widths: np.ndarray | float = 1.0

    def _standard(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """L⁻¹ effect, and the log determinant of that map."""
        effects = values[f"{self.name}_effect"]
        count, levels, terms = effects.shape
        if f"{self.name}_corr" not in values:
            sd = values[f"{self.name}_sd"].reshape(count, 1)
            return effects.reshape(count, -1) / sd, -levels * terms * np.log(sd[:, 0])
        roots = Effects.read(values, self.name).covariance_roots
        standard = (effects @ np.linalg.inv(roots).mT).reshape(count, -1)
        return standard, -levels * np.log(np.einsum("mii->mi", roots)).sum(axis=1)

    def unknowns_at(self, values: Values) -> np.ndarray:
        return self.means + self.widths * self._standard(values)[0]

    def log_volume(self, values: Values) -> np.ndarray:
        standard, volume = self._standard(values)
        unused = standard[:, self.numbers == ABSENT]  # their density is no part of the model's
        return volume + np.log(self.widths).sum() - (unused**2 / 2 + LOG_ROOT_2PI).sum(axis=1)


@dataclass(frozen=True)
class Cholesky(Part):
    """The lower triangle L of a factor's covariance, row by row."""

    def unknowns_at(self, values: Values) -> np.ndarray:
        roots = Effects.read(values, self.name).covariance_roots
        return roots[:, *np.tril_indices(roots.shape[1])]

    def log_volume(self, values: Values) -> np.ndarray:
        """dΣ is 2ᵏ Π sdᵢᵏ d(sds) d(correlations), and also 2ᵏ Π Lᵢᵢᵏ⁻ⁱ dL, counting i from 0."""
        own = Effects.read(values, self.name)
        size, diagonal = own.sds.shape[1], np.einsum("mii->mi", own.covariance_roots)
        return size * np.log(own.sds).sum(axis=1) - np.log(diagonal) @ np.arange(size, 0, -1)


@dataclass(frozen=True)
class Spare(Part):
    """A variable of the template that stands for no unknown, and that the data don't inform."""

    prior: Prior

    def unknowns_at(self, values: Values) -> np.ndarray:
        return super().unknowns_at(values)[:, :0]

    def log_volume(self, values: Values) -> np.ndarray:
        return self.prior.log_density(super().unknowns_at(values)).sum(axis=1)


@dataclass
class Match:
    """A template that is the model, and how the two correspond."""

    template: Template
    parts: Sequence[Part]
    lines: list[str]  # that say what was found
    names: dict[str, str] = field(default_factory=dict)  # the model's, by the template's
    log_mass: float = 0.0  # of the part of its prior to which the model is confined


@dataclass(frozen=True)
class Scalar:
    """A parameter that is a function of one unknown, with the prior that follows for it."""

    prior: Prior
    unknown: int
    to_unknown: Map
    label: str

    def part(self, name: str) -> Element:
        return Element(name, np.array([self.unknown]), self.to_unknown)


def as_scalar(linear: np.ndarray | Polynomial | None, link: str) -> Scalar | None:
    """The parameter whose link is `linear`, if that is offset + slope · unknown in every row."""
    if not isinstance(linear, Polynomial):
        return None
    offset = linear.column(ONE)
    varying = linear.plus(-offset)
    own, slopes = lone_unknowns(varying), varying.stored.data
    if own is None or np.ptp(own) or np.ptp(slopes) or np.ptp(offset):
        return None
    return scalar_of(linear.unknowns, int(own[0]), link, float(slopes[0]), float(offset[0]))


def scalar_of(
    unknowns: Unknowns, unknown: int, link: str, slope: float, offset: float = 0.0
) -> Scalar | None:
    """The parameter whose link is offset + slope · unknown, if the engines know its prior."""
    root, to_root = unknowns.root(unknown)
    stated, on_link = unknowns.priors[root], unknowns.priors[unknown]
    is_own = unknowns.origins.get(unknown) == (link, root) and not offset
    prior, label = None, unknowns.label(root)
    if stated and is_own:
        prior = _of_power(stated, slope) if link == "log" else _of_share(stated, slope)
    if not prior and on_link and link == "log":
        if on_link.name == "Normal":
            mu, sigma = offset + slope * on_link["mu"], abs(slope) * on_link["sigma"]
            prior = Prior("LogNormal", mu=mu, sigma=sigma)
        elif on_link.name == "Flat":
            prior = Prior("LogFlat")
    if not prior:
        return None
    if not (is_own and slope == 1):
        label = f"a function of {label}"
    apply = np.log if link == "log" else logit
    return Scalar(prior, root, lambda value: to_root((apply(value) - offset) / slope), label)


def _of_power(prior: Prior, power: float) -> Prior | None:
    """The prior of a positive variable to this power."""
    if power in STATED_ON:
        return Prior(prior.name, on=STATED_ON[power], **prior.parameters)
    if power == -1 and prior.name == "Exponential":
        return Prior("InverseGamma", alpha=1, beta=prior["lam"])
    if power == -1 and prior.name in ("Gamma", "InverseGamma"):
        return Prior(
            "Gamma" if prior.name == "InverseGamma" else "InverseGamma", **prior.parameters
        )
    return None


def _of_share(prior: Prior, sign: float) -> Prior | None:
    """The prior of p, or for a negative sign of 1 − p."""
    if sign == -1 and prior.name == "Beta":
        return Prior("Beta", alpha=prior["beta"], beta=prior["alpha"])
    return prior if abs(sign) == 1 else None


def side_by_side(priors: Sequence[Prior | None]) -> Prior | None:
    """One prior with a value of each parameter for each of these, if they are of one kind."""
    first = priors[0]
    if not first or any(not prior or prior.name != first.name for prior in priors):
        return None
    if len(set(priors)) == 1:
        return first
    return Prior(first.name, **{key: [p[key] for p in priors if p] for key in first.parameters})
