from pathlib import Path

import pandas as pd
from pydantic import Field

from fusionkit import Reader
from fusionkit_builtins.readers.text import parse_lines, read_lines


class Delimited(Reader):
    """CSV and TSV in UTF-8, plain or compressed (.gz, .bz2, .zst).

    Finds the separator (tab, semicolon, comma, bar or space) and the header, skipping titles, `#` comments and empty
    rows. A header one name short, as R writes it, is accepted. A row of any other length is an error.
    """

    name = "delimited"
    priority = -2

    class Options(Reader.Options):
        separator: str | None = Field(None, min_length=1, max_length=1, description="Found from the file if not given")

    options: Options

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.is_file()

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        return parse_lines(read_lines(path), self.options.separator, id_column, self.decimal)
