"""What portals call normal tissue and later tumours."""

import re
from collections.abc import Iterable

from fusionkit import Reader

# "Normal-like" is a subtype of breast cancer, and a normal karyotype one of leukaemia.
NORMAL = re.compile(
    r"(?<![a-z])(normal(?![a-z]|.?(breast.)?like|.?karyo|.?cytogen)|healthy|adjacent|benign|para.?(tumou?r|cancer|carcin)"
    r"|peri.?tumou?r|non.?(tumou?r|cancer|malignant|neoplastic))",
    re.IGNORECASE,
)
_NOT_THE_PATIENTS = re.compile("cell line|xenograft|control|organoid", re.IGNORECASE)
_LATER = re.compile("metasta|recurr|relapse", re.IGNORECASE)


def sample_of(patient: str, descriptions: Iterable[str]) -> Reader.Sample:
    """A sample is a primary tumour unless a description, such as `Solid Tissue Normal`, says otherwise."""
    text = " ".join(descriptions)
    if NORMAL.search(text) or _NOT_THE_PATIENTS.search(text):
        return Reader.Sample(patient, "normal")
    return Reader.Sample(patient, "tumour" if _LATER.search(text) else "primary")
