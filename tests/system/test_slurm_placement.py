"""Slurm picks the nodes. Under a `max` below the number of nodes, it can pick only those that ebb has left open."""

import os
import shutil

import pytest
from lab.base import script, throughout, until
from lab.slurm import QUICK, Slurm

# sbatch's options for each job, and the nodes that must be started for them all.
JOBS = [
    (["-c8"], "1 big"),
    (["-n4"], "2 small"),
    (["-N1 -n4"], "1 big"),
    (["-N3"], "3 small"),
    (["--mem=3G"] * 2, "2 small"),
    (["--mem=32G"], "1 big"),
    ([""] * 4, "2 small"),
    (["--gres=gpu:1"] * 3, "2 big"),
    (["--gres=gpu:a100:1"], "1 big"),
    (["-N3 -C [small*2&big*1]"], "1 big, 2 small"),
    (["-w small-16 -N2"], "2 small"),
    (["-p large"], "1 big"),
    (["-n1 : -c8 -C big"], "1 big, 1 small"),
    (["--exclusive -L tool"] * 3, "1 small"),
    (["--exclusive --array=1-50%2"], "2 small"),
    (["-n6 --ntasks-per-gpu=2"], "2 big"),
    (["--sockets-per-node=2 --cores-per-socket=4"], "1 big"),
]
TWO_SWITCHES = (
    "SwitchName=a Nodes=small-[1-2]\nSwitchName=b Nodes=small-[3-16]\nSwitchName=c Nodes=big-[1-4]\n"
)


def shapes_of(nodes):
    shapes = [node.split("-")[0] for node in nodes]
    return ", ".join(f"{shapes.count(shape)} {shape}" for shape in sorted(set(shapes)))


@pytest.mark.parametrize("way", ["commands", "slurmrestd"])
def test_each_kind_of_job_gets_exactly_its_nodes(ebb, folder, way):
    slurm = Slurm(folder, conf=f"{QUICK}\nLicenses=tool:1", rest=way == "slurmrestd")
    ebb.start(slurm.pool(grace="1h", max=20))
    for row, (jobs, expected) in enumerate(JOBS if way == "commands" else JOBS[::6]):
        until(lambda: not slurm.closed() or "small-1" not in slurm.closed())
        for options in jobs:
            slurm.submit(f"row{row}", "--job-name", b"\xff\n|", "--comment", "a\nb", *options.split())
        until(lambda: f"row{row}" in slurm.runs() and shapes_of(ebb.workers(busy=True)) == expected, 30, jobs)
        assert shapes_of(ebb.workers()) == expected, jobs
        slurm.run("scancel", "--user=root")
        ebb.run("drain", "work")
        slurm.until_all_off()
        ebb.run("resume", "work")
    assert "SLURM_JWT" not in ebb.log() and not ebb.logged(" error ")


@pytest.mark.parametrize(
    ("options", "conf"),
    [
        (["--hint=nomultithread"], ""),
        (["--ntasks-per-core=1"], ""),
        ([], ",CR_ONE_TASK_PER_CORE"),
    ],
)
def test_a_job_that_uses_one_thread_of_each_core(ebb, folder, options, conf):
    conf = f"{QUICK}\nSelectTypeParameters=CR_Core_Memory{conf}"
    slurm = Slurm(folder, conf=conf, cpus="CPUs=4 Sockets=1 CoresPerSocket=2 ThreadsPerCore=2")
    ebb.start(slurm.pool(max=3))
    slurm.submit("a", "-n6", "--mem=100", "-Csmall", *options)
    until(slurm.runs)
    assert shapes_of(slurm.started()) == "3 small"


@pytest.mark.parametrize(
    ("options", "most", "expected"),
    [
        ("-n6 --ntasks-per-gpu=2", 2, "2 big"),
        ("--sockets-per-node=2 --cores-per-socket=2", 1, "1 big"),
        ("--gres=gpu:a100:1", 1, "1 big"),
        ("-w small-16", 1, "1 small"),
        ("-x small-[1-8] -C small", 1, "1 small"),
        ("-N3 -C [small*2&big*1]", 3, "1 big, 2 small"),
        ("-n1 -C small : -c8 -C big", 2, "1 big, 1 small"),
    ],
)
def test_a_job_gets_closed_nodes_when_the_limits_have_room(ebb, slurm, options, most, expected):
    ebb.start(slurm.pool(max=most))
    until(lambda: len(slurm.closed()) == 20 - most)
    slurm.submit("a", *options.split())
    until(slurm.runs)
    assert shapes_of(slurm.started()) == expected


@pytest.mark.parametrize("most", [3, 20])
def test_a_job_gets_nodes_of_one_switch(ebb, folder, most):
    slurm = Slurm(folder, topology=TWO_SWITCHES)
    ebb.start(slurm.pool(max=most))
    until(lambda: most == 20 or slurm.closed())
    slurm.submit("a", "-N3", "-Csmall")
    until(slurm.runs)
    assert len(slurm.started()) == 3 and not {"small-1", "small-2"} & set(slurm.started())


