import os
import shutil
import subprocess
import sys

import pytest
import yaml
from lab.base import EBB, LAB, ROOT, script, until
from lab.manual import shown
from lab.slurm import Slurm


@pytest.mark.parametrize(
    "addresses", [str({"net-10.9.9.0/24": ["fd00::2", "127.0.0.2"]}), "net-10.9.9.0/24=fd00::2, 127.0.0.2"]
)
def test_the_openstack_example_against_a_stand_in(ebb, slurm, folder, monkeypatch, addresses):
    shutil.copytree(ROOT / "config/slurm-openstack", folder, dirs_exist_ok=True)
    (folder / "addresses").write_text(addresses)
    for name in ("bin", "machines"):
        (folder / name).mkdir()
    script(folder / "bin/openstack", f'exec {sys.executable} -P {LAB}/openstack_cli.py {folder} "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    (folder / "machines/small-1").write_text("someone else's, with the name of a node")
    slurm.update("small-1", "state=drain", "reason=lent")
    (folder / "refusal").write_text(
        "Quota exceeded for cores: Requested 2, but already used 20 of 20 (HTTP 403)"
    )

    ebb.start(
        yaml.safe_load(ebb.policy_file.read_text())["pools"]["batch"]
        | {"spare": 0, "scale_down": {"grace": "1s"}}
    )
    assert "prints 0 names" in ebb.run("check", "--connect")
    slurm.submit("a")
    until(lambda: slurm.runs())
    assert ebb.logged("failed to start: no capacity")
    assert slurm.node(*until(lambda: ebb.workers(busy=True)), "NodeAddr") == "127.0.0.2"
    slurm.finish("a")
    until(lambda: not ebb.workers())
    assert slurm.running() == ["small-1"]


def test_the_command_of_a_dynamic_node(folder):
    slurm = Slurm(folder, "dynamic")
    command = shown("slurm-layouts.md", "slurmd -Z").format(cores=1, memory_mib=512, shape="rented")
    subprocess.run(["unshare", "--uts", "sh", "-ec", f"hostname localhost; {command}"], check=True)
    until(lambda: slurm.run("sinfo", "-hNpmain", "-o%N %c %m %f") == "localhost 1 512 rented")


def test_the_demo():
    output = subprocess.check_output(["/usr/bin/python3", "-B", ROOT / "bench/demo.py", EBB], text=True)
    assert "starting 4 small for" in output and "back to zero" in output
