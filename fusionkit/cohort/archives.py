"""Archives read as folders: `study.tar.gz/study/data_cna.txt`."""

import bz2
import gzip
import lzma
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from fusionkit.errors import InputError
from fusionkit.plugin.reader import Reader

MAX_MEMBERS = 100_000
MAX_NESTING = 2
MAX_FOLDERS = 32
_LEAST_BYTES = 2048
_CHUNK = 1 << 20
_TARS: dict[str, Any] = {
    ".tar": open,
    ".tar.gz": gzip.open,
    ".tgz": gzip.open,
    ".tar.bz2": bz2.open,
    ".tar.xz": lzma.open,
}
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)

# A name, a size, and a way to open the member if it is a plain file.
Member = tuple[str, int, Callable[[], Any] | None]


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TARS)) and path.is_file()


class Archives:
    """Unpacks each archive once, into a temporary folder that only this user can read. Links are never made."""

    def __init__(self) -> None:
        self._folders: dict[Path, Path] = {}
        # Bytes unpacked from each outermost archive: those inside it share its allowance.
        self._spent: Counter[Path] = Counter()
        self.close = weakref.finalize(self, _remove, self._folders)

    def locate(self, path: Path) -> Path:
        """Where on disk a path that leads to or through archives is."""
        found, nest = Path(), []
        for part in path.parts:
            found /= part
            if is_archive(found):
                nest.append(found.resolve())
                if len(nest) > MAX_NESTING:
                    raise InputError(f"archives are nested more than {MAX_NESTING} deep")
                found = self._unpacked(nest[-1], nest[0])
        return found

    def _unpacked(self, archive: Path, outermost: Path) -> Path:
        if archive not in self._folders:
            self._folders[archive] = Path(tempfile.mkdtemp(prefix="fusionkit-"))
            try:
                self._unpack(archive, outermost)
            except _DAMAGE as error:
                shutil.rmtree(self._folders.pop(archive))
                cause = str(error) if isinstance(error, InputError) else f"cannot be unpacked: {error}"
                raise InputError(f"the archive {cause}") from None
        return self._folders[archive]

    def _unpack(self, archive: Path, outermost: Path) -> None:
        folder, packed = self._folders[archive], outermost.stat().st_size
        for count, (name, size, open_member) in enumerate(_members(archive), 1):
            # Even an empty member takes room on the disk.
            self._spent[outermost] += max(size, _LEAST_BYTES)
            Reader.check_size(self._spent[outermost], packed)
            if count > MAX_MEMBERS:
                raise InputError(f"has more than the limit of {MAX_MEMBERS:,} members")
            inner = PurePosixPath(name.replace("\\", "/"))
            if inner.is_absolute() or ".." in inner.parts or PureWindowsPath(name).drive:
                raise InputError(f"has a member that points outside it: {name!r:.100}")
            if len(inner.parts) > MAX_FOLDERS:
                raise InputError(f"has folders nested more than {MAX_FOLDERS} deep")
            if open_member and not inner.name.startswith("._") and "__MACOSX" not in inner.parts:
                (folder / inner).parent.mkdir(parents=True, exist_ok=True)
                with open_member() as source, (folder / inner).open("wb") as target:
                    shutil.copyfileobj(source, target, _CHUNK)


def _remove(folders: dict[Path, Path]) -> None:
    for folder in folders.values():
        shutil.rmtree(folder, ignore_errors=True)


def _members(archive: Path) -> Iterator[Member]:
    """Neither library yields more of a member than its declared size."""
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                # zipfile bounds the output of each step only for these two methods.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError("uses a compression other than deflate; unpack it first")
                yield entry.filename, entry.file_size, None if entry.is_dir() else partial(zipped.open, entry)
        return
    opener = next(opener for suffix, opener in _TARS.items() if archive.name.lower().endswith(suffix))
    with opener(archive, "rb") as stream:
        source: Any = _Metered(stream, archive.stat().st_size)
        with tarfile.open(fileobj=source, mode="r:") as tar:
            for member in tar:
                yield member.name, member.size, partial(tar.extractfile, member) if member.isfile() else None


class _Metered:
    """tarfile reads an extended header whole, whatever size it claims, before it shows the member."""

    def __init__(self, stream: IO[bytes], packed: int) -> None:
        self.stream, self.packed = stream, packed
        self.seek, self.tell, self.seekable = stream.seek, stream.tell, stream.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= 4 * _CHUNK:
            raise InputError("has an oversized header")
        Reader.check_size(self.tell(), self.packed)
        return self.stream.read(size)
