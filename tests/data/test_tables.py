"""Tables as people save them give the clean table's result, or a message that names the cause."""

import bz2
import csv

import numpy as np
import pandas as pd
import pytest
from data.files import (
    CLINICAL,
    COUNT,
    COUNTS,
    EXPRESSION,
    GENES,
    PATIENTS,
    TUMOURS,
    as_frame,
    assert_holds,
    by_sample,
    load,
    with_modality,
    write,
)

from fusionkit import InputError

# Large enough for the quick way through a matrix of numbers.
WIDE = pd.DataFrame(np.random.default_rng(1).normal(0, 900, (COUNT, 1300)).round(2), CLINICAL.index).add_prefix("g")
FORMS = {
    "plain": lambda table: table.to_csv(),
    "tabs": lambda table: table.to_csv(sep="\t"),
    "decimal commas": lambda table: table.to_csv(sep=";", decimal=","),
    "quoted decimal commas": lambda table: table.to_csv(decimal=","),
    "all quoted": lambda table: table.to_csv(quoting=csv.QUOTE_ALL),
    "BOM and CRLF": lambda table: "\N{BYTE ORDER MARK}" + table.to_csv(lineterminator="\r\n"),
    "empty rows": lambda table: table.to_csv().replace("\n", "\n\n" + "," * table.shape[1] + "\n"),
    "title": lambda table: "Table S1, as exported\n\n" + table.to_csv(),
    "comments": lambda table: "# one\n# two, three\n" + table.to_csv(),
    "R's unnamed column": lambda table: table.to_csv(index_label=""),
    "R's short header": lambda table: table.to_csv(sep=" ", index_label=False),
    "row numbers": lambda table: table.reset_index().to_csv(),
    "trailing separators": lambda table: table.to_csv(lineterminator=",\n"),
    "totals": lambda table: pd.concat([table, table.sum().to_frame("Total").T]).to_csv(),
    "rows reversed": lambda table: table[::-1].to_csv(),
    "genes in rows": lambda table: table.T.to_csv(index_label="gene"),
    "dots for dashes": lambda table: table.rename(index=lambda name: name.replace("-", ".")).T.to_csv(),
    "case and spaces": lambda table: table.rename(index=lambda name: f" {name.lower()} ").to_csv(),
    "aliquots": lambda table: table.rename(index=lambda name: f"{name}-01A-11R-A123-07").to_csv(),
}


