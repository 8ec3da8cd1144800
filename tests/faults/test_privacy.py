import ipaddress
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from faults.rig import PATIENCE, PLUGIN, bare_environment, require, tracked_runs

LOOPBACK_ONLY = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
STRACE = ["strace", "--follow-forks", "--seccomp-bpf", "-qq", "-s", "300", "--signal=none"]
UV = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])) or "uv"


def test_a_default_run_under_uv_from_a_subfolder_stays_on_loopback_and_leaves_no_trace(scene, tmp_path_factory):
    require("cannot make a network namespace", *LOOPBACK_ONLY, "true")
    require("strace is not installed, or may not trace", *STRACE, "-o", os.devnull, "true")
    require("uv is not installed", UV, "--version")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    home, temporary, packages = (elsewhere / name for name in ("home", "tmp", "packages"))
    for folder in (home, temporary, packages / "saboteur-1.dist-info", Path("study")):
        folder.mkdir(parents=True)
    shutil.copy(PLUGIN, packages)
    (packages / "saboteur-1.dist-info/METADATA").write_text("Name: saboteur\nVersion: 1\n")
    (packages / "saboteur-1.dist-info/entry_points.txt").write_text("[fusionkit]\nsaboteur = saboteur\n")
    Path("pyproject.toml").write_text('[project]\nname = "study"\nversion = "1"\nrequires-python = ">=3.11"\n')
    Path("cohort").rename("study/cohort")
    Path(scene.recipe({"noise": {"choice": [0, 1]}}, plugins=[])).rename("study/model.yaml")
    # MLflow keeps quiet by itself when it sees CI or pytest.
    environment = bare_environment() | {"LOKY_MAX_CPU_COUNT": "1"}
    environment |= {"HOME": str(home), "TMPDIR": str(temporary), "PYTHONPATH": str(packages)}
    environment |= {"UV_PROJECT_ENVIRONMENT": sys.prefix, "UV_CACHE_DIR": str(elsewhere / "uv")}
    environment |= {"RAY_ADDRESS": "127.0.0.1:7001", "MLFLOW_TRACKING_URI": "http://127.0.0.1:7002"}
    trace = [*STRACE, "--trace=connect,bind,sendto,sendmsg,sendmmsg,execve,mkdir,mkdirat", "-o", elsewhere / "trace"]
    command = [*LOOPBACK_ONLY, *trace, UV, "run", "--offline", "--no-sync", "fusionkit", "run", "model.yaml"]

    # strace ends only when every process has, so this also shows that none stays behind.
    options = {"cwd": "study", "env": environment, "timeout": PATIENCE}
    done = subprocess.run([*command, "--data", "cohort", "--device", "cpu"], capture_output=True, text=True, **options)

    assert done.returncode == 0, done.stderr
    assert all(re.match(r"\d+/\d+ fits|No Ray worker", line) for line in done.stderr.splitlines()), done.stderr
    calls = (elsewhere / "trace").read_text(errors="replace")
    addresses = {ipaddress.ip_address(text) for text in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)}
    assert {str(each) for each in addresses if not (getattr(each, "ipv4_mapped", None) or each).is_loopback} == set()
    assert addresses and not {"53", "7001", "7002"} & set(re.findall(r"htons\((\d+)\)", calls))
    assert "raylet" in calls and "working_dir_files/_ray_pkg" not in calls
    assert len(re.findall(r'execve\("[^"]*/uv"', calls)) == 1
    assert not [path for path in [*home.iterdir(), *temporary.iterdir()] if not path.match("uv-*.lock")]
    assert not [folder for folder in re.findall(r'mkdir\("(/tmp/fk-\w+)"', calls) if Path(folder).exists()]
    assert {path.name for path in Path("study").iterdir()} == {"cohort", "model.yaml", "runs"}
    assert not Path(".venv").exists()
    assert [len(runs) for runs in tracked_runs(Path("study/runs/mlflow.db"))] == [1, 4]
    (out,) = Path("study/runs").glob("model-*")
    assert (out / "report.html").exists()
    assert not [
        path for path in out.rglob("*") if path.is_file() and path.stat().st_size and path.stat().st_mode & 0o077
    ]
