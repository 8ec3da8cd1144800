from argparse import ArgumentParser

import fusionkit

SUMMARY = "Write a package with a working operator, a recipe and tests"


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="of the folder and the operator")
    parser.add_argument(
        "--kind", default="fusion", help="fusion (the default), encoder, head, transform, selector, estimator or reader"
    )


def main(name: str, kind: str) -> None:
    root = fusionkit.new_plugin(name, kind)
    print(f"Wrote {root}. The operator is in {next(root.glob('*.py'))}.")
    print(f"  try it      fusionkit run {root / 'recipe.yaml'}")
    print(f"  test it     python -m pytest {root}")
    print(f"  install it  python -m pip install --editable ./{root}")
