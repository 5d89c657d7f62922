import os
import shutil
import subprocess

import pytest
from lab.base import EBB, lines_of, script, throughout, until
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
    until(lambda: slurm.node("small-1") == "IDLE+DRAIN")
    throughout(1.5, lambda: not slurm.runs())
    (folder / "set-up").touch()
    until(lambda: slurm.runs())
    assert slurm.node("small-1", "NodeAddr") == "127.0.0.2"
    slurm.run("scontrol", "reconfigure")
    until(lambda: ebb.logged("record of small-1") and slurm.node("small-1", "NodeAddr") == "127.0.0.2")


def test_a_stopping_node_takes_no_job(ebb, slurm, folder):
    ebb.start(slurm.pool(before_stop="touch stopping; " + WAIT("halt")))
    slurm.finish("a")
    slurm.submit("a")
    until(lambda: (folder / "stopping").exists())
    job = slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    assert slurm.run("squeue", "-hj", job, "-o%N") == "small-2"


def test_c1_a_job_that_lands_as_the_grace_ends_keeps_its_node(ebb, slurm, folder, monkeypatch):
    (folder / "bin").mkdir()
    stall = f'[[ $* != *"draining for"* || -e {folder}/landed ]] || {{ touch {folder}/draining; {WAIT(folder / "landed")}; }}'
    script(folder / "bin/scontrol", f'{stall}\nexec {shutil.which("scontrol")} "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    ebb.start(slurm.pool(max=1))
    slurm.finish("a")
    slurm.submit("a")
    until(lambda: (folder / "draining").exists())
    slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    (folder / "landed").touch()
    until(lambda: ebb.logged("keeping small-1: work has landed") and "DRAIN" not in slurm.node("small-1"))
    assert ebb.workers(state="ready", busy=True) == ["small-1"] and not slurm.events("node-stop")
    slurm.finish("b")
    slurm.until_all_off()
    assert (slurm.runs(), slurm.started()) == (["a", "b"], ["small-1"])


def test_a_suspended_job_keeps_its_node(ebb, slurm):
    ebb.start(slurm.pool(grace="200ms"))
    job = slurm.submit("a")
    until(lambda: slurm.runs())
    slurm.run("scontrol", "suspend", job)
    throughout(2, lambda: slurm.running() == ["small-1"])


def test_s1_an_admins_drain_is_respected_and_keeps_its_reason(ebb, slurm):
    slurm.update("small-1", "state=drain", "reason=bad fan")
    ebb.start(slurm.pool(scale_down={"grace": "1h", "drained": "2s"}))
    slurm.submit("a")
    until(lambda: slurm.runs())
    slurm.update("small-2", "state=drain", "reason=bad disk")
    slurm.submit("b")
    until(lambda: slurm.runs() == ["a", "b"])
    assert "bad disk" in ebb.explain()
    slurm.finish("a")
    until(lambda: ebb.workers() == ["small-3"] and "DOWN" in slurm.node("small-2"))
    slurm.submit("c", "--exclusive")
    until(lambda: len(slurm.runs()) == 3)
    assert slurm.started() == ["small-2", "small-3", "small-4"]
    for node, reason in (("small-1", "bad fan"), ("small-2", "bad disk")):
        assert "DRAIN" in slurm.node(node) and slurm.node(node, "Reason").startswith(reason)


def test_s2_jobs_that_cannot_run_neither_start_a_node_nor_keep_one(ebb, slurm):
    ebb.start(slurm.pool())
    slurm.submit("first")
    until(lambda: slurm.runs())
    dependent = slurm.submit("dependent", f"--dependency=afterok:{slurm.submit('held', '--hold')}")
    wide = slurm.submit("wide", "-N16")
    slurm.finish("first")
    slurm.until_all_off()
    assert slurm.started() == ["small-1"]
    why = {line.split()[1]: line for line in ebb.explain().splitlines() if line.startswith("  job")}
    assert "dependency" in why[dependent] and "on 16 nodes" in why[wide] and "max is 10" in why[wide]


def test_a_hostlist_gets_one_call_and_a_failed_shape_gives_way(ebb, slurm, folder):
    pool = slurm.pool()
    batch = """echo $1 >>batches; [[ $1 == big* ]] || exit 75
        for node in $(scontrol show hostnames $1); do
          if [[ $node == big-2 && ! -e failed ]]; then touch failed; echo $node failed; else ./start $node; fi
        done"""
    pool["scaler"]["start"] = [script(folder / "batch", batch), "{hostlist}"]
    pool["shapes"]["big"]["scale_up"] = {"retry": "500ms"}
    for name in "abc":
        slurm.submit(name, "--exclusive")
    ebb.start(pool)
    until(lambda: slurm.runs() == list("abc"))
    assert lines_of(folder / "batches") == ["small-[1-3]", "big-[1-3]", "big-2"]
    assert ebb.logged("no capacity") and set(slurm.events("node-stop")) == {
        "small-1",
        "small-2",
        "small-3",
        "big-2",
    }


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
    slurm.submit("a")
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


def test_check_connect_names_settings_skew_and_rights(ebb, folder):
    slurm = Slurm(folder, "powersave", "ReturnToService=1\nSchedulerParameters=bf_interval=9")
    ebb.policy["pools"]["work"] = slurm.pool(probe={"type": "slurm", "partitions": ["mian"]})
    ebb.pool["shapes"]["small"]["nodes"] = "small-[1-18]"
    ebb.write()
    report = ebb.run("check", "--connect", code=1)
    for expected in (
        "write: ReturnToService=2",
        "write: SchedulerParameters=bf_interval=9,batch_sched_delay=0",
        "no SuspendProgram",
        "no clock skew",
        "did you mean 'main'",
        "does not have: small-[17-18]",
        "this account may update nodes",
    ):
        assert expected in report
    command = [shutil.copy(EBB, folder / "ebb"), "check", "--connect", "-c", ebb.policy_file]
    assert (
        "may not update nodes"
        in subprocess.run(command, user="nobody", capture_output=True, text=True).stdout
    )
