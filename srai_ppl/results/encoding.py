"""What netCDF can't hold, such as None, big seeds and mixed labels, as JSON, and back again."""

import json
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

ATTRS_KEY = "srai_ppl_attrs"
LAYOUT_KEY = "srai_ppl_layout"

_UNSAFE_TEXT = re.compile("[\0\ud800-\udfff]")
_UNSAFE_NAME = re.compile("[\0-\x1f/\ud800-\udfff]|^[_. ]|^$")
_PLAIN_KEY = re.compile("[a-z][a-z0-9_]*")
# Readers of netCDF act on these attributes, and would rescale or mask the values.
_RESERVED_KEYS = {
    *("add_offset", "bounds", "calendar", "coordinates", "dtype", "missing_value"),
    *("scale_factor", "units", ATTRS_KEY, LAYOUT_KEY),
}


def encode(group: xr.Dataset) -> xr.Dataset:
    """A Dataset that netCDF holds exactly. Whatever is ordinary stays as it is."""
    stacked = {
        dim: list(index.names)
        for dim, index in group.indexes.items()
        if isinstance(index, pd.MultiIndex) and dim in group.dims
    }
    group = group.reset_index(list(stacked)) if stacked else group
    names = dict.fromkeys([*group.variables, *group.dims])
    renamed = {
        name: f"renamed_{place}" for place, name in enumerate(names) if _is_unsafe(name, group)
    }
    group = group.rename(renamed)
    variables, as_json = {}, []
    for name, variable in group.variables.items():
        values = _plain_array(np.asarray(variable.values))
        if values is None:
            values = np.frompyfunc(_dumps, 1, 1)(variable.values)
            as_json.append(name)
        values = np.asarray(values, dtype=object if name in as_json else None)
        variables[name] = xr.Variable(variable.dims, values, _encode_attrs(variable.attrs))
    attrs = _encode_attrs(group.attrs)
    if stacked or renamed or as_json:
        attrs[LAYOUT_KEY] = _dumps({"stacked": stacked, "renamed": renamed, "json": as_json})
    coords = {name: variables.pop(name) for name in group.coords}
    return xr.Dataset(variables, coords, attrs)


def decode(group: xr.Dataset) -> xr.Dataset:
    """The inverse of `encode`."""
    attrs = dict(group.attrs)
    layout = _loads(attrs.pop(LAYOUT_KEY, "{}"))
    variables = {}
    for name, variable in group.variables.items():
        values = variable.values
        if name in layout.get("json", ()):
            values = np.frompyfunc(_loads, 1, 1)(values, out=np.empty(values.shape, dtype=object))
        variables[name] = xr.Variable(variable.dims, values, _decode_attrs(variable.attrs))
    coords = {name: variables.pop(name) for name in group.coords}
    group = xr.Dataset(variables, coords, _decode_attrs(attrs))
    group = group.rename({new: old for old, new in layout.get("renamed", {}).items()})
    return group.set_index(layout["stacked"]) if layout.get("stacked") else group


def _is_unsafe(name: Hashable, group: xr.Dataset) -> bool:
    if not isinstance(name, str) or _UNSAFE_NAME.search(name) or name.startswith("renamed_"):
        return True
    # netCDF lists the coordinates that aren't dimensions in one string, split at spaces.
    return name in group.coords and name not in group.dims and name.split() != [name]


def _plain_array(values: np.ndarray) -> np.ndarray | None:
    """The values as numbers, dates or text, or None if they are none of these."""
    if values.dtype.kind not in "OUT":
        return values
    items = values.ravel().tolist()
    if all(isinstance(item, str) and not _UNSAFE_TEXT.search(item) for item in items):
        return values.astype(object if items else str)
    return values.astype(float) if all(isinstance(item, float) for item in items) else None


def _encode_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    plain = {key: value for key, value in attrs.items() if _is_plain(key, value)}
    others = {key: value for key, value in attrs.items() if key not in plain}
    return plain | ({ATTRS_KEY: _dumps(others)} if others else {})


def _decode_attrs(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    plain = {
        key: item.item() if isinstance(item, np.generic) else item for key, item in attrs.items()
    }
    others = _loads(plain.pop(ATTRS_KEY, "{}"))
    return plain | others


def _is_plain(key: Any, value: Any) -> bool:
    if not (isinstance(key, str) and _PLAIN_KEY.fullmatch(key)) or key in _RESERVED_KEYS:
        return False
    if isinstance(value, str):
        return type(value) is str and bool(value) and not _UNSAFE_TEXT.search(value)
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "iuf" and value.ndim == 1 and value.size > 1
    if isinstance(value, int | np.integer):
        return not isinstance(value, bool) and abs(int(value)) < 2**63
    return isinstance(value, float)


def _dumps(value: Any) -> str:
    return json.dumps(_tagged(value))


def _loads(text: str) -> Any:
    return json.loads(text, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    """JSON has only lists, so other containers say what they are. Unknown objects become text."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [_tagged(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _tagged(list(value))}
    if isinstance(value, np.ndarray):
        return {"array": _tagged(value.tolist())}
    if isinstance(value, Mapping):
        return {"dict": [_tagged([key, item]) for key, item in value.items()]}
    return str(value)


def _untagged(tagged: dict[str, Any]) -> Any:
    if not tagged:
        return {}
    ((kind, items),) = tagged.items()
    builders: dict[str, Any] = {"tuple": tuple, "array": np.array, "dict": dict}
    return builders[kind](items)
