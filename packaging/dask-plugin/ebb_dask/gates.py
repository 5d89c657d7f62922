"""A drain that can be undone: the scheduler gives the worker nothing new, and the worker finishes what it has."""

from __future__ import annotations

import time
from typing import Any

from distributed import Scheduler
from distributed.core import Status
from distributed.scheduler import WorkerState

# Longer than any stop takes.
NAME_MEMORY = 3600


class Gates:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        # By address, the status that each drained worker itself last reported.
        self.drained: dict[str, str] = {}
        # When each name was drained. A worker that is stopped while it boots may join before it ends.
        self.drained_names: dict[str, float] = {}
        self.set_status = scheduler.stream_handlers["worker-status-change"]
        scheduler.stream_handlers["worker-status-change"] = self.on_worker_status

    def on_worker_status(self, status: str, worker: str, **rest: Any) -> None:
        """A worker that pauses and resumes must not open its own gate."""
        known = self.scheduler.workers.get(worker)
        if known and known.status == Status.init and self.is_named(known):
            self.drain(known)
        if worker in self.drained and status in ("running", "paused"):
            self.drained[worker] = status
        else:
            self.set_status(status=status, worker=worker, **rest)

    def is_named(self, worker: WorkerState) -> bool:
        """With --nworkers, each process adds "-N" to the name."""
        name = str(worker.name)
        return name in self.drained_names or name.rpartition("-")[0] in self.drained_names

    def set_names(self, names: list[str], drained: bool) -> None:
        now = time.monotonic()
        kept = self.drained_names.keys() - names
        self.drained_names = {
            name: at for name, at in self.drained_names.items() if name in kept and now < at + NAME_MEMORY
        }
        if drained:
            self.drained_names.update(dict.fromkeys(names, now))

    def drain(self, worker: WorkerState) -> None:
        self.drained.setdefault(worker.address, "paused" if worker.status == Status.paused else "running")
        self.set_status(status="closing_gracefully", worker=worker.address, stimulus_id="ebb-drain")

    def admit(self, worker: WorkerState) -> None:
        if worker.address in self.drained:
            self.set_status(
                status=self.drained.pop(worker.address), worker=worker.address, stimulus_id="ebb-admit"
            )

    def wake(self, address: str) -> None:
        """A retirement that Dask gives up leaves the worker itself in the gate's status, in which it runs nothing."""
        if address in self.scheduler.stream_comms:
            status = self.drained.get(address, "running")
            self.scheduler.stream_comms[address].send(
                {"op": "worker-status-change", "status": status, "stimulus_id": "ebb-wake"}
            )

    def forget_departed(self) -> None:
        self.drained = {
            address: status for address, status in self.drained.items() if address in self.scheduler.workers
        }

    def thieves(self) -> set[str]:
        """The workers that a stolen task is on its way to. No drain stops that."""
        stealing = self.scheduler.extensions.get("stealing")
        return {move["thief"].address for move in stealing.in_flight.values()} if stealing else set()
