"""Thousands of workers through one command for each, under the real unit."""

import contextlib
import json
import multiprocessing
import os
import re
import socket
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

from lab.base import processes, until
from lab.systemd import Machine

from measures.simulated_dask import SimulatedDask
from measures.table import Row, limited, verdict
from measures.trials import trial

SIZES = (2500, 10_000)
AT_ONCE = 64
METRICS_PORT = 9477
# Each notes its beginning and its end.
COMMAND = "#!/bin/sh\necho 1 >>/var/tmp/running\n{}\necho -1 >>/var/tmp/running\n"


def policy(port: int, size: int) -> str:
    scaler = {
        "type": "command",
        "start": ["/etc/ebb/start", "{name}"],
        "stop": ["/etc/ebb/stop", "{name}"],
        "list": ["/etc/ebb/list"],
    }
    pool = {"probe": {"type": "dask", "url": f"http://127.0.0.1:{port}"}, "scaler": scaler}
    pool |= {"min": size, "max": size, "shapes": {"small": {"cores": 1, "price": 0.1}}}
    return json.dumps({"name": "head", "metrics": f"127.0.0.1:{METRICS_PORT}", "pools": {"work": pool}})


def note_longest_wait(longest: Synchronized) -> None:
    while True:
        time.sleep(0.01)
        began = time.perf_counter()
        with socket.create_connection(("127.0.0.1", METRICS_PORT)) as connection:
            connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
            connection.recv(1)
        longest.value = max(longest.value, 1000 * (time.perf_counter() - began))


@contextlib.contextmanager
def longest_stall() -> Iterator[Synchronized]:
    """In milliseconds, of the loop's answers to a health check. A thread would also wait for Python's lock."""
    longest = multiprocessing.Value("d")
    asker = multiprocessing.Process(target=note_longest_wait, args=(longest,))
    asker.start()
    yield longest
    assert asker.is_alive()
    asker.kill()


def start_and_drain(machine: Machine, size: int) -> dict[str, float]:
    scheduler = SimulatedDask()
    scheduler.show_workers([], busy=False)
    machine.run("install -d -o ebb /var/tmp/up")
    machine.write("/etc/ebb/start", COMMAND.format(": >/var/tmp/up/$1"))
    machine.write("/etc/ebb/stop", COMMAND.format("sleep 0.3; rm /var/tmp/up/$1"))
    machine.write("/etc/ebb/list", COMMAND.format("ls /var/tmp/up"))
    machine.write("/etc/ebb/ebb.yaml", policy(scheduler.port, size))
    machine.run("systemctl start ebb")
    began = time.monotonic()
    (daemon,) = (
        Path(f"/proc/{pid}") for pid, words in processes().items() if words == ["/usr/bin/ebb", "run"]
    )
    machines = daemon / "root/var/tmp/up"

    def wait_for(condition: Callable[[], object]) -> None:
        until(lambda: time.sleep(1) or condition(), 900)

    with longest_stall() as stall:
        wait_for(lambda: len(os.listdir(machines)) == size)
        scheduler.show_workers(os.listdir(machines), busy=False)
        wait_for(lambda: len(machine.workers(state="ready")) == size)
        machine.run("ebb drain work")
        wait_for(lambda: not os.listdir(machines) and not machine.workers())
    ticks = (daemon / "stat").read_text().rpartition(")")[2].split()[11:13]
    return {
        "seconds": time.monotonic() - began,
        "stall": stall.value,
        "commands": max(accumulate(map(int, machine.run("cat /var/tmp/running").split()))),
        "memory": int(re.search(r"VmHWM:\s*(\d+)", (daemon / "status").read_text())[1]) * 1024 / 1e6,
        "processor": 1000 * sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") / size,
    }


def per_name_commands(repeats: int | None) -> Iterator[Row]:
    figures: dict[tuple[int, str], list[float]] = defaultdict(list)
    for size in SIZES * (repeats or 1):
        with trial() as folder, contextlib.closing(Machine(folder, shares_network=True)) as machine:
            machine.install_build()
            for name, figure in start_and_drain(machine, size).items():
                figures[size, name].append(figure)
    few, many = SIZES
    what = f"{many:,} workers by single commands"
    yield Row(what, "seconds to start and drain", figures[many, "seconds"])
    yield limited(what, "longest stall, ms", figures[many, "stall"], 100)
    most = figures[many, "commands"]
    yield Row(what, "most commands at once", most, target=verdict(f"{AT_ONCE} at most", max(most) <= AT_ONCE))
    yield limited(what, "MB resident at the peak", figures[many, "memory"], 100)
    times = {size: figures[size, "processor"] for size in SIZES}
    yield Row(what, "processor ms for each", times[many])
    growth = statistics.median(times[many]) / statistics.median(times[few])
    yield Row(
        what, f"the same, with {few:,}", times[few], target=verdict("linear within 1.25x", growth < 1.25)
    )
