"""Indices are checked before sampling, since compiled code would read foreign memory instead."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pytensor.graph import ancestors
from pytensor.tensor.subtensor import AdvancedSubtensor

from srai_ppl.alerts import warn
from srai_ppl.densities.pymc.functions import Interpreted
from srai_ppl.densities.pymc.natural import NaturalModel
from srai_ppl.errors import DataError, ModelWarning


def array_lookups(model: Any) -> list[tuple[Any, Any]]:
    """Each (array, index) where the model looks up an array by a fixed array of integers."""
    found = []
    for variable in ancestors(model.basic_RVs + model.deterministics + model.potentials):
        if variable.owner and isinstance(variable.owner.op, AdvancedSubtensor):
            array, *indices = variable.owner.inputs
            found += [
                (array, index)
                for index in indices
                if index.ndim
                and index.dtype.startswith("int")
                and set(model.basic_RVs).isdisjoint(ancestors([index]))
            ]
    return found


def _describe(array: Any, index: Any) -> str:
    label: Callable[[Any], str] = lambda graph: next(  # noqa: E731
        (variable.name for variable in ancestors([graph]) if variable.name), "…"
    )
    return f"{label(array)}[{label(index)}]"


@contextmanager
def explaining_shapes(model: Any) -> Iterator[None]:
    """Turn what NumPy says of an index or a shape into advice."""
    try:
        yield
    except IndexError as error:
        lookups = ", ".join(dict.fromkeys(_describe(*lookup) for lookup in array_lookups(model)))
        raise DataError(
            f"An index in the model is out of range: {str(error).splitlines()[0]}. Codes must run "
            "from 0 to one less than the number of levels, as pandas.factorize gives them."
            + (f" Look at {lookups}." if lookups else "")
        ) from None
    except (ValueError, AssertionError) as error:
        if type(error) not in (ValueError, AssertionError):
            raise
        raise DataError(
            f"The model can't be evaluated on its data: {str(error).splitlines()[0]}. After "
            "pm.set_data, all arrays along a dimension must have the same length."
        ) from error


def warn_of_negative_codes(natural: NaturalModel) -> None:
    lookups = natural.memo.get("lookups", lambda: array_lookups(natural.model))
    if not lookups:
        return
    indices = natural.memo.get("indices", lambda: Interpreted([], [index for _, index in lookups]))
    for lookup, codes in zip(lookups, indices(natural.data), strict=True):
        if (codes < 0).any():
            warn(
                f"The index in {_describe(*lookup)} holds {codes.min()}, which counts from the "
                "end. If it stands for a missing label, as in pandas' codes, drop those rows.",
                ModelWarning,
            )
