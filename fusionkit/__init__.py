"""Survival prediction from several kinds of patient data.

This module, `fusionkit.survival` and `fusionkit.testing` are the public API. Names load on first use, so that
`fusionkit --help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusionkit.commands.catalog import catalog as catalog
    from fusionkit.commands.catalog import show as show
    from fusionkit.commands.check import check as check
    from fusionkit.commands.init import init as init
    from fusionkit.commands.new_plugin import new_plugin as new_plugin
    from fusionkit.commands.predict import predict as predict
    from fusionkit.commands.run import run as run
    from fusionkit.commands.schema import schema as schema
    from fusionkit.commands.slides import slides as slides
    from fusionkit.commands.ui import ui as ui
    from fusionkit.errors import InputError as InputError
    from fusionkit.errors import RunError as RunError
    from fusionkit.gene_sets import read_gene_sets as read_gene_sets
    from fusionkit.plugin.blocks import Block as Block
    from fusionkit.plugin.blocks import join_blocks as join_blocks
    from fusionkit.plugin.hooks import hookimpl as hookimpl
    from fusionkit.plugin.layers import Bag as Bag
    from fusionkit.plugin.layers import Encoder as Encoder
    from fusionkit.plugin.layers import Fused as Fused
    from fusionkit.plugin.layers import Fusion as Fusion
    from fusionkit.plugin.layers import Head as Head
    from fusionkit.plugin.operators import Estimator as Estimator
    from fusionkit.plugin.operators import Options as Options
    from fusionkit.plugin.operators import Selector as Selector
    from fusionkit.plugin.operators import State as State
    from fusionkit.plugin.operators import Transform as Transform
    from fusionkit.plugin.reader import Reader as Reader
    from fusionkit.plugin.registry import Registry as Registry
    from fusionkit.plugin.training import Training as Training
    from fusionkit.prediction.estimator import RecipeEstimator as RecipeEstimator
    from fusionkit.storage import write_whole as write_whole

__version__ = "0.1.0"

_EXPORTS = {
    "commands.catalog": ["catalog", "show"],
    "commands.check": ["check"],
    "commands.init": ["init"],
    "commands.new_plugin": ["new_plugin"],
    "commands.predict": ["predict"],
    "commands.run": ["run"],
    "commands.schema": ["schema"],
    "commands.slides": ["slides"],
    "commands.ui": ["ui"],
    "errors": ["InputError", "RunError"],
    "gene_sets": ["read_gene_sets"],
    "plugin.blocks": ["Block", "join_blocks"],
    "plugin.hooks": ["hookimpl"],
    "plugin.layers": ["Bag", "Encoder", "Fused", "Fusion", "Head"],
    "plugin.operators": ["Estimator", "Options", "Selector", "State", "Transform"],
    "plugin.reader": ["Reader"],
    "plugin.registry": ["Registry"],
    "plugin.training": ["Training"],
    "prediction.estimator": ["RecipeEstimator"],
    "storage": ["write_whole"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fusionkit' has no attribute {name!r}")
    return getattr(import_module(f"fusionkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
