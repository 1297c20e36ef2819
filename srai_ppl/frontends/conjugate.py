"""One probability, rate or mean, or one for each of several groups that share nothing."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from srai_ppl.data.values import Table, as_labels, as_probability
from srai_ppl.densities.base import Density
from srai_ppl.densities.conjugate.base import UnitsDensity
from srai_ppl.densities.conjugate.closed import Closed
from srai_ppl.densities.conjugate.multinomial import MultinomialDensity
from srai_ppl.densities.conjugate.two_groups import TwoGroupDensity
from srai_ppl.densities.conjugate.unit import Unit, difference_unit, separate, split_units
from srai_ppl.densities.conjugate.unpooled import UnpooledDensity
from srai_ppl.errors import DataError, ModelError, NotApplicable
from srai_ppl.frontends.units.base import UnitTemplate
from srai_ppl.frontends.units.conjugate_priors import JOINT_NORMAL, read_priors
from srai_ppl.frontends.units.data import SIZED_BY, new_sizes, read_sizes, read_table, unit_position
from srai_ppl.model.priors.distributions import JOINT
from srai_ppl.model.priors.prior import PriorLike


class Conjugate(UnitTemplate):
    """Rows of one family, whose posterior has a closed form when the prior is conjugate.

    | family | posterior variables | conjugate prior |
    |---|---|---|
    | `binomial` | `p` | `Beta` |
    | `multinomial` | `p[category]` | `Dirichlet` |
    | `poisson`, `exponential` | `rate` | `Gamma` |
    | `normal` with `sigma=` | `mu` | `Normal` |
    | `normal` | `mu`, `sigma` | `NormalInverseGamma` |

    Args:
        y: A value or a sequence. For `multinomial`: a count for each category (a dict names
            them), a table of such rows, or a label for each observation.
        family: One of the above.
        groups: The unit of each row. Each unit gets its own parameters, without pooling.
        prior: A `Prior`, conjugate or not, "flat", "jeffreys", or a dict by variable. By default
            it is conjugate, weakly informative and scaled to the data.
        trials: For binomial rows; one each if left out.
        exposure: For Poisson rows; 1 each if left out.
        sigma: The known standard deviation of normal rows.

    Examples:
        >>> import srai_ppl as sp
        >>> model = sp.Conjugate(7, "binomial", trials=18, prior="flat")
        >>> float(model.posterior()["p"].mean())
        0.4
    """

    families = ("binomial", "multinomial", "poisson", "exponential", "normal")
    _pools = True
    prior: dict[str, Any]  # those that the user stated

    def __init__(
        self,
        y: ArrayLike | Table,
        family: str,
        groups: ArrayLike | None = None,
        prior: PriorLike = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> None:
        self._read(y, family, groups, trials=trials, exposure=exposure, sigma=sigma)
        self._state(prior)

    def _state(self, prior: PriorLike) -> "Conjugate":
        units = self.units
        priors, missing = read_priors(prior, units)
        self._set(
            priors=priors, prior={name: priors[name] for name in priors if name not in missing}
        )
        own_dims = (*units.dims, "category") if self.family == "multinomial" else units.dims
        dims = dict.fromkeys(priors, own_dims)
        labels = (label for name in missing for label in (name, *units.labels(name)))
        self._set(
            defaulted=tuple(dict.fromkeys(labels)),
            layout=units.layout(dims | ({"sigma": ()} if self._is_two_sample else {})),
        )
        for index, part in enumerate(self.parts):
            if cause := part.escape():
                where = (
                    f" in unit {self.levels[index]!r}"
                    if len(self.parts) > 1 and self.levels
                    else ""
                )
                raise ModelError(
                    f"The posterior is improper under {'; '.join(self._prior_lines())}{where}: "
                    f"{cause}. State a proper prior that vanishes there, or keep the default."
                )
        return self

    @property
    def _is_two_sample(self) -> bool:
        return self.units.count == 2 and any(prior.name == "JZS" for prior in self.priors.values())

    @cached_property
    def parts(self) -> list[Unit]:
        """Each independent piece of the posterior that has one or two parameters."""
        if self._is_two_sample:
            return [difference_unit(self.units, self.priors["mu"])]
        return [] if self.family == "multinomial" else split_units(self.units, self.priors)

    def with_prior(self, prior: PriorLike) -> "Conjugate":
        """The same data under another `prior`."""
        return self._same_data(Conjugate)._state(prior)

    def update(
        self,
        y: ArrayLike | Table,
        groups: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
    ) -> "Conjugate":
        """The model after more rows. Its fit equals the fit to all the data at once."""
        if (groups is None) != (self.levels is None):
            rule = "has no groups, so leave groups= out" if groups is not None else "needs groups="
            raise DataError(f"This model {rule}.")
        sizes = {"trials": trials, "exposure": exposure, "sigma": sigma}
        if self.family == "multinomial":
            y = pd.DataFrame(read_table(y, self.units.categories)[0], columns=self.units.categories)
        else:
            sizes = self._new_sizes(sizes)
        new = object.__new__(Conjugate)._read(y, self.family, groups, **sizes)
        y, joined = np.concatenate([self.y, new.y]), {}
        if self.family == "multinomial":
            y = pd.DataFrame(y, columns=self.units.categories)
        elif (name := SIZED_BY.get(self.family)) and getattr(new, name) is not None:
            both = np.append(getattr(self, name), getattr(new, name))
            joined = {name: both} if self._sized or (both != 1).any() else {}
        groups = None if self.levels is None else _join_labels(self.units, new)
        return Conjugate(y, self.family, groups, self.prior, **joined)

    def posterior(self) -> dict[str, Any]:
        """The exact posterior, as a frozen SciPy distribution for each variable.

        With groups, each holds a set of parameters for each unit. SciPy's Dirichlet can't, so a
        multinomial model with groups has a key for each, such as `p[a]`.
        """
        closed = self._closed()
        if self.levels is None:
            return closed.frozen(*(parameter[0] for parameter in closed.parameters))
        if self.family != "multinomial":
            return closed.frozen(*closed.parameters)
        pairs = zip(self.units.labels("p"), closed.parameters[0], strict=True)
        return {label: closed.frozen(own)["p"] for label, own in pairs}

    def predictive(
        self,
        trials: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        sigma: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Any:
        """The exact distribution of a new row, as a frozen SciPy distribution.

        It is beta-binomial, Dirichlet-multinomial, negative binomial, Lomax, normal or Student t.
        `groups` names the unit or units; by default there is a set of parameters for each.
        """
        closed, chosen = self._closed(), 0 if self.levels is None else slice(None)
        if groups is not None:
            codes, labels = as_labels(groups, "groups")
            positions = np.array([unit_position(self.levels, label) for label in labels])[codes]
            chosen = positions if np.ndim(groups) else positions[0]
        sizes = self._new_sizes({"trials": trials, "exposure": exposure, "sigma": sigma})
        rows = max(np.size(size) for size in sizes.values())
        size = next(iter(read_sizes(self.family, sizes, rows).values()), None)
        if size is not None and self.trials is not None:
            size = size.astype(np.int64)
        size = size[0] if size is not None and rows == 1 else size
        return closed.predictive(size, *(parameter[chosen] for parameter in closed.parameters))

    @property
    def prior_weight(self) -> Any:
        """The w in: posterior mean = w × prior mean + (1 − w) × the data's own estimate."""
        weights = self._closed().prior_weight
        return float(weights[0]) if self.levels is None else weights.copy()

    def sensitivity(
        self, priors: Mapping[str, Any] | Sequence[Any], prob: float = 0.95
    ) -> pd.DataFrame:
        """The posterior mean, sd and equal-tailed interval under each of several priors.

        `priors` is a list of anything that `prior=` takes, or a dict of them by name. A prior
        that is not conjugate is integrated numerically.
        """
        prob = as_probability(prob, "prob")
        if not isinstance(priors, Mapping):
            listed = priors if isinstance(priors, list | tuple) else [priors]
            priors = {"default" if prior is None else str(prior): prior for prior in listed}
        tables = {name: self.with_prior(prior)._summary(prob) for name, prior in priors.items()}
        return pd.concat(tables, names=["prior", "variable"]).rename_axis(
            columns=f"{prob * 100:g}% eti"
        )

    def _summary(self, prob: float) -> pd.DataFrame:
        """Mean, sd and equal-tailed interval of each variable, exactly or from its curve."""
        from srai_ppl.frontends.units.curves import curves_of, labelled_parts

        tails = np.array([1 - prob, 1 + prob]) / 2
        rows: dict[str, Any] = {}
        if self.is_conjugate and self.family != "multinomial":
            for name, law in self.posterior().items():
                columns = np.column_stack([law.mean(), law.std(), *map(law.ppf, tails)])
                rows |= dict(zip(self.units.labels(name), columns, strict=True))
        else:
            for labels, unit in labelled_parts(self.units, self.priors, self.parts):
                for label, found in zip(labels, curves_of(unit).values(), strict=True):
                    mean = found.shares @ found.x
                    sd = np.sqrt(found.shares @ (found.x - mean) ** 2)
                    rows[label] = [mean, sd, *found.quantile(tails)]
        return pd.DataFrame.from_dict(rows, "index", columns=["mean", "sd", "lower", "upper"])

    def plot(self, prob: float = 0.95) -> Any:
        """Draw the prior, the likelihood and the posterior. Returns the Figure."""
        from srai_ppl.frontends.units.plots import plot_conjugate

        return plot_conjugate(self.units, self.priors, self.parts, as_probability(prob, "prob"))

    def equations(self) -> list[str]:
        dims = self.layout.dims
        names = [f"{name}[unit]" if "unit" in dims[name] else name for name in self.priors]
        return [self._likelihood(*names), *self._prior_lines()]

    def _prior_lines(self) -> list[str]:
        joint = self.priors.get("sigma")
        if joint is None or joint.name not in JOINT_NORMAL:
            return super()._prior_lines()
        origin, parts = separate(joint)
        effect = "(mu − m)" if np.ndim(origin) else f"(mu − {origin:.4g})" if origin else "mu"
        lines = [f"m = {_listed(origin)}"] if np.ndim(origin) else []
        if self._is_two_sample:
            effect, lines = "({} − {})".format(*self.units.labels("mu")), ["mean(mu) ~ Flat()"]
        lines += [parts["mu"].statement(f"{effect}/sigma"), parts["sigma"].statement("sigma")]
        return [f"{line}  (default)" for line in lines] if self.defaulted else lines

    def _new_sizes(self, given: dict[str, Any]) -> dict[str, Any]:
        known = self.family != "normal" or self.sigma is not None
        return new_sizes(self.family, given, self._usual_size(), known)

    @property
    def _is_native(self) -> bool:
        return all(prior.native or prior.name in JOINT for prior in self.priors.values())

    @property
    def is_conjugate(self) -> bool:
        """Whether the posterior has a closed form."""
        density = self.density if self._is_native else None
        return isinstance(density, UnitsDensity) and density.closed is not None

    def _closed(self) -> Closed:
        if not self.is_conjugate:
            raise NotApplicable(
                f"The posterior has no closed form under {'; '.join(self._prior_lines())}. "
                "Use fit(model) for draws, or model.plot() for its density."
            )
        return self.density.closed  # type: ignore[attr-defined]

    def _density(self) -> Density:
        if not self._is_native:
            return self._general_density()
        if self.family == "multinomial":
            return MultinomialDensity(self.units, self.priors["p"]["a"], self.layout, self.to_pymc)
        if self._is_two_sample:
            return TwoGroupDensity(self.units, self.parts[0], self.layout, self.to_pymc)
        return UnpooledDensity(self.units, self.parts, self.layout, self.to_pymc)

    def to_pymc(self) -> Any:
        from srai_ppl.frontends.pymc_data import new_model
        from srai_ppl.frontends.units.pymc_model import conjugate_variables, observe

        with new_model(self.layout) as model:
            observe(self.units, self.layout, *conjugate_variables(self.priors, self.layout))
        return model


def _listed(values: Any) -> str:
    shown = ", ".join(f"{value:.4g}" for value in values[:12])
    return f"[{shown}, …]" if len(values) > 12 else f"[{shown}]"


def _join_labels(old: Any, new: Any) -> Any:
    """The groups of both sets of rows. An order of levels that the user chose is kept."""
    labels = np.concatenate([np.array(u.levels, dtype=object)[u.codes] for u in (old, new)])
    if old.levels == as_labels(old.levels, "groups")[1]:
        return labels
    return pd.Categorical(labels, categories=list(dict.fromkeys([*old.levels, *new.levels])))
