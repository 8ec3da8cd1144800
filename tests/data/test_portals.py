"""`init` on each portal's download, which must give the study that was written into it."""

import io
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
from data import files
from data.files import (
    AGE,
    CLINICAL,
    COUNT,
    COUNTS,
    EVENT,
    EXPRESSION,
    GENES,
    PATIENTS,
    REGISTRY,
    SEX,
    STAGE,
    TIME,
    as_frame,
    assert_holds,
    assert_outcomes,
    load,
    with_modality,
    write,
)

import fusionkit
from fusionkit import InputError
from fusionkit.cli.main import main


def initialised(*paths, **options):
    return load(fusionkit.init(*paths, registry=REGISTRY, **options))


def assert_study(cohort):
    """The outcomes are right, and the clinical columns are age, sex and stage and no other."""
    assert_outcomes(cohort)
    assert sorted(cohort.blocks["clinical"].values.T.tolist()) == sorted(map(list, [AGE, SEX == "male", STAGE]))
    np.testing.assert_array_equal(cohort.outcomes.targets["diagnosis"], STAGE)


def test_a_plain_folder_from_the_command_line(tmp_path, capsys):
    files.plain_folder(tmp_path / "study")
    assert main(["init", "study"]) == 0
    assert "40 patients, 13 events" in capsys.readouterr().out
    assert main(["init", "study"]) == 2
    cohort = load(shutil.move("study", "moved"))
    assert_study(cohort)
    assert_holds(cohort, EXPRESSION, "expression")


def test_cbioportal(tmp_path):
    files.cbioportal_study(tmp_path)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert_holds(cohort, EXPRESSION, "expression")
    assert cohort.unit == "months" and "# - DURABLE_CLINICAL_BENEFIT" in (tmp_path / "cohort.yaml").read_text()
    mutated = pd.DataFrame(0, PATIENTS[:30], ["KRAS", "TP53"])
    mutated.iloc[1, 0] = mutated.iloc[[0, 3], 1] = 1
    assert_holds(cohort, mutated, "mutation")


def test_cbioportal_as_an_archive_from_a_mac(tmp_path):
    files.cbioportal_study(tmp_path / "study")
    with tarfile.open("download.tar.gz", "w:gz") as archive:
        archive.add("study")
        junk = tarfile.TarInfo("study/._data_clinical_patient.txt")
        junk.size = 4
        archive.addfile(junk, io.BytesIO(b"\0\5\26\7"))
    assert initialised("download.tar.gz").hashes == initialised("study").hashes
    assert "download.tar.gz/study/values.txt" in (tmp_path / "cohort.yaml").read_text()


@pytest.mark.parametrize("separator", [",", ";"])
def test_cbioportal_saved_again_by_a_spreadsheet(separator, tmp_path):
    files.cbioportal_study(tmp_path)
    expected = initialised(tmp_path).hashes
    for file in [*tmp_path.glob("data_*"), tmp_path / "values.txt"]:
        write(file, "Exported table\n" + file.read_text().replace("\t", separator).replace("\n", "\r\n"))
    assert load(tmp_path).hashes == expected


def test_a_matrix_with_no_entrez_column_and_a_long_one(tmp_path):
    assert_holds(with_modality(write("wide.txt", files.by_sample({"Hugo_Symbol": GENES}))), EXPRESSION)
    long = EXPRESSION.rename_axis("Sample_Id").reset_index().melt("Sample_Id", None, "Hugo_Symbol", "Value")
    file = write("long.txt", files.tsv(long[["Hugo_Symbol", "Sample_Id", "Value"]]))
    assert_holds(with_modality(file), EXPRESSION[sorted(GENES)])


def test_a_gene_outside_a_samples_panel_is_missing(tmp_path):
    files.cbioportal_study(tmp_path)
    write("meta_panels.txt", "datatype: GENE_PANEL_MATRIX\ndata_filename: panels.txt\n")
    write("panels.txt", "SAMPLE_ID\tmutations\ns0\tSMALL\n")
    write("data_gene_panel_small.txt", "stable_id: SMALL\ngene_list: TP53\tEGFR\n")
    np.testing.assert_array_equal(as_frame(with_modality("data_mutations.txt"))[:2], [[np.nan, 1], [1, 0]])


def test_z_scores_do_not_repeat_their_values(tmp_path):
    files.cbioportal_study(tmp_path)
    shutil.copy("values.txt", "z.txt")
    meta = (tmp_path / "meta_values.txt").read_text()
    write("meta_z.txt", meta.replace("CONTINUOUS", "Z-SCORE").replace("values.txt", "z.txt"))
    assert set(initialised(tmp_path).modalities) == {"expression", "mutation"}