def test_a_job_avoids_nodes_whose_maintenance_is_near(ebb, slurm):
    slurm.reserve("patch", "nodes=small-[1-2]", "starttime=now+10minutes", "duration=60", "flags=maint")
    ebb.start(slurm.pool(max=1))
    until(slurm.closed)
    slurm.submit("a", "-t30")
    until(slurm.runs)
    assert len(slurm.started()) == 1 and slurm.started()[0] not in ("small-1", "small-2")


@pytest.mark.parametrize("most", [2, 20])
def test_an_urgent_job_gets_a_node_that_is_off_and_preempts_none(ebb, folder, most):
    urgent = "PartitionName=urgent Nodes=ALL PriorityTier=9"
    slurm = Slurm(folder, conf=f"{QUICK}\nPreemptType=preempt/partition_prio\nPreemptMode=cancel\n{urgent}")
    ebb.start(slurm.pool(max=most))
    slurm.submit("first", "--exclusive")
    until(slurm.runs)
    slurm.submit("urgent", "--exclusive", "-purgent")
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.queue() == ["RUNNING"] * 2 and len(slurm.started()) == 2


@pytest.mark.parametrize(
    ("limit", "lifted", "jobs"),
    [
        ("MaxJobsPerUser=2", "MaxJobsPerUser=4", ["--array=1-30"]),
        ("GrpTRES=cpu=4", "GrpTRES=cpu=8", [""] * 30),
    ],
)
def test_a_qos_limit_starts_no_needless_node_and_lifting_it_acts_at_once(ebb, folder, limit, lifted, jobs):
    slurm = Slurm(folder, dbd="1")
    slurm.run("sacctmgr", "-i", "modify", "qos", "normal", "set", limit)
    ebb.start(slurm.pool())
    for options in jobs:
        slurm.submit("a", "-c2", *options.split())
    until(lambda: len(slurm.runs()) == 2)
    throughout(4, lambda: len(slurm.started()) == 2)
    assert "QOS" in ebb.explain()
    slurm.run("sacctmgr", "-i", "modify", "qos", "normal", "set", lifted)
    until(lambda: len(slurm.runs()) == 4, 20)
    assert len(slurm.started()) == 4


def test_reservations_and_trial_submissions_work_while_all_nodes_are_off(ebb, slurm):
    ebb.start(slurm.pool(max=6))
    until(slurm.closed)
    slurm.run("sbatch", "--test-only", "-N4", slurm.job)
    slurm.reserve("four", "nodecnt=4", "starttime=now+1day", "duration=60")
    slurm.reserve("flex", "nodes=small-16", "starttime=now", "duration=60", "flags=flex,overlap")
    slurm.submit("flex", "--reservation=flex", "-N2")
    slurm.reserve("any", "nodes=small-15", "starttime=now", "duration=60", "flags=any_nodes,overlap")
    slurm.submit("any", "--reservation=any", "--exclusive")
    until(lambda: slurm.runs() == ["any", "flex"])


def test_a_nodes_comment_and_a_siblings_jobs_have_no_effect(ebb, slurm, folder, monkeypatch):
    (folder / "bin").mkdir()
    script(folder / "bin/squeue", f'echo "$@" >>{folder}/asked; exec {shutil.which("squeue")} "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    slurm.update("small-1", "comment=see\nNodeName=ghost State=ALLOCATED\n   State=DOWN")
    ebb.start(slurm.pool())
    slurm.finish("a")
    slurm.submit("a", "-wsmall-1")
    until(slurm.runs)
    slurm.until_all_off()
    # Only this keeps a federation's other clusters out of the answer.
    assert all("--local" in line for line in (folder / "asked").read_text().splitlines() if "--all" in line)
    assert not ebb.logged(" error ") and not ebb.logged(" warning ")


def test_nodes_that_are_up_come_first_and_then_the_cheap_ones(ebb, slurm):
    pool = slurm.pool(grace="1h", max=20)
    pool["shapes"]["big"]["price"] = 0.01
    ebb.start(pool)
    until(lambda: int(slurm.node("big-1", "Weight")) < int(slurm.node("small-1", "Weight")))
    until(lambda: "small-1" in slurm.closed() or not slurm.run("scontrol", "--version").endswith("22.05.8"))
    slurm.finish("a", "b")
    slurm.submit("a")
    until(slurm.runs)
    slurm.submit("b", "-wsmall-9")
    until(lambda: ebb.workers(state="ready", busy=False) == ["big-1", "small-9"] and len(slurm.runs()) == 2)
    for name in "cd":
        slurm.submit(name, "--exclusive")
    until(lambda: len(slurm.runs()) == 4)
    assert slurm.started() == ["big-1", "small-9"]


def test_a_job_that_two_pools_could_serve_goes_to_the_cheaper(ebb, slurm):
    pool = slurm.pool()
    ebb.policy["pools"]["a-dear"] = pool | {"shapes": {"big": pool["shapes"]["big"]}}
    ebb.start(pool | {"max": 2, "shapes": {"small": pool["shapes"]["small"]}})
    until(slurm.closed)
    slurm.submit("a", "--exclusive")
    until(slurm.runs)
    assert slurm.started() == ["small-1"]
    slurm.submit("b", "--exclusive", "--array=1-2")
    until(lambda: len(slurm.runs()) == 3)
    assert slurm.started() == ["big-1", "small-1", "small-2"]
