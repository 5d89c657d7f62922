import json

import pytest
import yaml
from lab.base import LAB, ROOT, until
from lab.notebook import Notebook, users_pool
from lab.systemd import Machine

CONF = "/var/tmp/lab/slurm.conf"


@pytest.fixture
def machine(folder):
    machine = Machine(folder)
    machine.install_build()
    machine.run(
        "ip address add 127.0.0.2/8 dev lo; groupadd dask; useradd -m ana; useradd -mG dask bo; useradd -m eve"
    )
    machine.run(
        "SLURM_LAB_CONF=SchedulerParameters=batch_sched_delay=0 /share/lab/slurm.sh up /var/tmp/lab plain"
    )
    machine.run("/share/lab/slurm.sh node-start /var/tmp/lab big-1")
    for module in (ROOT / "packaging/dask-plugin/ebb_dask").glob("*.py"):
        machine.write(f"/usr/lib/python3/dist-packages/ebb_dask/{module.name}", module.read_text())
    yield machine
    machine.close()


@pytest.fixture
def log_in(machine):
    notebooks = []

    def start(user):
        inside = [LAB / "systemd.sh", "run", machine.dir, "env", f"--chdir=/home/{user}"]
        notebooks.append(Notebook(*inside, "runuser", "-u", user, "--", "python3", env=machine.environment))
        return notebooks[-1]

    yield start
    for notebook in notebooks:
        notebook.process.communicate(timeout=60)


def test_two_users_under_the_service(machine, log_in):
    pool = users_pool({"type": "slurm_job", "conf": CONF, "list_every": "1s"}, users=["ana"])
    pool["probe"]["discover"]["groups"] = ["dask"]
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"pools": {"notebooks": pool}}))
    machine.run("systemctl start ebb; ebb check --connect")
    jobs = lambda: sorted(machine.run(f"SLURM_CONF={CONF} squeue -ho%u").split())
    ask = lambda user, command: machine.run(f"runuser -u {user} -- ebb {command} 2>&1", check=False)

    users = {name: log_in(name) for name in ("ana", "bo")}
    for name, notebook in users.items():
        notebook(f"cluster = Cluster(name='of-{name}', cores=1); client = Client(cluster)", "None")
        notebook("held = client.submit(lambda: [os.getuid(), os.urandom(8).hex()], pure=False)", "None")
    for notebook in users.values():
        assert notebook("(first := held.result(60))[0] == os.getuid()")
        notebook("cluster.resize(cores=2)")
    machine.run("systemctl restart ebb")
    for notebook in users.values():
        until(lambda notebook=notebook: notebook.threads() == [2])
        assert notebook("client.submit(list, held).result() == first")
        assert "allow.cores is 2" in notebook.error("cluster.resize(cores=4)")
    until(lambda: jobs() == ["ana", "bo"])
    assert "Start worker at" in machine.run("cat /home/ana/.ebb/logs/*.log")

    ana, bo = users.values()
    address, link, place = ana("[cluster.scheduler_address, cluster.dashboard_link, cluster._request]")
    assert "Error" in bo.error(
        f"Client({address!r}, security=cluster.security, timeout=2, set_as_default=False)"
    )
    assert "Error" in bo.error(f"Client({address.replace('tls', 'tcp')!r}, timeout=2, set_as_default=False)")
    fetch = f"__import__('urllib.request').request.urlopen({link.replace('status', 'health')!r}).status"
    assert ana(fetch) == 200 and bo.error(fetch)
    dial = f"line = __import__('socket').socket(1); line.connect('\\0ebb-cluster-{place['id']}')"
    assert bo(dial, "line.recv(9).decode()") == ""
    # Her request, sent by him, is about a cluster of his that does not exist.
    bo(f"cluster.sync(cluster._daemon.ask, command='cluster', **{place | {'millicores': 1000}})")
    assert "of-ana" in ask("ana", "why") and ana.threads() == [2]
    until(lambda: "of-ana" not in ask("bo", "why"))
    assert "you have no cluster" in ask("bo", "why notebooks/ana/of-ana")
    assert "permission denied" in ask("bo", "pause notebooks") and "only root" in ask("bo", "cost --user ana")
    assert "no pool admits the user eve" in log_in("eve").error("Cluster()")

    ana("client.close(); cluster.close()", "None")
    machine.run(f"SLURM_CONF={CONF} scontrol update node=big-1 state=drain reason=test")
    bo("cluster.scale(3)")
    until(lambda: jobs() == ["bo"] * 3)
    machine.run(f"kill -9 {bo('os.getpid()')}")
    until(
        lambda: not jobs() and not machine.workers() if "0 clusters" in machine.run("ebb status") else False
    )
    costs = {row["key"]: row["cost"] for row in json.loads(machine.run("ebb cost --json --by user"))["rows"]}
    assert set(costs) == set(users)
    for name in users:
        (row,) = json.loads(ask(name, "cost --json"))["rows"]
        assert row["key"] == f"notebooks/{name}/of-{name}" and row["cost"] == pytest.approx(costs[name])
    assert not machine.run("journalctl -qu ebb -p warning _COMM=ebb")


def test_init_offers_an_ordinary_user_jobs_and_no_nodes(machine):
    policy = machine.run(f"runuser -u ana -- env SLURM_CONF={CONF} ebb init --slurm")
    (pool,) = yaml.safe_load(policy)["pools"].values()
    assert pool["scaler"]["type"] == "slurm_job" and pool["probe"]["discover"] == {"users": ["ana"]}
