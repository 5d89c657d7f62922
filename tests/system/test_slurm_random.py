"""Seeded random jobs, against what the same cluster does with all its nodes up.

EBB_RANDOM_JOBS, EBB_RANDOM_SEED and EBB_DOWNTIME make a longer or another run.
"""

import os
import random
import re
import subprocess
import time
from collections import Counter

from lab.base import script, throughout, until
from lab.slurm import QUICK, Slurm

JOBS = int(os.environ.get("EBB_RANDOM_JOBS", 40))
SEED = int(os.environ.get("EBB_RANDOM_SEED", 1))
DOWNTIME = int(os.environ.get("EBB_DOWNTIME", 10))
NODES = [f"small-{number}" for number in range(1, 17)] + [f"big-{number}" for number in range(1, 5)]
TOPOLOGY = "SwitchName=a Nodes=small-[1-2],big-1\nSwitchName=b Nodes=small-[3-16],big-[2-4]\nSwitchName=top Switches=a,b\n"
# A job takes one option from each of a few of these lines.
OPTIONS = """
-N2 | -N3 | -N1-2 | -N2 --contiguous | -N2 --switches=1 | -N2 --spread-job | -N2-4 --use-min-nodes
-n2 | -n6 | -n3 -c2 | -c8 | --ntasks-per-node=3 | --mincpus=6 | -n4 --overcommit | -n4 --distribution=cyclic
--mem=3G | --mem=32G | --mem-per-cpu=3G | --mem=0
--hint=nomultithread | --ntasks-per-core=1 | --threads-per-core=1 | --ntasks-per-socket=1
--sockets-per-node=2 | --cores-per-socket=4 | -B2:2
--gres=gpu:1 | --gres=gpu:a100:2 | --gpus=3 | -n2 --gpus-per-task=1 | --gpus=2 --ntasks-per-gpu=2 | --gres=scratch:5
--gpus=1 --cpus-per-gpu=4 | --gpus=1 --mem-per-gpu=40G | --gpus-per-socket=1 --sockets-per-node=2 | --gpus-per-node=2
-Csmall | -Cbig&fast | -Csmall|big | -N2 -C[small*1&big*1] | --prefer=big
-wsmall-9 | -wbig-4 | -wsmall-1,big-1 | -xsmall-[1-12] | -xbig-[1-3]
--exclusive | --exclusive=user | --oversubscribe
-plarge -t5 | -pmain,large -t5 | -purgent | -t30 | -t30 --time-min=5
--qos=few | --qos=narrow | -Ltool | --begin=now+3 | --nice=50
--array=1-3 | --array=1-4%2
"""


def random_jobs():
    chance = random.Random(SEED)
    lines = [line.split(" | ") for line in OPTIONS.strip().splitlines()]
    pick = lambda: " ".join(chance.choice(line) for line in chance.sample(lines, chance.randint(1, 3)))
    return [pick().split() for _ in range(JOBS)]


class Cluster(Slurm):
    def __init__(self, folder, mode, preempts):
        folder.mkdir()
        conf = [
            f"{QUICK}\nSelectTypeParameters=CR_Core_Memory\nLicenses=tool:1",
            "PartitionName=urgent Nodes=ALL PriorityTier=9",
            "PreemptType=preempt/partition_prio\nPreemptMode=requeue" if preempts else "",
            f"AuthInfo=socket={folder}/slurm/munge/socket,cred_expire=20",
        ]
        cpus = "CPUs=4 Sockets=1 CoresPerSocket=2 ThreadsPerCore=2"
        super().__init__(folder, mode, "\n".join(conf), topology=TOPOLOGY, cpus=cpus, dbd="1")
        self.run("sacctmgr", "-i", "add", "qos", "few", "MaxJobsPerUser=2")
        self.run("sacctmgr", "-i", "add", "qos", "narrow", "MaxTRESPerJob=cpu=4")
        self.run("sacctmgr", "-i", "modify", "user", "root", "set", "qos=normal,few,narrow")
        until(lambda: self.try_submit("trial", "--hold", "--qos=narrow"))
        self.run("scancel", "--me")
        script(folder / "job", f"echo $1.$SLURM_ARRAY_TASK_ID $SLURM_JOB_NUM_NODES >>{folder}/runs")

    def try_submit(self, name, *options):
        try:
            return self.submit(name, *options)
        except subprocess.CalledProcessError:
            return None

    def submit_all(self, *options, only=range(JOBS)):
        for number, job in enumerate(random_jobs()):
            if number in only:
                self.try_submit(str(number), *job, *options)

    def counts(self):
        return Counter(line.split()[0] for line in self.runs())


