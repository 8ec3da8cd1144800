"""What a fitted model shows of itself, beside its predictions."""

from collections.abc import Mapping
from typing import Any

from fusionkit.graph.model import Model
from fusionkit.plugin.blocks import Block


def findings(model: Model, test: Mapping[str, Block]) -> dict[str, Any]:
    """Plain data: `selected` rows (node, modality, feature, score), and operators' `notes` and `history` by stage."""
    selected = []
    for stage in model.plan.stages:
        for name, chosen in model.fitted[stage.id].get("selected", {}).items():
            rows = zip(chosen["features"], chosen["scores"].tolist(), strict=True)
            selected += [[stage.steps[0].node, name, feature, score] for feature, score in rows]
    by_stage = {
        key: {stage: fitted[key] for stage, fitted in model.fitted.items() if fitted.get(key)}
        for key in ("notes", "history")
    }
    return {"selected": selected, **by_stage}
