"""What admins do to a cluster that ebb runs, and how they come to run one."""

import shutil
import subprocess
import time

import pytest
from lab.base import EBB, lines_of, processes, script, throughout, until
from lab.manual import shown
from lab.slurm import QUICK, Slurm


def test_power_up_and_power_down_by_hand(ebb, slurm):
    ebb.start(slurm.pool(grace="1h", max=20))
    slurm.update("small-[3-4]", "state=power_up")
    until(lambda: ebb.workers(state="ready") == ["small-3", "small-4"])
    slurm.submit("a", "-wsmall-4")
    until(slurm.runs)
    slurm.update("small-[3-4]", "state=power_down")
    until(lambda: slurm.running() == ["small-4"])
    throughout(2, lambda: slurm.queue() == ["RUNNING"])
    slurm.finish("a")
    slurm.until_all_off()


def test_a_node_booted_by_hand_for_maintenance_is_left_alone(ebb, folder):
    slurm = Slurm(folder, "owned")
    ebb.start(slurm.pool(grace="200ms"))
    slurm.until_all_off()
    slurm.reserve("patch", "nodes=small-5", "starttime=now", "duration=60", "flags=maint,ignore_jobs")
    slurm.lab("node-start", "small-5")
    until(lambda: "POWERED_DOWN" not in slurm.node("small-5"))
    throughout(4, lambda: not slurm.events("node-stop"))
    slurm.run("scontrol", "delete", "reservationname=patch")
    until(lambda: slurm.events("node-stop") == ["small-5"])


def test_all_nodes_are_woken_for_patching_and_kept_until_it_ends(ebb, slurm):
    ebb.start(slurm.pool(grace="200ms", max=3))
    recipe = shown("slurm-maintenance.md", "state=power_up").replace("small-[1-100]", "small-[1-5]")
    slurm.run("bash", "-ec", recipe)
    until(lambda: ebb.workers(state="ready") == ["small-1", "small-2", "small-3"])
    throughout(3, lambda: len(slurm.running()) == 3)
    slurm.run("bash", "-ec", shown("slurm-maintenance.md", "scontrol delete").replace("1-100", "1-5"))
    slurm.until_all_off()
    assert len(slurm.started()) == 3


def test_a_reboot_is_waited_out_and_one_of_a_node_that_is_off_starts_nothing(ebb, folder):
    slurm = Slurm(folder, conf=f"{QUICK}\nRebootProgram=/bin/true")
    ebb.start(slurm.pool(grace="3s"))
    slurm.submit("a")
    # Slurm tells a reboot by a later boot time, in whole seconds.
    until(lambda: slurm.runs() and slurm.queue(field="%M") > ["0:01"])
    slurm.run("scontrol", "reboot", "asap", "nextstate=resume", "small-[1-2]")
    slurm.finish("a")
    until(lambda: "REBOOT_ISSUED" in slurm.node("small-1"))
    throughout(5, lambda: slurm.running() == ["small-1"])
    slurm.lab("node-stop", "small-1")
    slurm.lab("node-start", "small-1")
    until(lambda: not slurm.running())
    slurm.submit("b", "-wsmall-2")
    until(lambda: len(slurm.runs()) == 2)


@pytest.mark.parametrize(
    "line",
    [
        "SuspendExcNodes=big-1",
        "SuspendExcNodes=big-[1-4]:1",
        "SuspendExcParts=large",
        "PartitionName=steady Nodes=big-1 SuspendTime=INFINITE",
    ],
)
def test_a_node_that_is_exempt_from_power_saving_stays_up(ebb, folder, line):
    slurm = Slurm(folder, conf=f"{QUICK}\n{line}")
    ebb.start(slurm.pool(grace="200ms"))
    slurm.finish("a")
    slurm.submit("a", "-wbig-1,small-1")
    until(lambda: slurm.runs() and slurm.running() == ["big-1"])
    throughout(2, lambda: slurm.running() == ["big-1"])
    assert "exempt" in ebb.explain() and "exempt" in ebb.run("check", "--connect")


def test_the_nodes_of_a_reservation_are_up_when_it_begins(ebb, slurm):
    ebb.start(slurm.pool(grace="2s", scale_up={"boot_timeout": "6s"}))
    begins = time.time() + 10
    slurm.reserve("class", "nodes=small-[7-8]", "starttime=now+10", "duration=60")
    throughout(2, lambda: not slurm.started())
    until(lambda: ebb.workers(state="ready") == ["small-7", "small-8"])
    assert time.time() < begins
    until(lambda: not slurm.running())
    assert time.time() > begins and len(slurm.started()) == 2


