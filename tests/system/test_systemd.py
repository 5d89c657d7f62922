import pytest
from lab.base import ROOT, throughout, until
from lab.manual import shown
from lab.systemd import Machine

DASK_CLIENT = """
import os, time
from distributed import Client, get_worker

def task(name):
    get_worker().log_event("runs", [name, os.getuid(), sorted(os.environ), os.access("/var/lib/ebb", os.R_OK)])
    while not os.path.exists("/share/finish"):
        time.sleep(0.1)

client = Client("127.0.0.1:8786", timeout=60)
futures = client.map(task, range(4))
client.gather(futures)
while not os.path.exists("/share/release"):
    time.sleep(0.1)
client.gather(futures)
runs = [run for _, run in client.get_events("runs")]
assert sorted(run[0] for run in runs) == [0, 1, 2, 3], runs
assert len({run[1] for run in runs} - {0, os.stat("/var/lib/ebb").st_uid}) == 4, runs
assert not any("DAEMON_ONLY" in run[2] or run[3] for run in runs), runs
open("/share/verified", "w").close()
"""

SLURM_POLICY = """
pools:
  batch:
    probe: {type: slurm, conf: /var/tmp/lab/slurm.conf}
    scaler:
      type: command
      start: [/var/tmp/power, node-start, "{name}"]
      stop: [/var/tmp/power, node-stop, "{name}"]
    max: 10
    scale_down: {grace: 1s}
    shapes:
      big: {nodes: "big-[1-4]", price: 1}
      small: {nodes: "small-[1-16]", price: 0.08}
"""


JOBS_POLICY = """
pools:
  jobs:
    probe: {type: dask, url: "http://127.0.0.1:8787"}
    scaler: {type: slurm_job, user: alice, conf: /var/tmp/lab/slurm.conf, command: [dask, worker, "{scheduler}"]}
    min: 1
    max: 1
    scale_up: {retry: 1s}
    shapes:
      default: {cores: 1, memory: 1GiB}
"""

# The nodes are machines of their own, so they run outside ebb's unit.
POWER = """#!/bin/sh -e
cat /etc/slurm/for-its-group
touch /var/tmp/requests/$2.$1
while [ -e /var/tmp/requests/$2.$1 ]; do sleep 0.1; done
"""
CLOUD = """#!/bin/sh
while sleep 0.1; do
  for request in $(ls /var/tmp/requests); do
    [ -e /share/boot ] && /share/lab/slurm.sh ${request#*.} /var/tmp/lab ${request%.*} && rm /var/tmp/requests/$request
  done
done
"""


@pytest.fixture
def machine(folder):
    machine = Machine(folder)
    machine.install_build()
    yield machine
    machine.close()


def test_dask_as_a_service(machine):
    policy = (ROOT / "config/dask-local/ebb.yaml").read_text()
    machine.write(
        "/etc/ebb/ebb.yaml", policy.replace("cores: 2", "cores: 1").replace("grace: 5m", "grace: 1s")
    )
    machine.write(
        "/etc/systemd/system/ebb.service.d/test.conf", "[Service]\nEnvironment=DAEMON_ONLY=1\nWatchdogSec=3"
    )
    machine.write("/root/client.py", DASK_CLIENT)
    machine.run("systemctl daemon-reload; systemd-run dask scheduler --host 127.0.0.1; systemctl start ebb")
    machine.run("ebb check --connect", check=False)
    machine.run("systemd-run python3 /root/client.py")
    names = until(lambda: len(machine.workers()) == 4 and machine.workers())
    machine.run("systemctl restart ebb")
    until(lambda: machine.workers(busy=True) == names)
    machine.run("systemctl reload ebb; systemctl stop ebb; rm -r /var/lib/ebb; systemctl start ebb")
    until(lambda: machine.workers(busy=True) == names)
    until(lambda: "4 workers" in machine.run("systemctl show -P StatusText ebb"))

    machine.run(
        "echo 'bad: 1' >>/etc/ebb/ebb.yaml; if systemctl reload ebb; then false; fi; sed -i '$d' /etc/ebb/ebb.yaml"
    )
    assert "unknown key 'bad'" in machine.journal("EBB_EVENT=bad_policy")[0]["MESSAGE"]
    assert machine.run("systemctl show -P NRestarts ebb") == "0"
    machine.run("kill -STOP $(systemctl show -P MainPID ebb)")
    until(lambda: machine.run("systemctl show -P NRestarts -P ActiveState ebb").split() == ["1", "active"])

    (machine.share / "finish").touch()
    until(lambda: machine.workers(busy=False, state="ready") == names)
    throughout(2, lambda: machine.workers() == names)
    (machine.share / "release").touch()
    until(lambda: not machine.workers())
    assert (machine.share / "verified").exists()
    assert not machine.run(
        "systemctl list-units --all --plain --no-legend 'ebb-worker@*'; ls /run/ebb/workers"
    )

    (start,) = machine.journal("EBB_POOL=notebooks EBB_EVENT=start")
    assert start["MESSAGE"] == "notebooks: starting 4 default for 4 waiting tasks"
    assert (start["EBB_SHAPE"], sorted(start["EBB_WORKER"])) == ("default", names)
    assert machine.journal(f"EBB_WORKER={names[0]}")[-1]["EBB_EVENT"] == "stopped"
    machine.run("if runuser -u nobody -- ebb status; then false; fi; runuser -u nobody -g ebb -- ebb status")
    machine.run("if runuser -u ebb -- systemctl --no-ask-password stop dbus; then false; fi")


