"""A start that fails costs no job."""

import subprocess
import time

import pytest
from lab.base import lines_of, processes, script, throughout, until
from lab.slurm import Slurm


def test_a_start_that_fails_once_is_tried_again_under_the_same_name(ebb, slurm):
    ebb.start(slurm.pool(before_start="[[ -e tried ]] || { touch tried; exit 1; }"))
    job = slurm.submit("a", "--no-requeue")
    until(slurm.runs)
    assert slurm.started() == ["small-1"] and slurm.job_field(job, "Restarts") == "0"


@pytest.mark.parametrize("fault", ["exit 1", "exit 0"], ids=["its start fails", "it never boots"])
def test_a_bad_node_is_quarantined_and_its_job_moves_with_its_settings(ebb, slurm, fault):
    before_start = f"[[ $1 != small-1 || -e mended ]] || {fault}"
    ebb.start(slurm.pool(before_start=before_start, scale_up={"boot_timeout": "4s"}))
    job = slurm.submit("a", "--no-requeue", "--nice=7", "--comment=mine", "--exclusive")
    until(slurm.runs)
    assert [slurm.job_field(job, key) for key in ("Requeue", "Nice", "Comment")] == ["0", "7", "mine"]
    assert "small-1 is quarantined" in ebb.run("status")
    slurm.submit("b", "--exclusive")
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.started() == ["small-2", "small-3"]

    (slurm.folder / "mended").touch()
    ebb.run("retry", "work", "small-1")
    slurm.submit("c", "-wsmall-1")
    until(lambda: len(slurm.runs()) == 3)


def test_boot_timeout_does_not_run_while_the_controller_is_down(ebb, slurm, folder):
    probe = {"type": "slurm", "timeout": "500ms"}
    ebb.start(
        slurm.pool(before_start="touch machines/$1; exit", scale_up={"boot_timeout": "8s"}, probe=probe)
    )
    job = slurm.submit("a", "--no-requeue")
    until(slurm.running)
    slurm.shut_down_controller()
    throughout(9, lambda: not ebb.logged("failed to start"))
    slurm.lab("controller-start")
    until(lambda: ebb.logged("answers again"))
    slurm.lab("node-start", "small-1")
    until(slurm.runs)
    assert not ebb.logged("failed to start") and slurm.job_field(job, "Restarts") == "0"


def test_a_node_that_came_up_while_ebb_was_down_has_not_failed(ebb, slurm, folder):
    ebb.start(
        slurm.pool(before_start="until [[ -e boot ]]; do sleep 0.1; done", scale_up={"boot_timeout": "3s"})
    )
    slurm.submit("a", "--no-requeue")
    until(lambda: "starting" in slurm.node("small-1", "Extra") and ebb.workers())
    until(lambda: any(str(folder / "start") in words for words in processes().values()))
    ebb.process.kill()
    (folder / "boot").touch()
    throughout(7, lambda: not slurm.events("node-stop"))
    ebb.crash_and_restart(lose_state=False)
    until(lambda: slurm.runs() and ebb.workers(state="ready"))
    assert not ebb.logged("failed to start") and slurm.started() == ["small-1"]


def test_a_quarantine_ends_by_itself(ebb, slurm, folder):
    ebb.start(slurm.pool(before_start="[[ -e mended ]]", scale_up={"retry": "200ms"}))
    slurm.submit("a", "-wsmall-1", "--no-requeue")
    until(lambda: "small-1 is quarantined" in ebb.run("status"))
    (folder / "mended").touch()
    until(slurm.runs)


@pytest.mark.parametrize("options", ["-N3", "--array=1-3 --exclusive", "-n1 --exclusive : -n1 --exclusive"])
def test_wide_jobs_arrays_and_heterogeneous_jobs_move_too(ebb, slurm, options):
    ebb.start(slurm.pool(before_start="[[ $1 != small-2 ]]"))
    slurm.submit("a", "--no-requeue", *options.split())
    until(lambda: len(slurm.runs()) == (3 if "array" in options else 1) and set(slurm.queue()) == {"RUNNING"})
    assert "Requeue=1" not in slurm.run("scontrol", "show", "job")


