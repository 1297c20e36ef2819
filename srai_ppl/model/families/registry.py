"""From a family's name to its class. Only the families in use are imported."""

from difflib import get_close_matches
from importlib import import_module

from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError
from srai_ppl.model.families import FAMILIES, any_distribution
from srai_ppl.model.families.base import Family

# Other packages' names that no likeness of spelling would lead to ours.
_CALLED_ELSEWHERE = {
    "bernoulli": ("logistic", "logit", "probit", "binary"),
    "beta_binomial": ("quasibinomial",),
    "categorical": ("multinom", "softmax"),
    "gaussian": ("normal", "linear"),
    "inverse_gaussian": ("wald",),
    "negative_binomial": ("nb", "negbin", "negbinomial", "nbinom2", "quasipoisson"),
    "ordinal": ("cumulative", "ordered", "polr"),
    "sequential": ("sratio",),
    "student_t": ("t", "robust"),
    "weibull": ("cox", "survival"),
    "zero_inflated_negative_binomial": ("zinb",),
    "zero_inflated_poisson": ("zip",),
}


def family_class(name: str) -> type[Family]:
    """The class `NegativeBinomial` is in `negative_binomial.py`, and so on."""
    if not isinstance(name, str) or name not in FAMILIES:
        raise _unknown(name)
    module = import_module(f"{__package__}.{name}")
    return getattr(module, name.title().replace("_", ""))


def family_named(name: str | any_distribution.Family, link: str | None = None) -> Family:
    """The family under this link, or under its default."""
    if isinstance(name, any_distribution.Family):
        from srai_ppl.model.families.pymc_family import family_of

        if link is not None:
            raise ModelError("Leave out link=, since a Family states its own links.")
        return family_of(name)
    family = family_class(name)
    links = list(family.links)
    return family(one_of(link or links[0], links, f"The link of the {name} family"))


def families_taking(role: str) -> list[str]:
    return [name for name in FAMILIES if role in family_class(name).roles]


def _unknown(name: object) -> ModelError:
    if not isinstance(name, str):
        return ModelError(
            f"family must be a name or an sp.Family, not {type(name).__name__}. The arguments are "
            "formula, data, family, and several formulas go in one list."
        )
    nearest = [ours for ours, theirs in _CALLED_ELSEWHERE.items() if name.lower() in theirs]
    nearest += get_close_matches(name.lower(), FAMILIES, n=1, cutoff=0.7)
    hint = f" The nearest is {nearest[0]!r}." if nearest else ""
    listed = ", ".join(map(repr, FAMILIES))
    return ModelError(f"There is no family {name!r}.{hint} The family must be one of {listed}.")
