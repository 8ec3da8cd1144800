import errno
import itertools
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from faults.rig import PATIENCE, SEARCH, exit_status, forked, kill_at_rename, require, results, wait_for

from fusionkit import InputError, RunError
from fusionkit.cli.main import main
from fusionkit.graph.cache import StepCache
from fusionkit.results.folder import RunFolder

IN_PROCESS = ("--workers", "0", "--no-tracking")
# Two splits of two candidates on two inner folds, then three refits.
FITS, FITS_OF_A_JOB = 11, 2


@pytest.fixture
def uninterrupted(scene):
    scene.run(out="whole")
    assert len(scene.fits(forget=True)) == FITS
    return results("whole")


def interrupt(scene, monkeypatch, **options):
    """Stops a run when all its fits are done and nothing is written."""
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "replacing", lambda _: signal.default_int_handler(signal.SIGINT, None))
        scene.run(**options)
    scene.fits(forget=True)


def assert_resumes(scene, out, uninterrupted):
    assert not Path(out, "summary.json").exists()
    for table in Path(out).glob("predictions.csv"):
        assert table.read_bytes() == uninterrupted["predictions.csv"]
    scene.run(out=out)
    assert results(out) == uninterrupted
    assert FITS <= len(scene.fits(forget=True)) <= FITS + FITS_OF_A_JOB
    assert {path.name for path in Path(out).rglob(".*")} == {".lock", ".files.json"}


def test_a_kill_at_any_stage_loses_at_most_the_job_in_hand(scene, uninterrupted):
    # Every file arrives by a rename, so these are all the states that a folder passes through. One in three is tried.
    for number in itertools.count(1, 3):
        out = f"killed-{number}"
        with forked(scene.arguments(*IN_PROCESS, out=out), kill_at_rename, number) as process:
            status = exit_status(process)
        if status == 0:
            break
        assert status == -signal.SIGKILL, Path("printed").read_text()
        assert_resumes(scene, out, uninterrupted)
    assert number > 25


def test_a_disk_that_fills_at_any_stage_is_reported_and_the_run_resumes(scene, uninterrupted, monkeypatch, capsys):
    def fsync(_):
        if next(writes) >= number:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    for number in itertools.count():
        out, writes = f"full-{number}", itertools.count()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            status = main(scene.arguments(*IN_PROCESS, out=out))
        if status == 0:
            break
        assert status == 1
        assert f"No space left on device: '{out}/" in capsys.readouterr().err
        assert_resumes(scene, out, uninterrupted)
    assert number > 15


SMALL_DISK = """
import shutil, subprocess, sys
from fusionkit.cli.main import main
for options, status in [("size=24k", 1), ("remount,size=72k", 1), ("remount,size=9m", 0)]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "none", "disk"], check=True)
    assert main(sys.argv[1:]) == status
shutil.copytree("disk/out", "out")
"""


