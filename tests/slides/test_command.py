import os
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import cp_measure
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from simulated_slides import save_image, save_slide, tissue

import fusionkit
from fusionkit import InputError
from fusionkit.cli.main import main
from fusionkit_builtins.slides import measuring, settings
from fusionkit_builtins.slides.pictures import save_masks
from fusionkit_builtins.slides.workers import run_jobs
from helpers import SHARED, needs_shared

IN = Path("in")


def slides(*paths, **options):
    return fusionkit.slides(*paths or [IN], **{"out": "out", "workers": 0, "quiet": True} | options)


def patchwork():
    """Tiles of 100 microns: glass, but for a dense one, a sparse one and one of ink."""
    rgb = np.full((650, 850, 3), 244, np.uint8)
    rgb[200:400, 400:600], rgb[:200, :200] = tissue()[0], tissue(spacing=35)[0]
    rgb[400:600, 600:800] = (20, 60, 150)
    return rgb


@pytest.mark.parametrize("levels", [(1,), (1, 2, 5)])
def test_takes_the_densest_tissue_of_a_whole_slide(levels):
    save_slide(IN / "a.svs", patchwork(), levels=levels)
    assert slides(tile_microns=100).slides["tiles"].tolist() == [2]
    done = slides(tile_microns=100, tiles=1, masks=True, mpp=0.25)
    assert done.slides[["mpp", "nuclei"]].to_numpy().tolist() == [[0.5, 36]]
    nuclei = pd.read_parquet("out/per_slide/a/nuclei.parquet")
    assert nuclei["x"].between(200, 300).all() and nuclei["y"].between(100, 200).all()
    assert {path.name for path in Path("out").glob("*.png")} == {
        "a_tiles.png",
        "a_x400_y200_labels.png",
        "a_x400_y200_overlay.png",
    }


def test_memory_does_not_grow_with_the_slide():
    peaks = []
    for side in (2100, 2100, 6300):
        rgb = np.full((side, side, 3), 244, np.uint8)
        rgb[-300:-100, -300:-100] = tissue()[0]
        path = save_slide(IN / f"{len(peaks)}.svs", rgb)
        tracemalloc.start()
        assert slides(path, tile_microns=100).slides["nuclei"][0] > 30
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        path.unlink()
    assert peaks[2] < 1.5 * peaks[1] < rgb.nbytes


def test_a_plain_image_keeps_its_size_and_its_patient_pools_all_of_them():
    (first, truth), (second, _) = tissue(mpp=0.25), tissue(mpp=0.25, radius=3)
    save_image(IN / "007_a.png", first), save_image(IN / "007_b.tif", second)
    save_image(IN / "007_a_labels.png", first)
    done = slides(mpp=0.25, masks=True, patient_pattern=r"^(\d+)_")
    with Image.open("out/007_a_labels.png") as image:
        assert ((np.asarray(image) > 0) == (truth > 0)).mean() > 0.97
    nuclei, shape = (pd.read_csv(path, dtype={"patient_id": str}) for path in done.tables.values())
    assert list(nuclei) == ["patient_id", "area", "major", "minor", "ratio", "distMean", "distMax", "distMin"]
    assert (len(nuclei), list(shape["patient_id"])) == (72, ["007"])
    expected = [nuclei["area"].mean(), nuclei["area"].std(), np.percentile(nuclei["minor"], 75)]
    np.testing.assert_allclose(shape.loc[0, ["area_mean", "area_std", "minor_p75"]].astype(float), expected, rtol=1e-4)


def test_labels_never_wrap_around():
    with pytest.raises(InputError, match="65,535"):
        save_masks(Path(), "a", np.zeros((1, 1, 3), np.uint8), np.array([[2**16]]))


def test_barcodes_name_the_patient_and_normal_tissue_is_left_out():
    for name in ["x/TCGA-A1-0001-01Z-00-DX1.9F.svs", "y/TCGA-A1-0001-11A-01-TS1.svs", "x/b.svs", "y/b.svs", "._b.svs"]:
        save_slide(IN / name, tissue()[0])
    log = slides(tile_microns=100).slides
    assert list(log["patient_id"]) == ["TCGA-A1-0001", "TCGA-A1-0001", "x_b", "y_b"]
    assert list(log["status"]) == ["measured", "skipped", "measured", "measured"]
    assert len(pd.read_csv("out/nuclei.csv")) == 3 * 36


def test_a_table_names_the_patients():
    for name in "abc":
        save_image(IN / f"{name}.png", tissue()[0])
    Path("map.csv").write_text("patient_id,slide\nNA,a.png\n01,b\n")
    log = slides(mpp=0.5, patients="map.csv").slides.set_index("slide")
    assert log["patient_id"].to_dict() == {"a": "NA", "b": "01", "c": ""}
    assert log["status"]["c"] == "skipped"
    Path("map.csv").write_text("patient_id,slide\n1,a\n2,a\n")
    with pytest.raises(InputError, match="'a' is given to both 1 and 2"):
        slides(mpp=0.5, patients="map.csv")


