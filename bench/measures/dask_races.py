import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from distributed import SpecCluster
from distributed.deploy.spec import ProcessInterface
from lab.base import until
from lab.daemon import Ebb
from lab.dask import Dask

from measures.trials import Contender, Race, first_stamp, stamping_scaler

WIDTH = 8
BOOT_SECONDS = 10
TUNED = {"interval": "100ms", "target_duration": "100ms", "wait_count": 10}


@contextlib.contextmanager
def under_ebb(folder: Path, plugin: bool) -> Iterator[Dask]:
    dask = Dask(folder, plugin=plugin)
    Ebb(folder).start(dask.pool(scaler=stamping_scaler(folder), max=WIDTH))
    yield dask


@contextlib.contextmanager
def under_adaptive(folder: Path, **options: object) -> Iterator[Dask]:
    dask = Dask(folder)

    class RunningScheduler(ProcessInterface):
        def __init__(self) -> None:
            super().__init__()
            self.address = dask.address

    class Worker(ProcessInterface):
        async def start(self) -> None:
            with (folder / "stamps").open("a") as stamps:
                print(time.time(), self.name, file=stamps)
            await super().start()

        def __init__(self, scheduler: str, name: str) -> None:
            super().__init__(scheduler, name)
            self.name = name

    with SpecCluster(scheduler={"cls": RunningScheduler}, worker={"cls": Worker, "options": {}}) as cluster:
        cluster.adapt(minimum=0, maximum=WIDTH, **options)
        yield dask


def submit(dask: Dask, phase: float) -> float:
    """The tasks outlast the trial."""
    time.sleep(1 + phase)
    return dask.client.submit(*map(str, range(WIDTH)))


def to_first_start(dask: Dask, phase: float) -> float:
    submitted = submit(dask, phase)
    return first_stamp(dask.folder) - submitted


def to_full_width(dask: Dask, phase: float) -> float:
    (stamps := dask.folder / "stamps").touch()
    provider = Path(__file__).with_name("slow_provider.py")
    subprocess.Popen(
        [sys.executable, "-P", provider, dask.address, stamps, str(BOOT_SECONDS)], stderr=dask.log
    )
    time.sleep(2)
    submitted = submit(dask, phase)
    until(lambda: len(dask.client.workers()) >= WIDTH, 180)
    return time.time() - submitted


def contenders(measure: Callable[[Dask, float], float]) -> dict[str, Contender]:
    def run(autoscaler: Callable, folder: Path, phase: float) -> float:
        with autoscaler(folder) as dask:
            return measure(dask, phase)

    autoscalers = {
        "ebb, with its plugin": partial(under_ebb, plugin=True),
        "ebb, without": partial(under_ebb, plugin=False),
        "Adaptive, default": under_adaptive,
        "Adaptive, tuned": partial(under_adaptive, **TUNED),
    }
    return {name: partial(run, autoscaler) for name, autoscaler in autoscalers.items()}


FIRST_START = Race(
    "Dask: submit to first start",
    15,
    contenders(to_first_start),
    {"Adaptive, default": 4, "Adaptive, tuned": 2},
)
FULL_WIDTH = Race("Dask: submit to full width", 3, contenders(to_full_width), {"Adaptive, default": 2})
