"""One small study, written as a user or a portal would write it."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd

from fusionkit import Registry
from fusionkit.cohort.loading import load_cohort

REGISTRY = Registry.installed()
COUNT = 40
GENES = ["TP53", "NA", "EGFR", "MYC", "KRAS"]
ROMAN = np.array(["", "I", "II", "III", "IV"])
_random = np.random.default_rng(0)
PATIENTS = [f"TCGA-A{number % 7}-{number:04}" for number in range(COUNT)]
CLINICAL = pd.DataFrame(
    {
        "time": _random.integers(20, 3000, COUNT),
        "event": np.arange(COUNT) % 3 % 2,
        "age": _random.integers(30, 85, COUNT),
        "sex": _random.choice(["female", "male"], COUNT),
        "stage": _random.integers(1, 5, COUNT),
    },
    pd.Index(PATIENTS, name="patient_id"),
).sort_index()
PATIENTS = list(CLINICAL.index)
EXPRESSION = pd.DataFrame(_random.normal(0, 40, (COUNT, len(GENES))).round(2), CLINICAL.index, GENES)
COUNTS = (10 * EXPRESSION).abs().astype(int)
TIME, EVENT, AGE, SEX, STAGE = (CLINICAL[name].to_numpy() for name in CLINICAL)
STAGE_NAMES = [f"Stage {numeral}" for numeral in ROMAN[STAGE]]
TUMOURS = [f"{patient}-01" for patient in PATIENTS]
NORMALS = [f"{patient}-11" for patient in PATIENTS[:5]]


def load(keys, **options):
    return load_cohort(keys, REGISTRY, **options)


def with_modality(entry, **others):
    """The study's outcomes beside one modality, `x`."""
    return load({"outcome": CLINICAL, "modalities": {"x": entry}, **others})


def as_frame(cohort, name="x"):
    block = cohort.blocks[name]
    return pd.DataFrame(block.values, list(cohort.patients), list(block.features))[block.present]


def assert_holds(cohort, expected, name="x"):
    found = as_frame(cohort, name)
    assert (list(found.index), list(found.columns)) == (list(expected.index), list(expected.columns))
    np.testing.assert_array_equal(found, expected.to_numpy(np.float32))


def assert_outcomes(cohort):
    assert len(cohort) == COUNT
    np.testing.assert_array_equal([cohort.outcomes.time, cohort.outcomes.event], [TIME, EVENT])


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    content = text if isinstance(text, bytes) else text.encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return str(path)


def tsv(columns, **options):
    return pd.DataFrame(columns).to_csv(sep="\t", index=False, **options)


def by_sample(corner, tumours=TUMOURS, normals=NORMALS, values=EXPRESSION):
    """Genes in rows, with normal samples, whose values are all 999, before the tumours."""
    columns = {**dict.fromkeys(normals, 999), **dict(zip(tumours, values.to_numpy(), strict=True))}
    return tsv({**corner, **columns})


def plain_folder(folder):
    write(folder / "clinical.csv", CLINICAL.to_csv())
    write(folder / "expression.csv", EXPRESSION.to_csv())


def cbioportal_study(folder):
    """Its sample IDs say nothing, so only the sample file tells whose each is."""
    tumours, normals = [f"s{number}" for number in range(COUNT)], ["n0", "n1"]
    patients = {
        "OS_STATUS": np.where(EVENT, "1:DECEASED", "0:LIVING"),
        "PATIENT_ID": PATIENTS,
        "OS_MONTHS": TIME,
        "AGE": AGE,
        "SEX": SEX,
        "AJCC_PATHOLOGIC_TUMOR_STAGE": [name.upper() for name in STAGE_NAMES],
        "DURABLE_CLINICAL_BENEFIT": np.where(np.median(TIME) < TIME, "YES", "NO"),
        "WEIGHT": np.resize(["", "NA", "[Not Available]", "70", "82.5"], COUNT),
    }
    samples = {
        "PATIENT_ID": PATIENTS[:2] + PATIENTS,
        "SAMPLE_ID": normals + tumours,
        "SAMPLE_TYPE": ["Solid Tissue Normal"] * 2 + ["Primary"] * COUNT,
    }
    for name, columns in {"patient": patients, "sample": samples}.items():
        comments = "".join("#" + "\t".join([word] * len(columns)) + "\n" for word in ("Name", "Text", "STRING", "1"))
        write(folder / f"data_clinical_{name}.txt", comments + tsv(columns))
    write(folder / "values.txt", by_sample({"Hugo_Symbol": GENES, "Entrez_Gene_Id": range(1, 6)}, tumours, normals))
    calls = [
        ("TP53", "s0", "Missense_Mutation"),
        ("TP53", "s0", "Nonsense_Mutation"),
        ("KRAS", "s1", "Frame_Shift_Del"),
        ("TP53", "s2", "Silent"),
        ("TP53", "s3", "Splice_Site"),
    ]
    maf = pd.DataFrame(calls, columns=["Hugo_Symbol", "Tumor_Sample_Barcode", "Variant_Classification"])
    write(folder / "data_mutations.txt", "#version 2.4\n" + tsv(maf))
    sequenced = "\t".join(tumours[:30])
    write(folder / "case_lists/cases_sequenced.txt", f"stable_id: study_sequenced\ncase_list_ids: {sequenced}\n")
    for file, alteration, datatype in [
        ("data_clinical_patient.txt", "CLINICAL", "PATIENT_ATTRIBUTES"),
        ("data_clinical_sample.txt", "CLINICAL", "SAMPLE_ATTRIBUTES"),
        ("values.txt", "MRNA_EXPRESSION", "CONTINUOUS"),
        ("data_mutations.txt", "MUTATION_EXTENDED", "MAF"),
    ]:
        fields = f"genetic_alteration_type: {alteration}\ndatatype: {datatype}\ndata_filename: {file}\n"
        write(folder / f"meta_{file.removeprefix('data_')}", "cancer_study_identifier: study\n" + fields)


