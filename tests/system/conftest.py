import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from lab.base import EBB, kill_all_but, processes
from lab.daemon import Ebb
from lab.dask import Dask
from lab.ec2 import Ec2, Moto
from lab.kubernetes import Kubernetes
from lab.slurm import Slurm, state_of


@pytest.fixture
def folder():
    """A short path that any account can reach. Whatever the test started is ended afterwards."""
    before = processes()
    path = Path(tempfile.mkdtemp(prefix="ebb-"))
    path.chmod(0o755)
    yield path
    kill_all_but(before)
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def ebb(folder):
    daemon = Ebb(folder)
    yield daemon
    assert daemon.process is None or daemon.process.poll() in (None, 0), daemon.log()


@pytest.fixture
def dask(folder):
    return Dask(folder)


@pytest.fixture
def slurm(folder):
    return Slurm(folder)


@pytest.fixture(scope="module")
def kubernetes():
    with tempfile.TemporaryDirectory(prefix="ebb-") as path:
        cluster = Kubernetes(Path(path))
        yield cluster
        cluster.close()


@pytest.fixture(scope="module")
def moto():
    with contextlib.closing(Moto()) as server:
        yield server


@pytest.fixture
def ec2(moto, folder, monkeypatch):
    cloud = Ec2(moto, folder)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in cloud.environment.items():
        monkeypatch.setenv(name, value)
    yield cloud
    assert not cloud.audit()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
    if report.failed and (daemon := item.funcargs.get("ebb")) and daemon.log_file.exists():
        status = subprocess.run([EBB, "status", "-c", daemon.policy_file], capture_output=True, text=True)
        report.sections += [("ebb's log", daemon.log()[-6000:]), ("ebb status", status.stdout[:3000])]
    if report.failed and (folder := item.funcargs.get("folder")):
        for marker in folder.glob("**/.slurm-lab"):
            report.sections.append(("Slurm's state", state_of(marker.parent)))
