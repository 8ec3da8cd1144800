from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import study_flags

SUMMARY = "Validate recipes and data, and show what a run would do"


def add_flags(parser: ArgumentParser) -> None:
    study_flags(parser)


def main(recipes: list[str], **options: Any) -> None:
    print(fusionkit.check(*recipes, **options))