def test_cbioportal_without_its_meta_files(tmp_path):
    files.cbioportal_study(tmp_path)
    for file in tmp_path.glob("meta_*"):
        file.unlink()
    shutil.copy(shutil.move("values.txt", "data_mrna.txt"), "data_mrna_zscores_ref_all_samples.txt")
    write("data_timeline_labs.txt", files.tsv({"PATIENT_ID": PATIENTS, "START_DATE": AGE}))
    write("data_cna_hg19.seg", files.tsv({"ID": PATIENTS, "seg.mean": AGE}))
    cohort = initialised(tmp_path)
    assert cohort.modalities == ("mrna", "mutation")
    assert_holds(cohort, EXPRESSION, "mrna")


@pytest.mark.parametrize("time", ["OS.time", "_OS"])
def test_xena(time, tmp_path):
    files.xena_download(tmp_path, time)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert_holds(cohort, EXPRESSION, "expression")


def test_a_matrix_that_is_mostly_missing(tmp_path):
    files.xena_download(tmp_path)
    gappy = EXPRESSION.mask(np.arange(EXPRESSION.size).reshape(COUNT, -1) % 3 > 0)
    write("miRNA_HiSeq_gene.gz", files.by_sample({"sample": GENES}, values=gappy))
    assert_holds(initialised(tmp_path), gappy, "mirna")


@pytest.mark.parametrize(
    ("case", "gap"), [("submitter_id", "--"), ("case_submitter_id", "'--"), ("cases.submitter_id", "'--")]
)
def test_gdc_clinical(case, gap, tmp_path):
    files.gdc_clinical(tmp_path, case, gap)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert list(cohort.patients) == PATIENTS and cohort.unit == "days"


def test_a_recurrences_stage_is_not_the_patients(tmp_path):
    files.gdc_clinical(tmp_path, "cases.submitter_id")
    table = pd.read_csv("clinical.tsv", sep="\t").assign(**{"diagnoses.diagnosis_is_primary_disease": "true"})
    later = table[:9].assign(
        **{"diagnoses.diagnosis_is_primary_disease": "false", "diagnoses.ajcc_pathologic_stage": "IV"}
    )
    write("clinical.tsv", files.tsv(pd.concat([later, table])))
    assert_study(initialised(tmp_path))


@pytest.mark.parametrize("star", [True, False], ids=["star", "htseq"])
def test_gdc_counts(star, tmp_path):
    files.gdc_download(tmp_path, star)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    names = GENES if star else [f"ENSG{number:011}" for number in range(len(GENES))]
    assert_holds(cohort, COUNTS.set_axis(names, axis=1), "expression")


def test_gdc_counts_that_do_not_fit(tmp_path):
    files.gdc_download(tmp_path)
    file = next((tmp_path / "counts" / "file-7").iterdir())
    write(file, file.read_text().replace("ENSG00000000001", "ENSG00000000009"))
    with pytest.raises(InputError, match=f"{file.name} lists other genes"):
        with_modality("counts")
    next(tmp_path.glob("gdc_sample_sheet*")).unlink()
    with pytest.raises(InputError, match="Download the cart's sample sheet"):
        with_modality("counts")


def test_biotab(tmp_path):
    files.biotab(tmp_path)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert list(cohort.patients) == PATIENTS


def test_tcga_cdr(tmp_path):
    files.cdr_workbook(tmp_path)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert {reason: len(ids) for reason, ids in cohort.excluded.items()} == {
        "type is not KIRC": 2 * COUNT,
        "Redaction is Redacted": 1,
        "no value in column 'OS.time' of cdr.xlsx": 1,
    }


def test_tcga_cdr_beside_clinical_tables_alone(tmp_path):
    files.cdr_workbook(tmp_path)
    (tmp_path / "expression.csv").unlink()
    write("clinical.csv", CLINICAL[["age"]].to_csv())
    assert set(initialised(tmp_path).patients) == set(PATIENTS)


def test_geo(tmp_path):
    files.geo_series(tmp_path)
    cohort = initialised(tmp_path)
    assert_study(cohort)
    assert_holds(cohort, EXPRESSION, "expression")


def test_geo_with_trailing_spaces_or_cut_short(tmp_path):
    files.geo_series(tmp_path, "")
    text = (tmp_path / "GSE1_series_matrix.txt").read_text()
    assert_holds(with_modality(write("spaced.txt", text.replace('"\n!Sample', '" \n!Sample'))), EXPRESSION)
    with pytest.raises(InputError, match="may be cut short"):
        with_modality(write("cut.txt", text.removesuffix("!series_matrix_table_end\n")))


