import os
import shutil

import pytest
from lab.base import lines_of, script, throughout, until
from lab.slurm import Slurm

WAIT = "until [[ -e {} ]]; do sleep 0.1; done".format


def test_from_all_off_and_back(ebb, slurm):
    ebb.start(slurm.pool())
    held = slurm.submit("held", "--hold", "--job-name", "two\nlines\x1f\t|")
    slurm.submit("dependent", f"--dependency=afterok:{held}")
    for name in "abc":
        slurm.submit(name, "--exclusive")
    until(lambda: slurm.runs() == list("abc"))
    assert "it is held" in ebb.explain() and "dependency" in ebb.explain()
    slurm.finish(*"abc")
    slurm.until_all_off()
    assert slurm.started() == slurm.events("node-stop") == ["small-1", "small-2", "small-3"]
    assert slurm.runs() == list("abc")
    assert not ebb.logged(" error ") and not ebb.logged(" warning ")


def test_a_job_counts_only_from_its_eligible_time(ebb, slurm):
    ebb.start(slurm.pool())
    slurm.submit("later", "--begin=now+4")
    until(lambda: "may not begin" in ebb.explain())
    throughout(2, lambda: not slurm.started())
    until(lambda: slurm.runs())


def test_a_node_takes_no_job_until_its_start_has_succeeded_and_keeps_its_address(ebb, slurm, folder):
    ebb.start(slurm.pool(after_start=WAIT("set-up") + "; echo $1 address=127.0.0.2"))
    slurm.submit("a")
    until(lambda: "POWER" not in slurm.node("small-1") and slurm.running())
    throughout(1.5, lambda: not slurm.runs())
    (folder / "set-up").touch()
    until(lambda: slurm.runs())
    assert slurm.node("small-1", "NodeAddr") == "127.0.0.2"
    slurm.run("scontrol", "reconfigure")
    until(lambda: slurm.node("small-1", "Weight") != "1" and slurm.node("small-1", "NodeAddr") == "127.0.0.2")


def test_a_stopping_node_takes_no_job(ebb, slurm, folder):
    ebb.start(slurm.pool(before_stop="touch stopping; " + WAIT("halt")))
    slurm.finish("a")
    slurm.submit("a")
    until(lambda: (folder / "stopping").exists())
    job = slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    assert slurm.run("squeue", "-hj", job, "-o%N") == "small-2"


