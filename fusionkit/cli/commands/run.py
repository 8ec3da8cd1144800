from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.cli.flags import study_flags, tracking_flag

SUMMARY = "Evaluate recipes on the same splits, then refit them on all patients"


def add_flags(parser: ArgumentParser) -> None:
    study_flags(parser)
    parser.add_argument("--out", metavar="DIR", help="default: a folder of its own under runs/")
    parser.add_argument("--overwrite", action="store_true", help="replace a finished run in --out")
    parser.add_argument("--contributions", action="store_true", help="refit without each modality, to see what it adds")
    parser.add_argument(
        "--shuffled",
        type=int,
        nargs="?",
        const=3,
        default=0,
        metavar="N",
        help="refit on shuffled outcomes, 3 or N times",
    )
    parser.add_argument(
        "--external", action="append", default=[], metavar="COHORT", help="score the refitted models on this cohort too"
    )
    parser.add_argument("--gene-sets", metavar="GMT", help="report the enrichment of selected features in these sets")
    parser.add_argument("--no-report", dest="report", action="store_false", help="write no report.html and no figures")
    parser.add_argument("--workers", type=int, metavar="N", help="0 runs in this process; default: one a core")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--address", help="a Ray cluster to run on; default: a private one on this machine")
    tracking_flag(parser)
    parser.add_argument("--no-tracking", dest="track", action="store_false", help="do not log to MLflow")
    parser.add_argument(
        "--upload-patient-data",
        action="store_true",
        help="let patient rows, and models that store them, go to a server",
    )
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def main(recipes: list[str], **options: Any) -> None:
    fusionkit.run(*recipes, **options)
