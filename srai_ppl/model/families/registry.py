"""From a family's name to its class. Only the families in use are imported."""

from importlib import import_module

from srai_ppl.data.values import one_of
from srai_ppl.errors import ModelError
from srai_ppl.model.families import FAMILIES, any_distribution
from srai_ppl.model.families.base import Family


def family_class(name: str) -> type[Family]:
    """The class `NegativeBinomial` is in `negative_binomial.py`, and so on."""
    module = import_module(f"{__package__}.{one_of(name, FAMILIES, 'family')}")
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
