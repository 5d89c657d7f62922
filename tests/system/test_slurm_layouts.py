from lab.base import script, throughout, until
from lab.slurm import QUICK, Slurm

POWER_SAVING = f"{QUICK}\nSuspendTime=3600\nSuspendTimeout=1\nSlurmctldParameters=power_save_interval=1"
DYNAMIC = {
    "small": {"cores": 2, "memory": "4GiB", "price": 1},
    "big": {"cores": 16, "memory": "64GiB", "price": 9, "features": ["big", "fast"], "max": 1},
}


def nodes_of(slurm):
    return slurm.run("sinfo", "-hNpmain", "-o%N").split()


def test_dynamic_nodes(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    pool = slurm.pool(listed=True, shapes=DYNAMIC, max=4)
    ebb.start(pool)
    until(lambda: len(nodes_of(slurm)) == 5)
    assert "error" not in ebb.run("check", "--connect")
    slurm.submit("a", "-C", "fast", "--exclusive")
    until(slurm.runs, 20)
    slurm.submit("b", "--exclusive")
    until(lambda: len(slurm.runs()) == 2, 20)
    assert [name.split("-")[2] for name in slurm.started()] == ["big", "small"]
    pool["max"] = 2
    ebb.crash_and_restart(lose_state=True)
    until(lambda: len(nodes_of(slurm)) == 3 and len(ebb.workers(busy=True)) == 2)
    slurm.finish("a", "b")
    slurm.until_all_off()
    assert slurm.runs() == ["a", "b"]
    ebb.stop()
    ebb.run("release")
    assert not nodes_of(slurm)


def test_a_dynamic_shape_changes_while_a_reservation_holds_all_nodes(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    ebb.start(slurm.pool(listed=True, shapes={"small": DYNAMIC["small"]}, max=2))
    old = until(lambda: nodes_of(slurm))
    slurm.reserve("patch", "nodes=ALL", "starttime=now+1day", "duration=60", "flags=maint")
    ebb.pool["shapes"]["small"] = DYNAMIC["small"] | {"memory": "3GiB"}
    ebb.reload()
    slurm.submit("a", "-t5")
    until(slurm.runs)
    assert ebb.status()["healthy"] and not set(slurm.started()) & set(old)
    slurm.run("scontrol", "delete", "reservationname=patch")
    until(lambda: not set(nodes_of(slurm)) & set(old))


def test_a_node_that_registers_while_it_is_stopped_takes_no_job(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    halt = "touch stopping; until [[ -e halt ]]; do sleep 0.1; done"
    before_start = "[[ -e halt ]] || { touch machines/$1; exit; }"
    ebb.start(slurm.pool(before_start=before_start, before_stop=halt, listed=True, shapes=DYNAMIC, max=1))
    until(lambda: nodes_of(slurm))
    job = slurm.submit("cancelled", "-Csmall")
    (name,) = until(ebb.workers)
    slurm.run("scancel", job)
    until((folder / "stopping").exists)
    slurm.submit("a", "-Csmall")
    slurm.lab("node-start", name)
    throughout(3, lambda: not slurm.runs())
    (folder / "halt").touch()
    until(lambda: slurm.runs() == ["a"])
    assert not ebb.logged(" error ")


def test_dynamic_nodes_leave_together_though_only_one_has_registered(ebb, folder):
    slurm = Slurm(folder, "dynamic")
    pool = slurm.pool(before_start="touch machines/$1; exit", listed=True, shapes=DYNAMIC, max=2, min=2)
    ebb.start(pool)
    until(lambda: len(slurm.running()) == 2)
    slurm.lab("node-start", max(slurm.running()))
    until(lambda: ebb.workers(state="ready"))
    ebb.run("drain", "work")
    slurm.until_all_off()
    assert not ebb.logged(" error ")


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
    until(lambda: "small-1" not in ebb.workers())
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
