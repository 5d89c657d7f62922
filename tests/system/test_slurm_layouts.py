import os

from lab.base import script, throughout, until
from lab.dask import Dask
from lab.kubernetes import HOST, Namespace
from lab.slurm import QUICK, Slurm

POWER_SAVING = f"{QUICK}\nSuspendTime=3600\nSuspendTimeout=1\nSlurmctldParameters=power_save_interval=1"
DYNAMIC = {
    "small": {"cores": 2, "memory": "4GiB", "price": 1},
    "big": {"cores": 16, "memory": "64GiB", "price": 9, "features": ["big", "fast"], "max": 1},
}


def test_dynamic_nodes(ebb, folder):
    slurm = Slurm(folder, "dynamic", conf="")
    pool = slurm.pool(listed=True, shapes=DYNAMIC, max=4)
    ebb.start(pool)
    placeholders = lambda: slurm.run("scontrol", "--future", "show", "node").count("State=FUTURE")
    until(lambda: placeholders() == 5)
    assert "error" not in ebb.run("check", "--connect")
    slurm.submit("a", "-C", "fast")
    until(lambda: slurm.runs(), timeout=15)
    slurm.submit("b", "--exclusive")
    until(lambda: len(slurm.runs()) == 2, timeout=15)
    assert [name.split("-")[2] for name in slurm.started()] == ["big", "small"]
    pool["max"] = 2
    ebb.crash_and_restart(lose_state=True)
    until(lambda: placeholders() == 3 and len(ebb.workers(busy=True)) == 2)
    slurm.finish("a", "b")
    until(lambda: not slurm.running() and "head-work" not in slurm.run("scontrol", "show", "node"))
    assert slurm.runs() == ["a", "b"]


