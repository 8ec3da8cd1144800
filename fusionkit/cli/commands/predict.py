import sys
from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import plugin_flag

SUMMARY = "Apply a saved model to other patients"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL_DIR", help="models/<model> in a run's folder")
    parser.add_argument("--data", metavar="COHORT", help="a cohort.yaml or its folder; default: the example cohort")
    parser.add_argument("--out", required=True, metavar="FILE", help="the CSV file to write")
    parser.add_argument(
        "--times", nargs="+", type=float, metavar="T", help="in the training unit; default: 1, 3, 5 years"
    )
    parser.add_argument("--force", action="store_true", help="accept data that lack features or are on another scale")
    plugin_flag(parser)


def main(out: str, **options: Any) -> None:
    prediction = fusionkit.predict(out=out, **options)
    for notice in prediction.notices:
        print(notice, file=sys.stderr)
    print(f"{prediction}\nPredictions are in {out}")
