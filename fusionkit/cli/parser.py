"""The commands. Each flag is an argument of the Python call of the same name."""

from argparse import ArgumentParser
from importlib import import_module

import fusionkit

COMMANDS = ("run", "check", "predict", "init", "slides", "list", "show", "schema", "new-plugin", "ui")


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(prog="fusionkit", description="Predict survival from several kinds of patient data.")
    parser.add_argument("--version", action="version", version=f"fusionkit {fusionkit.__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        command = import_module(f"fusionkit.cli.commands.{name.replace('-', '_')}")
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        subparser.set_defaults(action=command.main)
        command.add_flags(subparser)
    return parser
