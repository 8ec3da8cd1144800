from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import tracking_flag

SUMMARY = "Open MLflow on this folder's runs"


def add_flags(parser: ArgumentParser) -> None:
    tracking_flag(parser)
    parser.add_argument("--port", type=int, default=5000, help="default: 5000")
    parser.add_argument("--no-browser", dest="browser", action="store_false", help="only print the address")


def main(**options: Any) -> None:
    fusionkit.ui(**options)