def test_bad_slides_stop_no_other_and_workers_change_nothing(capsys):
    good = save_slide(IN / "good.svs", tissue(250)[0])
    (IN / "cut.svs").write_bytes(good.read_bytes()[:100_000])
    (IN / "empty.svs").touch()
    save_slide(IN / "glass.svs", np.full((600, 600, 3), 244, np.uint8))
    save_slide(IN / "unscaled.svs", tissue()[0], mpp=None)
    assert main(["slides", "in", "--out", "parallel", "--workers", "2"]) == 1
    printed = capsys.readouterr()
    assert "4 failed, 1 measured" in printed.out
    assert "glass.svs: shows no tissue" in printed.err
    assert "unscaled.svs: does not state its scale" in printed.err
    assert slides().failed == ["cut", "empty", "glass", "unscaled"]
    assert Path("parallel/nuclei.csv").read_text() == Path("out/nuclei.csv").read_text()


def test_a_crash_loses_only_its_own_slide():
    @dataclass
    class Job:
        crashes: bool

        def run(self):
            return os._exit(1) if self.crashes else {"nuclei": 1}

    results = [facts for _, facts in run_jobs([Job(False), Job(True), Job(False)], 1)]
    assert results[0] == results[2] == {"nuclei": 1}
    assert "crashed" in results[1]["problem"]


def test_resumes_unless_the_slide_or_the_settings_changed(monkeypatch):
    opened, original = [], measuring.open_slide
    monkeypatch.setattr(measuring, "open_slide", lambda path, rest: opened.append(path.stem) or original(path, rest))

    def measured(**options):
        opened.clear()
        slides(**{"mpp": 0.5} | options)
        return "".join(opened)

    save_image(IN / "a.png", tissue()[0]), save_image(IN / "b.png", tissue()[0])
    assert [measured(), measured(), measured(patient_pattern="png")] == ["ab", "", ""]
    assert set(pd.read_csv("out/nuclei.csv")["patient_id"]) == {"png"}
    save_image(IN / "b.png", tissue(radius=3)[0])
    assert measured() == "b"
    Path("out/per_slide/a/nuclei.parquet").unlink()
    assert [measured(), measured(mpp=0.4)] == ["a", "ab"]


def test_cellprofiler_features_are_in_microns_at_any_scale(monkeypatch):
    # The compiled kernels give the same numbers, but take a minute to build.
    monkeypatch.setattr(cp_measure, "_ACCELERATOR", None)
    for name, mpp in {"fine": 0.25, "coarse": 0.5}.items():
        save_slide(IN / f"{name}.svs", tissue(60, mpp, spacing=19)[0], mpp)
    done = slides(features="nuclei,cellprofiler", tile_microns=60)
    table, shape = (pd.read_csv(done.tables[name], index_col=0) for name in ("cellprofiler", "nuclear_shape"))
    assert table.notna().all(axis=None)
    assert not table.columns.str.contains("Center|Location|Orientation|BoundingBox").any()
    np.testing.assert_allclose(table["Nuclei_AreaShape_Area_mean"], shape["area_mean"], rtol=1e-4)
    np.testing.assert_allclose(table["Nuclei_AreaShape_MajorAxisLength_p50"], shape["major_p50"], rtol=0.01)
    np.testing.assert_allclose(table["Cells_AreaShape_EquivalentDiameter_mean"], 2 * (4 + 3), rtol=0.05)
    assert (table["Nuclei_Intensity_MeanIntensity_mean"] > 0.7).all()
    assert (table["Cells_Texture_Contrast_mean"] > 0).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in"], "a.png: does not state its scale; give the microns a pixel with --mpp"),
        (["in", "--mpp", "40"], "--mpp: should be less than or equal to 1.1"),
        (["in", "--features", "texture"], "--features: should be 'nuclei' or 'cellprofiler'"),
        (["in", "--patient-pattern", "("], "--patient-pattern: should be a valid regular expression"),
        (["in", "--patient-pattern", "z"], "does not match --patient-pattern"),
        (["in", "--patients", "absent.csv"], "absent.csv: cannot be read"),
        (["absent.svs"], "absent.svs: no such file"),
        (["taken"], "taken: holds no slide"),
        (["grey.png", "--mpp", "0.5"], "not an 8-bit colour image"),
        (["long.png", "--mpp", "1"], "the limit for a plain image is 4"),
        (["=1+1.png"], "cannot start with ="),
        (["in", "--out", "in"], "holds the slides themselves"),
        (["in", "--out", "taken"], "nuclei.csv: was not written by"),
    ],
)
def test_mistakes_are_explained(arguments, message, capsys):
    save_image(IN / "a.png", tissue()[0])
    save_image(Path("grey.png"), tissue()[0][..., 0])
    Image.new("P", (2100, 2000)).save("long.png")
    Path("taken").mkdir(), Path("taken/nuclei.csv").touch(), Path("=1+1.png").touch()
    assert main(["slides", "--out", "out", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_absent_packages_name_their_extra(monkeypatch):
    monkeypatch.setattr(settings, "find_spec", lambda module: module != "transformers")
    with pytest.raises(InputError, match=r"not installed \(transformers\).*`embeddings` extra"):
        slides(model="any")


@needs_shared
def test_a_real_slide_becomes_a_table():
    shape = pd.read_csv(slides(SHARED / "slides" / "CMU-1-Small-Region.svs").tables["nuclear_shape"])
    assert list(shape["patient_id"]) == ["CMU-1-Small-Region"]
    assert 15 < shape["area_p50"][0] < 40
