"""What the four templates share: immutability, printing, and the way to their density."""

import json
from functools import cached_property
from typing import Any

import xarray as xr

from srai_ppl.densities.base import Density, Layout, Values
from srai_ppl.frontends.latex import as_latex
from srai_ppl.results.display import printable
from srai_ppl.results.tree import dataset

# Draws shaped (chain × draw, ...), with their dims, their coords and the new rows' constants.
type Prediction = tuple[Values, dict[str, tuple[str, ...]], dict[str, Any], Values]


def data_groups(layout: Layout) -> dict[str, xr.Dataset]:
    """The groups that hold a model's data."""
    arrays = {"observed_data": layout.observed, "constant_data": layout.constants}
    return {
        name: dataset(group, layout.dims, layout.coords, sampled=False)
        for name, group in arrays.items()
    }


class Template:
    """An immutable declaration of a model with its data."""

    layout: Layout
    defaulted: tuple[str, ...] = ()  # labels, such as `beta[x]`, whose prior the user didn't state

    def equations(self) -> list[str]:
        """The model a line at a time, with every prior in force."""
        raise NotImplementedError

    def to_pymc(self) -> Any:
        """The same model as an ordinary `pm.Model`."""
        raise NotImplementedError

    def _title(self) -> str:
        raise NotImplementedError

    def _density(self) -> Density:
        raise NotImplementedError

    def _declaration(self) -> dict[str, Any]:
        """What prediction needs besides the draws and data. Saved fits hold it, so it is stable."""
        raise NotImplementedError

    @cached_property
    def density(self) -> Density:
        """What the engines see."""
        return self._density()

    def declaration(self) -> str:
        return json.dumps({"template": type(self).__name__, **self._declaration()})

    @property
    def further_groups(self) -> dict[str, xr.Dataset]:
        """What a result keeps of the data, beyond the arrays that the model is stated in."""
        return {}

    def _set(self, **fields: Any) -> None:
        self.__dict__.update(fields)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"A template can't be changed. Build a new {type(self).__name__}.")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "density"}

    def __repr__(self) -> str:
        return printable("\n".join([self._title(), *(f"  {line}" for line in self.equations())]))

    def _repr_latex_(self) -> str:
        return as_latex(self.equations())
