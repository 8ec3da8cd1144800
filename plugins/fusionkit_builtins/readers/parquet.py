from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fusionkit import InputError, Reader


class Parquet(Reader):
    """A Parquet table. A stored pandas index that is more than row numbers holds the IDs.

    A column of equally long lists, such as `embedding`, becomes the columns `embedding_0`, `embedding_1` and so on.
    For a table with one row a tile, write `bag: true` in the cohort file.
    """

    name = "parquet"

    @classmethod
    def accepts(cls, path: Path) -> bool:
        return path.suffix.lower() in (".parquet", ".pq") and path.is_file()

    def read(self, path: Path, id_column: str | None) -> pd.DataFrame:
        return read_parquet(path)


def read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        nested = [index for index in range(len(file.schema)) if file.schema.column(index).max_repetition_level]
        items = sum(group.column(index).num_values for group in groups for index in nested)
        size = 4 * (file.metadata.num_rows * (len(file.schema) - len(nested)) + items)
        Reader.check_size(max(size, sum(group.total_byte_size for group in groups)), path.stat().st_size)
        table = file.read()
    lists = [field.name for field in table.schema if hasattr(field.type, "value_field")]
    frame = table.drop_columns(lists).to_pandas()
    return pd.concat([frame, *(_spread(table[name], name, frame.index) for name in lists)], axis=1) if lists else frame


def _spread(column: pa.ChunkedArray, name: str, index: pd.Index) -> pd.DataFrame:
    lists = column.combine_chunks()
    lengths = set(lists.value_lengths().to_pylist())
    if len(lengths) > 1 or None in lengths:
        raise InputError(f"column '{name}' holds lists of different lengths")
    width = max(lengths, default=0)
    values = np.asarray(lists.flatten()).reshape(len(lists), width)
    return pd.DataFrame(values, index, [f"{name}_{position}" for position in range(width)])
