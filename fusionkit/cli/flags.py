"""Flags that several commands share."""

from argparse import ArgumentParser


def study_flags(parser: ArgumentParser) -> None:
    parser.add_argument("recipes", nargs="+", metavar="RECIPE", help="a file, or the name of a shipped recipe")
    parser.add_argument("--data", metavar="COHORT", help="a cohort.yaml or its folder; default: the example cohort")
    parser.add_argument("--folds", metavar="FILE", help="a table patient_id,fold; each fold is one test set")
    parser.add_argument("--seed", type=int, default=0, help="default: 0")
    parser.add_argument("--set", action="append", default=[], metavar="KEY.PATH=VALUE", help="change a recipe's value")


def tracking_flag(parser: ArgumentParser) -> None:
    parser.add_argument("--tracking-uri", metavar="URI", help="an MLflow store; default: runs/mlflow.db")


def plugin_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plugin", dest="plugins", action="append", default=[], metavar="FILE", help="load a local plugin"
    )
