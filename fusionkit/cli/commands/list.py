from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import plugin_flag

SUMMARY = "List recipes and operators"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("kind", nargs="?", metavar="KIND", help="recipes, selectors, fusions and so on")
    parser.add_argument("--markdown", action="store_true", help="print a full reference, with every option")
    plugin_flag(parser)


def main(markdown: bool, **options: Any) -> None:
    if markdown:
        from fusionkit.commands.catalog import reference

        print(reference(**options))
        return
    for kind, entries in fusionkit.catalog(**options).items():
        width = max(map(len, entries), default=0)
        print(f"{kind}s", *(f"  {name:{width}}  {summary}" for name, summary in entries.items()), sep="\n")
