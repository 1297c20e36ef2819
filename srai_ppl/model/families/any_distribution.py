"""`Family`: any distribution of PyMC as a regression's response."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError

FIRST_LINKS = ("identity", "log", "logit", "probit", "cloglog")
OTHER_LINKS = ("identity", "log", "logit")
MOST_PARAMETERS = 4


@dataclass(frozen=True)
class Family:
    """A distribution of PyMC, to give as a regression's `family`.

    Args:
        distribution: The name of a distribution of one number, such as `"SkewNormal"`.
        links: The link of each unknown parameter, by PyMC's keyword: `"identity"` for any number,
            `"log"` for a positive one, and `"logit"` for a probability. The formula is for the
            first, which may also take `"probit"` or `"cloglog"`.
        fixed: The value of each parameter that is known.

    The posterior holds the other parameters by name, except that one called `beta` is `y_beta`.
    A saved fit holds only these names and numbers.

    Examples:
        >>> import srai_ppl as sp
        >>> sp.Family("StudentT", links={"mu": "identity", "sigma": "log"}, fixed={"nu": 4})
        Family(distribution='StudentT', links={'mu': 'identity', 'sigma': 'log'}, fixed={'nu': 4.0})
    """

    distribution: str
    links: Mapping[str, str]
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.links, Mapping) or not 0 < len(self.links) <= MOST_PARAMETERS:
            raise ModelError(
                f"links must be a dict of 1 to {MOST_PARAMETERS} parameters, such as "
                f"{{'mu': 'identity', 'sigma': 'log'}}, but is {self.links!r}."
            )
        for k, (name, link) in enumerate(self.links.items()):
            one_of(link, OTHER_LINKS if k else FIRST_LINKS, f"The link of {name}")
        if not isinstance(self.fixed, Mapping) or not all(
            isinstance(value, Real) and name not in self.links for name, value in self.fixed.items()
        ):
            raise ModelError(
                f"fixed must be a dict of numbers, for parameters without a link: {self.fixed!r}."
            )
        object.__setattr__(self, "links", dict(self.links))
        object.__setattr__(self, "fixed", {name: float(v) for name, v in self.fixed.items()})
        self._check_with_pymc()

    def __hash__(self) -> int:
        return hash((self.distribution, *self.links.items(), *sorted(self.fixed.items())))

    def _check_with_pymc(self) -> None:
        import pymc as pm

        name, known = self.distribution, pm.distributions.__all__
        if name not in known or not hasattr(getattr(pm, name), "dist"):
            close = difflib.get_close_matches(str(name).title().replace("_", ""), known, n=1)
            hint = f" Did you mean {close[0]!r}?" if close else ""
            raise ModelError(f"{name!r} is not a distribution of PyMC.{hint}")
        try:
            law = getattr(pm, name).dist(**dict.fromkeys(self.links, 0.4), **self.fixed)
            pm.logp(law, 0)
        except (TypeError, ValueError, AttributeError, IndexError, NotImplementedError) as error:
            raise ModelError(
                f"PyMC's {name} does not take the numbers {', '.join([*self.links, *self.fixed])} "
                f"as its parameters: {error}"
            ) from None
        if law.ndim:
            raise ModelError(f"{name} is not the distribution of one number, as a response is.")