@pytest.mark.parametrize("table", [EXPRESSION, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_values(form, table):
    assert_holds(with_modality(write("x.csv", FORMS[form](table))), table)


def test_every_format_gives_the_same_hash():
    EXPRESSION.to_parquet("index.parquet")
    EXPRESSION.reset_index().to_parquet("column.parquet")
    EXPRESSION.to_excel("x.xlsx", startrow=2, startcol=1)
    files = [
        write("x.csv.gz", EXPRESSION.to_csv()),
        write("x.tsv.bz2", bz2.compress(FORMS["tabs"](EXPRESSION).encode())),
    ]
    files.append(write("text.xls", FORMS["tabs"](EXPRESSION)))
    frames = [EXPRESSION[::-1], EXPRESSION.T, EXPRESSION.reset_index(), EXPRESSION.astype("Float64")]
    expected = with_modality(EXPRESSION).hashes
    for source in ["index.parquet", "column.parquet", "x.xlsx", *files, *frames]:
        assert with_modality(source).hashes == expected


@pytest.mark.parametrize("spelling", ["{:04}", "{}", "{}.0", "X{:04}"])
def test_leading_zeros_are_kept_and_not_needed(spelling):
    ids = [f"{number + 1:04}" for number in range(COUNT)]
    values = EXPRESSION.set_axis([spelling.format(int(name)) for name in ids]).to_csv(index_label="id")
    outcome = write("outcome.csv", CLINICAL.set_axis(ids).to_csv(index_label="id"))
    assert_holds(load({"outcome": outcome, "modalities": {"x": write("x.csv", values)}}), EXPRESSION.set_axis(ids))


def test_ids_that_differ_only_in_spelling_stay_apart():
    ids = ["01", "1", "a", "b"]
    outcome, values = CLINICAL[:4].set_axis(ids), EXPRESSION[:4].set_axis(ids)
    assert_holds(load({"outcome": outcome, "modalities": {"x": values[::-1]}}), values)


def test_numbers_in_a_nameless_index_may_not_be_ids():
    outcome, counts = CLINICAL.set_axis(pd.RangeIndex(100, 140, name="id")), COUNTS.set_axis(range(100, 140))
    with pytest.raises(InputError, match="the IDs may be its index or its column 'TP53'"):
        load({"outcome": outcome, "modalities": {"x": counts}})
    assert_holds(load({"outcome": outcome, "modalities": {"x": counts.rename_axis("id")}}), counts.rename(index=str))


@pytest.mark.parametrize("name", ["~nobody/x.csv", "a\0b", "a" * 5000, ""], ids=["tilde", "null", "long", "empty"])
def test_an_odd_file_name_is_a_mistake(name):
    with pytest.raises(InputError):
        with_modality(name)


def test_repeated_and_blank_gene_symbols_are_all_kept():
    text = by_sample({"gene": ["TP53", "NA", "TP53", "", ""]})
    names = ["TP53", "NA", "TP53 #2", "unnamed", "unnamed #2"]
    assert_holds(with_modality(write("x.tsv", text)), EXPRESSION.set_axis(names, axis=1))


def test_the_first_primary_tumour_is_used_and_a_normal_never():
    def marked(rows, suffix):
        return EXPRESSION[rows].rename(index=lambda name: name + suffix)

    others = [marked(slice(4), suffix) + 1 for suffix in ("-11A", "-06A", "-01B-02R")]
    cohort = with_modality(
        pd.concat([*others[:1], *(other[1:] for other in others[1:]), marked(slice(1, None), "-01A")])
    )
    assert_holds(cohort, EXPRESSION[1:])
    assert cohort.excluded == {"has none of the modalities": PATIENTS[:1]}
    assert "left out 4 samples that are not tumour" in cohort.notices[0] and "left out 6" in cohort.notices[1]


def test_normal_tissue_on_request():
    cohort = with_modality({"file": write("x.tsv", by_sample({"gene": GENES})), "tissue": "normal"})
    assert len(cohort) == 5 and (cohort.blocks["x"].values == 999).all()


def test_a_table_of_samples_says_whose_each_is():
    names = [f"S-{number}" for number in range(COUNT)]
    samples = pd.DataFrame({"sample": ["N-1", *names], "who": [PATIENTS[0], *PATIENTS], "sample_type": "Tumor"})
    samples.loc[0, "sample_type"] = "Adjacent normal"
    text = by_sample({"gene": GENES}, [name.replace("-", ".") for name in names], ["N.1"])
    assert_holds(
        with_modality({"file": write("x.tsv", text), "samples": {"file": samples, "column": "who"}}), EXPRESSION
    )


def test_two_rows_for_one_patient_need_a_rule_and_none_is_kept():
    twice = pd.concat([EXPRESSION[1:], EXPRESSION[1:2] + 2])
    with pytest.raises(InputError, match=rf"x.csv, lines 2 and 41: .* for {PATIENTS[1]}\. .*`repeated: mean`"):
        with_modality(write("x.csv", twice.to_csv()))
    cohort = load({"outcome": CLINICAL, "modalities": {"x": {"file": "x.csv", "repeated": "mean"}, "y": EXPRESSION}})
    assert len(cohort) == COUNT and list(cohort.blocks["x"].present[:2]) == [False, True]
    np.testing.assert_allclose(as_frame(cohort).iloc[0], EXPRESSION.iloc[1] + 1, rtol=1e-5)
    assert_holds(with_modality(pd.concat([EXPRESSION, EXPRESSION[:3]])), EXPRESSION)


@pytest.mark.parametrize("table", [EXPRESSION, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("gap", ["", "NA", "NaN", "#N/A", "[Not Available]", "'--", "-", "Unknown", "inf", "1e99"])
def test_gaps_and_infinities_are_missing_values(gap, table):
    cells, expected = table.astype(object), table.copy()
    cells.iloc[3, 2], expected.iloc[3, 2] = gap, np.nan
    cohort = with_modality(write("x.csv", cells.to_csv()))
    assert_holds(cohort, expected)
    assert any(f"patient {PATIENTS[3]}: infinite" in notice for notice in cohort.notices) == (gap in ("inf", "1e99"))


@pytest.mark.parametrize("table", [EXPRESSION, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("text", ["<0.1", "about 3", "(4.5)", "1_000"])
def test_text_among_numbers_is_located(text, table):
    cells = table.astype(object)
    cells.iloc[3, 2] = text
    with pytest.raises(InputError, match=f"x.csv, line 5, column '{table.columns[2]}', patient {PATIENTS[3]}: '"):
        with_modality(write("x.csv", cells.to_csv()))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(("mark", "decimal"), [(",", "."), (".", ",")])
def test_a_mark_that_may_group_thousands_must_be_declared(mark, decimal, suffix):
    numbers = pd.DataFrame({"platelets": np.resize([385, 962, 1204, 2310], COUNT)}, CLINICAL.index)
    typed = numbers.map(lambda number: f"{number:,}".replace(",", mark) if number > 999 else number)
    typed.to_excel("x.xlsx") if suffix == "xlsx" else typed.to_csv("x.csv", sep=";")
    with pytest.raises(InputError, match=r"decimals or for thousands\. Add `decimal"):
        with_modality(f"x.{suffix}")
    assert_holds(with_modality({"file": f"x.{suffix}", "decimal": decimal}), numbers)


def test_a_workbooks_own_numbers_ignore_the_decimal_mark():
    numbers = pd.DataFrame({"ratio": np.resize([1.204, 385, 2.5], COUNT)}, CLINICAL.index)
    numbers.astype(object).replace(2.5, "2,5").to_excel("x.xlsx")
    assert_holds(with_modality("x.xlsx"), numbers)


def test_labels_ranks_and_capped_ages():
    columns = {
        "sex": ["Male", " male", "FEMALE", "male.", "NA"],
        "stage": ["Stage IIIA", "IV", "stage i", "2", "Stage X"],
        "grade": ["G1", "G3", "GX", "G2", ""],
        "site": [10, 2, 2, 7, 7],
    }
    table = pd.DataFrame({name: np.resize(values, COUNT) for name, values in columns.items()}, CLINICAL.index)
    table["age"] = [">89", *range(40, 39 + COUNT)]
    block = with_modality({"file": write("x.csv", table.to_csv()), "categorical": ["site"]}).blocks["x"]
    assert block.levels == {"sex": ("female", "male"), "site": ("10", "2", "7")}
    gap = np.nan
    expected = [[1, 1, 0, 1, gap], [3, 4, 1, 2, gap], [1, 3, gap, 2, gap], [0, 1, 1, 2, 2], [89, 40, 41, 42, 43]]
    np.testing.assert_array_equal(block.values[:5].T, expected)


def test_wild_scales_and_duplicates_are_read_as_they_are():
    wild = EXPRESSION.assign(MYC=37_000.0, EGFR=EXPRESSION["TP53"] * 1e-12, KRAS=EXPRESSION["TP53"])
    wild.iloc[10:] = wild.iloc[10]
    assert_holds(with_modality(write("x.csv", wild.to_csv())), wild)


FAULTS = {
    "is not a table": "",
    "has no rows": "id,a,b\n",
    "line 42 has 2 values, but the header has 6": EXPRESSION.to_csv() + "TCGA-A0-9999,1\n",
    "line 1 should be a header": EXPRESSION.to_csv(header=False),
    "line 2 is not UTF-8": "id,größe\n".encode() + "é,1\n".encode("latin-1"),
    "unmatched quotation mark": EXPRESSION.to_csv().replace(PATIENTS[35], '"'),
    "Git LFS pointer": "version https://git-lfs.github.com/spec/v1\n",
    "none of its IDs": EXPRESSION.rename(index=lambda name: name[5:]).to_csv(),
    "Add `id: patient_id`": EXPRESSION.reset_index().rename(index="row{}".format).to_csv(index_label="row"),
    f"starts with patient {TUMOURS[0]}": EXPRESSION.set_axis(TUMOURS).T.assign(gene=GENES).to_csv(index=False),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_with_its_file(cause):
    with pytest.raises(InputError, match=f"x.csv.*{cause}"):
        with_modality(write("x.csv", FAULTS[cause]))


def test_mistakes_are_reported_together_with_the_nearest_name():
    write("rna.csv", EXPRESSION.to_csv())
    with pytest.raises(InputError, match=r"(?s)Did you mean 'rna\.csv'.*Did you mean 'delimited'"):
        load({"outcome": CLINICAL, "modalities": {"a": "rnaa.csv", "b": {"file": "rna.csv", "reader": "delimted"}}})
