import re
from pathlib import Path

import pandas as pd

from fusionkit import Reader
from fusionkit_builtins.readers.delimited import Delimited
from fusionkit_builtins.readers.portal import header_of

_KINDS = {
    "mirna": "mirna",
    "gistic|copynumber|cnv": "cna",
    "methylation": "methylation",
    "rppa": "protein",
    "mutation|mc3": "mutation",
    "hiseq|gav2|agilent|u133|htseq|star_|rsem|geneexp": "expression",
}
_FIRST_COLUMNS = ("sample", "Sample", "sampleID", "xena_sample", "Gene Symbol", "Ensembl_ID")


class Xena(Delimited):
    """A matrix, or a clinical or survival table, from a UCSC Xena hub.

    Rows of a clinical table are samples: `_PATIENT` says whose, and `sample_type` which are normal tissue. HTSeq's
    summary rows (`__no_feature` and its kin) are dropped. Older survival tables hold the time in `_OS` and the event
    in `_OS_IND`; newer ones hold the time in `OS.time` and the event in `OS`.
    """

    name = "xena"
    priority = -1

    @classmethod
    def accepts(cls, path: Path) -> bool:
        header = header_of(path)
        return len(header) > 1 and header[0] in _FIRST_COLUMNS

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        name = path.name.casefold()
        if re.search("clinical|phenotype|survival", name):
            return [
                cls.Offer("clinical", leave_out={"Redaction": "Redacted"} if "Redaction" in header_of(path) else {})
            ]
        return [cls.Offer(next((kind for pattern, kind in _KINDS.items() if re.search(pattern, name)), ""))]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        table = super().read(path, id_column)
        ids = table.iloc[:, 0].astype(str).str.strip()
        if "_PATIENT" in table and id_column in (None, table.columns[0]):
            types = table["sample_type"].astype(str) if "sample_type" in table else [""] * len(table)
            for sample, patient, kind in zip(ids, table["_PATIENT"].astype(str), types, strict=True):
                self.samples[sample] = self.Sample.described(patient.strip() or sample, kind)
        summary = ids.str.startswith("__")
        return table[~summary] if summary.any() else table
