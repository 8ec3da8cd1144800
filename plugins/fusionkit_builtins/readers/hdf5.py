"""HDF5 files opened so that they can reach neither other files nor all of the memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fusionkit import InputError, Reader

_MAX_OBJECTS = 1_000_000


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with h5py.File(path, "r") as file:
        links: list[tuple[str, Any]] = []

        def note(name: str, link: Any) -> bool | None:
            links.append((name, link))
            return True if len(links) > _MAX_OBJECTS else None

        if file.visititems_links(note):
            raise InputError(f"{path.name} has more than the limit of {_MAX_OBJECTS:,} objects")
        members = {name: file[name] for name, link in links if isinstance(link, h5py.HardLink)}
        datasets = {name: member for name, member in members.items() if isinstance(member, h5py.Dataset)}
        elsewhere = [name for name, link in links if isinstance(link, h5py.ExternalLink)]
        for name in [*elsewhere, *(name for name, data in datasets.items() if data.external or data.is_virtual)]:
            raise InputError(f"{path.name} takes '{name}' from another file, which is not allowed")
        # Only compressed or unwritten data can outgrow the file.
        inflated = (data.nbytes for data in datasets.values() if data.nbytes > data.id.get_storage_size())
        Reader.check_size(sum(inflated), path.stat().st_size)
        yield file
