"""What the other files of a cBioPortal study say about one of its data files."""

from pathlib import Path

from fusionkit import Reader
from fusionkit_builtins.readers.portal import sibling_table
from fusionkit_builtins.readers.text import read_lines


def read_fields(path: Path) -> dict[str, str]:
    """The `key: value` lines of a meta file, a case list or a gene panel."""
    pairs = (line.decode(errors="replace").partition(":") for line in read_lines(path))
    return {key.strip(): value.strip() for key, _, value in pairs}


def meta_files(folder: Path) -> dict[str, dict[str, str]]:
    """Each meta file's fields, by the name of the data file that it describes."""
    paths = (path for path in sorted(folder.glob("*meta*.txt")) if path.is_file() and path.stat().st_size < 1 << 16)
    metas = (read_fields(path) for path in paths if not path.name.startswith("."))
    return {meta["data_filename"]: meta for meta in metas if "data_filename" in meta}


def meta_of(path: Path) -> dict[str, str]:
    return meta_files(path.parent).get(path.name, {})


def study_samples(folder: Path) -> dict[str, Reader.Sample]:
    """The samples in the study's sample file, which need not be there."""
    named = [folder / name for name, meta in meta_files(folder).items() if meta.get("datatype") == "SAMPLE_ATTRIBUTES"]
    for path in [*named, *sorted(folder.glob("data_*clinical*_sample*")), folder / "data_clinical.txt"]:
        if path.is_file() and path.parent == folder:
            table = sibling_table(path, ["SAMPLE_ID", "PATIENT_ID", "SAMPLE_TYPE"])
            if {"SAMPLE_ID", "PATIENT_ID"} <= set(table):
                rows = table.to_dict("records")
                return {
                    row["SAMPLE_ID"]: Reader.Sample.described(row["PATIENT_ID"], row.get("SAMPLE_TYPE", ""))
                    for row in rows
                }
    return {}


def sequenced_samples(folder: Path) -> list[str]:
    lists = (read_fields(path) for path in sorted(folder.glob("case_lists/[!.]*")) if path.is_file())
    sequenced = (fields for fields in lists if fields.get("stable_id", "").endswith("_sequenced"))
    return [sample.strip() for sample in next(sequenced, {}).get("case_list_ids", "").split("\t") if sample.strip()]


def panels_of_samples(folder: Path, profile: str) -> dict[str, str]:
    """The gene panel that each sample was profiled with. A sample that is not named had all its genes read."""
    for name, meta in meta_files(folder).items():
        if meta.get("datatype") == "GENE_PANEL_MATRIX" and (path := folder / Path(name).name).is_file():
            table = sibling_table(path, ["SAMPLE_ID", profile])
            if table.shape[1] == 2:
                pairs = zip(table["SAMPLE_ID"], table[profile], strict=True)
                return {sample: panel for sample, panel in pairs if panel not in ("", "NA", "WXS", "WGS", "WXS/WGS")}
    return {}


def panel_genes(folder: Path) -> dict[str, list[str]]:
    panels = (read_fields(path) for path in sorted(folder.glob("data_gene_panel_*")) if path.is_file())
    return {
        panel["stable_id"]: panel["gene_list"].split() for panel in panels if {"stable_id", "gene_list"} <= set(panel)
    }
