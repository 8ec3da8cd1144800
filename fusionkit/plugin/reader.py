"""The base class of readers."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from fusionkit.errors import InputError
from fusionkit.plugin.operators import Operator

if TYPE_CHECKING:
    import pandas as pd

MAX_BYTES = 16 << 30
# Compressed content may always grow to _FREE_BYTES, and beyond that to _MAX_RATIO times its packed size.
_FREE_BYTES = 64 << 20
_MAX_RATIO = 200
# "Normal-like" is a subtype of breast cancer, and a normal karyotype one of leukaemia.
_NOT_TUMOUR = re.compile(
    r"(?<![a-z])(normal(?![a-z]|.?(breast.)?like|.?karyo|.?cytogen)|healthy|adjacent|benign|cell line|xenograft"
    r"|(para|peri|non).?(tumou?r|cancer|carcin|malignant|neoplastic))|^control( analyte)?$"
)
_LATER_TUMOUR = re.compile("(?<!non.)(?<!non)(metasta|recurr|relapse)")


class Reader(Operator):
    """Turns a file into a table. Without `reader:` in the cohort file, the first reader that `accepts` it is used.

    Only `read` is required. Each table gets a new instance, on which `read` may record `notices` and `samples`.
    """

    kind = "reader"
    # Readers are asked in falling order of priority, so a specific format goes before a general one.
    priority: ClassVar[int] = 0
    # What several rows for one patient are, unless the cohort file says: a mistake, values to average, or a bag.
    several: ClassVar[Literal["error", "mean", "bag"]] = "error"
    # True if a feature that the file does not list is 0, as a gene is in a list of mutations.
    sparse: ClassVar[bool] = False

    class Sample(NamedTuple):
        """Whose a sample is. A `primary` tumour is preferred to any other `tumour`; a `normal` is left out."""

        patient: str
        tissue: Literal["primary", "tumour", "normal", "unknown"] = "unknown"

        @classmethod
        def described(cls, patient: str, *descriptions: str) -> "Reader.Sample":
            """A primary tumour, unless a description such as `Solid Tissue Normal` or `Metastasis` says otherwise."""
            texts = [text.casefold() for text in descriptions]
            if any(map(_NOT_TUMOUR.search, texts)):
                return cls(patient, "normal")
            return cls(patient, "tumour" if any(map(_LATER_TUMOUR.search, texts)) else "primary")

    class Offer(NamedTuple):
        """One table that `fusionkit init` may use."""

        # "clinical", a modality's kind, or "" to let the name and the content decide.
        kind: str = ""
        name: str = ""
        options: Mapping[str, Any] = MappingProxyType({})
        # Why the table should not be an input unasked.
        unfit: str = ""
        # For a folder: the files that it stands for, which are not offered again.
        covers: tuple[Path, ...] = ()
        # Rows that are unfit for analysis: columns, each with the value that marks one.
        leave_out: Mapping[str, str] = MappingProxyType({})

    def __init__(self, options: Any = None) -> None:
        self.options = self.Options() if options is None else options
        # The decimal mark, if the cohort file declares one. Cells left as text need no care.
        self.decimal: str | None = None
        # The path that the cohort file names. For an archive, `read` gets that of an unpacked copy.
        self.named: Path | None = None
        self.notices: list[str] = []
        # By ID, where the table's IDs name samples. TCGA barcodes need no entry.
        self.samples: dict[str, Reader.Sample] = {}

    @classmethod
    def accepts(cls, path: Path) -> bool:
        """Whether this file or folder is in the reader's format. It should look at no more than the first lines."""
        return False

    @classmethod
    def offers(cls, path: Path) -> "list[Reader.Offer]":
        """The tables in an accepted file or folder."""
        return [cls.Offer()]

    def read(self, path: Path, id_column: str | None) -> "pd.DataFrame":
        """The table, with the IDs as text in `id_column`, or in the first column if that is None.

        Patients may be in rows or in columns. An index named "line" holds each row's line number, for messages.
        """
        raise NotImplementedError

    @staticmethod
    def check_size(unpacked: float, packed: float) -> None:
        """Refuses content that is too large, or that expands as only a decompression bomb does. Sizes are bytes."""
        if unpacked > MAX_BYTES:
            raise InputError(f"holds more than the limit of {MAX_BYTES >> 30} GiB")
        if unpacked > max(_FREE_BYTES, _MAX_RATIO * packed):
            raise InputError(
                f"expands to over {_FREE_BYTES >> 20} MiB and over {_MAX_RATIO} times its size, which is the limit. "
                "If you trust it, store it uncompressed"
            )