def xena_download(folder, time="OS.time", event="OS", suffix=".gz"):
    rows = [*range(COUNT), *range(len(NORMALS))]
    columns = {
        "_PATIENT": PATIENTS,
        event: EVENT,
        time: TIME,
        "age_at_initial_pathologic_diagnosis": AGE,
        "gender": np.char.upper(SEX.astype(str)),
        "pathologic_stage": STAGE_NAMES,
        "vital_status": np.where(EVENT, "DECEASED", "LIVING"),
        "days_to_death": np.where(EVENT, TIME, np.nan),
        "RFS": EVENT,
        "person_neoplasm_cancer_status": np.where(EVENT, "WITH TUMOR", "TUMOR FREE"),
    }
    samples = pd.DataFrame(columns).iloc[rows].reset_index(drop=True)
    samples.insert(0, "sampleID", TUMOURS + NORMALS)
    write(folder / f"KIRC_clinicalMatrix{suffix}", tsv(samples))
    write(folder / f"HiSeqV2{suffix}", by_sample({"sample": GENES}))


def gdc_clinical(folder, case="case_submitter_id", gap="'--"):
    """Each case comes twice, once for each treatment. The newest layout puts a part's name before each column."""
    parts = ("cases.", "project.", "demographic.", "diagnoses.") if "." in case else ("",) * 4
    columns = {
        f"{parts[0]}case_id": [f"uuid-{number}" for number in range(COUNT)],
        case: PATIENTS,
        f"{parts[1]}project_id": "TCGA-KIRC",
        f"{parts[2]}age_at_index": AGE,
        f"{parts[2]}gender": SEX,
        f"{parts[2]}vital_status": np.where(EVENT, "Dead", "Alive"),
        f"{parts[2]}days_to_death": np.where(EVENT, TIME.astype(str), gap),
        f"{parts[3]}days_to_last_follow_up": np.where(EVENT, np.resize([gap, "7"], COUNT), TIME.astype(str)),
        f"{parts[3]}ajcc_pathologic_stage": STAGE_NAMES,
    }
    cases = pd.concat(pd.DataFrame(columns).assign(treatment_type=kind) for kind in ("Radiation", "Drugs"))
    write(folder / "clinical.tsv", tsv(cases))


def gdc_download(folder, star=True):
    gdc_clinical(folder)
    genes, sheet = [f"ENSG{number:011}.{number + 2}" for number in range(len(GENES))], []
    samples = [*zip(NORMALS, [[999] * len(GENES)] * 5, strict=True), *zip(TUMOURS, COUNTS.to_numpy(), strict=True)]
    for number, (sample, counts) in enumerate(samples):
        if star:
            name = f"{number}.rna_seq.augmented_star_gene_counts.tsv"
            columns = {"gene_id": genes, "gene_name": GENES, "gene_type": "protein_coding", "unstranded": counts}
            header, rows = tsv(columns).split("\n", 1)
            text = f"# gene-model: GENCODE v36\n{header}\nN_unmapped\t\t\t5\nN_ambiguous\t\t\t6\n{rows}"
        else:
            name, text = f"{number}.htseq.counts.gz", tsv({0: genes, 1: counts}, header=False) + "__no_feature\t7\n"
        write(folder / "counts" / f"file-{number}" / name, text)
        sheet.append((name, sample[:12], sample + "A", "Solid Tissue Normal" if sample in NORMALS else "Primary Tumor"))
    names = ["File Name", "Case ID", "Sample ID", "Sample Type"]
    write(folder / "gdc_sample_sheet.2024-01-01.tsv", tsv(pd.DataFrame(sheet, columns=names)))


