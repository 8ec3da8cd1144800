"""Generated tables give the right values or an `InputError` of our own wording, and never anything else."""

import csv
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from data import files
from data.files import REGISTRY, assert_holds, load, write
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import fusionkit
from fusionkit import InputError


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


NUMBERS = st.one_of(
    st.integers(-5000, 5000).map(float), st.floats(-1e6, 1e6).map(lambda x: round(x, 3)), st.just(np.nan)
)
NAMES = st.text("gé7 ,;'\"|-", max_size=4).map("f{}x".format)
CELLS = st.one_of(
    st.sampled_from(
        ["", "NA", "0", "1", "2", "-1", "1,5", "1.234", "1e400", "Dead", "IV", "²", '"', "#", "\0", "time"]
    ),
    st.sampled_from(["event", "age", "stage", "id", "gene", "sample", "patient_id", "Total", *files.PATIENTS[:2]]),
    st.text(st.characters(codec="utf-8"), max_size=4),
)


@examples(150)
@given(st.data())
def test_a_sound_table_in_any_form_gives_its_values(data):
    draw = data.draw
    ids = sorted(map(draw(st.sampled_from(["P{}", "{:04}", "case {}-a"])).format, range(1, draw(st.integers(4, 9)))))
    names = draw(st.lists(NAMES, min_size=1, max_size=5, unique=True))
    table = pd.DataFrame(draw(arrays(float, (len(ids), len(names)), elements=NUMBERS)), ids, names)
    separator, decimal = draw(st.sampled_from([(",", "."), ("\t", "."), (";", ","), (";", "."), ("\t", ",")]))
    saved = table.loc[draw(st.permutations(ids))]
    text = (saved.T if draw(st.booleans()) else saved).to_csv(
        sep=separator,
        decimal=decimal,
        na_rep=draw(st.sampled_from(["", "NA", "#N/A"])),
        index_label=draw(st.sampled_from(["", "id"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        lineterminator=draw(st.sampled_from(["\n", "\r\n", "\n\n"])),
    )
    file = write("x.txt", draw(st.sampled_from(["", "\N{BYTE ORDER MARK}", "A title\n", "# note\n"])) + text)
    outcome = pd.DataFrame({"time": np.arange(len(ids)) + 1, "event": 1}, ids)
    try:
        assert_holds(load({"outcome": outcome, "modalities": {"x": file}}), table.dropna(how="all"))
    except InputError as error:
        assert "decimals or for thousands" in str(error) or table.isna().all(axis=None)


def assert_usable_or_refused(read):
    try:
        cohort = read()
    except InputError as error:
        # That wording passes on a library's or Python's own error.
        assert "cannot be read" not in str(error)
        return
    assert np.isfinite(cohort.outcomes.time).all() and (cohort.outcomes.time >= 0).all() and cohort.outcomes.event.any()
    left_out = [patient for patients in cohort.excluded.values() for patient in patients]
    assert len({*cohort.patients, *left_out}) == len(cohort) + len(left_out)
    for block in cohort.blocks.values():
        assert (
            len(block) == len(cohort) and block.width == len(set(block.features)) and not np.isinf(block.values).any()
        )


def damage(draw, file):
    separator = "," if file.suffix == ".csv" else "\t"
    rows = [line.split(separator) for line in file.read_text().splitlines()]
    for _ in range(draw(st.integers(1, 3))):
        row, column = (draw(st.integers(0, min(limit, 12) - 1)) for limit in (len(rows), max(map(len, rows))))
        change, cell = draw(st.sampled_from(["cell", "cell", "column", "cut", "repeat", "drop", "end"])), draw(CELLS)
        for cells in rows[row:] if change == "column" else [rows[row]] * (change == "cell"):
            cells[column : column + 1] = [cell]
        replacement = {"cut": [rows[row][: column + 1]], "repeat": [rows[row]] * 2, "drop": []}.get(change, [rows[row]])
        rows = [*rows[:row], *replacement, *rows[row + 1 :] * (change != "end")] or [[""]]
    write(file, "\n".join(map(separator.join, rows)))


WRITERS = {
    "plain": files.plain_folder,
    "cbioportal": files.cbioportal_study,
    "xena": lambda folder: files.xena_download(folder, suffix=""),
    "gdc": files.gdc_clinical,
    "biotab": files.biotab,
    "geo": lambda folder: files.geo_series(folder, ""),
    "cellprofiler": files.cellprofiler_export,
}


@pytest.mark.parametrize("source", WRITERS)
@examples(15)
@given(st.data())
def test_a_damaged_download_gives_a_usable_cohort_or_a_message(source, data):
    folder = Path(tempfile.mkdtemp(dir="."))
    WRITERS[source](folder)
    tables = sorted(file for file in folder.glob("[!m]*") if file.is_file())
    damage(data.draw, data.draw(st.sampled_from(tables)))
    assert_usable_or_refused(lambda: load(fusionkit.init(folder, registry=REGISTRY)))


@examples(200)
@given(st.data())
def test_a_damaged_table_gives_a_usable_cohort_or_a_message(data):
    files.plain_folder(Path())
    damage(data.draw, Path(data.draw(st.sampled_from(["clinical.csv", "expression.csv"]))))
    keys = {"outcome": "clinical.csv", "clinical": {"file": "clinical.csv", "columns": ["age", "sex", "stage"]}}
    keys |= {"diagnosis": {"file": "clinical.csv", "column": "stage"}, "modalities": {"x": "expression.csv"}}
    assert_usable_or_refused(lambda: load(keys))
