import json
from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import plugin_flag

SUMMARY = "Print a JSON Schema of recipes, for editors"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--out", metavar="FILE", help="write it there instead")
    plugin_flag(parser)


def main(out: str | None, **options: Any) -> None:
    schema = fusionkit.schema(out, **options)
    if out is None:
        print(json.dumps(schema, indent=1))
