from argparse import ArgumentParser
from typing import Any

import fusionkit
from fusionkit.errors import RunError, listing

SUMMARY = "Turn H&E slides into feature tables"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="SLIDE_OR_DIR", help="whole slides, plain images, or folders")
    parser.add_argument("--out", required=True, metavar="DIR", help="where the tables go; running again resumes")
    parser.add_argument("--mpp", type=float, help="microns a pixel, for files that do not state it")
    parser.add_argument(
        "--features", default="nuclei", metavar="SETS", help="nuclei (default), cellprofiler or nuclei,cellprofiler"
    )
    parser.add_argument("--model", metavar="NAME", help="also embed patches with this Hugging Face model or folder")
    parser.add_argument("--tiles", type=int, default=10, metavar="N", help="the densest tiles of a slide; default: 10")
    parser.add_argument("--tile-microns", type=float, default=250, metavar="SIDE", help="default: 250")
    parser.add_argument("--no-normalize", dest="normalize", action="store_false", help="keep each slide's own colours")
    parser.add_argument("--masks", action="store_true", help="write each tile's labels, and an overlay to look at")
    parser.add_argument("--patients", metavar="FILE", help="a table slide,patient_id; default: barcode or file name")
    parser.add_argument("--patient-pattern", metavar="REGEX", help="finds the patient's ID in a slide's path")
    parser.add_argument("--workers", type=int, metavar="N", help="0 runs in this process; default: one a core")
    parser.add_argument("--device", default="auto", help="for --model: auto, cpu, cuda or cuda:N")
    parser.add_argument("--quiet", action="store_true", help="print only warnings and errors")


def main(paths: list[str], **options: Any) -> None:
    if failed := fusionkit.slides(*paths, **options).failed:
        raise RunError(f"the tables lack the slides that failed: {listing(failed)}")