def test_a_job_that_lands_as_the_grace_ends_runs_to_its_end(ebb, slurm, folder, monkeypatch):
    (folder / "bin").mkdir()
    stall = f"[[ $* != *power_down_asap* || -e {folder}/landed ]] || {{ touch {folder}/draining; {WAIT(folder / 'landed')}; }}"
    script(folder / "bin/scontrol", f'{stall}\nexec {shutil.which("scontrol")} "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    ebb.start(slurm.pool(max=1))
    slurm.finish("a")
    slurm.submit("a")
    until(lambda: (folder / "draining").exists())
    slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    (folder / "landed").touch()
    until(lambda: "DRAIN" in slurm.node("small-1"))
    throughout(2, lambda: slurm.queue() == ["RUNNING"] and not slurm.events("node-stop"))
    slurm.finish("b")
    slurm.until_all_off()
    assert (slurm.runs(), slurm.started()) == (["a", "b"], ["small-1"])


def test_a_suspended_job_keeps_its_node(ebb, slurm):
    ebb.start(slurm.pool(grace="200ms"))
    job = slurm.submit("a")
    until(lambda: slurm.runs())
    slurm.run("scontrol", "suspend", job)
    throughout(2, lambda: slurm.running() == ["small-1"])


def test_an_admins_drain_is_respected_and_keeps_its_reason(ebb, slurm):
    slurm.update("small-1", "state=drain", "reason=bad fan")
    ebb.start(slurm.pool(scale_down={"grace": "1h", "drained": "2s"}))
    slurm.submit("a")
    until(lambda: slurm.runs())
    slurm.update("small-2", "state=drain", "reason=bad disk")
    slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    assert "bad disk" in ebb.explain()
    slurm.finish("a")
    until(lambda: ebb.workers() == ["small-3"] and slurm.running() == ["small-3"])
    slurm.submit("c", "--exclusive")
    until(lambda: len(slurm.runs()) == 3)
    assert slurm.started() == ["small-2", "small-3", "small-4"]
    for node, reason in (("small-1", "bad fan"), ("small-2", "bad disk")):
        assert "DRAIN" in slurm.node(node) and slurm.node(node, "Reason").startswith(reason)


def test_jobs_that_cannot_run_neither_start_a_node_nor_keep_one(ebb, slurm):
    ebb.start(slurm.pool())
    until(slurm.closed)
    slurm.submit("first")
    until(lambda: slurm.runs())
    dependent = slurm.submit("dependent", f"--dependency=afterok:{slurm.submit('held', '--hold')}")
    wide = slurm.submit("wide", "-N16")
    slurm.finish("first")
    slurm.until_all_off()
    assert slurm.started() == ["small-1"]
    why = {line.split()[1]: line for line in ebb.explain().splitlines() if line.startswith("  job")}
    assert "dependency" in why[dependent] and "max is 10" in why[wide]


def test_a_machine_that_is_only_unlisted_is_kept_and_an_idle_one_that_vanishes_is_lost(ebb, slurm, folder):
    ebb.start(slurm.pool(grace="1h", listed=True))
    job = slurm.submit("a", "--no-requeue")
    until(lambda: slurm.runs())
    throughout(1.5, lambda: ebb.workers() == ["small-1"])
    (folder / "machines/small-1").unlink()
    until(lambda: ebb.logged("yet its scheduler hears from it"))
    assert slurm.run("squeue", "-hj", job, "-o%T") == "RUNNING"
    slurm.finish("a")
    until(lambda: ebb.workers(busy=False))
    slurm.lab("node-stop", "small-1")
    until(lambda: ebb.logged("small-1 is lost") and not ebb.workers())
    slurm.until_all_off()


def test_running_nodes_are_adopted_and_max_age_replaces_one_without_killing_its_job(ebb, slurm):
    slurm.lab("node-start", "small-5")
    slurm.submit("a", "-wsmall-5")
    until(lambda: slurm.runs())
    ebb.start(slurm.pool(min=1, max_age="2s"))
    until(lambda: ebb.workers(state="draining") == ["small-5"] and len(ebb.workers()) > 1)
    assert "small-5" not in slurm.events("node-stop")
    slurm.finish("a")
    until(lambda: "small-5" in slurm.events("node-stop"))
    assert slurm.runs() == ["a"]


@pytest.mark.parametrize("lose_state", [False, True])
def test_kill_9_in_boot_work_and_drain(ebb, slurm, folder, lose_state):
    ebb.start(
        slurm.pool(
            before_start="touch booting; " + WAIT("boot"), before_stop="touch stopping; " + WAIT("halt")
        )
    )
    slurm.submit("a", "--exclusive")
    until(lambda: (folder / "booting").exists())
    ebb.crash_and_restart(lose_state)
    until(lambda: ebb.workers(state="starting") == ["small-1"])
    (folder / "boot").touch()
    until(lambda: slurm.runs())
    ebb.crash_and_restart(lose_state)
    until(lambda: ebb.workers(busy=True) == ["small-1"])
    slurm.finish("a")
    until(lambda: (folder / "stopping").exists())
    ebb.crash_and_restart(lose_state)
    until(lambda: ebb.workers(state="stopping") == ["small-1"])
    (folder / "halt").touch()
    slurm.until_all_off()
    assert (slurm.runs(), slurm.started(), slurm.node("small-1", "Extra")) == (["a"], ["small-1"], "")


def test_a_controller_that_is_down_stops_nothing(ebb, slurm):
    ebb.start(slurm.pool(grace="3s", probe={"type": "slurm", "timeout": "1s"}))
    slurm.finish("a")
    slurm.submit("a")
    until(lambda: slurm.runs())
    slurm.run("scontrol", "shutdown", "slurmctld")
    until(lambda: not ebb.status()["healthy"])
    throughout(4, lambda: slurm.running() == ["small-1"])
    slurm.run("slurmctld")
    slurm.until_all_off()
    assert len(ebb.logged("cannot read the scheduler")) == 1


def test_owned_nodes_are_put_into_power_saving_and_used(ebb, folder):
    slurm = Slurm(folder, "owned")
    ebb.start(slurm.pool())
    slurm.until_all_off()
    slurm.finish("a")
    slurm.submit("a", "-N2")
    until(slurm.runs)
    slurm.until_all_off()
    assert slurm.started() == slurm.events("node-stop") == ["small-1", "small-2"]


def test_a_name_that_does_not_resolve_gets_its_address_in_time_for_srun(ebb, folder):
    slurm = Slurm(folder, addresses="none")
    ebb.start(slurm.pool(after_start="echo $1 address=127.0.0.2"))
    step = f"srun printenv SLURMD_NODENAME | sort >{folder}/nodes; touch {folder}/done"
    slurm.run("sbatch", "-N2", "--output=/dev/null", "--wrap", step)
    until((folder / "done").exists)
    assert lines_of(folder / "nodes") == slurm.started() == ["small-1", "small-2"]
