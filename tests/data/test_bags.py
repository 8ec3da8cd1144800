"""Bags of tile embeddings, from each layout of files to a trained `attention_pool`."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from data.files import CLINICAL, PATIENTS, REGISTRY, load, with_modality, write

import fusionkit
from fusionkit import InputError
from helpers import mean_c, outcomes, quick_run

_random = np.random.default_rng(0)
# The first patient has two slides, the second has none, and the third also has one of normal tissue.
SLIDES = [f"{patient}-01Z-00-DX1" for patient in PATIENTS if patient != PATIENTS[1]]
SLIDES += [f"{PATIENTS[0]}-01Z-00-DX2", f"{PATIENTS[2]}-11A-01-TS1"]
TILES = {slide: _random.normal(size=(_random.integers(1, 6), 3)).astype(np.float16) for slide in SLIDES}


def stacked(tiles):
    return np.repeat(list(tiles), list(map(len, tiles.values()))), np.vstack(list(tiles.values()), dtype=np.float32)


def hdf5_folder(tiles):
    Path("tiles").mkdir(exist_ok=True)
    for slide, values in tiles.items():
        with h5py.File(f"tiles/{slide}.h5", "w") as file:
            file["coords"], file["features"] = np.ones((len(values), 2), int), values
    return "tiles"


def hdf5_groups(tiles):
    with h5py.File("tiles.h5", "w") as file:
        for slide, values in tiles.items():
            file[f"{slide}/feats"] = values[None]
    return "tiles.h5"


def hdf5_rows(tiles):
    slides, values = stacked(tiles)
    with h5py.File("tiles.h5", "w") as file:
        file["slide_id"], file["features"] = slides[::-1].astype("S"), values[::-1]
    return "tiles.h5"


def parquet_folder(tiles):
    Path("tiles").mkdir()
    for slide, values in tiles.items():
        pd.DataFrame(values.astype(float)).add_prefix("f").assign(x=1, y=2).to_parquet(f"tiles/{slide}.parquet")
    return "tiles"


def parquet_rows(tiles):
    slides, values = stacked(tiles)
    pd.DataFrame({"slide_id": slides, "tile_x": 7, "embedding": list(values)}).to_parquet("tiles.parquet")
    return {"file": "tiles.parquet", "bag": True}


def bags(cohort, name="x"):
    block = cohort.blocks[name]
    return [sorted(rows.tolist()) for rows in np.split(block.values, block.offsets[1:-1])]


@pytest.mark.parametrize("layout", [hdf5_folder, hdf5_groups, hdf5_rows, parquet_folder, parquet_rows])
def test_a_patients_tumour_slides_form_one_bag(layout):
    cohort = load({"outcome": CLINICAL, "modalities": {"x": layout(TILES), "age": CLINICAL[["age"]]}})
    expected = [
        sorted(row for slide in TILES if slide.startswith(f"{patient}-01") for row in TILES[slide].tolist())
        for patient in PATIENTS
    ]
    assert bags(cohort) == expected and list(cohort.blocks["x"].present[:3]) == [True, False, True]


def test_a_bag_can_be_averaged_or_thinned():
    folder, own = hdf5_folder(TILES), np.vstack([TILES[SLIDES[0]], TILES[SLIDES[-2]]], dtype=float)
    np.testing.assert_allclose(with_modality({"file": folder, "bag": False}).blocks["x"].values[0], own.mean(0), 1e-6)
    thinned, again = (bags(with_modality({"file": folder, "with": {"max_tiles": 1}})) for _ in range(2))
    assert thinned == again and list(map(len, thinned[:2])) == [2, 1] and thinned[0][0] in own.tolist()


def test_slides_of_another_width_are_named():
    with pytest.raises(InputError, match=f"{SLIDES[5]} has 4 features, unlike the 3 of"):
        with_modality(hdf5_folder(TILES | {SLIDES[5]: np.ones((2, 4))}))


def test_init_joins_slides_through_a_list_of_them():
    named = {f"slide_{number}": TILES[slide] for number, slide in enumerate(SLIDES[:-2])}
    hdf5_folder(named)
    table = CLINICAL.drop(PATIENTS[1]).assign(slide_id=[f"{name}.svs" for name in named])
    write("clinical.csv", table.to_csv())
    assert bags(load(fusionkit.init(".", registry=REGISTRY)), "tiles") == [sorted(v.tolist()) for v in named.values()]


@pytest.mark.parametrize("layout", [hdf5_folder, parquet_rows])
def test_attention_finds_the_one_tile_that_matters(layout):
    random = np.random.default_rng(1)
    known = outcomes(2 * (harm := random.normal(size=120)))
    tiles = {patient: random.normal(size=(random.integers(4, 9), 2)) * [2, 0] for patient in known.patients}
    for values, own in zip(tiles.values(), harm, strict=True):
        values[0] = own, 2
    clinical = pd.DataFrame({"time": known.time, "event": known.event}, known.patients)
    data = {"outcome": clinical, "modalities": {"tiles": layout(tiles)}}
    pooled = {"encode": "attention_pool", "inputs": "tiles", "with": {"width": 16, "attention_width": 8}}
    recipe = {"name": "model", "model": {"pooled": pooled, "risk": {"head": "cox", "inputs": "pooled"}}}
    recipe |= {"train": {"epochs": 100, "learning_rate": 0.02}, "evaluate": {"holdout": 0.3, "inner_folds": 2}}
    run = quick_run(recipe, data=data)
    assert mean_c(run) > 0.72
    fusionkit.predict(run.out / "models" / "model", data={"modalities": data["modalities"]}, out="new.csv")
    assert np.corrcoef(pd.read_csv("new.csv")["risk"], harm)[0, 1] > 0.8
