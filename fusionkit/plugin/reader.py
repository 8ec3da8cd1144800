"""The base class of readers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fusionkit.plugin.operators import Operator

if TYPE_CHECKING:
    import pandas as pd


class Reader(Operator):
    """Turns a file into a table. Without `reader:` in the cohort file, the first reader that `accepts` it is used."""

    kind = "reader"
    # Readers are asked in falling order of priority, so a specific format goes before a general one.
    priority: ClassVar[int] = 0

    def __init__(self, options: Any = None) -> None:
        self.options = self.Options() if options is None else options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return False

    def read(self, path: Path, id_column: str | None) -> "pd.DataFrame":
        """The table, with the IDs as text in `id_column`, or in the first column if that is None.

        An index named "line" holds each row's line number, for error messages.
        """
        raise NotImplementedError