def test_cellprofiler(tmp_path):
    files.cellprofiler_export(tmp_path)
    area = COUNTS[["TP53"]].set_axis(["AreaShape_Area"], axis=1)
    assert_holds(initialised(tmp_path), area, "nuclei")
    assert list(with_modality({"file": "Expt_Nuclei.csv", "bag": True}).blocks["x"].offsets[:3]) == [0, 2, 4]
    write("Expt_Nuclei.csv", "Image,Nuclei,Nuclei,Nuclei\n" + (tmp_path / "Expt_Nuclei.csv").read_text())
    assert_holds(with_modality("Expt_Nuclei.csv"), area.add_prefix("Nuclei_"))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_anndata_and_mudata(tmp_path):
    anndata, mudata = pytest.importorskip("anndata"), pytest.importorskip("mudata")
    from scipy.sparse import csr_matrix

    rna = anndata.AnnData(csr_matrix(EXPRESSION.to_numpy()), CLINICAL.copy(), pd.DataFrame(index=GENES))
    rna.write_h5ad("expression.h5ad")
    mudata.MuData({"rna": rna, "protein": anndata.AnnData(proteins := COUNTS.add_prefix("p") * 1.0)}).write("both.h5mu")
    cohort = initialised("expression.h5ad")
    assert_study(cohort)
    assert_holds(cohort, EXPRESSION, "expression")
    cohort = initialised("both.h5mu", overwrite=True)
    assert_study(cohort)
    assert_holds(cohort, proteins, "protein")


def study_with(columns):
    write("patients.csv", pd.DataFrame(columns, CLINICAL.index).to_csv())
    write("expression.csv", EXPRESSION.to_csv())


DEAD, OTHER = np.where(EVENT, "dead", "alive"), np.roll(EVENT, 1)


@pytest.mark.parametrize(
    "columns",
    [
        {"rfs.delay": TIME // 2, "rfs.event": OTHER, "os.delay (months)": TIME, "os.event": EVENT},
        {"days before death/censor": TIME, "death": DEAD},
        {"overall survival follow-up time": TIME, "overall_event (any cause)": np.where(EVENT, "death", "no death")},
        {"t.rfs": TIME // 2, "e.rfs": OTHER, "t.os": TIME, "e.os": EVENT},
        {"months_to_last_contact_or_death": TIME, "vital_status": DEAD},
        {"follow_up": np.where(EVENT, 1, TIME), "time_to_death": np.where(EVENT, TIME, np.nan), "status": DEAD},
        {"survival_time": np.where(EVENT, TIME, np.nan), "interval_of_last_followup": TIME, "vital_status": DEAD},
        {"Recurr months": TIME // 2, "Recurr status": OTHER, "Survival months": TIME, "Survival status": EVENT},
        {"futime": TIME, "fustat": EVENT},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_overall_survival_is_found_under_its_usual_names(columns):
    study_with(columns)
    assert_outcomes(initialised("."))


def test_an_outcome_with_unknown_names_can_be_named():
    study_with({"AVAL": TIME, "FLAG": EVENT, "age": AGE})
    with pytest.raises(InputError, match=r"no table has an outcome.*--time and --event"):
        initialised(".")
    assert main(["init", ".", "--time", "AVAL", "--event", "FLAG"]) == 0
    assert_outcomes(cohort := load("."))
    assert cohort.modalities == ("expression",) and cohort.blocks["clinical"].features == ("age",)


def test_an_unclear_status_is_left_to_the_user(tmp_path):
    study_with({"time": TIME, "status": EVENT + 1})
    with pytest.raises(InputError, match=r"(?s)is written, but needs an edit.*`event_value:`"):
        initialised(".")
    file = tmp_path / "cohort.yaml"
    write(file, file.read_text().replace("event: status", "event: status\n  event_value: 2"))
    assert_outcomes(load(file))


@pytest.mark.parametrize(
    ("file", "column"),
    [("labs.csv", {"response": AGE}), ("treatment.csv", {"dose": AGE}), ("labs.csv", {"score": np.log(TIME)})],
)
def test_a_table_that_may_follow_the_diagnosis_is_commented_out(file, column):
    study_with({"time": TIME, "event": 1 - EVENT})
    write(file, pd.DataFrame(column, CLINICAL.index).to_csv())
    written = fusionkit.init(".", registry=REGISTRY)
    assert load(written).modalities == ("expression",) and f"(commented out): {file}" in written.text


def test_names_from_files_stay_text(tmp_path):
    study_with({"time": TIME, "event": EVENT, "age": AGE, "x\nmodalities: {a: b}": AGE, "[y]: #z": AGE})
    (tmp_path / "expression.csv").rename("rna: {a}, #1.csv")
    assert_holds(initialised("."), EXPRESSION, "rna_a_1")
