"""The portals' own files, against the same files read with pandas."""

import numpy as np
import pandas as pd
import pytest
from data.files import REGISTRY, as_frame, load
from python_calamine import CalamineWorkbook

import fusionkit
from fusionkit import InputError
from helpers import SHARED, needs_shared

pytestmark = needs_shared
PORTALS = SHARED / "portals"
CDR = "TCGA-CDR-SupplementalTableS1.xlsx"


def initialised(*paths):
    return load(fusionkit.init(*(PORTALS / path for path in paths), out="cohort.yaml", registry=REGISTRY))


def table(path, **options):
    return pd.read_csv(PORTALS / path, sep="\t", low_memory=False, **options)


def assert_outcomes(cohort, time, event):
    np.testing.assert_allclose(cohort.outcomes.time, time[cohort.patients].astype(float))
    np.testing.assert_array_equal(cohort.outcomes.event, event[cohort.patients])
    fusionkit.check("auto", data=cohort, registry=REGISTRY)


def test_a_cbioportal_study_with_progression_only():
    study = "cbioportal/nsclc_pd1_msk_2018"
    cohort, known = initialised(study), table(f"{study}/data_clinical_patient.txt", skiprows=4, index_col="PATIENT_ID")
    assert len(cohort) == len(known) and cohort.blocks["clinical"].features == ("AGE", "SEX", "SMOKER", "ONCOTREE_CODE")
    assert_outcomes(cohort, known["PFS_MONTHS"], known["PFS_STATUS"].str.startswith("1"))
    calls = table(f"{study}/data_mutations.txt", comment="#").query("Hugo_Symbol == 'KRAS'")
    assert as_frame(cohort, "mutation")["KRAS"].sum() == calls["Tumor_Sample_Barcode"].nunique()


def test_expression_joined_to_tcga_cdr():
    file = "cbioportal/coadread_tcga_pan_can_atlas_2018/data_RNA_Seq_v2_expression_median.txt"
    cohort = initialised(file, CDR)
    header, *rows = CalamineWorkbook.from_path(PORTALS / CDR).get_sheet_by_index(0, load_merged_cells=False).to_python()
    known = pd.DataFrame(rows, columns=header).set_index("bcr_patient_barcode")
    assert len(cohort) == 588
    assert_outcomes(cohort, known["OS.time"], known["OS"] == 1)
    expected = table(file)[[f"{patient}-01" for patient in cohort.patients]].T
    np.testing.assert_allclose(as_frame(cohort, "expression"), expected, rtol=1e-6)


def test_xena_kirc():
    cohort, known = initialised("xena/KIRC"), table("xena/KIRC/KIRC_clinicalMatrix.gz").groupby("_PATIENT").first()
    columns = "age_at_initial_pathologic_diagnosis", "gender", "pathologic_stage", "neoplasm_histologic_grade"
    assert len(cohort) == 497 and cohort.blocks["clinical"].features == columns
    assert_outcomes(cohort, known["OS.time"], known["OS"] == 1)
    found = as_frame(cohort, "mirna_hiseq_gene")
    np.testing.assert_allclose(found, table("xena/KIRC/miRNA_HiSeq_gene.gz")[found.index + "-01"].T, rtol=1e-6)


@pytest.mark.parametrize(
    ("path", "patients", "events"),
    [
        ("cbioportal/kirc_tcga_pan_can_atlas_2018", 512, 170),
        ("cbioportal/lusc_tcga_pan_can_atlas_2018", 479, 204),
        ("cbioportal/study_es_0", 788, 86),
        ("gdc/kirc_2019", 537, 177),
        ("gdc/lusc_2021", 498, 215),
        ("gdc/lihc_2025", 376, 132),
        ("gdc/nationwidechildrens.org_clinical_patient_kirc.txt", 533, 162),
    ],
)
def test_a_download_passes_check(path, patients, events):
    cohort = initialised(path)
    assert (len(cohort), cohort.outcomes.event.sum()) == (patients, events)
    fusionkit.check("auto", data=cohort, registry=REGISTRY)


def test_gdc_counts_with_only_a_file_list():
    counts = as_frame(initialised("gdc/brca_male_2018"), "expression")
    assert len(counts) == 11 and counts.columns.str.fullmatch(r"ENSG\d{11}").all()


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("geo/GSE42872_series_matrix.txt.gz", (6, 33297)),
        ("cellprofiler/ExampleHuman/Nuclei.csv", (1, 81)),
        ("gdc/star_counts_gdc_test_set_1.final.tsv.gz", (1, 95)),
    ],
)
def test_measurements_with_no_outcome(path, shape):
    with pytest.raises(InputError, match="no table has an outcome"):
        initialised(path)
    assert load({"modalities": {"x": PORTALS / path}}, need_outcomes=False).blocks["x"].values.shape == shape
