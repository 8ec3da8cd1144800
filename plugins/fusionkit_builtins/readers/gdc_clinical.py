import re
from pathlib import Path

import pandas as pd

from fusionkit import InputError, Reader
from fusionkit_builtins.readers.downloads import CASE_COLUMNS
from fusionkit_builtins.readers.portal import header_of, id_first, portal_table, sibling_table
from fusionkit_builtins.readers.text import first_lines, read_lines

_GAPS = ["", "--", "'--"]
_LAST_FOLLOW_UP = re.compile(r"(diagnoses\.)?days_to_last_follow_up")
_OF_A_DIAGNOSIS = re.compile(r"diagnoses\.|ajcc_|figo_|tumor_(stage|grade)|age_at_diagnosis|primary_diagnosis")


class GdcClinical(Reader):
    """GDC's `clinical.tsv` and the tables beside it, in any of their layouts, with one row a case.

    GDC repeats a case for each diagnosis and treatment. What describes a diagnosis is taken from the primary one only,
    since a recurrence's stage lies in the future. Values that still differ are joined with ` | `. The days to the last
    follow-up are the latest in this table or in a `follow_up.tsv` beside it.
    """

    name = "gdc-clinical"
    priority = 1

    @classmethod
    def accepts(cls, path: Path) -> bool:
        header = set(header_of(path))
        is_gdc = {"case_id", "project_id"} <= header or "cases.case_id" in header
        return is_gdc and not header.isdisjoint(CASE_COLUMNS)

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        is_main = any(name.endswith("vital_status") for name in header_of(path)) or "exposure" in path.name
        return [cls.Offer("clinical", unfit="" if is_main else "holds records that may follow the diagnosis")]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        table = portal_table(read_lines(path))
        table = table.mask(table.isin(_GAPS))
        case = _case_column(table)
        rows = _primary_diagnoses(table, case).groupby(table[case], sort=False)
        cases = rows.first()
        for column in cases.columns[rows.nunique().max() > 1]:
            cases[column] = rows[column].agg(lambda values: " | ".join(sorted(set(values.dropna()))))
        for column in filter(_LAST_FOLLOW_UP.fullmatch, table.columns):
            latest = pd.concat([_days(table, column), *_visits(path)]).groupby(level=0).max()
            cases[column] = cases[column].where(latest.reindex(cases.index).isna(), latest)
        return id_first(cases.reset_index(drop=True), case)


class Biotab(Reader):
    """A TCGA Biotab table, such as `nationwidechildrens.org_clinical_patient_kirc.txt`, under its first header row."""

    name = "biotab"
    priority = 1

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return any(line.count("CDE_ID:") > 1 for line in first_lines(path)[:10])

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        is_later = re.search("follow_up|drug|radiation|nte|omf|ablation|biospecimen", path.name)
        return [cls.Offer("clinical", unfit="holds records that may follow the diagnosis" if is_later else "")]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        table = portal_table(read_lines(path))
        headers = table.iloc[:2, 1].str.startswith("CDE_ID:").argmax() + 1
        if "vital_status" in table and "clinical_patient" in path.name:
            self.notices.append("has the vital status at enrolment only; TCGA-CDR adds the later follow-up")
        return id_first(table.iloc[headers:], "bcr_patient_barcode")


def _case_column(table: pd.DataFrame) -> str:
    for name in CASE_COLUMNS:
        if name in table:
            return name
    raise InputError(f"has none of the columns {', '.join(CASE_COLUMNS)}")


def _primary_diagnoses(table: pd.DataFrame, case: str) -> pd.DataFrame:
    """The table with what other diagnoses say left blank."""
    fields = table.rename(columns=lambda name: name.removeprefix("diagnoses."))
    flag, kind = (
        fields.get(name, pd.Series("", table.index)).astype(str).str.casefold()
        for name in ("diagnosis_is_primary_disease", "classification_of_tumor")
    )
    flagged = (flag == "true").groupby(table[case]).transform("any").eq(True)
    is_other = (flag != "true") & (flagged | (flag == "false") | kind.str.contains("recurr|prior|subsequent|synchron"))
    table = table.copy()
    table.loc[is_other, list(filter(_OF_A_DIAGNOSIS.match, table.columns))] = None
    return table


def _days(table: pd.DataFrame, column: str) -> pd.Series:
    return pd.to_numeric(table[column], errors="coerce").set_axis(table[_case_column(table)])


def _visits(path: Path) -> list[pd.Series]:
    file, columns = path.with_name("follow_up.tsv"), ["follow_ups.days_to_follow_up", "days_to_follow_up"]
    if not file.is_file():
        return []
    table = sibling_table(file, [*CASE_COLUMNS, *columns])
    return [_days(table, column) for column in columns if column in table and len(table)]
