"""What may be told of a run to a server that is not to see patients. Whatever is not named here stays behind."""

import re
from collections.abc import Mapping
from typing import Any

_OF_THE_RUN = ("format", "key", "status", "scheme", "splits", "horizon", "seed", "data_hashes", "versions", "seconds")
_OF_THE_COHORT = ("name", "patients", "events", "unit", "modalities")
_OF_A_MODEL = (
    *("verdict", "targets", "failed_trials", "settings", "final_settings"),
    *("parameters", "flops_per_patient", "fits", "recipe", "contributions", "shuffled"),
)


def is_score(value: Any) -> bool:
    return isinstance(value, dict) and "per_split" in value


def shareable_summary(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Notices, operators' notes and error messages may all name patients."""
    models = {
        name: {key: value for key, value in model.items() if key in _OF_A_MODEL or is_score(value)}
        | {"failures": {split: shareable_error(error) for split, error in model["failures"].items()}}
        for name, model in summary["models"].items()
    }
    cohort = {key: summary["cohort"][key] for key in _OF_THE_COHORT}
    cohort["left_out"] = sum(entry["count"] for entry in summary["cohort"]["exclusions"].values())
    return {key: summary[key] for key in _OF_THE_RUN} | {"cohort": cohort, "models": models}


def shareable_error(message: str) -> str:
    kind = re.match(r"[A-Za-z]*Error(?=: )", message)
    return f"{kind[0] if kind else 'failed'}; the message is in the run's folder"