def test_a_real_disk_fills_during_the_fits_and_again_during_the_writing(scene, uninterrupted):
    Path("disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    require("cannot mount a disk in a namespace", *private, "mount", "-t", "tmpfs", "none", "disk")
    command = [*private, sys.executable, "-c", SMALL_DISK, *scene.arguments(*IN_PROCESS, out="disk/out")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"error: .*No space left on device: 'disk/out/.work/(\w+)", done.stderr) == ["jobs", "outputs"]
    assert results("out") == uninterrupted
    assert len(scene.fits()) <= FITS + FITS_OF_A_JOB


def test_ctrl_c_does_not_wait_for_fits_in_threads_and_a_second_run_is_kept_out(scene):
    scene.recipe({})
    scene.order("hang")
    with forked(scene.arguments("--no-tracking")) as process:
        wait_for(scene.is_hanging, process.is_alive)
        with pytest.raises(InputError, match="another run is writing there"):
            scene.run()
        os.kill(process.pid, signal.SIGINT)
        assert exit_status(process) == 130
    assert Path("printed").read_text().endswith("Interrupted. The same command resumes the work.\n")
    assert Path("out/.work").stat().st_mode & 0o077 == 0
    scene.cancel("hang")
    assert scene.run().summary["status"] == "finished"


def change_plugin(scene):
    path = scene.folder / "saboteur.py"
    path.write_text(path.read_text().replace("SCALE = 1.0", "SCALE = -1.0"))


CHANGES = {
    "data": lambda scene: scene.write_cohort(seed=1),
    "recipe": lambda scene: scene.recipe({"noise": {"choice": [1.0, 5.0]}}),
    "splits": lambda scene: scene.recipe(SEARCH, evaluate={"folds": 3, "inner_folds": 2}),
    "plugin": change_plugin,
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_never_mixed_with_earlier_work(scene, uninterrupted, monkeypatch, change):
    monkeypatch.setattr("fusionkit.graph.cache._SHORTEST_SECONDS", -1)
    monkeypatch.setattr("fusionkit.graph.cache._BYTES_PER_SECOND", 1e30)
    interrupt(scene, monkeypatch)
    assert any(path.stat().st_size for path in Path("out/.work/steps").iterdir())
    CHANGES[change](scene)
    scene.run()
    scene.run(out="fresh")
    assert results("out") == results("fresh")
    assert results("out")["predictions.csv"] != uninterrupted["predictions.csv"]
    with pytest.raises(InputError, match="holds a finished run with other data"):
        scene.run(out="whole")
    assert results("whole") == uninterrupted


def test_damaged_work_is_done_again(scene, uninterrupted, monkeypatch):
    interrupt(scene, monkeypatch)
    for path in Path("out/.work").glob("*/*"):
        path.write_bytes(path.read_bytes()[:-9])
    scene.run()
    assert results("out") == uninterrupted


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    assert StepCache(tmp_path / "file" / "steps").get("key", lambda: {"answer": 42}) == {"answer": 42}


def test_a_finished_run_is_not_repeated_unless_a_file_is_gone(scene, uninterrupted):
    scene.run(out="whole")
    assert not scene.fits()
    Path("whole/predictions.csv").unlink()
    scene.run(out="whole")
    assert results("whole") == uninterrupted


def test_a_report_that_fails_loses_nothing_and_is_written_next_time(scene, uninterrupted, monkeypatch):
    def write_report(folder, *_, **__):
        (folder / "report.html").write_text("<html>")
        if broken:
            raise ZeroDivisionError("no pixels")

    monkeypatch.setattr("fusionkit.report.page.write_report", write_report)
    broken = True
    with pytest.raises(RunError, match=r"results are saved, but report\.html could not be written: .*no pixels"):
        scene.run(report=True)
    assert results("out") == uninterrupted
    assert not Path("out/report.html").exists()
    broken = False
    assert scene.run(report=True).summary["unwritten"] == {}
    assert Path("out/report.html").exists()
    assert len(scene.fits()) == FITS
    scene.run(report=True, out="whole")
    assert Path("whole/report.html").exists()


def test_overwriting_keeps_the_old_results_until_the_new_are_whole_and_spares_other_files(scene, monkeypatch):
    scene.run(scene.recipe({}, "old"))
    before = results("out")
    Path("out/models/old/notes.txt").write_text("mine")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RunFolder, "write_summary", lambda *_: 1 / 0)
        scene.run(overwrite=True)
    assert results("out") == before | {"models/old/notes.txt": b"mine"}
    scene.run(overwrite=True)
    assert [path.name for path in Path("out/models/old").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["predictions.csv", "summary.json"])
def test_a_users_own_file_is_not_overwritten(scene, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    with pytest.raises(InputError, match=f"already has {name}"):
        scene.run()
    assert Path("out", name).read_text() == "{}"


def test_a_folder_from_elsewhere_cannot_make_a_run_delete_outside_it(scene):
    scene.run()
    Path("out/.files.json").write_text(json.dumps(["../model.yaml", str(scene.folder / "saboteur.py")]))
    scene.run(overwrite=True)
    assert Path("model.yaml").exists() and Path("saboteur.py").exists()