def widths_with_all_nodes_up(folder, preempts):
    """By job, on how many nodes it ran."""
    slurm = Cluster(folder / "reference", "plain", preempts)
    for node in NODES:
        slurm.lab("node-start", node)
    until(lambda: slurm.run("sinfo", "-ho%T").split() == ["idle"])
    slurm.submit_all()
    changed_at, runs = time.monotonic(), []
    # What is left after this long, which covers a preempted job's delay, can never run.
    while slurm.queue() and time.monotonic() < changed_at + (
        25 if "BeginTime" in slurm.queue(field="%r") else 6
    ):
        if slurm.runs() != runs:
            changed_at, runs = time.monotonic(), slurm.runs()
        time.sleep(0.2)
    widths = {name: int(width) for name, width in map(str.split, slurm.runs())}
    slurm.lab("down")
    assert len(widths) > JOBS / 2
    return widths


def await_all(slurm, names):
    missing = lambda: set(names) - set(slurm.counts())
    while left := missing():
        jobs = {name: random_jobs()[int(name.split(".")[0])] for name in left}
        until(lambda: missing() != left, 150, what=jobs)


def test_every_job_that_runs_with_all_nodes_up_runs_once(ebb, folder):
    expected = widths_with_all_nodes_up(folder, preempts=True)
    slurm = Cluster(folder / "scaled", "cloud", preempts=True)
    ebb.start(slurm.pool(max=8, grace="3s"))
    until(slurm.closed)
    slurm.submit_all()
    await_all(slurm, expected)
    preempted = len(re.findall("preempted JobId", (slurm.dir / "log/slurmctld.log").read_text()))
    assert sum(slurm.counts().values()) - len(slurm.counts()) <= preempted
    print(
        f"{len(expected)} ran; {slurm.counts().most_common(1)}; {preempted} preempted; {len(slurm.started())} starts"
    )
    slurm.until_all_off()
    assert slurm.most_at_once() <= 8


def test_under_a_max_of_two_there_is_never_a_third_node_and_no_job_is_requeued(ebb, folder):
    widths = widths_with_all_nodes_up(folder, preempts=False)
    expected = [name for name, width in widths.items() if width <= 2]
    slurm = Cluster(folder / "scaled", "cloud", preempts=False)
    ebb.start(slurm.pool(max=2, grace="1h"))
    until(lambda: len(slurm.closed()) == 18)
    # Slurm plans some jobs that it can never run on nodes that are free, and two nodes leave no way past them.
    slurm.submit_all("--no-requeue", only={int(name.split(".")[0]) for name in widths})
    await_all(slurm, expected)
    print(f"{len(expected)} ran; {len(slurm.started())} starts")
    assert slurm.most_at_once() == 2 and set(slurm.counts().values()) == {1}
    assert (
        not ebb.logged("back in the queue") and "Requeu" not in (slurm.dir / "log/slurmctld.log").read_text()
    )


def test_no_job_fails_while_ebb_is_killed_and_starts_fail_at_random(ebb, slurm, folder):
    chance = random.Random(SEED)
    faults = chance.choices(["exit 1", "exit 75", "exit 0", ":"], [3, 1, 1, 12], k=10_000)
    (folder / "faults").write_text("\n".join(faults))
    before_start = 'echo >>tries; eval "$(sed -n "$(wc -l <tries)p" faults)"'
    scale_up = {"retry": "100ms", "boot_timeout": "5s"}
    ebb.start(slurm.pool(before_start=before_start, scale_up=scale_up, grace="200ms", listed=True))
    script(folder / "job", f"echo $1 >>{folder}/runs; sleep 1")
    names = [str(number) for number in range(JOBS)]
    for name in names:
        slurm.submit(name, "--no-requeue", *chance.choice(["", "--exclusive", "-N2", "-c8"]).split())
        if name == str(JOBS // 2):
            until(lambda: ebb.workers(state="starting"))
            ebb.process.kill()
    has_failed = lambda: (
        set(slurm.queue("--states=all")) - {"PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "COMPLETED"}
    )
    throughout(DOWNTIME, lambda: not has_failed())
    ebb.crash_and_restart(lose_state=False)
    until(lambda: has_failed() or not slurm.queue(), 300)
    assert not has_failed(), slurm.history_of(*slurm.queue("--states=failed,node_fail,cancelled", field="%i"))
    assert slurm.runs() == sorted(names)
    slurm.until_all_off()
    assert ebb.logged("failed to start") and slurm.most_at_once() <= 10
