import json
import os
import subprocess

import pytest
import yaml
from lab.base import EBB, script, until
from lab.dask import Dask
from lab.kubernetes import Namespace, Tenant
from lab.slurm import Slurm


@pytest.fixture(autouse=True)
def bare_account(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    (folder / "none.conf").touch()
    monkeypatch.setenv("SLURM_CONF", str(folder / "none.conf"))


def init(*arguments, code=0):
    done = subprocess.run([EBB, "init", *arguments], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    assert code == 0 or not done.stdout
    return done


def start(ebb, printed):
    """Runs the policy as it was printed, but for a state directory and a shorter grace."""
    ebb.policy = yaml.safe_load(printed.replace("# state_dir", "state_dir").replace("grace: 5m", "grace: 1s"))
    ebb.start()
    assert json.loads(ebb.run("check", "--connect", "--json"))["ok"]


def test_with_nothing_to_find_it_says_where_it_looked():
    said = init(code=1).stderr
    assert all(part in said for part in ("no Slurm", "no Dask: http://127.0.0.1:8787", ".kube/config"))
    assert "no Slurm" not in init("--dask", "http://127.0.0.1:9", code=1).stderr
    init("--start", "/bin/true", code=2)


def test_dask(ebb, folder):
    dask = Dask(folder, prefix="/team")
    assert "status 404" in init("--dask", dask.url + "/other", code=1).stderr
    assert "a name is" in init("--dask", dask.url, "--name", 'a"\npools: {}', code=2).stderr
    start(ebb, init("--dask", dask.url + "/status").stdout)
    assert ebb.policy["name"] == os.uname().nodename.split(".")[0]
    dask.client.submit("a")
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    until(lambda: not ebb.workers("dask"))


def test_it_says_if_the_services_workers_could_not_run_the_admins_dask(dask, folder, monkeypatch):
    (home := folder / "home").mkdir(mode=0o700)
    script(home / "dask", "")
    monkeypatch.setenv("PATH", str(home))
    assert f"cannot reach {home}/dask" in init("--dask", dask.url).stderr
    home.chmod(0o755)
    assert "to do" not in init("--dask", dask.url).stderr


def test_slurm_with_the_sites_programs(ebb, slurm, folder):
    assert "to do: write /etc/ebb/start-node" in init().stderr
    scaler = slurm.pool()["scaler"]
    odd = script(folder / 'start: "it" #1', f'exec {scaler["start"][0]} "$@"')
    start(ebb, init("--start", odd, "--stop", scaler["stop"][0], "--name", "007").stdout)
    pool = ebb.policy["pools"]["batch"]
    assert (ebb.policy["name"], pool["max"]) == ("007", 20)
    nodes = sorted(shape["nodes"] for shape in pool["shapes"].values())
    assert nodes == ["big-[1-2]", "big-[3-4]", "small-[1-16]"]
    slurm.submit("a", "--gres=gpu:a100:1")
    until(lambda: slurm.runs())
    assert slurm.running() == ["big-3"]
    slurm.finish("a")
    slurm.until_all_off()


def test_what_it_writes_for_slurm_can_be_replayed_at_once(ebb, slurm, folder):
    ebb.policy_file.write_text(init().stdout.replace("# state_dir", "state_dir"))
    jobs = "Submit|ElapsedRaw|AllocTRES\n1800000000|60|cpu=1,gres/gpu=1\n1800000000|60|cpu=1\n"
    assert json.loads(ebb.run("simulate", "/dev/stdin", "--boot=1m", "--json", input=jobs))["jobs"] == 2


def test_slurm_beside_power_saving_leaves_out_the_nodes_that_stay_on(ebb, folder):
    Slurm(folder, "powersave", conf="SuspendExcNodes=small-[1-2]\nSuspendExcParts=large")
    start(ebb, init("--slurm").stdout)
    pool = ebb.policy["pools"]["batch"]
    assert "write: ResumeProgram=/bin/true" in init("--start", "/bin/true", "--stop", "/bin/true").stderr
    assert pool["probe"]["power_saving"] and "scaler" not in pool
    assert pool["shapes"] == {"small": {"nodes": "small-[3-16]", "price": 0, "cores": 2, "memory": "4096MiB"}}
    until(lambda: ebb.status("batch")["healthy"])


def test_kubernetes(ebb, kubernetes, folder, monkeypatch):
    kubernetes.install_dask_types()
    space = Namespace(kubernetes, folder, "ebb-discover", "ebb-operator", "ebb-workers")
    tenant = Tenant(space, "one").connect().give_worker_spec()
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    assert "forbidden" in init("--namespace", "kube-system", code=1).stderr
    printed = init().stdout
    config = yaml.safe_load((folder / "kubeconfig").read_text())
    (folder / "first").mkdir()
    (first := folder / "first/config").write_text(
        yaml.safe_dump({"current-context": "lab", "contexts": config["contexts"]})
    )
    monkeypatch.setenv("KUBECONFIG", f"{first}:{folder}/missing:{folder}/kubeconfig")
    assert space.name in init().stdout
    monkeypatch.delenv("KUBECONFIG")
    assert printed == init("--kubeconfig", folder / "kubeconfig").stdout
    start(ebb, printed)
    tenant.client.submit("a")
    tenant.client.finish("a")
    assert tenant.client.results() == ["a"]
    tenant.client.release()
    until(lambda: not space.workers())
