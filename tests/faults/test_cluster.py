import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from faults.rig import FUSIONKIT, PATIENCE, bare_environment, kill_tree, require, results, started, wait_for

from fusionkit import Registry, RunError
from fusionkit.recipe.recipe import load_recipes
from fusionkit.trials.shipment import Shipment
from fusionkit.trials.study import prepare_study
from helpers import simulated_cohort, write_cohort

HEAD, NODE = "10.77.0.1", "10.77.0.2"
ADDRESS = f"{HEAD}:6379"
ISOLATED = ["unshare", "--map-root-user", "--net"]
VETH = ["ip", "link", "add", "name", "near", "type", "veth", "peer", "name", "far"]
HOLD = ["sh", "-c", "ip link set lo up && echo ready && exec sleep infinity"]
# `ray start`, except that neither it nor its children look for their address by a socket towards a public DNS server.
RAY = """
import os
from ray._private import services
from ray.scripts.scripts import main
services.node_ip_address_from_perspective = lambda _: os.environ["NODE"]
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
main()
"""
PATIENTS, FEATURES = 60, 10_000


class Machine:
    """Namespaces that a sleeping process holds open."""

    def __init__(self, held, making, *namespaces):
        holder = held.enter_context(started([*making, *HOLD], stdout=subprocess.PIPE, text=True))
        assert holder.stdout.readline() == "ready\n"
        self.held, self.pid = held, holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--preserve-credentials", "--user", "--net", *namespaces]

    def do(self, *command):
        return subprocess.run([*self.enter, *map(str, command)], check=True, capture_output=True, text=True).stdout

    def start(self, *command, **options):
        return self.held.enter_context(started([*self.enter, *command], **options))

    def start_ray(self, address, environment, *flags):
        assert not self.do("ip", "route", "show", "default")
        flags = [*flags, f"--node-ip-address={address}", "--num-cpus=1", "--object-store-memory=100000000", "--block"]
        log = Path(f"{address}.log")
        with log.open("w") as stream:
            command = [sys.executable, "-u", "-c", RAY, "start", *flags]
            ray = self.start(*command, env=environment | {"NODE": address}, stdout=stream, stderr=stream, cwd="/")
        wait_for(lambda: "block forever" in log.read_text(), lambda: ray.poll() is None)
        return ray

    def bytes_received(self, link):
        (line,) = [line for line in Path(f"/proc/{self.pid}/net/dev").read_text().splitlines() if f"{link}:" in line]
        return int(line.split(":")[1].split()[0])


def test_a_run_on_two_nodes_sends_its_data_once_and_outlives_one_node(scene):
    require("cannot make joined network namespaces", *ISOLATED, "--mount", "nsenter", "--net=/proc/self/ns/net", *VETH)
    write_cohort(Path("private/cohort"), simulated_cohort(PATIENTS, {"expression": FEATURES}))
    for name in (scene.recipe({"noise": {"choice": [0, 1, 2, 3, 4]}}), "saboteur.py"):
        Path(name).rename(Path("private", name))
    scene.run("private/model.yaml", data="private/cohort", out="alone")
    scene.fits(forget=True)
    scene.order("meet", 2)
    with ExitStack() as held:
        # Short, for the sake of Ray's sockets.
        temporary = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))
        held.callback(shutil.rmtree, temporary, ignore_errors=True)
        (temporary / "ray_bootstrap_config.yaml").write_text("{}")
        head = Machine(held, ISOLATED)
        node = Machine(held, [*head.enter, "unshare", "--net", "--mount"], "--mount")
        head.do(*VETH, "netns", node.pid)
        for machine, address, link in [(head, HEAD, "near"), (node, NODE, "far")]:
            machine.do("sh", "-c", f"ip address add {address}/24 dev {link} && ip link set {link} up")
        for hidden in (Path("private").resolve(), temporary):
            node.do("mount", "-t", "tmpfs", "none", hidden)
        node.do("sh", "-c", f"echo {{}} > {temporary}/ray_bootstrap_config.yaml")
        assert not node.do("ls", Path("private").resolve())
        environment = bare_environment() | {"RAY_USAGE_STATS_ENABLED": "0"}
        environment |= {"HOME": str(temporary), "TMPDIR": str(temporary), "OMP_NUM_THREADS": "1"}
        environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        # Even with its statistics off, a head node reports that they are off.
        environment |= {"RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9"}
        environment |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
        head.start_ray(HEAD, environment, "--head", "--include-dashboard=false")
        doomed = node.start_ray(NODE, environment, f"--address={ADDRESS}")

        scene.order("hang", 12)
        run = head.start(
            *FUSIONKIT, *scene.arguments("--address", ADDRESS, "--no-tracking"), env=environment, cwd="private"
        )
        wait_for(lambda: len([*scene.orders.glob("hanging-*")]) == 2, lambda: run.poll() is None)
        assert sum(fit["node"] == NODE for fit in scene.fits()) > 2
        assert 1 <= node.bytes_received("far") / (4 * PATIENTS * FEATURES) < 2
        assert [*temporary.glob("fusionkit-*")]
        kill_tree(doomed)
        scene.cancel("hang")

        assert run.wait(PATIENCE) == 0
        assert results("private/out") == results("alone")
        wait_for(lambda: not [*temporary.glob("fusionkit-*")])


def test_a_worker_reads_the_arrays_in_place_and_refuses_other_code(scene):
    registry = Registry.installed()
    study = prepare_study(load_recipes(["model.yaml"], registry), registry, "cohort", None, 0)
    shipment, arrays = Shipment.pack(study)
    values = shipment.unpack(arrays).cohort.blocks["expression"].values
    assert np.shares_memory(values, study.cohort.blocks["expression"].values)
    with pytest.raises(RunError, match="its copy of fusionkit_builtins differs"):
        replace(shipment, packages=shipment.packages | {"fusionkit_builtins": "older"}).unpack(arrays)