def test_a_failed_shape_gives_way_at_once_and_is_used_again(ebb, slurm, folder):
    (folder / "shortage").touch()
    before_start = "[[ $1 == big* || ! -e shortage ]] || exit 75"
    ebb.start(slurm.pool(before_start=before_start, scale_up={"retry": "6s"}))
    slurm.finish("a", "b")
    slurm.submit("a", "--no-requeue")
    until(lambda: slurm.runs() and not ebb.workers())
    (folder / "shortage").unlink()
    until(lambda: "small-1" not in slurm.closed())
    slurm.submit("b")
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.started() == ["big-1", "small-1"] and "quarantined" not in ebb.run("status")


def test_a_hostlist_gets_one_call(ebb, slurm, folder):
    pool = slurm.pool()
    batch = """echo $1 >>batches
        for node in $(scontrol show hostnames $1); do
          if [[ $node == small-2 && ! -e failed ]]; then touch failed; echo $node failed; else ./start $node; fi
        done"""
    pool["scaler"]["start"] = [script(folder / "batch", batch), "{hostlist}"]
    ebb.start(pool)
    slurm.submit("a", "-N3", "-Csmall")
    until(slurm.runs)
    assert lines_of(folder / "batches") == ["small-[1-3]", "small-2"]


def test_a_node_granted_without_its_partner_is_released_and_there_is_no_loop(ebb, slurm, folder):
    pool = slurm.pool(
        before_start="echo $1 >>asked; [[ $1 == small-1 ]] || exit 75", scale_up={"retry": "1m"}
    )
    ebb.start(pool)
    job = slurm.submit("a", "-N2", "-Csmall", "--no-requeue")
    until(lambda: ebb.logged("no capacity") and not ebb.workers())
    throughout(4, lambda: len(lines_of(folder / "asked")) == 2)
    assert slurm.job_field(job, "JobState") == "PENDING"


def test_an_interactive_job_is_kept_waiting_while_its_node_is_tried_again(ebb, slurm, folder):
    before_start = "echo >>tries; (($(wc -l <tries) > 3))"
    ebb.start(slurm.pool(before_start=before_start, scale_up={"retry": "500ms"}))
    until(slurm.closed)
    assert slurm.run("srun", "printenv", "SLURMD_NODENAME") == "small-1"


def test_an_interactive_job_is_told_once_boot_timeout_has_passed(ebb, slurm):
    ebb.start(slurm.pool(before_start="exit 1", scale_up={"retry": "500ms", "boot_timeout": "5s"}))
    began = time.monotonic()
    assert subprocess.run(["srun", "true"], timeout=60, capture_output=True).returncode != 0
    assert time.monotonic() - began > 5
    slurm.until_all_off()


def test_a_registration_that_slurm_rejects_is_a_failed_start(ebb, folder):
    slurm = Slurm(folder, cpus="CPUs=1", memory="99999999")
    pool = slurm.pool(scale_up={"retry": "1m"})
    ebb.start(pool)
    slurm.submit("a", "-Csmall", "--array=1-2", "--exclusive")
    until(lambda: ebb.logged("Low RealMemory") and ebb.logged("starting no small for 1m"))
    slurm.until_all_off()
    slurm.submit("b", "-Csmall")
    throughout(3, lambda: len(slurm.started()) == 2)
    assert slurm.queue() == ["PENDING"] * 3


def test_a_machine_that_fails_its_ready_check_gets_no_work(ebb, slurm, folder):
    pool = slurm.pool(scale_up={"boot_timeout": "5s"})
    pool["scaler"]["ready"] = [
        script(folder / "ready", "[[ $1 != small-1 ]] || { echo no GPU >&2; false; }"),
        "{name}",
    ]
    ebb.start(pool)
    job = slurm.submit("a", "--no-requeue")
    until(slurm.runs)
    assert slurm.job_field(job, "NodeList") == "small-2" and slurm.runs() == ["a"]
    assert ebb.logged("no GPU")
    until(lambda: slurm.running() == ["small-2"])
