"""Keeps count of the runnable tasks as they change, so that a report costs the same for any number of them."""

from __future__ import annotations

import asyncio
from collections import Counter
from itertools import islice
from typing import Any

from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.scheduler import TaskState, WorkerState

RUNNABLE = {"queued", "no-worker", "processing"}
# How far to look through a worker's tasks for those that it can run at once.
LOOKAHEAD = 256

Resources = tuple[tuple[str, float], ...]
Kind = tuple[Resources, str]  # what a task needs, and its prefix


class Demand(SchedulerPlugin):
    name = "ebb"

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.kinds: dict[object, Kind] = {}
        self.runnable: Counter[Kind] = Counter()
        self.started = 0
        self.withdrawn = 0
        self.connections = 0
        self.version = 0
        self.changed = asyncio.Event()

    def touch(self, *args: Any, **kwargs: Any) -> None:
        self.version += 1
        self.changed.set()

    add_worker = remove_worker = remove_client = touch

    def add_client(self, *args: Any, **kwargs: Any) -> None:
        self.connections += 1
        self.touch()

    def restart(self, scheduler: Scheduler) -> None:
        self.kinds.clear()
        self.runnable.clear()
        self.touch()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        task = self.scheduler.tasks.get(key)
        runnable = task is not None and task.state in RUNNABLE
        if task is not None and runnable and key not in self.kinds:
            self.kinds[key] = kind = kind_of(task)
            self.runnable[kind] += 1
        elif not runnable and key in self.kinds:
            self.runnable[self.kinds.pop(key)] -= 1
        self.started += finish == "processing"
        self.withdrawn += start in ("queued", "no-worker") and finish not in RUNNABLE
        self.touch()

    def running_on(self, worker: WorkerState) -> list[Kind]:
        """Of the tasks that it was given, as many as its threads and resources can run at once."""
        free = dict(worker.resources or {})
        running: list[Kind] = []
        for task in islice(worker.processing, LOOKAHEAD + worker.nthreads):
            needs, _ = kind = kind_of(task)
            if (
                len(running) < worker.nthreads
                and task not in worker.long_running
                and all(free.get(name, 0) >= amount for name, amount in needs)
            ):
                running.append(kind)
                free.update((name, free[name] - amount) for name, amount in needs if name in free)
        return running

    def tasks(self, running: Counter[Kind]) -> list[dict[str, Any]]:
        """One entry for each set of resources. `seconds` is how much work they are, a second each at most."""
        self.runnable = +self.runnable
        entries: dict[Resources, dict[str, Any]] = {}
        for (needs, name), count in self.runnable.items():
            entry = entries.setdefault(
                needs, {"resources": dict(needs), "runnable": 0, "running": 0, "seconds": 0}
            )
            prefix = self.scheduler.task_prefixes.get(name)
            known = prefix is not None and prefix.state_counts.get("memory", 0) > 0
            # Dask drops the average whenever a running task outlasts it, and then only that task's time tells.
            length = max(prefix.duration_average, prefix.max_exec_time) if prefix is not None and known else 1
            entry["runnable"] += count
            entry["running"] += running[needs, name]
            entry["seconds"] += count * min(1, length)
        return list(entries.values())


def kind_of(task: TaskState) -> Kind:
    return tuple(sorted((task.resource_restrictions or {}).items())), task.prefix.name
