"""Running the contract of an operator's kind."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from fusionkit.plugin.blocks import Block
from fusionkit.plugin.registry import Registry
from fusionkit.plugin.training import Training
from fusionkit.testing.clauses import Contract
from fusionkit.testing.fitted import EstimatorContract, SelectorContract, TransformContract
from fusionkit.testing.layers import HeadContract, LayerContract
from fusionkit.testing.reader import ReaderContract
from fusionkit.testing.samples import sample_patients

_FITTED = {"transform": TransformContract, "selector": SelectorContract, "estimator": EstimatorContract}


class ContractError(AssertionError):
    """`breaches` says, for each broken clause, what went wrong."""

    def __init__(self, name: str, breaches: dict[str, str]) -> None:
        lines = (f"  {clause}: {breach}" for clause, breach in breaches.items())
        super().__init__("\n".join([f"{name} breaks its contract", *lines]))
        self.breaches = breaches


def check_operator(
    operator: Any,
    options: Mapping[str, Any] | None = None,
    *,
    data: tuple[Mapping[str, Block], Training] | None = None,
    file: str | PathLike[str] | None = None,
    stackable: bool = True,
) -> None:
    """Raises a `ContractError` that names every clause which the operator class breaks.

    `options` is what a recipe would write under `with`. `data` replaces `sample_patients()`, for an operator that needs
    particular values. `file` is an example for a reader to read. `stackable=False` excuses a layer from running under
    `torch.func.vmap`; it is then trained one model at a time on a GPU.
    """
    Registry().register(operator)
    settings = operator.Options.model_validate(dict(options or {}))
    contracts: list[Contract] = []
    if operator.kind == "reader":
        contracts.append(ReaderContract(operator, settings, None if file is None else Path(file)))
    forms = [] if contracts else {"table": [False], "bag": [True], "either": [False, True]}[operator.takes]
    for bags in forms[:1] if data else forms:
        blocks, training = data or sample_patients(bags=bags, counts=operator.kind == "transform")
        if operator.kind in _FITTED:
            contracts.append(_FITTED[operator.kind](operator, settings, dict(blocks), training))
        else:
            kind = HeadContract if operator.kind == "head" else LayerContract
            contracts.append(kind(operator, settings, dict(blocks), training, stackable))
    breaches = {} if operator.__doc__ else {"docstring": "it has none, and `fusionkit show` would have nothing to say"}
    for contract in contracts:
        breaches |= contract.breaches()
    if breaches:
        raise ContractError(f"The {operator.kind} '{operator.name}'", breaches)
