"""Results in netCDF files that ArviZ opens. Nothing in a file is ever run."""

import gc
import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import xarray as xr
from xarray.backends.file_manager import FILE_CACHE

from srai_ppl.data.limits import check_limit
from srai_ppl.errors import DataError, ModelError
from srai_ppl.execution.tasks import shielded
from srai_ppl.results.encoding import decode, encode
from srai_ppl.results.tree import HasDataTree

FORMAT_VERSION = 1
VERSION_KEY = "srai_ppl_format"
# One wrong byte can make HDF5 loop for ever, so a checksum follows its data, where it never looks.
CHECKSUM_MARK = b"srai_ppl crc32 "
HDF5_MARK = b"\x89HDF"
CHUNK_BYTES = 1 << 22

type PathLike = str | os.PathLike[str]


def save(result: xr.DataTree | HasDataTree, path: PathLike) -> Path:
    """Write a fit, or any result with `.idata`, to one netCDF file.

    The file appears whole or not at all: if saving fails or is interrupted, an older file at
    `path` stays as it was.

    Args:
        result: What `fit` or any other verb returned.
        path: The file to write, in a folder that exists.

    Returns:
        The path.

    Raises:
        PermissionError: If ArviZ or xarray has the file open, and would go on reading the old one.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(3, "binomial", trials=10), seed=1)
        >>> sp.save(fit, "fit.nc").name
        'fit.nc'
    """
    tree = result.idata if isinstance(result, HasDataTree) else result
    if not isinstance(tree, xr.DataTree):
        raise ModelError(
            f"save needs a fit or another result first, then the path, not {type(result).__name__}."
        )
    groups = {
        node.relative_to(tree): encode(node.to_dataset(inherit=node is tree))
        for node in tree.subtree
    }
    groups["."].attrs[VERSION_KEY] = FORMAT_VERSION
    _refuse_if_open(path)
    with replacing(path) as temporary:
        shielded(lambda: _write(xr.DataTree.from_dict(groups), temporary))
    return Path(path)


def load(path: PathLike) -> xr.DataTree:
    """Read a saved result, or any of ArviZ's netCDF files, into memory, and close the file.

    Args:
        path: The file to read.

    Returns:
        The DataTree that was saved. A template's fit still predicts.

    Raises:
        DataError: If the file is damaged, is not netCDF, or has a newer format.

    Examples:
        >>> import srai_ppl as sp
        >>> fit = sp.fit(sp.Conjugate(3, "binomial", trials=10), seed=1)
        >>> sp.load(sp.save(fit, "fit.nc")).identical(fit)
        True
    """
    return shielded(lambda: _read(path))


def _write(tree: xr.DataTree, path: Path) -> None:
    tree.to_netcdf(path, engine="h5netcdf")
    with path.open("r+b") as file:
        file.write(CHECKSUM_MARK + _checksum(file, path.stat().st_size))


def _refuse_if_open(path: PathLike) -> None:
    """xarray shares one handle among all readers of a path, even after the file is replaced."""
    target = Path(path).expanduser().resolve()

    def is_open() -> bool:
        names = [name for _, arguments, *_ in list(FILE_CACHE) for name in arguments]
        return any(isinstance(name, str) and Path(name).resolve() == target for name in names)

    if is_open():
        gc.collect()  # a DataTree that was dropped holds its file until it is collected
    if is_open():
        raise PermissionError(
            f"Can't write {path}: ArviZ or xarray has it open, and would go on reading the old "
            "draws. Call .close() on what you opened, or save under another name. "
            "srai_ppl.load leaves no file open."
        )


def _read(path: PathLike) -> xr.DataTree:
    with Path(path).expanduser().open("rb") as file:
        if not HDF5_MARK.startswith(file.read(len(HDF5_MARK))):
            raise DataError(f"{path} is not a netCDF-4 file of results, such as save writes.")
        try:
            _verify(file)
            _inspect(file)
            groups = xr.open_groups(file, engine="h5netcdf", decode_timedelta=False)
            try:
                decoded = {name: decode(group.load()) for name, group in groups.items()}
            finally:
                for group in groups.values():
                    group.close()
            decoded["/"].attrs.pop(VERSION_KEY, None)
            return xr.DataTree.from_dict(decoded)
        except (DataError, ModelError) as error:
            raise DataError(f"{path} can't be loaded. {error}") from None
        except Exception as error:  # A damaged file can fail anywhere in HDF5, h5py or xarray.
            raise DataError(
                f"{path} is damaged, or is not a netCDF file of results ({error}). "
                "Save the result again."
            ) from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once the block has succeeded."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Can't write {path}: the folder {target.parent} doesn't exist.")
    if target.exists() and not target.is_file():
        raise FileExistsError(f"Can't write {path}: it exists and is not a file. Name a file.")
    temporary = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield temporary
        with temporary.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _checksum(file: BinaryIO, size: int) -> bytes:
    """The CRC-32 of the file's first `size` bytes."""
    file.seek(0)
    total = 0
    for start in range(0, size, CHUNK_BYTES):
        total = zlib.crc32(file.read(min(CHUNK_BYTES, size - start)), total)
    return total.to_bytes(4)


def _verify(file: BinaryIO) -> None:
    """Check the checksum. A file that another program wrote or edited has none."""
    size = file.seek(max(0, file.seek(0, os.SEEK_END) - len(CHECKSUM_MARK) - 4))
    ending = file.read()
    if ending.startswith(CHECKSUM_MARK) and ending[-4:] != _checksum(file, size):
        raise DataError("It is damaged: its checksum is wrong. Save the result again.")
    file.seek(0)


def _inspect(file: BinaryIO) -> None:
    """Refuse a newer format, arrays too large to hold, and anything that points to other files."""
    import h5py

    with h5py.File(file, "r") as root:
        version = int(root.attrs[VERSION_KEY].item()) if VERSION_KEY in root.attrs else 0
        if version > FORMAT_VERSION:
            raise DataError(
                f"It has format {version}, and this release reads up to format {FORMAT_VERSION}. "
                "Upgrade srai_ppl."
            )
        names: list[str] = []
        root.visit_links(names.append)
        for name in names:
            linked = not isinstance(root.get(name, getlink=True), h5py.HardLink)
            if not linked and isinstance(item := root[name], h5py.Dataset):
                check_limit("stored_values", item.size)
                linked = item.is_virtual or bool(item.external)
            if linked:
                raise DataError(f"Its entry {name!r} points elsewhere, which results never do.")
