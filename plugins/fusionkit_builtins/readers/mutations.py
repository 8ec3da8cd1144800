import re
from pathlib import Path

import numpy as np
import pandas as pd

from fusionkit import InputError, Reader
from fusionkit_builtins.readers import study
from fusionkit_builtins.readers.downloads import files_in
from fusionkit_builtins.readers.portal import header_of, portal_table
from fusionkit_builtins.readers.text import first_lines, read_lines

_MAF = ("Tumor_Sample_Barcode", "Hugo_Symbol", "Variant_Classification")
_XENA = [("sample", "gene", "effect"), ("Sample_ID", "gene", "effect")]
_HARMLESS = re.compile(
    r"silent|intron|[35]'(utr|flank)|igr|rna|(synonymous|intron|[35]_prime_utr|(up|down)stream_gene|intergenic"
    r"|non_coding_transcript(_exon)?)_variant",
    re.IGNORECASE,
)
_NOT_CALLED = ("none", "loh", "wildtype", "uncalled")
_FILES = re.compile(r".*\.maf(\.gz)?")


class Mutations(Reader):
    """A list of mutations as samples by genes: 1 where the gene's protein is changed, and otherwise 0.

    Reads a MAF, a GDC download with one MAF a sample, or Xena's list of somatic mutations. As in cBioPortal, silent,
    intronic, UTR, flanking, intergenic and RNA variants do not count. In a cBioPortal study, a sequenced sample with
    no mutation gets zeros, and a gene outside a sample's panel is missing if the panel's file is in the folder.
    """

    name = "mutations"
    priority = 1
    sparse = True

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return bool(_columns(path)) if path.is_file() else len(_download(path)) > 1

    @classmethod
    def offers(cls, path: Path) -> list[Reader.Offer]:
        unfit = "holds mutations that were not called" * ("uncalled" in path.name)
        return [cls.Offer("mutation", "mutation", unfit=unfit, covers=tuple(file.parent for file in _download(path)))]

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        files = [path] if path.is_file() else _download(path)
        listed = [_read_list(file) for file in files]
        if not all(table["effect"].any() for table, _ in listed if len(table)):
            self.notices.append("does not say what each variant does, so silent ones count too")
        calls = pd.concat([table for table, _ in listed])
        sequenced = [sample for _, samples in listed for sample in samples] + study.sequenced_samples(path.parent)
        samples = pd.Index(sorted({*calls["sample"], *sequenced} - {""}), name="sample")
        harmless = {effect for effect in set(calls["effect"]) if _HARMLESS.fullmatch(effect)}
        calls = calls[~calls["effect"].isin(harmless) & ~calls["gene"].isin(["", "Unknown"]) & (calls["sample"] != "")]
        genes = pd.Index(sorted(set(calls["gene"])) or ["(no mutation)"])
        self.check_size(4 * len(samples) * len(genes), np.inf)
        values = np.zeros((len(samples), len(genes)), np.float32)
        values[samples.get_indexer(calls["sample"]), genes.get_indexer(calls["gene"])] = 1
        self._mask_unread_genes(path, values, samples, genes)
        self.samples = study.study_samples(path.parent)
        return pd.DataFrame(values, samples, genes)

    def _mask_unread_genes(self, path: Path, values: np.ndarray, samples: pd.Index, genes: pd.Index) -> None:
        panels = study.panels_of_samples(path.parent, study.meta_of(path).get("stable_id", "mutations"))
        panel_of, known = samples.map(lambda sample: panels.get(sample, "")), study.panel_genes(path.parent)
        for panel in set(panel_of) & set(known):
            values[(panel_of == panel)[:, None] & ~genes.isin(known[panel]) & (values == 0)] = np.nan
        if len(set(panel_of)) > 1 and (unknown := sorted(set(panel_of) - {"", *known})):
            self.notices.append(
                f"the samples were read on different gene panels, and the genes of {', '.join(unknown[:5])} are not "
                "in the folder (data_gene_panel_*), so a gene outside a panel counts as not mutated"
            )


def _download(folder: Path) -> list[Path]:
    """Only files in folders of their own, as GDC packs them: MAFs side by side are usually alternatives."""
    return [file for file in files_in(folder, _FILES) if file.parent != folder and len(file.parent.name) == 36]


def _columns(path: Path) -> tuple[str, ...] | None:
    header = set(map(str.casefold, header_of(path)))
    # The line of sequenced samples may be longer than the part of a file by which its format is told.
    if header.issuperset(map(str.casefold, _MAF[:2])) or "#sequenced_samples:" in "".join(first_lines(path)[:3]):
        return _MAF
    return next((names for names in _XENA if header.issuperset(map(str.casefold, names))), None)


def _read_list(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """The calls, and the samples that the file names as sequenced."""
    lines = read_lines(path)
    columns = _columns(path) or _MAF
    table = portal_table(lines, [*columns, "Mutation_Status"])
    if not set(columns[:2]) <= set(table):
        raise InputError(f"{path.name} needs the columns {columns[0]} and {columns[1]}")
    calls = table.reindex(columns=columns, fill_value="").set_axis(["sample", "gene", "effect"], axis=1)
    if "Mutation_Status" in table:
        calls.loc[table["Mutation_Status"].str.casefold().isin(_NOT_CALLED), "gene"] = ""
    named = next((line for line in lines[:20] if line.startswith(b"#sequenced_samples:")), b"")
    return calls, named.decode().partition(":")[2].split()
