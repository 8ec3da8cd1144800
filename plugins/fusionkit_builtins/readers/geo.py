import csv
import re
from pathlib import Path
from typing import Literal

import pandas as pd
from pydantic import Field

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.text import first_lines, parse_lines, read_lines

_TISSUE_FIELD = re.compile(
    r"title|source_name|(tissue|sample|specimen)s?([ _]?(type|group|source|status))?|disease([ _]stat(e|us))?"
    r"|type|group|diagnosis|histology|condition|tumou?r.{1,4}normal"
)
_PATIENT_FIELD = re.compile(r"(patient|subject|individual|case|donor)([ _]?(id|identifier|number|no\.?|code))?")


class Geo(Reader):
    """A GEO series matrix: its table of values, or with `part: samples` its samples' characteristics.

    Each `key: value` characteristic becomes a column. Samples keep their GSM accessions as IDs, and belong to the
    patient that a characteristic such as `patient id` names, if there is one. A sample is normal tissue if its title,
    source or tissue says so (normal, non-tumour, adjacent, healthy) and the same field of another sample does not.
    """

    name = "geo"
    priority = 1

    class Options(Reader.Options):
        part: Literal["values", "samples"] = Field("values", description="The matrix, or the characteristics")
        patient: str | None = Field(None, description="The characteristic that names the patient")

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return "".join(first_lines(path)[:1]).lstrip('"').startswith("!Series_")

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        types = " ".join(line for line in first_lines(path) if line.startswith("!Series_type")).casefold()
        kinds = {"expression": "expression", "methylation": "methylation", "non-coding": "mirna", "variation": "cna"}
        kind = next((kind for word, kind in kinds.items() if word in types), "expression")
        return [cls.Offer("clinical", options={"part": "samples"}), cls.Offer(kind, kind)]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        lines = read_lines(path)
        samples = _characteristics(lines)
        self._describe(samples)
        if self.options.part == "samples":
            return samples
        # Blanking the other lines keeps the table's line numbers.
        table = [b"" if line.startswith((b"!", b'"!')) else line for line in lines]
        marks = [number for number, line in enumerate(lines) if line.lstrip(b'"').startswith(b"!series_matrix_table_")]
        if len(marks) != 2:
            raise InputError("lacks the marks that begin and end its table; the download may be cut short")
        if marks[1] - marks[0] <= 2:
            raise InputError("has no values: those of a sequencing series are in its supplementary files")
        return parse_lines([b""] * marks[0] + table[marks[0] : marks[1]], "\t", id_column, ".")

    def _describe(self, samples: pd.DataFrame) -> None:
        wanted = self.options.patient and self.options.patient.casefold()
        named = [key for key in samples if (key == wanted if wanted else _names_patients(samples[key]))]
        if wanted and not named:
            raise InputError(f"has no characteristic '{wanted}'; it has {', '.join(samples.columns[1:])}")
        fields = [samples[key] for key in samples if _TISSUE_FIELD.fullmatch(key)]
        telling = [field for field in fields if len({self.Sample.described("", text) for text in field}) > 1]
        for row, accession in enumerate(samples["geo_accession"]):
            patient = samples[named[0]].iloc[row] if named else ""
            patient = accession if patient.casefold() in ("", "na", "n/a", "unknown", "--") else patient
            self.samples[accession] = self.Sample.described(patient, *(field.iloc[row] for field in telling))


def _names_patients(field: pd.Series) -> bool:
    """`case: yes` and `individual: patient` name nobody."""
    return bool(_PATIENT_FIELD.fullmatch(str(field.name))) and field.nunique() > max(len(field) // 5, 2)


def _characteristics(lines: list[bytes]) -> pd.DataFrame:
    described = (line.decode(errors="replace") for line in lines if line.startswith((b"!Sample_", b'"!Sample_')))
    cut = csv.reader(described, delimiter="\t")
    rows = [(field.removeprefix("!Sample_"), [cell.strip() for cell in cells]) for field, *cells in cut]
    accessions = dict(rows).get("geo_accession")
    if not accessions:
        raise InputError("has no line !Sample_geo_accession")
    records = [{"geo_accession": accession} for accession in accessions]
    for field, cells in rows:
        # Samples that lack a characteristic shift their later ones up, so each cell is filed under its own key.
        for record, cell in zip(records, cells, strict=False):
            if field in ("title", "source_name_ch1"):
                record[field.removesuffix("_ch1")] = cell
            elif field.startswith("characteristics") and ":" in cell:
                key, _, value = cell.partition(":")
                suffix = "" if field.endswith("_ch1") else field.removeprefix("characteristics")
                record.setdefault(key.strip().casefold() + suffix, value.strip())
    return pd.DataFrame(records, dtype=str).fillna("")
