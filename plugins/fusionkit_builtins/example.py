"""The example cohort."""

from typing import Any

from sksurv.datasets import load_breast_cancer

_CLINICAL = ["age", "size", "grade", "er"]
_GRADES = {"well differentiated": 1, "intermediate": 2, "poorly differentiated": 3}


def breast_cancer() -> dict[str, Any]:
    """GSE7390 (Desmedt et al. 2007) as scikit-survival ships it: 198 patients, 76 genes, days to distant metastasis."""
    table, outcome = load_breast_cancer()
    table.index = [f"GSE7390-{number:03}" for number in range(1, len(table) + 1)]
    genes = table.drop(columns=_CLINICAL)
    clinical = table[_CLINICAL].assign(
        grade=table["grade"].astype(str).map(_GRADES), time=outcome["t.tdm"], event=outcome["e.tdm"]
    )
    return {
        "name": "example",
        "outcome": {"file": clinical, "time": "time", "event": "event", "unit": "days"},
        "clinical": {"file": clinical, "columns": _CLINICAL, "modality": True},
        "diagnosis": {"file": clinical, "column": "grade"},
        "modalities": {"expression": genes},
    }
