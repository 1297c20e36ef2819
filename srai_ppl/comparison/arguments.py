"""Read the arguments of `compare`, so that a slip is reported before any method has run."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from srai_ppl.comparison.alignment import check_axis_order
from srai_ppl.comparison.runs import FREQUENTIST, finished_tree, is_finished, is_frequentist
from srai_ppl.data.limits import check_limit
from srai_ppl.data.values import as_whole, one_of
from srai_ppl.errors import ModelError
from srai_ppl.inference.engines import (
    METHODS,
    applicable,
    density_of,
    method_name,
    reference_method,
)
from srai_ppl.inference.initial import read_init
from srai_ppl.inference.recognition import is_model

USUAL_METHODS = ("gibbs", "metropolis", "laplace", "vi")
SPARE_REFERENCES = ("nuts", "gibbs", "metropolis")
SEVERAL_MODELS = (
    "compare fits one model by several methods, but was given several models. To compare models, "
    "use sp.cross_validate(models), sp.bayes_factor(model1, model0), "
    "sp.model_probabilities(models) or sp.lr_test."
)


def read_methods(model: Any, methods: Any) -> dict[str, Any]:
    """The methods by name: those given, or else the usual ones."""
    if isinstance(model, xr.DataTree):
        raise ModelError(
            "compare takes a model first, not a fit. To hold one fit against another of the same "
            "model, use sp.compare(None, {'name': fit}, reference=other). To compare the fits of "
            "different models, use sp.cross_validate."
        )
    if isinstance(model, list | tuple | dict) and any(map(is_model, _by_name(model).values())):
        raise ModelError(SEVERAL_MODELS)
    entries = _by_name(_usual_methods(model) if methods is None else methods)
    if not entries:
        raise ModelError("methods is empty. Name at least one, or leave it out for the usual ones.")
    for name, method in entries.items():
        if isinstance(method, np.ndarray | xr.DataArray):
            raise ModelError(
                f"methods[{name!r}] is a bare array. Finished draws go in a dict of their own, by "
                "variable, as in {'my run': {'mu': draws}}, each shaped (chain, draw, ...). "
                "sp.target(model).to_values(x) makes one from unconstrained vectors."
            )
        _check_method(model, name, method, "Each of methods")
    return entries


def read_reference(model: Any, entries: Mapping[str, Any], reference: Any) -> tuple[str, Any]:
    """The reference's name and method: those of an entry, if one stands for it."""
    if isinstance(reference, str) and reference in entries:
        name, method = reference, entries[reference]
    else:
        method = _usual_reference(model) if reference is None else reference
        name = _name_of(method, entries)
    if is_frequentist(method):
        raise ModelError(f"reference must give a posterior, which {method!r} doesn't.")
    _check_method(model, name, method, "reference, unless it names one of methods,")
    return name, method


def read_options(
    model: Any, draws: Any, chains: Any, init: Any, tune: Any, threads: Any, progress: Any
) -> dict[str, Any]:
    """The keywords that every method passes to `fit`."""
    options = {
        "draws": as_whole(draws, "draws"),
        "chains": as_whole(chains, "chains"),
        "init": init,
        "tune": None if tune is None else as_whole(tune, "tune", 0),
        "threads": None if threads is None else as_whole(threads, "threads"),
        "progress": progress,
    }
    check_limit("draws", options["draws"] * options["chains"])
    if init is not None:
        read_init(init, density_of(model), options["chains"])
    return {name: value for name, value in options.items() if value is not None}


def spare_references(model: Any, entries: Mapping[str, Any], first: str) -> list[tuple[str, Any]]:
    """The names and methods of the samplers that can stand in for the reference `first`."""
    allowed = applicable(model)
    return [(_name_of(m, entries), m) for m in SPARE_REFERENCES if m in allowed and m != first]


def _name_of(method: Any, entries: Mapping[str, Any]) -> str:
    """The name of the entry that stands for this method, or else a new one."""
    named = isinstance(method, str)
    for name, entry in entries.items():
        if entry is method or (named and isinstance(entry, str) and entry == method):
            return name
    return _unused(method if named else "reference", entries)


def _check_method(model: Any, name: str, method: Any, argument: str) -> None:
    if is_model(method):
        raise ModelError(SEVERAL_MODELS)
    if is_finished(method):
        try:
            posterior = finished_tree(method)["posterior"].to_dataset()
        except ValueError:
            return  # its row will say why, and the other methods go on
        check_axis_order(posterior, name, isinstance(method, xr.Dataset | xr.DataTree))
        return
    if isinstance(method, str):
        one_of(method, [*METHODS, *FREQUENTIST], argument)
    else:
        method_name(method)
    _require_model(model)


def _require_model(model: Any) -> None:
    if model is None:
        raise ModelError("Without a model, give finished draws as both methods and reference.")
    if not is_model(model):
        raise ModelError(
            f"model must be a template or a pm.Model, not {type(model).__name__}. compare judges "
            "ways of fitting one model. To rank several models, use sp.cross_validate."
        )


def _usual_methods(model: Any) -> list[str]:
    reference, allowed = _usual_reference(model), applicable(model)
    wanted = (*USUAL_METHODS, "nuts" if "nuts" in allowed else "pymc")
    return [reference, *(name for name in wanted if name in allowed and name != reference)]


def _usual_reference(model: Any) -> str:
    _require_model(model)
    return reference_method(model)


def _by_name(methods: Any) -> dict[str, Any]:
    if isinstance(methods, str | xr.DataTree | xr.Dataset) or not isinstance(methods, Iterable):
        methods = [methods]
    if isinstance(methods, Mapping):
        return {str(name): method for name, method in methods.items()}
    entries: dict[str, Any] = {}
    for method in methods:
        name = "draws" if is_finished(method) else type(method).__name__
        entries[_unused(method if isinstance(method, str) else name, entries)] = method
    return entries


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    candidates = (name, *(f"{name} {count}" for count in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)
