"""Times ebb and its peers side by side: from a submit to the first start requested.

Each trial gets a new scheduler or a cluster with every node off, and submits at a random point of the
autoscaler's cycle. The contenders take turns, so that a change in the machine's load hits all alike.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from distributed import SpecCluster  # noqa: E402
from distributed.deploy.spec import ProcessInterface  # noqa: E402
from lab.base import kill_all_but, lines_of, processes, script, until  # noqa: E402
from lab.daemon import Ebb  # noqa: E402
from lab.dask import Dask  # noqa: E402
from lab.slurm import Slurm  # noqa: E402

TUNED_ADAPTIVE = {"interval": "100ms", "target_duration": "100ms", "wait_count": 10}
TUNED_SLURM = """SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmctldParameters=power_save_interval=1
ResumeRate=0"""


def stamp_script(folder: Path) -> str:
    return script(folder / "stamp", f"echo $EPOCHREALTIME >>{folder}/stamps")


def first_stamp(folder: Path) -> float:
    return float(until(lambda: lines_of(folder / "stamps"))[0])


def stamping_scaler(folder: Path) -> dict[str, object]:
    return {"type": "command", "start": [stamp_script(folder)], "stop": ["true"], "list": ["true"]}


def submit_to_dask(dask: Dask, folder: Path) -> float:
    time.sleep(1 + random.random())
    submitted = dask.client.submit(*"abcdefgh")
    return first_stamp(folder) - submitted


def dask_ebb(folder: Path) -> float:
    dask = Dask(folder)
    Ebb(folder).start(dask.pool(scaler=stamping_scaler(folder)))
    return submit_to_dask(dask, folder)


def dask_adaptive(options: dict[str, object], folder: Path) -> float:
    dask = Dask(folder)

    class RunningScheduler(ProcessInterface):
        def __init__(self) -> None:
            super().__init__()
            self.address = dask.address

    class Worker(ProcessInterface):
        def __init__(self, scheduler: str, name: str) -> None:
            super().__init__(scheduler, name)

        async def start(self) -> None:
            with (folder / "stamps").open("a") as stamps:
                print(time.time(), file=stamps)
            await super().start()

    with SpecCluster(scheduler={"cls": RunningScheduler}, worker={"cls": Worker, "options": {}}) as cluster:
        cluster.adapt(minimum=0, maximum=8, **options)
        return submit_to_dask(dask, folder)


def submit_to_slurm(slurm: Slurm, folder: Path) -> float:
    # Long enough for power saving to have begun, and for ebb to have parked the nodes.
    time.sleep(3 + 3 * random.random())
    submitted = time.time()
    slurm.submit("a")
    return first_stamp(folder) - submitted


def slurm_ebb(folder: Path) -> float:
    slurm = Slurm(folder, conf="")
    Ebb(folder).start(slurm.pool(scaler=stamping_scaler(folder)))
    return submit_to_slurm(slurm, folder)


def slurm_power_saving(conf: str, folder: Path) -> float:
    return submit_to_slurm(
        Slurm(folder, "powersave", f"ResumeProgram={stamp_script(folder)}\n{conf}"), folder
    )


CONTENDERS: dict[str, dict[str, Callable[[Path], float]]] = {
    "Dask": {
        "ebb": dask_ebb,
        "Adaptive, default": partial(dask_adaptive, {}),
        "Adaptive, tuned": partial(dask_adaptive, TUNED_ADAPTIVE),
    },
    "Slurm": {
        "ebb": slurm_ebb,
        "power saving, default": partial(slurm_power_saving, ""),
        "power saving, tuned": partial(slurm_power_saving, TUNED_SLURM),
    },
}


def trial(contender: Callable[[Path], float]) -> float:
    before = processes()
    with tempfile.TemporaryDirectory() as folder:
        try:
            return contender(Path(folder))
        finally:
            kill_all_but(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--only", choices=CONTENDERS)
    options = parser.parse_args()
    print(
        f"Seconds from submit to the first start requested; {options.repeats} trials, {os.cpu_count()} cores.\n"
    )
    print("| scheduler | autoscaler | median | range | times ebb's |\n|---|---|---|---|---|")
    for scheduler, contenders in CONTENDERS.items():
        if options.only not in (None, scheduler):
            continue
        rounds = [[trial(contender) for contender in contenders.values()] for _ in range(options.repeats)]
        times = dict(zip(contenders, zip(*rounds, strict=True), strict=True))
        for name, each in times.items():
            median = statistics.median(each)
            ratio = median / statistics.median(times["ebb"])
            print(
                f"| {scheduler} | {name} | {median:.2f} | {min(each):.2f}-{max(each):.2f} | {ratio:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
