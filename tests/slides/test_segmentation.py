import cv2
import numpy as np
import pandas as pd
import pytest
from simulated_slides import EOSIN, HAEMATOXYLIN, stained, tissue
from skimage.measure import regionprops_table

from benchmarks.nuclei import aggregated_jaccard, read_tiles
from fusionkit_builtins.slides.nuclei import measure_nuclei
from fusionkit_builtins.slides.segmentation import segment
from fusionkit_builtins.slides.stains import Stains, tissue_mask
from helpers import needs_shared


def test_aggregated_jaccard_counts_misses_and_inventions():
    truth, found = np.array([[1, 1, 1, 0, 2, 2, 0, 0]]), np.array([[0, 1, 1, 1, 0, 0, 0, 2]])
    assert aggregated_jaccard(truth, found) == 2 / (4 + 2 + 1)
    assert aggregated_jaccard(truth, 0 * found) == 0


@needs_shared
def test_reaches_the_target_on_real_tiles():
    assert np.mean([aggregated_jaccard(truth, segment(rgb, mpp)) for rgb, mpp, truth in read_tiles("test")]) >= 0.57


@pytest.mark.parametrize(("mpp", "strength"), [(0.25, 1), (0.5, 1), (1.0, 1), (0.5, 0.4), (0.5, 1.8)])
def test_finds_each_nucleus_at_any_scale_and_strength_of_stain(mpp, strength):
    rgb, truth = tissue(mpp=mpp, strength=strength)
    labels = segment(rgb, mpp)
    assert labels.max() == truth.max()
    assert aggregated_jaccard(truth, labels) > 0.8
    assert measure_nuclei(labels, mpp)["area"].mean() == pytest.approx(16 * np.pi, rel=0.1)


def test_parts_touching_nuclei():
    rgb, truth = tissue(radius=4.0, spacing=9)
    assert aggregated_jaccard(truth, segment(rgb, 0.5)) > 0.7


def test_glass_around_the_tissue_changes_nothing():
    rgb, truth = tissue()
    assert segment(np.pad(rgb, [(0, 400), (0, 400), (0, 0)], constant_values=245), 0.5).max() == truth.max()


def test_glass_stroma_and_ink_hold_no_nuclei():
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(200, 200)), (0, 0), 3)
    stroma = stained(np.full((200, 200), 0.1), 0.7 + texture)
    for colour, place in [((20, 110, 70), (50, 50)), ((30, 70, 170), (120, 120))]:
        cv2.circle(stroma, place, 9, colour, -1)
    for rgb in (stroma, np.full((200, 200, 3), 243, np.uint8), np.zeros((1, 1, 3), np.uint8)):
        assert not segment(rgb, 0.5).any()


def test_shapes_match_scikit_image_in_microns():
    _, labels = tissue(mpp=0.25)
    names = ["area", "axis_major_length", "axis_minor_length"]
    expected = pd.DataFrame(regionprops_table(labels, properties=names, spacing=(0.25, 0.25)))
    np.testing.assert_allclose(measure_nuclei(labels, 0.25)[["area", "major", "minor"]], expected, rtol=2e-3)


def test_delaunay_distances_count_a_cut_nucleus_only_as_a_neighbour():
    labels = np.zeros((50, 60), np.int32)
    labels[30, 10], labels[30, 50], labels[0, 10] = 1, 2, 3
    found = measure_nuclei(labels, 0.5)[["distMean", "distMax", "distMin"]]
    np.testing.assert_allclose(found, [[17.5, 20, 15], [22.5, 25, 20]])
    labels[0, 10] = 0
    assert measure_nuclei(labels, 0.5)["distMean"].isna().all()
    assert measure_nuclei(0 * labels, 0.5).empty


def test_normalisation_brings_two_stainings_of_one_tissue_together():
    random = np.random.default_rng(0)
    amounts = random.uniform(0.3, 1.5, (2, 100, 100))
    amounts[0, :30], amounts[1, -30:] = 0, 0
    first = stained(*amounts, (HAEMATOXYLIN, EOSIN))
    second = stained(amounts[0] * 0.6, amounts[1] * 1.3, ((0.55, 0.75, 0.36), (0.25, 0.80, 0.55)))
    alike = [Stains.estimate(rgb.reshape(-1, 3)).normalized(rgb).astype(int) for rgb in (first, second)]
    assert abs(alike[0] - alike[1]).mean() < 4 < 15 < abs(first.astype(int) - second).mean()
    unmixed = Stains.estimate(second.reshape(-1, 3)).amounts(second)
    assert min(np.corrcoef(unmixed[..., stain].ravel(), amounts[stain].ravel())[0, 1] for stain in (0, 1)) > 0.99


def test_tissue_is_pink_or_purple():
    colours = [(230, 170, 205), (90, 60, 140), (243, 243, 243), (15, 15, 15), (20, 110, 70), (30, 70, 170)]
    assert tissue_mask(np.uint8(colours)).tolist() == [True, True, False, False, False, False]
