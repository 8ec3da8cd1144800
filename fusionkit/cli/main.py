"""The `fusionkit` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from fusionkit.cli.parser import build_parser
from fusionkit.errors import InputError, RunError

_MOST_PROBLEMS = 30
_LONGEST_PROBLEM = 2000
# At Python's default of 700, a fifth of the time to import torch goes to looking for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(arguments))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Spares a last walk over all of torch's objects.
    atexit.register(gc.freeze)
    try:
        options.pop("action")(**options)
    except InputError as error:
        hidden = len(error.args) - _MOST_PROBLEMS
        for problem in [*error.args[:_MOST_PROBLEMS], *[f"and {hidden} more"] * (hidden > 0)]:
            print(f"error: {problem[:_LONGEST_PROBLEM]}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except MemoryError as error:
        print(f"error: out of memory. {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes the work.", file=sys.stderr)
        return 130
    return 0
