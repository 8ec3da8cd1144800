import re
from pathlib import Path

import pandas as pd

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.portal import header_of, id_first, portal_table
from fusionkit_builtins.readers.study import meta_files, meta_of, study_samples
from fusionkit_builtins.readers.text import first_lines, parse_lines, read_lines

_KINDS = {
    "CLINICAL": "clinical",
    "MRNA_EXPRESSION": "expression",
    "COPY_NUMBER_ALTERATION": "cna",
    "METHYLATION": "methylation",
    "PROTEIN_LEVEL": "protein",
}
_MATRIX_IDS = ("hugo_symbol", "entrez_gene_id", "composite.element.ref", "entity_stable_id")
_NOT_MATRICES = ("SEG", "SV", "FUSION", "TIMELINE", "GENE_PANEL_MATRIX", "GISTIC", "Q-VALUE")
# The same files by their usual names, for a study that came without its meta files.
_RECORDS = re.compile(r"data_(sv|fusions|(timeline|resource|gene_panel|gistic_genes|mutsig).*)\.txt|.*\.seg")


class CBioPortal(Reader):
    """One data file of a cBioPortal study: clinical attributes, or a matrix of expression, copy number (wide or long),
    methylation, protein or a generic assay. The `mutations` reader takes the study's MAF.

    Samples are given to patients by the study's sample file, whose `SAMPLE_TYPE` marks normal tissue and later
    tumours. A gene is named by its symbol, or by its Entrez ID if it has none.
    """

    name = "cbioportal"

    @classmethod
    def accepts(cls, path: Path) -> bool:
        header = header_of(path)
        is_known = header[0].casefold() in _MATRIX_IDS or ("PATIENT_ID" in header and path.match("data_*clinical*"))
        is_named = path.is_file() and bool(_RECORDS.fullmatch(path.name) or meta_of(path))
        return (len(header) > 1 and is_known) or is_named or _is_meta(path)

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        if _is_meta(path):
            return []
        meta = meta_of(path)
        alteration, datatype = meta.get("genetic_alteration_type", ""), meta.get("datatype", "")
        if datatype in _NOT_MATRICES or _RECORDS.fullmatch(path.name):
            return [cls.Offer(unfit="holds records, not one value for each patient and feature")]
        kind = _KINDS.get(meta.get("generic_assay_type", alteration), "")
        kind = "clinical" if "PATIENT_ID" in header_of(path) else "mirna" if "mirna" in path.name.casefold() else kind
        return [cls.Offer(kind, unfit=_unfit(path, meta, kind))]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        lines, header = read_lines(path), [name.upper() for name in header_of(path)]
        if "PATIENT_ID" in header and ("SAMPLE_ID" not in header or id_column == "PATIENT_ID"):
            return id_first(portal_table(lines), "PATIENT_ID")
        self.samples = study_samples(path.parent)
        if "SAMPLE_ID" not in header:
            described = meta_of(path).get("generic_entity_meta_properties", "").split(",")
            table = parse_lines(lines, None, id_column, self.decimal)
            extra = [name for name in table.columns[1:20] if name in map(str.strip, described)]
            return table.drop(columns=extra) if extra else table
        if "VALUE" in header and header[0].casefold() in _MATRIX_IDS:
            return _widened(portal_table(lines, ["Hugo_Symbol", "Entrez_Gene_Id", "Sample_Id", "Value"]))
        table = id_first(portal_table(lines), "SAMPLE_ID")
        return table.drop(columns="PATIENT_ID", errors="ignore") if self.samples else table


def _is_meta(path: Path) -> bool:
    return any(line.startswith(("cancer_study_identifier:", "stable_id:")) for line in first_lines(path)[:10])


def _unfit(path: Path, meta: dict[str, str], kind: str) -> str:
    if re.search(r"(?<!ref_)normals?[._]", path.name):
        return "holds normal tissue"
    if meta and not kind:
        return (
            f"holds {meta.get('generic_assay_type') or meta.get('genetic_alteration_type')}, which init does not know"
        )
    if meta.get("datatype") == "Z-SCORE":
        alike = [
            other
            for name, other in meta_files(path.parent).items()
            if other.get("genetic_alteration_type") == meta.get("genetic_alteration_type")
            and ("mirna" in name.casefold()) == (kind == "mirna")
            and (path.parent / name).is_file()
        ]
        # Plain values come first: z-scores were scaled with the help of future test patients.
        if (best := min(alike, key=lambda other: other.get("datatype") == "Z-SCORE")["data_filename"]) != path.name:
            return f"repeats {best} as z-scores"
    plain = path.with_name(re.sub(r"(?i)_zscores.*", ".txt", path.name))
    return f"repeats {plain.name} as z-scores" if plain != path and plain.is_file() else ""


def _widened(long: pd.DataFrame) -> pd.DataFrame:
    genes = long.iloc[:, 0].where(long.iloc[:, 0] != "", long.get("Entrez_Gene_Id", ""))
    cells = pd.DataFrame({"sample": long["Sample_Id"], "gene": genes, "value": long["Value"]}).drop_duplicates()
    for line, row in cells[cells.duplicated(["sample", "gene"])].head(1).iterrows():
        raise InputError(f"line {line} gives a second value for {row['gene']} in {row['sample']}")
    Reader.check_size(8 * cells["sample"].nunique() * cells["gene"].nunique(), 8 * len(cells))
    return cells.pivot(index="sample", columns="gene", values="value")
