"""From making a cluster in Python to its first result, and to its full width, on one Slurm."""

import sys
from functools import partial
from pathlib import Path

from lab.daemon import Ebb
from lab.notebook import Notebook, users_pool
from lab.slurm import Slurm

from measures.trials import Race

WIDTH = 8
JOBQUEUE = f"""from dask_jobqueue import SLURMCluster
cluster = SLURMCluster(cores=1, memory="512MiB", job_script_prologue=["sleep {{boot}}"], scheduler_options={{{{"host": "127.0.0.1"}}}})
cluster.adapt(maximum={WIDTH})"""
EBB = 'cluster = Cluster(cores=1, memory="512MiB", scheduler_options={{"host": "127.0.0.1"}})'
FIRST = "Client(cluster).submit(abs, -1).result()"
FULL = f"""tasks = Client(cluster).map(lambda _: time.sleep(60), range({{tasks}}))
while len(cluster.scheduler.workers) < {WIDTH}: time.sleep(0.02)"""


def race(make: str, work: str, boot: int, folder: Path, phase: float) -> float:
    slurm = Slurm(folder, "plain")
    for node in ("big-1", "big-2"):
        slurm.lab("node-start", node)
    worker = (
        f"sleep {boot}; exec {sys.executable} -m distributed.cli.dask_worker {{scheduler}} --no-dashboard"
    )
    ebb = Ebb(folder)
    ebb.start(users_pool({"type": "slurm_job", "command": ["sh", "-c", worker]}, allow={"max": WIDTH}))
    notebook = Notebook.beside(ebb)
    notebook(f"import dask_jobqueue; time.sleep({2 + phase})", "None")
    return float(
        notebook("began = time.monotonic()", make.format(boot=boot), work, "time.monotonic() - began")
    )


FIRST_RESULT = Race(
    "From `Cluster()` to a first result on Slurm",
    7,
    {"ebb": partial(race, EBB, FIRST, 0), "dask-jobqueue": partial(race, JOBQUEUE, FIRST, 0)},
    {"dask-jobqueue": 1},
)


def to_full_width(tasks: int) -> Race:
    work = FULL.format(tasks=tasks)
    return Race(
        f"From `Cluster()` to {WIDTH} workers on Slurm, for {tasks} tasks",
        3,
        {"ebb": partial(race, EBB, work, 10), "dask-jobqueue": partial(race, JOBQUEUE, work, 10)},
        {"dask-jobqueue": 2},
    )