def test_slurm_as_slurm_user(machine):
    def slurm(command):
        return machine.run(f"cd /var/tmp; SLURM_CONF=/var/tmp/lab/slurm.conf runuser -u slurm -- {command}")

    machine.run("ip address add 127.0.0.2/8 dev lo")
    machine.run("install -d -o slurm /var/tmp/requests")
    slurm(
        "env SLURM_LAB_CONF=PrologSlurmctld=/usr/libexec/ebb/slurm-prolog /share/lab/slurm.sh up /var/tmp/lab"
    )
    machine.run("install -m640 -g slurm /dev/null /etc/slurm/for-its-group")
    machine.write("/var/tmp/power", POWER)
    machine.write("/var/tmp/cloud", CLOUD)
    machine.run("systemd-run --uid=slurm /var/tmp/cloud")
    machine.write(
        "/var/tmp/job", "#!/bin/sh\necho $1 >>/var/tmp/runs\nuntil [ -e /share/finish ]; do sleep 0.1; done"
    )
    machine.write("/etc/ebb/ebb.yaml", SLURM_POLICY)
    machine.run(shown("slurm.md", "slurm-user.conf") + "systemctl start ebb")
    assert "may update nodes" in slurm("ebb check --connect")
    slurm(f"sbatch --dependency=afterok:{slurm('sbatch --parsable --hold job held')} job dependent")
    until(lambda: "ebb-closed" in slurm("scontrol show reservation"))
    for name in "abc":
        slurm(f"sbatch --exclusive job {name}")

    nodes = ["small-1", "small-2", "small-3"]
    until(lambda: len(machine.run("ls /var/tmp/requests").split()) == 3)
    machine.run("systemctl restart ebb")
    (machine.share / "boot").touch()
    until(lambda: machine.workers(busy=True) == nodes)
    machine.run("systemctl restart ebb; systemctl reload ebb")
    until(lambda: machine.workers(busy=True) == nodes)
    (machine.share / "finish").touch()
    until(lambda: not machine.workers())
    assert machine.run("sort /var/tmp/runs").split() == ["a", "b", "c"]
    assert machine.run("cut -d' ' -f3 /var/tmp/lab/events | sort").split() == sorted(nodes * 2)
    assert not machine.run("pgrep -x slurmd", check=False)
    machine.write("/var/tmp/retire-service", (ROOT / "packaging/retire-service").read_text())
    assert "out of slurm.conf" in machine.run(
        "SLURM_CONF=/var/tmp/lab/slurm.conf /var/tmp/retire-service 2>&1"
    )
    assert "ebb-closed" not in slurm("scontrol show reservation")


def test_slurm_jobs_run_under_the_policys_user_once_that_is_allowed(machine):
    machine.run(
        "ip address add 127.0.0.2/8 dev lo; useradd alice; systemd-run dask scheduler --host 127.0.0.1"
    )
    machine.run(
        "/share/lab/slurm.sh up /var/tmp/lab plain; /share/lab/slurm.sh node-start /var/tmp/lab small-1"
    )
    machine.write("/etc/ebb/ebb.yaml", JOBS_POLICY)
    machine.run("systemctl start ebb")
    until(lambda: "/etc/ebb/users/alice" in machine.run("journalctl -u ebb"))
    machine.run("install -D /dev/null /etc/ebb/users/alice")
    until(lambda: machine.workers(state="ready"))
    assert machine.run("SLURM_CONF=/var/tmp/lab/slurm.conf squeue -ho%u") == "alice"
    machine.run("ebb drain jobs")
    until(lambda: not machine.workers())
    assert not machine.run("pgrep -u alice -f dask", check=False)
