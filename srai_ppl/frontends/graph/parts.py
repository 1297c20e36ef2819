"""The way back from a template's variables to a model's unknowns, a part at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from srai_ppl.densities.base import Values, finite_or_impossible, listed
from srai_ppl.densities.linear.effects import Effects
from srai_ppl.frontends.base import Template
from srai_ppl.frontends.graph.functions import Chain, log_slope, through
from srai_ppl.frontends.graph.unknowns import Unknowns
from srai_ppl.model.priors.prior import Prior
from srai_ppl.numerics.constants import LOG_ROOT_2PI

ABSENT = -1  # in place of an unknown's number, for an effect that the model has no use for


def element(values: Values, name: str, place: int) -> np.ndarray:
    return values[name].reshape(len(values[name]), -1)[:, place]


@dataclass(frozen=True)
class Part:
    """Some unknowns that are the elements of one of the template's variables.

    Where the template lacks their priors, `stand_ins` has the variable, the element and the prior
    of each that it has instead.
    """

    name: str
    numbers: np.ndarray
    stand_ins: tuple[tuple[str, int, Prior], ...] = field(default=(), kw_only=True)

    def unknowns_at(self, values: Values) -> np.ndarray:
        """Shaped (draws, numbers)."""
        return values[self.name].reshape(len(values[self.name]), -1)

    def log_volume(self, values: Values) -> np.ndarray | float:
        """log |d unknowns / d values|."""
        return 0.0


@dataclass(frozen=True)
class Element(Part):
    """One unknown that is a function of one element."""

    chain: Chain
    place: int = 0

    def unknowns_at(self, values: Values) -> np.ndarray:
        return through(self.chain, element(values, self.name, self.place))[:, None]

    def log_volume(self, values: Values) -> np.ndarray:
        return log_slope(self.chain, element(values, self.name, self.place))


@dataclass(frozen=True)
class BetaShapes(Part):
    """Two unknowns that follow from a Beta population's shapes, mu kappa and (1 − mu) kappa."""

    chains: tuple[Chain, Chain]

    def _shapes(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        return values["mu"] * values["kappa"], (1 - values["mu"]) * values["kappa"]

    def unknowns_at(self, values: Values) -> np.ndarray:
        return np.column_stack(list(map(through, self.chains, self._shapes(values))))

    def log_volume(self, values: Values) -> np.ndarray:
        return np.log(values["kappa"]) + sum(map(log_slope, self.chains, self._shapes(values)))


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
class Relative(Part):
    """Coefficients in units of the noise's sigma."""

    def unknowns_at(self, values: Values) -> np.ndarray:
        return values[self.name] / values["sigma"][:, None]

    def log_volume(self, values: Values) -> np.ndarray:
        return -len(self.numbers) * np.log(values["sigma"])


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


class PriorRatio:
    """log(the model's prior / the template's), from the parts that have stand-ins."""

    def __init__(self, unknowns: Unknowns, parts: Sequence[Part]) -> None:
        self.parts = [part for part in parts if part.stand_ins]
        self.log_priors = {k: unknowns.log_prior(k) for part in self.parts for k in part.numbers}
        self.labels = listed([*map(unknowns.label, self.log_priors)])

    def __call__(self, values: Values) -> np.ndarray:
        total = np.zeros(len(next(iter(values.values()))))
        with np.errstate(all="ignore"):
            for part in self.parts:
                for unknown, x in zip(part.numbers, part.unknowns_at(values).T, strict=True):
                    total += self.log_priors[unknown](x)
                total += part.log_volume(values)
                for name, place, prior in part.stand_ins:
                    total -= prior.log_density(element(values, name, place))
        return finite_or_impossible(total)


@dataclass
class Match:
    """A template that is the model, and how the two correspond."""

    template: Template
    parts: Sequence[Part]
    lines: list[str]  # that say what was found
    names: dict[str, str] = field(default_factory=dict)  # the model's, by the template's
    log_mass: float = 0.0  # of the part of its prior to which the model is confined
