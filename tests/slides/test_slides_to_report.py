from pathlib import Path

import numpy as np
import pandas as pd
from simulated_slides import save_slide, tissue

import fusionkit
from helpers import mean_c, outcomes, patient_ids, quick_run

PATIENTS = 90


def test_slides_and_counts_go_through_dgm2fs_to_a_report():
    # Large nuclei and the first of three gene modules are harmful.
    random, ids = np.random.default_rng(0), pd.Index(patient_ids(PATIENTS), name="patient_id")
    size, modules = random.normal(size=PATIENTS).clip(-2, 2), random.normal(size=(PATIENTS, 3))
    hazard = 1.5 * (size + modules[:, 0])
    known, stage = outcomes(hazard), np.digitize(hazard + random.normal(size=PATIENTS), [-1.5, 0, 1.5]) + 1
    pd.DataFrame({"time": known.time, "event": known.event * 1, "stage": stage}, ids).to_csv("clinical.csv")
    levels = np.hstack([np.repeat(modules, 15, axis=1), np.zeros((PATIENTS, 155))])
    means = np.exp(5 + 0.7 * levels + random.normal(0, 0.15, levels.shape) + random.normal(0, 0.5, (PATIENTS, 1)))
    genes = [f"G{number}" for number in range(200)]
    pd.DataFrame(random.poisson(means), ids, genes).T.to_csv("counts.csv")
    sets = [["HARMFUL", "", *genes[:15]], ["BYSTANDERS", "", *genes[45:]]]
    Path("sets.gmt").write_text("\n".join(map("\t".join, sets)))
    for number, patient in enumerate(ids[1:], 1):
        save_slide(Path(f"slides/{patient}.svs"), tissue(80, radius=3.8 + 0.5 * size[number], seed=number)[0])

    printed = fusionkit.slides("slides", out="features", tile_microns=80, workers=0, quiet=True).cohort
    (nuclei,) = (line.replace("# ", "") for line in printed.splitlines() if "bag: true" in line)
    head = "outcome: clinical.csv\ndiagnosis: {file: clinical.csv, column: stage}\n"
    Path("cohort.yaml").write_text(head + printed)
    assert fusionkit.check("dgm2fs", data=".").cohort["modalities"]["nuclear_shape"]["features"] == 49
    Path("cohort.yaml").write_text(f"{head}modalities:\n  counts: counts.csv\n{nuclei}")
    run = quick_run("dgm2fs-raw", data=".", out="run", report=True, gene_sets="sets.gmt", set=["evaluate.folds=3"])

    assert mean_c(run, "dgm2fs-raw") > 0.7
    for _, fold in pd.read_csv("run/selected.csv").groupby("fold"):
        best = fold.sort_values("score").groupby("modality")["feature"].last()
        assert best["counts"].removeprefix("module_") in genes[:15]
        assert best["nuclei"].startswith(("area_", "major_", "minor_"))
    report = Path("run/report.html").read_text()
    assert "HARMFUL" in report and "BYSTANDERS" not in report
