"""Models that earlier releases saved still open, and predict what they did. store_example.py makes them."""

from pathlib import Path

import pandas as pd
import pytest

import fusionkit
from fusionkit.prediction.saved_model import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_the_stored_example_of_every_format(version):
    folder = Path(__file__).parent / "stored" / f"format-{version}"
    table = fusionkit.predict(folder / "model", folder / "patients").table
    pd.testing.assert_frame_equal(table, pd.read_csv(folder / "expected.csv"), check_dtype=False, atol=1e-4)
