"""Finished jobs on disk, so that an interrupted run redoes none of them."""

from contextlib import suppress
from pathlib import Path

from fusionkit.storage import digest, pack, read_packed, write_whole
from fusionkit.trials.jobs import Job, Result
from fusionkit.trials.study import Study


class Journal:
    def __init__(self, folder: Path, study: Study) -> None:
        self.folder = folder
        self.study = study
        folder.mkdir(mode=0o700, exist_ok=True)

    def find(self, job: Job) -> Result | None:
        fields = read_packed(self._path(job))
        return fields and Result(job, **fields)

    def record(self, result: Result) -> None:
        """A failure is not recorded, so that the next attempt tries it again."""
        if result.error is None:
            # A plugin's state may not be plain data, which only costs that fit again.
            with suppress(TypeError):
                fields = {key: value for key, value in vars(result).items() if key != "job"}
                write_whole(self._path(result.job), pack(fields))

    def _path(self, job: Job) -> Path:
        return self.folder / digest(self.study.model_keys[job.model], job.split, job.candidate, job.trial is None)