def test_check_connect_names_settings_skew_and_rights(ebb, folder):
    slurm = Slurm(folder, "powersave", "ReturnToService=1\nSchedulerParameters=bf_interval=9", ebb="")
    ebb.policy["pools"]["work"] = slurm.pool(probe={"type": "slurm", "partitions": ["mian"]})
    ebb.pool["shapes"]["small"]["nodes"] = "small-[1-18]"
    ebb.write()
    report = ebb.run("check", "--connect", code=1)
    for expected in (
        "write: ReturnToService=2",
        "write: SchedulerParameters=bf_interval=9,batch_sched_delay=0",
        "write: SuspendProgram=/bin/true",
        "write: ResumeTimeout=65000",
        "write: PrologSlurmctld=",
        "no clock skew",
        "did you mean 'main'",
        "does not have: small-[17-18]",
        "this account may update nodes",
    ):
        assert expected in report
    command = [shutil.copy(EBB, folder / "ebb"), "check", "--connect", "-c", ebb.policy_file]
    refused = subprocess.run(command, user="nobody", capture_output=True, text=True)
    assert "may not update nodes" in refused.stdout


def test_an_off_node_that_nothing_would_start_is_an_error(ebb, slurm):
    ebb.policy["pools"]["work"] = slurm.pool()
    ebb.write()
    assert "warning" not in ebb.run("check", "--connect")
    del ebb.pool["shapes"]["big"]
    ebb.write()
    assert "nothing would start big-[1-4]" in ebb.run("check", "--connect", code=1)


@pytest.mark.parametrize("mode", ["plain", "powersave"])
def test_a_dry_run_on_a_cluster_that_ebb_has_never_managed(ebb, folder, mode):
    slurm = Slurm(folder, mode)
    script(slurm.dir / "boot-hook", "exit 1")
    until(lambda: "unknown" not in slurm.run("sinfo", "-ho%T").split())
    before = slurm.run("sinfo", "-hNO", "Weight,Extra,Reason")
    ebb.start(slurm.pool(), "--dry-run")
    slurm.submit("a", "-N2", "-Csmall")
    until(lambda: ebb.logged("starting 2 small"))
    assert "job 1" in ebb.explain()
    assert ebb.status()["name"] == "work" and "ResumeProgram=/bin/true" in ebb.run("status") + ebb.explain()
    ebb.stop()
    assert "would have started" in ebb.log().splitlines()[-2] + ebb.log().splitlines()[-1]
    assert slurm.run("sinfo", "-hNO", "Weight,Extra,Reason") == before and not slurm.closed()
    assert not slurm.running()


def test_the_upgrade_from_nodes_that_were_drained_while_off(ebb, folder):
    slurm = Slurm(folder, "plain", ebb="")
    slurm.update("small-[2-16],big-[1-4]", "state=down", "reason=ebb: off")
    slurm.update("small-[2-16],big-[1-4]", "state=drain", "reason=ebb: off")
    slurm.update("small-1", "extra=ebb:started owner=head pool=work")
    pool = slurm.pool(listed=True)
    subprocess.run([folder / "start", "small-1"], check=True)
    slurm.submit("throughout", "--no-requeue", "--exclusive")
    until(slurm.runs)
    ebb.start(pool)
    slurm.submit("next")
    until(lambda: ebb.logged("slurm.conf needs these lines: ResumeProgram=/bin/true"))
    throughout(2, lambda: slurm.started() == ["small-1"])

    slurm.add_to_conf(
        shown("slurm.md", "ResumeProgram", "ini").replace("/usr/libexec/ebb/slurm-prolog", "/bin/true")
    )
    slurm.shut_down_controller()
    slurm.lab("controller-start")
    until(lambda: slurm.runs() == ["next", "throughout"], 90)
    slurm.finish("next", "throughout")
    slurm.until_all_off()
    assert slurm.queue("--states=all") == ["COMPLETED"] * 2


def test_the_prolog_holds_no_job_while_ebb_cannot_read_slurm(ebb, folder):
    slurm = Slurm(folder, "plain")
    slurm.lab("node-start", "small-1")
    ebb.start(slurm.pool())
    slurm.submit("a", "-wsmall-1")
    until(slurm.runs, 20)


def test_a_start_that_is_under_way_is_finished_during_a_pause(ebb, slurm, folder):
    ebb.start(slurm.pool(before_start="until [[ -e boot ]]; do sleep 0.1; done"))
    slurm.submit("a")
    until(lambda: ebb.workers(state="starting"))
    ebb.run("pause", "work")
    (folder / "boot").touch()
    until(slurm.runs, 20)


def test_the_prolog_never_fails_and_a_burst_leaves_few_processes(ebb, slurm, folder):
    prolog = lambda nodes: subprocess.Popen([EBB, "slurm-prolog"], env={"SLURM_JOB_NODELIST": nodes})
    assert prolog("small-1").wait(5) == subprocess.run([EBB, "slurm-prolog"], env={}).returncode == 0
    ebb.start(slurm.pool(before_start="until [[ -e boot ]]; do sleep 0.1; done"))
    slurm.submit("a")
    until(lambda: ebb.workers(state="starting") == ["small-1"])
    assert prolog("small-[").wait(5) == prolog("elsewhere").wait(5) == 0
    burst = [prolog("small-1") for _ in range(400)]
    until(lambda: sum(each.poll() is None for each in burst) < 200)
    assert 150 < sum("slurm-prolog" in words for words in processes().values()) <= 200
    (folder / "boot").touch()
    assert {each.wait(30) for each in burst} == {0}
    until(lambda: lines_of(folder / "runs"), 10)
