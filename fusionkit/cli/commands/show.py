from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import plugin_flag

SUMMARY = "Print a recipe to copy, or an operator's options"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a name, or KIND/NAME")
    plugin_flag(parser)


def main(**options: Any) -> None:
    print(fusionkit.show(**options))
