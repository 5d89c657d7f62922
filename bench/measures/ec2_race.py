"""Hundreds of instances up and down, through the ec2 scaler and through commands around the AWS CLI."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lab.base import until
from lab.daemon import Ebb
from lab.ec2 import AWS, REGION, Ec2, Moto

from measures.simulated_dask import SimulatedDask
from measures.table import Row, limited, verdict
from measures.trials import trial

INSTANCES = 500
AT_ONCE = 8  # each CLI takes about 100 MB
PATIENCE = 12  # the commands are given up after this many times the scaler's time
COMMAND = str(Path(__file__).with_name("aws_cli.sh"))
SCALER = {
    "type": "ec2",
    "launch_template": "dask-worker",
    "instance_types": ["c6i.large"],
    "markets": ["spot", "on_demand"],
}
COMMANDS = {
    "type": "command",
    "start": [COMMAND, "start", "{name}", "c6i.large"],
    "stop": [COMMAND, "stop", "{name}"],
    "list": [COMMAND, "list"],
    "env": {"LAUNCH_TEMPLATE": "dask-worker"},
}


@dataclass
class Run:
    seconds: float
    requests: int
    megabytes: float
    started: int
    has_ended: bool


def up_and_down(scaler: dict[str, object], limit: float) -> Run:
    with trial() as folder, contextlib.closing(Moto()) as moto:
        ec2, scheduler, ebb = Ec2(moto, folder, boots=False), SimulatedDask(), Ebb(folder)
        settings = ec2.environment | {"AWS_DEFAULT_REGION": REGION, "PATH": f"{AWS}:{os.environ['PATH']}"}
        ebb.wrapper = ["env", *(f"{name}={value}" for name, value in settings.items())]
        scheduler.show_workers([], busy=False)
        pool = {
            "probe": {"type": "dask", "url": f"http://127.0.0.1:{scheduler.port}"},
            "scaler": scaler | {"at_once": AT_ONCE},
        }
        began = time.monotonic()
        is_late = lambda: time.monotonic() > began + limit  # noqa: E731
        ebb.start(
            pool | {"min": INSTANCES, "max": INSTANCES, "shapes": {"small": {"cores": 2, "memory": "4GiB"}}}
        )
        until(lambda: len(ec2.live) == INSTANCES or is_late(), limit + 60)
        scheduler.show_workers(ebb.workers(), busy=False)
        until(lambda: len(ebb.workers(state="ready")) == INSTANCES or is_late(), limit)
        ebb.run("drain", "work")
        until(lambda: not ebb.workers() or is_late(), limit)
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{ebb.process.pid}/status").read_text())[1])
        return Run(
            time.monotonic() - began,
            len(ec2.queries),
            peak * 1024 / 1e6,
            len(ec2.launched),
            not is_late() and not ec2.live,
        )


def instances_up_and_down(repeats: int | None) -> Iterator[Row]:
    what = f"EC2: {INSTANCES} instances up and down"
    ours = [up_and_down(SCALER, 600) for _ in range(repeats or 1)]
    assert all(run.has_ended for run in ours)
    slowest = max(run.seconds for run in ours)
    theirs = up_and_down(COMMANDS, PATIENCE * slowest)
    ratio = f"{theirs.seconds / slowest:.1f}x"
    comparison = ratio if theirs.has_ended else f"over {ratio}: given up, with {theirs.started} started"
    yield Row(f"{what}, s", "the `ec2` scaler", [run.seconds for run in ours])
    yield Row(
        f"{what}, s",
        "commands around the AWS CLI",
        [theirs.seconds],
        comparison,
        verdict("10x", theirs.seconds >= 10 * slowest),
    )
    requests = [run.requests for run in ours]
    yield Row(what, "requests", requests, target=verdict("40 at most", max(requests) <= 40))
    yield limited(what, "MB resident at the peak", [run.megabytes for run in ours], 30)
