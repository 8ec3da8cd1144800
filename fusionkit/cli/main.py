"""The `fusionkit` command."""

import os
import sys
from collections.abc import Sequence

from fusionkit.cli.parser import build_parser
from fusionkit.errors import InputError, RunError

_MOST_PROBLEMS = 30


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    try:
        options.pop("action")(**options)
    except InputError as error:
        hidden = len(error.args) - _MOST_PROBLEMS
        for problem in [*error.args[:_MOST_PROBLEMS], *[f"and {hidden} more"] * (hidden > 0)]:
            print(f"error: {problem}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes the work.", file=sys.stderr)
        return 130
    return 0
