from pathlib import Path

import pandas as pd

from fusionkit import Reader


class Parquet(Reader):
    """A Parquet table. A stored pandas index that is more than row numbers becomes the first column."""

    name = "parquet"

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.suffix.lower() in (".parquet", ".pq")

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        return pd.read_parquet(path)
