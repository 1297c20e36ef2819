"""What a command hands back: a table to print, and files that replace only its own."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from srai_ppl.results.display import format_number, printable

_LEDGER = ".srai-ppl"


@dataclass(frozen=True)
class Answer:
    """A command's result. `shown` is how the library prints it, if that says more than `table`.

    `notes` are the sentences in `shown`, and `cautions` those of them that count as warnings.
    """

    table: pd.DataFrame
    heading: str = ""
    shown: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)

    def to_text(self) -> str:
        """For people."""
        table = self.shown or table_text(self.table, len(self.table))
        written = f"Wrote {', '.join(map(str, self.files))}" if self.files else ""
        return printable("\n\n".join(filter(None, [self.heading, table, written])))

    def to_json(self, warnings: list[str]) -> str:
        """For programs: every digit, and null for a number that is not finite."""
        table = {
            str(label): {str(key): value for key, value in row.items()}
            for label, row in zip(self.table.index, self.table.to_dict("records"), strict=True)
        }
        warnings = list(dict.fromkeys([*warnings, *self.cautions]))
        said = {"heading": self.heading, "notes": self.notes}
        whole = {**said, **self.facts, "table": table, "files": self.files, "warnings": warnings}
        return json.dumps(_finite(whole), indent=2, default=str)


def table_text(table: pd.DataFrame, most: int) -> str:
    """The first `most` rows, and a note of the rest."""
    text = table.head(most).to_string(float_format=format_number, na_rep="")
    rest = len(table) - most
    return f"{text}\n... and {rest:,} more rows, which --json prints." if rest > 0 else text


class Folder:
    """The folder of `--out`. A ledger of checksums tells an earlier run's files from the user's."""

    def __init__(self, path: str | None, expected: Iterable[str]) -> None:
        """Refuses at once, before any fitting, if the `expected` files could not be written."""
        self.path = None if path is None else Path(path).expanduser()
        if self.path is not None:
            if self.path.exists() and not self.path.is_dir():
                raise FileExistsError(f"--out must name a folder, but {self.path} is a file.")
            _require_free(self.path, expected)

    def write(self, writers: Mapping[str, Callable[[Path], Any]]) -> list[Path]:
        """Call each writer with the path of its file. Without `--out`, nothing is written."""
        if self.path is None:
            return []
        _require_free(self.path, writers)
        self.path.mkdir(parents=True, exist_ok=True)
        for name, write in writers.items():
            write(self.path / name)
            with (self.path / _LEDGER).open("a") as ledger:
                print(_entry(self.path / name), file=ledger)
        return [self.path / name for name in writers]


def _require_free(folder: Path, names: Iterable[str]) -> None:
    ledger = folder / _LEDGER
    ours = ledger.read_text().splitlines() if ledger.is_file() else []
    for path in (folder / name for name in names):
        if path.is_symlink() or (path.exists() and not (path.is_file() and _entry(path) in ours)):
            raise FileExistsError(
                f"{path} exists, and is not as srai-ppl wrote it. Move it, or give another --out."
            )


def _entry(path: Path) -> str:
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {path.name}"


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
