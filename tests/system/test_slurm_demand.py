import time

import pytest
from lab.base import lines_of, throughout, until
from lab.slurm import QUICK, Slurm

# sbatch's options for each job, and the nodes that must be started for them all.
JOBS = [
    (["-c8"], "big-1"),
    (["-n4"], "small-[1-2]"),
    (["-N1 -n4"], "big-1"),
    (["-N3"], "small-[1-3]"),
    (["-N2-4"], "small-[1-2]"),
    (["-N2 -n18"], "big-1,small-1"),
    (["-n8 --ntasks-per-node=4"], "big-[1-2]"),
    (["--mem=3G"] * 2, "small-[1-2]"),
    (["--mem=32G"], "big-1"),
    (["-n2 --mem-per-cpu=3G"], "small-[1-2]"),
    (["--mem=0"] * 2, "small-[1-2]"),
    ([""] * 4, "small-[1-2]"),
    (["--gres=gpu:1"] * 3, "big-[1-2]"),
    (["--gres=gpu:a100:1"], "big-3"),
    (["-G3"], "big-[1-2]"),
    (["-n3 --gpus-per-task=1"], "big-[1-2]"),
    (["--gres=scratch:5"], "big-3"),
    (["-C small|big"], "small-1"),
    (["-C (big|small)&fast"], "big-1"),
    (["-N3 -C [small*2&big*1]"], "big-1,small-[1-2]"),
    (["--exclusive"] * 2, "small-[1-2]"),
    (["-w small-7 -N2"], "small-[1,7]"),
    (["-x small-[1-4]"], "small-5"),
    (["-p large"], "big-1"),
    (["-p main,large"], "small-1"),
    (["-n1 : -c8 -C big"], "big-1,small-1"),
    (["-c8", "-c4", "", ""], "big-1"),
    (["--exclusive -L tool"] * 3, "small-1"),
    (["--gres=gpu:1 --mem-per-gpu=40G"] * 2, "big-[1-2]"),
    (["-G3 --mem-per-gpu=30G"], "big-[1-2]"),
    (["--exclusive --array=1-50%2", "--gres=gpu:1", "-N30"], "big-1,small-[1-2]"),
]


@pytest.mark.parametrize("way", ["commands", "slurmrestd"])
def test_each_kind_of_job_gets_exactly_its_nodes(ebb, folder, way):
    slurm = Slurm(
        folder,
        conf=f"{QUICK},sched_min_interval=0,sched_interval=1\nLicenses=tool:1",
        rest=way == "slurmrestd",
    )
    ebb.start(slurm.pool(grace="1h"))
    until(lambda: ebb.status()["healthy"])
    for row, (jobs, expected) in enumerate(JOBS if way == "commands" else JOBS[::4]):
        ebb.run("pause", "work")
        for options in jobs:
            slurm.submit(f"row{row}", "--job-name", b"\xff\n|", "--comment", "a\nb", *options.split())
        until(lambda: len(ebb.explain().split("  job ")) > len(jobs))
        ebb.run("resume", "work")
        nodes = sorted(slurm.run("scontrol", "show", "hostnames", expected).split())
        until(
            lambda: f"row{row}" in slurm.runs() and len(ebb.workers(busy=True)) >= len(nodes), 30, what=jobs
        )
        assert ebb.workers() == nodes, jobs
        slurm.run("scancel", "--user=root")
        ebb.run("drain", "work")
        until(lambda: not ebb.workers())
        slurm.until_all_off()
    assert "SLURM_JWT" not in ebb.log() and not ebb.logged(" error ")


def test_s4_a_failed_shape_gives_way_at_once_and_is_used_again(ebb, slurm, folder):
    (folder / "shortage").touch()
    ebb.start(
        slurm.pool(before_start="[[ $1 == big* || ! -e shortage ]] || exit 75", scale_up={"retry": "2s"})
    )
    slurm.finish("a", "b")
    slurm.submit("a")
    until(lambda: slurm.runs() and not ebb.workers())
    (folder / "shortage").unlink()
    until(lambda: time.time() > (folder / "runs").stat().st_mtime + 2)
    slurm.submit("b")
    until(lambda: len(slurm.runs()) == 2)
    assert slurm.started() == ["big-1", "small-1"]


def test_s3_a_node_granted_without_its_partner_is_released_and_there_is_no_loop(ebb, slurm, folder):
    pool = slurm.pool(
        before_start="echo $1 >>asked; [[ $1 == small-1 ]] || exit 75", scale_up={"retry": "1s"}
    )
    del pool["shapes"]["big"]
    ebb.start(pool)
    slurm.submit("a", "-N2")
    until(lambda: "granted fewer workers" in ebb.explain() and not ebb.workers())
    throughout(4, lambda: len(lines_of(folder / "asked")) == 2)
    slurm.submit("b")
    until(lambda: slurm.runs() == ["b"])


def test_under_max_priority_decides(ebb, slurm):
    slurm.submit("patient", "--nice=100")
    slurm.submit("urgent", "-c8")
    ebb.start(slurm.pool(max=1))
    until(lambda: "urgent" in slurm.runs())
    assert slurm.started() == ["big-1"]


def test_a_job_that_two_pools_could_serve_is_counted_once_by_the_cheaper(ebb, slurm):
    pool = slurm.pool()
    ebb.policy["pools"]["a-dear"] = pool | {"shapes": {"big": pool["shapes"]["big"]}}
    ebb.start(pool | {"max": 2, "shapes": {"small": pool["shapes"]["small"]}})
    slurm.submit("a", "--exclusive")
    until(lambda: slurm.runs())
    assert slurm.started() == ["small-1"]
    slurm.submit("b", "--exclusive", "--array=1-2")
    until(lambda: len(slurm.runs()) == 3)
    assert slurm.started() == ["big-1", "small-1", "small-2"]
