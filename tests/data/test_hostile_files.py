"""Files that would write outside their folder, read other files, or fill the memory or the disk."""

import gzip
import io
import tarfile
import tempfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from data.files import EXPRESSION, REGISTRY, assert_holds, with_modality, write

import fusionkit
from fusionkit import InputError
from fusionkit.cohort import archives

TABLE = EXPRESSION.to_csv().encode()
MEBIBYTE = 1 << 20
EXPANDS = "expands to over 64 MiB"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked. Nothing may stay there, or appear beside it."""
    (folder := tmp_path / "outer" / "scratch").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert list(folder.parent.rglob("*")) == [folder]


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(members, *others):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for other in others:
            archive.addfile(other)
        for name, data in members.items():
            archive.addfile(member(name, size=len(data)), io.BytesIO(data))
    return content.getvalue()


def member(name, **fields):
    header = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(header, field, value)
    return header


PACKERS = pytest.mark.parametrize(("file", "pack"), [("a.zip", zipped), ("a.tgz", tarred)], ids=["zip", "tar"])


@PACKERS
def test_a_table_is_read_from_an_archive(file, pack):
    write(file, pack({"study/x.csv": TABLE, "study/._x.csv": b"\0"}))
    assert_holds(with_modality(file), EXPRESSION)
    assert_holds(
        with_modality(write("b.zip", zipped({file: Path(file).read_bytes()})) + f"/{file}/study/x.csv"), EXPRESSION
    )


@PACKERS
@pytest.mark.parametrize(
    "name", ["../../x.csv", "a/../../x.csv", "..\\..\\x.csv", "C:x.csv", "{scratch}/../x.csv", "{scratch}/x.csv"]
)
def test_a_member_that_points_outside_is_refused(file, pack, name, scratch):
    with pytest.raises(InputError, match="points outside it"):
        with_modality(write(file, pack({name.format(scratch=scratch): TABLE})))


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_links_lead_nowhere(kind, tmp_path, scratch):
    private = write(tmp_path / "private.csv", TABLE)
    links = [member(name, type=kind, linkname=to) for name, to in [("x.csv", private), ("out", str(scratch))]]
    write("a.tgz", tarred({"out/planted.csv": TABLE}, *links))
    with pytest.raises(InputError, match="no such file"):
        with_modality("a.tgz/x.csv")


def test_a_member_is_refused_by_its_declared_size():
    write("a.tgz", gzip.compress(member("x.csv", size=17 << 30).tobuf()))
    with pytest.raises(InputError, match="more than the limit of 16 GiB"):
        with_modality("a.tgz")
    write("a.tgz", gzip.compress(member("x", size=1 << 30, type=tarfile.XHDTYPE).tobuf()))
    with pytest.raises(InputError, match="oversized header"):
        with_modality("a.tgz")


@PACKERS
def test_an_archive_bomb(file, pack):
    with pytest.raises(InputError, match=EXPANDS):
        with_modality(write(file, pack({"x.csv": bytes(65 * MEBIBYTE)})))


def test_inner_archives_share_one_allowance():
    inner = zipped({"x.md": bytes(40 * MEBIBYTE)})
    with pytest.raises(InputError, match=f"b.zip: the archive {EXPANDS}"):
        fusionkit.init(write("outer.zip", zipped({"a.zip": inner, "b.zip": inner})), registry=REGISTRY)


def test_nesting_and_members_are_limited(monkeypatch):
    thrice = zipped({"b.zip": zipped({"c.zip": zipped({"x.csv": TABLE})})})
    with pytest.raises(InputError, match="nested more than 2 deep"):
        with_modality(write("a.zip", thrice) + "/b.zip/c.zip/x.csv")
    with pytest.raises(InputError, match="folders nested more than 32 deep"):
        with_modality(write("a.zip", zipped({"d/" * 1500 + "x.csv": TABLE})))
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    with pytest.raises(InputError, match="limit of 3 members"):
        with_modality(write("a.zip", zipped(dict.fromkeys("abcd", b""))))


@PACKERS
def test_a_download_that_was_cut_short(file, pack):
    with pytest.raises(InputError, match="cannot be unpacked"):
        with_modality(write(file, pack({"x.csv": TABLE})[:-200]))


@pytest.mark.parametrize(
    ("piece", "repeats", "cause"),
    [(b"0" * MEBIBYTE, 4096, EXPANDS), (b"a,1\n" * MEBIBYTE, 2, EXPANDS), (b"," * MEBIBYTE, 2, "2,000,000 columns")],
    ids=["bytes", "lines", "columns"],
)
def test_a_compressed_table_bomb(piece, repeats, cause):
    Path("x.csv.gz").write_bytes(gzip.compress(piece) * repeats)
    with pytest.raises(InputError, match=cause):
        with_modality("x.csv.gz")


def test_a_workbook_with_one_far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1000000"] = "id", 1
    book.save("x.xlsx")
    with pytest.raises(InputError, match="50,000,000 cells"):
        with_modality("x.xlsx")


def test_a_parquet_bomb():
    rows = 9 * MEBIBYTE
    pyarrow.parquet.write_table(pa.table({"id": np.zeros(rows, np.int8), "x": np.zeros(rows, np.int8)}), "x.parquet")
    with pytest.raises(InputError, match=EXPANDS):
        with_modality("x.parquet")


@pytest.mark.parametrize(
    ("fill", "cause"),
    [
        (lambda file: file.create_dataset("features", (1 << 20, 1024), "f4", chunks=True), EXPANDS),
        (lambda file: file.create_dataset("features", (2, 2), "u1", external=[("private", 0, 4)]), "another file"),
        (lambda file: file.update(features=h5py.ExternalLink("private.h5", "features")), "another file"),
    ],
    ids=["unwritten", "external data", "external link"],
)
def test_hdf5_reaches_nothing_else(fill, cause):
    with h5py.File("x.h5", "w") as file:
        fill(file)
    with pytest.raises(InputError, match=cause):
        with_modality("x.h5")
