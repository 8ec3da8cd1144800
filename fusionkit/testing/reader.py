"""The contract of readers."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from fusionkit.testing.clauses import Contract, require


@dataclass
class ReaderContract(Contract):
    operator: Any
    options: Any
    file: Path | None

    def check_other_files(self) -> None:
        """Every reader is asked about every file, so one that raises, or takes all, would break other cohorts."""
        with TemporaryDirectory() as folder:
            contents = {"empty": b"", "binary.dat": bytes(range(256)), "plain.csv": b"patient_id,x\nP1,1\n"}
            for name, content in contents.items():
                (path := Path(folder, name)).write_bytes(content)
                taken = self.operator.accepts(path) and self.operator.priority >= 0
                require(not taken, f"it accepts the unrelated file {name}; be stricter, or give it a negative priority")

    def check_table(self) -> None:
        if self.file is None:
            return
        table = self.operator(self.options).read(self.file, None)
        require(isinstance(table, pd.DataFrame) and not table.empty, "`read` must return a DataFrame with rows")
        texts = all(isinstance(value, str) for value in table.iloc[:, 0])
        require(texts, "the first column must hold the IDs as text, so that 007 stays 007")
