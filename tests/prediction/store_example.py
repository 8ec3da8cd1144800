"""Fits the stored example of the current model format, on simulated patients, and pins its predictions.

    PYTHONPATH=tests python tests/prediction/store_example.py

Once a format is released, its example is never made again: it stands for the models that users have saved.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import fusionkit
from fusionkit.prediction.saved_model import FORMAT
from helpers import quick_run, simulated_cohort, write_cohort

STORED = Path(__file__).parent / "stored"
WIDTHS = {"expression": 5, "pathology": 4}


def main():
    folder = STORED / f"format-{FORMAT}"
    with TemporaryDirectory() as out:
        quick_run(STORED / "recipe.yaml", data=simulated_cohort(120, WIDTHS, absent=0.1), out=out)
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(Path(out, "models", "recipe"), folder / "model")
    patients = simulated_cohort(12, WIDTHS, seed=1, absent=0.25)
    patients["modalities"] = {name: table.round(3) for name, table in patients["modalities"].items()}
    patients["modalities"]["expression"].iloc[0, 0] = None
    fusionkit.predict(folder / "model", write_cohort(folder / "patients", patients), out=folder / "expected.csv")


if __name__ == "__main__":
    main()
