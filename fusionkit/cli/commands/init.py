from argparse import ArgumentParser
from typing import Any

import fusionkit

SUMMARY = "Write a commented cohort.yaml for a folder of tables or a portal's download"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a folder, a file or an archive")
    parser.add_argument("--out", metavar="FILE", help="default: cohort.yaml in the first path's folder")
    parser.add_argument("--time", metavar="COLUMN", help="the outcome's times; default: found by name")
    parser.add_argument("--event", metavar="COLUMN", help="the outcome's status; default: found by name")
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def main(paths: list[str], **options: Any) -> None:
    print(fusionkit.init(*paths, **options))
