"""Limits close nodes ahead of time, so that a job waits in the queue and not on a node."""

import subprocess
import time

import pytest
from lab.base import throughout, until


def test_under_max_jobs_wait_in_the_queue_and_take_the_first_free_node(ebb, slurm):
    ebb.start(slurm.pool(max=2))
    until(lambda: len(slurm.closed()) == 18)
    jobs = [slurm.submit(name, "--exclusive", "--no-requeue") for name in "abc"]
    until(lambda: slurm.runs() == ["a", "b"])
    throughout(2, lambda: slurm.job_field(jobs[2], "JobState") == "PENDING")
    assert "max of 2" in ebb.explain()
    slurm.finish("b")
    until(lambda: len(slurm.runs()) == 3)
    assert slurm.started() == ["small-1", "small-2"] and slurm.job_field(jobs[2], "Restarts") == "0"


def test_under_max_priority_decides(ebb, slurm):
    ebb.start(slurm.pool(max=1))
    ebb.run("pause", "work")
    until(lambda: len(slurm.closed()) == 20)
    slurm.submit("patient", "--priority=1", "--exclusive")
    slurm.submit("urgent", "--priority=9", "--exclusive")
    throughout(2, lambda: slurm.queue() == ["PENDING"] * 2)
    ebb.run("resume", "work")
    until(slurm.runs)
    assert slurm.runs() == ["urgent"]


def test_a_job_that_is_too_wide_for_max_holds_up_no_other(ebb, slurm):
    ebb.start(slurm.pool(max=2))
    until(slurm.closed)
    slurm.submit("wide", "-N20")
    until(lambda: slurm.queue(field="%r") != ["None"])
    throughout(3, lambda: not slurm.started())
    slurm.submit("a")
    slurm.submit("b", "-c8", "--exclusive")
    until(lambda: slurm.runs() == ["a", "b"])


def test_a_job_that_does_not_take_the_nodes_that_it_names_holds_up_no_other(ebb, slurm):
    slurm.reserve("theirs", "nodes=small-9", "starttime=now+1day", "duration=60")
    ebb.start(slurm.pool(max=1))
    until(slurm.closed)
    slurm.submit("endless", "-wsmall-9")
    until(lambda: "small-9" not in slurm.closed())
    slurm.submit("a")
    until(lambda: slurm.runs() == ["a"])


def test_a_wide_job_keeps_no_room_from_a_more_urgent_one(ebb, slurm):
    ebb.start(slurm.pool(max=2))
    slurm.submit("long", "--exclusive")
    until(slurm.runs)
    slurm.submit("wide", "-wsmall-[8-9]", "--priority=1")
    until(lambda: len(slurm.closed()) == 19)
    slurm.submit("urgent", "--priority=9")
    until(lambda: slurm.runs() == ["long", "urgent"])


def test_an_interactive_job_that_has_taken_more_nodes_than_max_holds_up_no_other(ebb, slurm):
    subprocess.Popen(["salloc", "-N3", "-Csmall", "true"], stderr=subprocess.DEVNULL)
    until(lambda: slurm.queue() == ["CONFIGURING"])
    ebb.start(slurm.pool(max=2))
    until(slurm.closed)
    slurm.submit("a", "--exclusive")
    until(slurm.runs)
    assert len(slurm.started()) == 1


def test_an_idle_node_makes_room_for_another_shape(ebb, slurm):
    ebb.start(slurm.pool(max=1, grace="1h"))
    slurm.finish("small")
    slurm.submit("small")
    until(slurm.runs)
    slurm.submit("big", "-c8")
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.running() == ["big-1"]


def test_jobs_that_took_nodes_before_ebb_ran_stay_within_max(ebb, slurm):
    for name in "abcd":
        slurm.submit(name, "--exclusive", "--no-requeue", "-Csmall")
    until(lambda: slurm.queue() == ["CONFIGURING"] * 4)
    ebb.start(slurm.pool(max=2))
    until(lambda: len(slurm.runs()) == 2)
    slurm.finish(*"abcd")
    until(lambda: len(slurm.running()) > 2 or slurm.runs() == list("abcd"), 90)
    assert slurm.most_at_once() == 2


def test_a_budget_leaves_open_what_it_can_pay_for(ebb, slurm):
    ebb.start(slurm.pool(budget={"per_hour": 0.25}))
    until(lambda: len(slurm.closed()) == 17)
    slurm.submit("a", "--exclusive", "--array=1-5")
    until(lambda: len(slurm.runs()) == 3)
    throughout(2, lambda: slurm.queue().count("PENDING") == 2)
    assert "budget" in ebb.explain()


def test_per_minute_holds_jobs_in_the_queue(ebb, slurm):
    ebb.start(slurm.pool(scale_up={"per_minute": 2}))
    until(lambda: len(slurm.closed()) == 18)
    slurm.submit("a", "--exclusive", "--array=1-4")
    until(lambda: len(slurm.runs()) == 2)
    throughout(3, lambda: slurm.queue().count("PENDING") == 2)
    assert "per_minute" in ebb.explain()


def test_a_job_that_ends_within_the_grace_starts_nothing(ebb, slurm):
    ebb.start(slurm.pool(scale_up={"grace": "4s"}))
    until(lambda: len(slurm.closed()) == 20)
    brief = slurm.submit("brief")
    throughout(2, lambda: slurm.queue() == ["PENDING"])
    slurm.run("scancel", brief)
    submitted = time.monotonic()
    slurm.submit("a")
    until(slurm.started)
    assert time.monotonic() - submitted > 3
    until(slurm.runs)
    assert slurm.started() == ["small-1"]


def test_work_spills_to_a_dear_shape_only_after_that_shapes_grace(ebb, slurm):
    pool = slurm.pool()
    pool["shapes"]["small"]["max"] = 1
    pool["shapes"]["big"]["scale_up"] = {"grace": "6s"}
    ebb.start(pool)
    until(lambda: len(slurm.closed()) == 19)
    submitted = time.monotonic()
    slurm.submit("a", "--exclusive", "--array=1-2")
    until(lambda: "big-1" in slurm.started())
    assert time.monotonic() - submitted > 5
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.started() == ["big-1", "small-1"]


@pytest.mark.parametrize("hold", ["pause", "drain"])
def test_a_held_pool_closes_all_its_nodes(ebb, slurm, hold):
    ebb.start(slurm.pool())
    ebb.run(hold, "work")
    until(lambda: len(slurm.closed()) == 20)
    slurm.submit("a")
    throughout(2, lambda: slurm.queue() == ["PENDING"])
    ebb.run("resume", "work")
    until(slurm.runs)


@pytest.mark.parametrize("way", ["reload", "restart", "release"])
def test_nothing_stays_closed_once_the_pool_is_gone(ebb, slurm, way):
    pool = slurm.pool(max=1)
    ebb.policy["pools"]["other"] = pool | {"max": 4, "shapes": {"big": pool["shapes"].pop("big")}}
    ebb.start(pool)
    until(lambda: len(slurm.closed()) == 15)
    if way == "release":
        ebb.stop()
        ebb.run("release")
    else:
        del ebb.policy["pools"]["work"]
        ebb.reload() if way == "reload" else ebb.crash_and_restart(lose_state=False)
    until(lambda: not slurm.closed())
