"""graph_run.py WORKLOAD CONTENDER FOLDER: one workload on a cluster that lives in this process.

A worker is asked for with a file in FOLDER/up, and stopped by its removal. Prints the workload's seconds, and the
workers', as JSON.
"""

import asyncio
import json
import logging
import sys
import threading
import time
from pathlib import Path

import dask
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.deploy.spec import ProcessInterface
from lab.base import until
from lab.daemon import Ebb

from measures import graph_workloads

WIDTH = 8
BOOT_SECONDS = 20
QUICK = {"interval": "100ms", "target_duration": "100ms"}
ADAPTIVE = {
    "Adaptive, default": {},
    "Adaptive, quick": QUICK | {"wait_count": 10},
    "Adaptive, patient": QUICK | {"wait_count": 10 * BOOT_SECONDS},
}
ALWAYS_ON, EBB = "always on", "ebb"
# So that dozens of these runs can share two cores.
LIGHT = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "1h",
}


class Provider:
    def __init__(self, up: Path, address: str, boot: float) -> None:
        self.up, self.address, self.boot = up, address, boot
        self.machines: dict[str, asyncio.Task] = {}
        self.seconds = 0.0

    async def machine(self, name: str) -> None:
        await asyncio.sleep(self.boot)
        known_as = int(name) if name.isdigit() else name
        async with Worker(self.address, name=known_as, nthreads=1, memory_limit=0, dashboard_address=None):
            await asyncio.Future()

    async def run(self) -> None:
        while True:
            names = {path.name for path in self.up.iterdir()}
            for name in names - self.machines.keys():
                self.machines[name] = asyncio.create_task(self.machine(name))
            for name in self.machines.keys() - names:
                self.machines.pop(name).cancel()
            began = time.monotonic()
            await asyncio.sleep(0.1)
            self.seconds += len(names) * (time.monotonic() - began)


def make_cluster(up: Path, plugin: bool) -> SpecCluster:
    class Machine(ProcessInterface):
        def __init__(self, scheduler: str, name: int) -> None:
            super().__init__(scheduler, name)
            self.file = up / str(name)

        async def start(self) -> None:
            self.file.touch()
            await super().start()

        async def close(self) -> None:
            self.file.unlink(missing_ok=True)
            await super().close()

    options = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options["preload"] = ["ebb_dask.scheduler"] if plugin else []
    return SpecCluster(
        scheduler={"cls": Scheduler, "options": options}, worker={"cls": Machine, "options": {}}
    )


def start_ebb(folder: Path, cluster: SpecCluster) -> None:
    scaler = {
        "type": "command",
        "start": ["touch", "up/{name}"],
        "stop": ["rm", "-f", "up/{name}"],
        "list": ["ls", "up"],
    }
    url = f"http://127.0.0.1:{cluster.scheduler.http_server.port}"
    pool = {"probe": {"type": "dask", "url": url, "token_file": "token"}, "scaler": scaler, "max": WIDTH}
    Ebb(folder).start(
        pool
        | {
            "scale_down": {"grace": f"{BOOT_SECONDS // 2}s"},
            "shapes": {"one": {"cores": 1, "memory": "1GiB"}},
        }
    )


def main(workload: str, contender: str, folder: Path) -> None:
    logging.disable(logging.ERROR)
    dask.config.set(LIGHT)
    (up := folder / "up").mkdir()
    cluster = make_cluster(up, plugin=contender == EBB)
    provider = Provider(up, cluster.scheduler_address, 0 if contender == ALWAYS_ON else BOOT_SECONDS)
    threading.Thread(target=asyncio.run, args=[provider.run()], daemon=True).start()
    client = Client(cluster.scheduler_address)
    if contender == ALWAYS_ON:
        cluster.scale(WIDTH)
        client.wait_for_workers(WIDTH)
    elif contender == EBB:
        start_ebb(folder, cluster)
    else:
        cluster.adapt(minimum=0, maximum=WIDTH, **ADAPTIVE[contender])
    if workload == "shuffle":
        __import__("dask.dataframe")
    print("ready", flush=True)
    input()
    began = time.monotonic()
    assert getattr(graph_workloads, workload)(client), "a wrong answer"
    took = time.monotonic() - began
    if contender != ALWAYS_ON:
        until(lambda: not provider.machines, 120)
    print(json.dumps({"seconds": took, "worker_seconds": provider.seconds}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