def biotab(folder):
    columns = {
        "bcr_patient_uuid": [f"uuid-{number}" for number in range(COUNT)],
        "bcr_patient_barcode": PATIENTS,
        "gender": SEX,
        "age_at_initial_pathologic_diagnosis": AGE,
        "ajcc_pathologic_tumor_stage": STAGE_NAMES,
        "vital_status": np.where(EVENT, "Dead", "Alive"),
        "last_contact_days_to": np.where(EVENT, "[Not Available]", TIME.astype(str)),
        "death_days_to": np.where(EVENT, TIME.astype(str), "[Not Applicable]"),
    }
    header, rows = tsv(columns).split("\n", 1)
    codes = "\t".join(["CDE_ID:"] * len(columns))
    write(folder / "nationwidechildrens.org_clinical_patient_kirc.txt", f"{header}\n{header}\n{codes}\n{rows}")


def cdr_workbook(folder):
    """Beside the study it has other cancers, a redacted case, and a case with no time."""
    columns = {"bcr_patient_barcode": PATIENTS, "type": "KIRC", "age_at_initial_pathologic_diagnosis": AGE}
    columns |= {"gender": SEX, "ajcc_pathologic_tumor_stage": STAGE_NAMES, "OS": EVENT, "OS.time": TIME}
    own = pd.DataFrame(columns).assign(Redaction="")
    others = pd.concat(
        own.assign(type=kind, bcr_patient_barcode=[f"TCGA-{kind[:2]}-{number:04}" for number in range(COUNT)])
        for kind in ("BRCA", "LUAD")
    )
    odd = own[:2].assign(bcr_patient_barcode=["TCGA-ZZ-0001", "TCGA-ZZ-0002"], Redaction=["Redacted", ""])
    table = pd.concat([others, own, odd.assign(**{"OS.time": [5, "#N/A"]})], ignore_index=True)
    with pd.ExcelWriter(folder / "cdr.xlsx") as book:
        table.set_axis(table.index + 1).to_excel(book, sheet_name="TCGA-CDR")
        pd.DataFrame({"note": ["See the paper"]}).to_excel(book, sheet_name="TCGA-CDR_Notes")
    expression = pd.concat([EXPRESSION, EXPRESSION[:2].set_axis(odd["bcr_patient_barcode"])])
    write(folder / "expression.csv", expression.to_csv())


def geo_series(folder, suffix=".gz"):
    def line(key, cells):
        return "\t".join([key, *(f'"{cell}"' for cell in cells)]) + "\n"

    rows = [0, 1, *range(COUNT)]
    accessions = [f"GSM{100 + number}" for number in range(len(rows))]
    fields = {"patient id": PATIENTS, "age": AGE, "Sex": SEX, "stage": ROMAN[STAGE], "os_days": TIME, "os_event": EVENT}
    text = line("!Series_title", ["A study"]) + line("!Series_type", ["Expression profiling by array"]) + "\n"
    text += line("!Sample_geo_accession", accessions)
    text += line("!Sample_characteristics_ch1", ["tissue: adjacent non-tumor"] * 2 + ["tissue: tumor"] * COUNT)
    for key, values in fields.items():
        text += line("!Sample_characteristics_ch1", [f"{key}: {values[row]}" for row in rows])
    text += "!series_matrix_table_begin\n" + line('"ID_REF"', accessions)
    for gene in GENES:
        text += "\t".join([f'"{gene}"', "999", "999", *map(str, EXPRESSION[gene])]) + "\n"
    write(folder / f"GSE1_series_matrix.txt{suffix}", text + "!series_matrix_table_end\n")


def cellprofiler_export(folder):
    """Each patient has one image with two nuclei, whose mean is the patient's expression."""
    write(folder / "clinical.csv", CLINICAL.to_csv())
    numbers = np.arange(COUNT) + 1
    images = pd.DataFrame({"FileName_HE": [f"{patient}.png" for patient in PATIENTS], "ImageNumber": numbers})
    write(folder / "Expt_Image.csv", images.assign(Count_Nuclei=2, ExecutionTime_01=0.5).to_csv(index=False))
    nuclei = pd.concat(
        pd.DataFrame({"ImageNumber": numbers, "ObjectNumber": number, "AreaShape_Area": COUNTS["TP53"].array + shift})
        for number, shift in [(1, -1), (2, 1)]
    )
    write(folder / "Expt_Nuclei.csv", nuclei.assign(Location_Center_X=3.5).to_csv(index=False))
