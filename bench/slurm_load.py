"""On a large cluster with a long queue: what ebb adds to slurmctld's load, and how much memory it takes.

./dev bench slurm_load [NODES [JOBS [SECONDS]]]
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab.base import processor_seconds, until  # noqa: E402
from lab.daemon import Ebb  # noqa: E402
from lab.slurm import Slurm  # noqa: E402


def peak_megabytes(pid: int) -> float:
    status = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def request_seconds(pid: int) -> float:
    """What slurmctld has spent on requests: all but its threads that schedule and save its state."""
    own = {"slurmctld", "sstate", "sched_agent"}
    threads = [path for path in Path(f"/proc/{pid}/task").iterdir() if name_of(path) in own]
    ticks = sum(
        int(each)
        for path in threads
        for each in (path / "stat").read_text().rpartition(")")[2].split()[11:13]
    )
    return processor_seconds(pid) - ticks / os.sysconf("SC_CLK_TCK")


def name_of(thread: Path) -> str:
    try:
        return (thread / "comm").read_text().strip()
    except OSError:
        return "ended"


def shares_of_a_core(slurm: Slurm, meters: list[Callable[[], float]], seconds: int) -> list[float]:
    """By each meter, in percent, while one job comes each second."""
    began, spent = time.monotonic(), [meter() for meter in meters]
    for second in range(1, seconds + 1):
        slurm.submit("new")
        time.sleep(max(0, began + second - time.monotonic()))
    took = time.monotonic() - began
    return [100 * (meter() - before) / took for meter, before in zip(meters, spent, strict=True)]


def main(folder: Path, nodes: int = 10_000, jobs: int = 100_000, seconds: int = 240) -> None:
    many = f"node-[1-{nodes - 20}]"
    # Backfilling would take half a core, and its swings would hide what ebb adds.
    conf = f"MaxJobCount={2 * jobs}\nSchedulerType=sched/builtin\nSchedulerParameters=defer"
    slurm, ebb = Slurm(folder, conf=conf), Ebb(folder)
    pool = slurm.pool(max=0)
    # Its reservation keeps the jobs waiting, also while it does not run.
    ebb.start(pool)
    until(lambda: len(slurm.closed()) == 20)
    ebb.stop()
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda _: slurm.submit("waiting", "--export=NONE", "-Csmall"), range(jobs)))
    # Only now, since each submit takes longer with more nodes.
    slurm.shut_down_controller()
    slurm.add_to_conf(f"NodeName={many} CPUs=2 RealMemory=4096 State=CLOUD")
    slurm.lab("controller-start")
    controller = int((slurm.dir / "slurmctld.pid").read_text())
    pool["shapes"]["many"] = {"nodes": many, "price": 0.1}
    ebb.start()
    until(lambda: len(slurm.closed()) == nodes)
    ebb.stop()

    meters = [partial(processor_seconds, controller), partial(request_seconds, controller)]
    alone = shares_of_a_core(slurm, meters, seconds)
    ebb.start()
    until(lambda: ebb.status()["healthy"])
    time.sleep(5)  # so that the window holds the next read of the queue, and not the first
    *beside, own = shares_of_a_core(slurm, [*meters, partial(processor_seconds, ebb.process.pid)], seconds)
    print("| % of a core | without ebb | with ebb |\n|---|---|---|")
    for name, before, after in zip(
        ("slurmctld in all", "slurmctld, on requests"), alone, beside, strict=True
    ):
        print(f"| {name} | {before:.2f} | {after:.2f} |")
    print(f"| ebb and its commands | | {own:.2f} |\n\nebb's peak: {peak_megabytes(ebb.process.pid):.0f} MB")
    ebb.stop()
    slurm.lab("down")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        main(Path(path), *map(int, sys.argv[1:]))
