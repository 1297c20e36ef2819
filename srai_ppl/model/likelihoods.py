"""The regression families: their links, supports, means and random draws."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln, logit, ndtr, ndtri

from srai_ppl.data.values import one_of
from srai_ppl.model import row_likelihoods as kinds
from srai_ppl.model.extras import count_terms
from srai_ppl.model.rows import Rows
from srai_ppl.numerics.jit import as_plain_floats
from srai_ppl.numerics.normals import standard_normals

# Each family's links, the default first.
LINKS = {
    "gaussian": {"identity": kinds.GAUSSIAN},
    "bernoulli": {"logit": kinds.LOGIT, "probit": kinds.PROBIT},
    "binomial": {"logit": kinds.LOGIT, "probit": kinds.PROBIT},
    "poisson": {"log": kinds.POISSON},
    "negative_binomial": {"log": kinds.NEGATIVE_BINOMIAL},
    "ordinal": {"logit": kinds.ORDINAL_LOGIT, "probit": kinds.ORDINAL_PROBIT},
}
EXTRAS = {"gaussian": "sigma", "negative_binomial": "alpha", "ordinal": "cutpoints"}
INVERSE_LINKS = {"identity": np.asarray, "logit": expit, "probit": ndtr, "log": np.exp}


@dataclass(frozen=True)
class Family:
    """A likelihood and its link.

    In the methods, `eta` is shaped (m, rows) and includes any offset, and `extra` is shaped
    (m, 1) for σ or α, (m, levels − 1) for cutpoints, and (m, 0) otherwise.
    """

    name: str
    link: str

    @classmethod
    def named(cls, name: str, link: str | None = None) -> "Family":
        links = list(LINKS[one_of(name, list(LINKS), "family")])
        return cls(name, one_of(link or links[0], links, f"The link of the {name} family"))

    @property
    def kind(self) -> int:
        return LINKS[self.name][self.link]

    @property
    def extra(self) -> str | None:
        """The name of its parameter beyond the coefficients."""
        return EXTRAS.get(self.name)

    @property
    def is_binary(self) -> bool:
        return self.name in ("bernoulli", "binomial")

    @property
    def is_count(self) -> bool:
        return self.link == "log"

    def inverse_link(self, eta: np.ndarray) -> np.ndarray:
        return INVERSE_LINKS[self.link](eta)  # type: ignore[operator]

    def quantile(self, share: np.ndarray) -> np.ndarray:
        """The logit or probit link itself."""
        return logit(share) if self.link == "logit" else ndtri(share)

    def cumulative(self, eta: np.ndarray, cutpoints: np.ndarray) -> np.ndarray:
        """P(y ≤ k) = F(cutpoint k − η), shaped (m, rows, levels − 1)."""
        return self.inverse_link(cutpoints[:, None, :] - eta[..., None])

    def mean(self, eta: np.ndarray, trials: np.ndarray, extra: np.ndarray) -> np.ndarray:
        """E[y]. An ordinal response counts its levels from 0."""
        if self.name == "ordinal":
            return sum(self.inverse_link(eta - cutpoint[:, None]) for cutpoint in extra.T)  # type: ignore[return-value]
        return self.inverse_link(eta) * trials if self.is_binary else self.inverse_link(eta)

    def draw(
        self, rng: np.random.Generator, eta: np.ndarray, trials: np.ndarray, extra: np.ndarray
    ) -> np.ndarray:
        if self.name == "ordinal":
            latent = eta + self.quantile(rng.random(eta.shape))
            return sum(latent > cutpoint[:, None] for cutpoint in extra.T)  # type: ignore[return-value]
        mean = self.inverse_link(eta)
        if self.name == "gaussian":
            return mean + extra / np.sqrt(trials) * standard_normals(rng, eta.shape)
        if self.name == "bernoulli":
            return (rng.random(eta.shape) < mean).astype(np.int64)
        if self.name == "binomial":
            return rng.binomial(trials.astype(np.int64), mean)
        if self.name == "negative_binomial":
            mean = mean * rng.standard_gamma(extra, eta.shape) / extra
        return rng.poisson(np.minimum(mean, 1e18))  # beyond that a count overflows its integer

    def constants(self, rows: Rows) -> np.ndarray:
        """The part of each row's log-likelihood that no parameter changes."""
        y, trials = rows.y, rows.trials
        if self.name == "gaussian":
            return np.log(trials / (2 * np.pi)) / 2
        if self.name == "binomial":
            return gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
        return -gammaln(y + 1) if self.is_count else np.zeros(len(y))

    def derivatives(
        self, eta: np.ndarray, rows: Rows, extra: np.ndarray, kept: slice
    ) -> np.ndarray:
        """Some of what `row_derivatives` finds for unweighted rows, each shaped (m, rows)."""
        once = rows._replace(offset=np.zeros(len(rows.y)), weights=np.ones(len(rows.y)))
        if self.name == "ordinal":
            extra = np.pad(extra, ((0, 0), (1, 1)), constant_values=(-kinds.FAR, kinds.FAR))
        eta, extra = as_plain_floats(eta), as_plain_floats(extra)
        out = np.empty((len(range(4)[kept]), *eta.shape))
        for m in range(len(eta)):
            out[:, m] = kinds.row_derivatives(self.kind, eta[m], once, extra[m])[kept]
        return out

    def log_likelihood(self, eta: np.ndarray, rows: Rows, extra: np.ndarray) -> np.ndarray:
        """Each row's log-likelihood, counted once whatever its weight, shaped (m, rows)."""
        out = self.derivatives(eta, rows, extra, slice(1))[0]
        if self.name == "negative_binomial":
            counts, which = np.unique(rows.y, return_inverse=True)
            alphas = extra[:, 0].astype(float)
            terms = [count_terms(alphas, np.array([[count], [1.0]])) for count in counts]
            out += np.transpose(terms)[:, which]
        out += self.constants(rows)
        return out

    def working_data(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """A rough η (less the offset) for each row, and its precision: where a fit starts."""
        y, trials, offset, weights = rows
        if self.name == "gaussian":
            return y - offset, weights * trials
        if self.is_count:
            return np.log((y + 0.5) / trials) - offset, weights * (y + 0.5)
        if self.name == "ordinal":
            first = np.average(y == 0, weights=weights) * 0.98 + 0.01
            share, trials = np.full(len(y), 1 - first), np.ones(len(y))
        else:
            share = (y + 0.5) / (trials + 1)
        information = trials * share * (1 - share) * (1 if self.link == "logit" else 2.5)
        return self.quantile(share) - offset, weights * information
