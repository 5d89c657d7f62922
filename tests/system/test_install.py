"""The packages, used as the README and docs/install.md say."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml
from lab.base import EBB, ROOT, until
from lab.manual import shown
from lab.systemd import TOOLS, Machine

CLIENT = """
import os, time
from distributed import Client, get_worker

def task(name):
    get_worker().log_event("runs", name)
    while not os.path.exists("/share/finish"):
        time.sleep(0.1)

client = Client("127.0.0.1:8786", timeout=60)
client.gather(client.map(task, range(2)))
assert sorted(name for _, name in client.get_events("runs")) == [0, 1]
open("/share/ran-once", "w").close()
"""

# Debian's rpm runs the package's scripts, but does not know what Debian has installed.
RPM = {
    "install": "rpm -i --nodeps dist/ebb-*.rpm",
    "upgrade": "rpm -U --nodeps next/ebb-*.rpm",
    "remove": "rpm -e ebb",
}
DEB = {
    "install": shown("README.md", "apt-get install"),
    "upgrade": shown("install.md", "apt-get install").replace("dist/", "next/"),
    "remove": shown("install.md", "apt-get remove"),
}


@pytest.fixture(scope="module")
def packages():
    with tempfile.TemporaryDirectory(prefix="ebb-") as path:
        build = [ROOT / "packaging/build.sh", Path(EBB).parent]
        subprocess.run([*build, f"{path}/dist"], check=True)
        subprocess.run([*build, f"{path}/next", "deb", "rpm"], env=os.environ | {"REVISION": "2"}, check=True)
        yield Path(path)


@pytest.fixture
def machine(folder, packages):
    machine = Machine(folder)
    for name in ("dist", "next"):
        shutil.copytree(packages / name, machine.share / name)
    yield machine
    machine.close()


def start_one_worker(machine):
    """With the pool that the default policy has in a comment."""
    machine.run(r"sed -i -E 's/^#(  +[a-z_]+:)/\1/; s/max: 4/min: 1\n    max: 1/' /etc/ebb/ebb.yaml")
    machine.run("systemd-run dask scheduler; systemctl start ebb")
    return until(lambda: machine.workers(state="ready"))[0]


def ledger(machine):
    return {row["key"] for row in json.loads(machine.run("ebb cost --by worker --json"))["rows"]}


@pytest.mark.parametrize("how", [DEB, RPM], ids=["deb", "rpm"])
def test_install_scale_upgrade_in_mid_run_and_remove(machine, how):
    machine.run(how["install"])
    assert machine.run("systemctl is-active ebb", check=False) == "inactive"
    assert machine.run("ebb check").endswith("ok, 0 pools")

    machine.run("systemd-run dask scheduler")
    until(lambda: machine.run("ebb init", check=False))
    assert "the scheduler answers" in machine.run(shown("README.md", "ebb init"))
    assert "0 of" in machine.run(shown("README.md", "systemctl enable"))
    machine.run(
        r"sed -i -E 's/grace: 5m/grace: 1s/; s/cores: [0-9]+/cores: 1/; s/max: [0-9]+/max: 2/' /etc/ebb/ebb.yaml"
    )
    machine.run("systemctl reload ebb")
    policy = machine.run("cat /etc/ebb/ebb.yaml")
    machine.write("/root/client.py", CLIENT)
    machine.run("systemd-run python3 /root/client.py")
    names = until(lambda: len(machine.workers()) == 2 and machine.workers(busy=True) and machine.workers())

    daemon = machine.run("systemctl show -P MainPID ebb")
    machine.run(how["upgrade"])
    assert machine.run("systemctl show -P MainPID ebb") not in (daemon, "0")
    assert machine.run("systemctl is-enabled ebb; cat /etc/ebb/ebb.yaml") == f"enabled\n{policy}"
    until(lambda: machine.workers(busy=True) == names)
    (machine.share / "finish").touch()
    until(lambda: (machine.share / "ran-once").exists())
    until(lambda: not machine.workers())
    assert ledger(machine) == set(names)

    assert "starting 2 default" in machine.run(shown("commands.md", "journalctl").replace("batch", "dask"))
    machine.run(shown("troubleshooting.md", "ebb explain"))
    assert "key,cost" in machine.run(shown("cost.md", "ebb cost"))
    machine.run("mkdir /backups;" + shown("cost.md", "sqlite3"))
    assert machine.run("sqlite3 /backups/ebb.db 'SELECT count(*) FROM workers'") == "2"

    machine.run(shown("install.md", "ebb drain"))
    assert "left running" not in machine.run(f"exec 2>&1; {how['remove']}")
    assert not machine.run("pgrep -x ebb; find /usr /etc/systemd -name 'ebb*'", check=False)
    assert machine.run("cat /etc/ebb/ebb.yaml*; test -s /var/lib/ebb/ebb.db") == policy


def test_removal_names_the_workers_that_it_leaves_and_the_next_installation_adopts_them(machine):
    machine.run(DEB["install"])
    name = start_one_worker(machine)
    assert name in machine.run(f"exec 2>&1; {DEB['remove']}")
    machine.run(DEB["install"] + "systemctl start ebb")
    until(lambda: machine.workers(state="ready") == [name])
    machine.run("apt-get purge -y ebb; test ! -e /etc/ebb; test ! -e /var/lib/ebb")


def test_man_pages_and_completion(machine):
    machine.run(DEB["install"])
    assert "ebb drain POOL [WORKER]" in machine.run("man ebb")
    assert "scale_up.boot_timeout" in machine.run("man 5 ebb.yaml")
    assert not machine.run("man --warnings ebb ebb.yaml 2>&1 >/dev/null")

    machine.run("cp /usr/share/ebb/examples/dask-local/ebb.yaml /etc/ebb")
    for typed, expected in {
        "re": "resume retry reload release",
        "drain n": "notebooks",
        "cost --by j": "job",
        "run --d": "--dry-run",
        "-c /etc/": "",
    }.items():
        bash = f"""COMP_WORDS=(ebb {typed}) COMP_CWORD={len(typed.split())}
            . /usr/share/bash-completion/completions/ebb; _ebb ebb; echo ${{COMPREPLY[*]}}"""
        assert machine.run(bash) == expected
        zsh = f"""words=(ebb {typed}); CURRENT=$#words; compadd() {{ echo ${{(P)2}} }}; _files() {{ }}
            autoload _ebb; _ebb"""
        assert machine.run(f"zsh -c '{zsh}'") == expected


def test_the_wheel(machine):
    machine.run(DEB["install"])
    machine.write("/etc/dask/token", "plugin-secret")
    machine.write("/root/scheduler", shown("dask.md", "pip install"))
    machine.run(
        "systemd-run --same-dir -E PIP_BREAK_SYSTEM_PACKAGES=1 -E PIP_NO_DEPS=1 bash -e /root/scheduler"
    )
    until(lambda: machine.run("ebb init >/etc/ebb/ebb.yaml && echo found", check=False))
    assert "can be drained" in machine.run("ebb check --connect")
    machine.run(r"sed -i 's|^ *url:.*|&\n      token_file: /etc/dask/token|' /etc/ebb/ebb.yaml")
    assert "with ebb's plugin" in machine.run("ebb check --connect")


def test_installing_from_source(machine):
    install = ["cmake", "--install", Path(EBB).parent]
    subprocess.check_output(install, env=os.environ | {"DESTDIR": str(machine.share / "build")})
    shutil.copytree(ROOT / "packaging", machine.share / "packaging")
    # The container has no cmake, so that step has run outside.
    machine.run(shown("install.md", "cmake --install").replace("cmake --install build", "cp -r build/usr /"))
    start_one_worker(machine)
    assert "/usr/local/bin/ebb" in machine.run("systemctl show -P ExecStart ebb")


def test_the_rpms_program_runs_on_the_libraries_of_enterprise_linux_9(packages, dask, folder):
    (rpm,) = packages.glob("dist/*.rpm")
    subprocess.run(f"rpm2archive - <{rpm} | tar xz", shell=True, cwd=folder, check=True)
    el9 = TOOLS / "el9"
    (glibc,) = el9.glob("*/sysroot/lib64")
    (loader,) = glibc.glob("ld-linux*")
    program = [loader, "--inhibit-cache", "--library-path", f"{folder}/usr/lib/ebb:{glibc}:{el9}/lib"]
    program.append(folder / "usr/bin/ebb")

    def run(*arguments, **variables):
        return subprocess.check_output(
            [*program, *arguments], env=os.environ | variables, text=True, cwd=folder
        )

    libraries = [line.split()[2] for line in run(LD_TRACE_LOADED_OBJECTS="1").splitlines() if "=>" in line]
    assert libraries and all(path.startswith((str(folder), str(el9))) for path in libraries), libraries

    policy = yaml.safe_load(run("init", "--dask", dask.url, LD_BIND_NOW="1"))
    (folder / "ebb.yaml").write_text(yaml.safe_dump(policy | {"state_dir": "state"}))
    daemon = subprocess.Popen([*program, "run", "-c", folder / "ebb.yaml"], stderr=subprocess.PIPE, text=True)
    assert "is watching 1 pool" in daemon.stderr.readline()
    until(lambda: json.loads(run("status", "--json", "-c", "ebb.yaml"))["pools"][0]["healthy"])
    assert json.loads(run("cost", "--json", "-c", "ebb.yaml"))["total"] == 0