def test_a_dynamic_node_that_registers_while_it_is_stopped_takes_no_job(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    halt = "touch stopping; until [[ -e halt ]]; do sleep 0.1; done"
    ebb.start(slurm.pool(before_start="exit", before_stop=halt, listed=True, shapes=DYNAMIC, max=1))
    every_node = lambda: slurm.run("scontrol", "--future", "show", "node")
    until(lambda: "FUTURE" in every_node())
    job = slurm.submit("cancelled")
    (name,) = until(lambda: ebb.workers())
    slurm.run("scancel", job)
    until(lambda: (folder / "stopping").exists())
    slurm.submit("a")
    slurm.lab("node-start", name)
    until(lambda: f"NodeName={name}" in slurm.run("scontrol", "show", "node"))
    throughout(3, lambda: not slurm.runs())
    assert "DRAIN" in slurm.node(name)
    (folder / "halt").touch()
    until(lambda: name not in every_node())

    (other,) = until(lambda: ebb.workers())
    slurm.run("scancel", "--me")
    until(lambda: ebb.logged(f"{other} is gone") and other not in every_node())
    assert not ebb.logged(" error ")


def test_dynamic_nodes_leave_together_though_only_one_has_registered(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    pool = slurm.pool(before_start="touch machines/$1; exit", listed=True, shapes=DYNAMIC, max=2, min=2)
    ebb.start(pool)
    until(lambda: len(slurm.running()) == 2)
    slurm.lab("node-start", max(slurm.running()))
    until(lambda: ebb.workers(state="ready"))
    ebb.run("drain", "work")
    until(lambda: not ebb.workers())
    assert not ebb.logged(" error ")


def test_s5_slurmd_in_pods(ebb, kubernetes, folder):
    slurm = Slurm(folder, "dynamic", conf=f"{QUICK}\nProctrackType=proctrack/pgid", host=HOST)
    (folder / "job").write_text((folder / "job").read_text().replace("/bin/bash", "/usr/bin/bash"))
    space = Namespace(kubernetes, folder, "ebb-workers")
    conf = "CPUs={cores} RealMemory={memory_mib} Feature={shape}"
    spec = space.pod_spec("/usr/sbin/slurmd", "-D", "-Z", "-f", slurm.dir / "slurm.conf", "--conf", conf)
    ebb.start(space.pool("", spec, probe={"type": "slurm"}, shapes={"small": {"cores": 1, "memory": "1GiB"}}))
    until(lambda: ebb.status()["healthy"])
    slurm.submit("a")
    until(lambda: slurm.runs())
    (pod,) = space.workers()
    space.cluster.kubectl("cordon", "node1")
    until(lambda: ebb.workers(state="draining") and "DRAIN" in slurm.node(pod))
    throughout(2, lambda: not space.evictable(pod))
    slurm.finish("a")
    until(lambda: not space.workers() and pod not in slurm.run("scontrol", "show", "node"))
    assert slurm.runs() == ["a"] and ebb.started() == 1


def test_nodes_that_must_leave_while_slurm_powers_them_up_lose_no_job(ebb, folder):
    slurm = Slurm(folder, "powersave", POWER_SAVING)
    script(slurm.dir / "boot-hook", f"until [[ -e {folder}/go ]]; do sleep 0.1; done")
    pool = slurm.pool(probe={"type": "slurm", "power_saving": True}, spare=1)
    del pool["scaler"]
    ebb.start(pool)
    until(lambda: slurm.started() == ["small-1"])
    job = slurm.submit("a", "-c16", "--no-requeue")
    until(lambda: ebb.workers(busy=True) == ["big-1"] and "big-1" in slurm.started())
    ebb.run("drain", "work")
    until(lambda: ebb.workers(state="stopping") == ["small-1"])
    throughout(2, lambda: slurm.run("squeue", "-ho%T", "-j", job) == "CONFIGURING")
    slurm.finish("a")
    (folder / "go").touch()
    until(lambda: slurm.runs() == ["a"] and not ebb.workers(), 90)
    until(lambda: slurm.events("node-stop") == slurm.started() == ["big-1", "small-1"])
    until(lambda: "DRAIN" not in slurm.run("scontrol", "show", "node"))


def test_beside_power_saving(ebb, folder):
    slurm = Slurm(folder, "powersave", POWER_SAVING)
    pool = slurm.pool(probe={"type": "slurm", "power_saving": True}, spare=1)
    del pool["scaler"]
    ebb.start(pool)
    assert "error" not in ebb.run("check", "--connect")
    until(lambda: ebb.workers(state="ready") == ["small-1"])
    slurm.submit("a", "--exclusive")
    slurm.submit("b", "-c8")
    until(lambda: ebb.workers(busy=True) == ["big-1", "small-1"] and "small-2" in ebb.workers(state="ready"))
    slurm.finish("a", "b")
    pool["spare"] = 0
    ebb.reload()
    until(lambda: slurm.runs() == ["a", "b"] and not ebb.workers(), 90)
    until(lambda: slurm.events("node-stop") == slurm.started() == ["big-1", "small-1", "small-2"])
    until(lambda: "DRAIN" not in slurm.run("scontrol", "show", "node"))


def test_a_sites_own_resume_and_suspend_programs(ebb, slurm):
    programs = {
        "start": [str(slurm.dir / "resume"), "{hostlist}"],
        "stop": [str(slurm.dir / "suspend"), "{hostlist}"],
    }
    slurm.submit("a", "-N3")
    ebb.start(slurm.pool(scaler={"type": "command"} | programs))
    until(lambda: slurm.runs())
    slurm.finish("a")
    until(lambda: not ebb.workers())
    assert slurm.events("resume") == ["small-[1-3]"] and slurm.events("node-stop") == slurm.started()


def jobs_pool(dask, *flags, **scaler):
    command = dask.worker_command(*flags)
    return dask.pool(scaler={"type": "slurm_job", "command": command, "list_every": "1s", **scaler})


def test_d8_dask_on_slurm_jobs_on_nodes_that_ebb_powers_on(ebb, slurm, folder):
    dask = Dask(folder)
    folder.chmod(0o777)
    ebb.policy["pools"]["nodes"] = slurm.pool(before_start="until [[ -e go ]]; do sleep 0.1; done")
    pool = jobs_pool(
        dask,
        "--nworkers=4",
        "--local-directory",
        str(folder / "it's $here"),
        user="nobody",
        env={"HOME": "/tmp"},
    )
    ebb.start(
        pool | {"scale_up": {"boot_timeout": "10s"}, "shapes": {"four": {"cores": 4, "memory": "4GiB"}}}
    )
    dask.client.submit("a")
    until(lambda: "waits in the queue" in ebb.explain())
    throughout(11, lambda: len(ebb.workers(state="starting")) == 1)
    ebb.crash_and_restart(lose_state=True)
    (folder / "go").touch()
    until(lambda: dask.client.runs() and len(dask.client.workers()) == 4)
    assert slurm.run("squeue", "-ho%u") == "nobody" and (folder / "it's $here").exists()
    throughout(2, lambda: len(ebb.workers(busy=True)) == 1)
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    slurm.until_all_off()
    assert len(slurm.run("squeue", "-h", "--states=all").splitlines()) == 1 and slurm.started() == ["big-1"]


def test_a_worker_job_that_squeue_hides_is_cancelled(ebb, folder, monkeypatch):
    slurm, dask = Slurm(folder, conf="PrivateData=jobs"), Dask(folder)
    (folder / "bin").mkdir()
    script(folder / "bin/squeue", 'exec setpriv --reuid=daemon /usr/bin/squeue "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    ebb.start(jobs_pool(dask, user="nobody"))
    dask.client.submit("a")
    until(lambda: ebb.logged("squeue hides the jobs of nobody") and not ebb.workers())
    assert set(slurm.run("/usr/bin/squeue", "--states=all", "-ho%T").split()) == {"CANCELLED"}


def test_d9_workers_are_replaced_before_their_time_limit(ebb, slurm, folder):
    dask = Dask(folder, plugin=True)
    slurm.lab("node-start", "big-1")
    ebb.start(
        jobs_pool(dask, "--no-nanny", time_limit="1m")
        | {"max": 3, "shapes": {"four": {"cores": 4, "memory": "1GiB"}}}
    )
    nap = f"lambda n: (open('{folder}/runs', 'a').write(f'{{n}}\\n'), __import__('time').sleep(1), n)[-1]"
    dask.client.eval(f"futures.update(enumerate(client.map({nap}, range(480))))")
    assert dask.client.results() == sorted(map(int, dask.client.runs())) == list(range(480))
    assert ebb.logged("near its time limit") and "TIMEOUT" not in slurm.run("squeue", "--states=all", "-ho%T")
