"""The calls for ebb's drains and its lease. Most are the scheduler's own, for when its port is shut."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from typing import Any

from distributed import Scheduler, Worker
from distributed.comm.core import Comm
from distributed.core import Status
from distributed.protocol.pickle import dumps
from distributed.worker_state_machine import PauseEvent, UnpauseEvent

# Longer than any stop takes.
NAME_MEMORY = 3600


class Calls:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        # When each name was barred. A worker may join, or join again, while its machine is being stopped.
        self.barred: dict[str, float] = {}
        self.add_worker = scheduler.handlers["register-worker"]
        scheduler.handlers["register-worker"] = self.add_unless_barred
        calls: list[Callable[..., Awaitable[Any]]] = [
            self.identity,
            self.workers_to_close,
            self.get_task_prefix_states,
            self.retire_workers,
            self.reopen,
            self.begin_assigned,
            self.show_stacks,
            self.stay_away,
            self.bar,
            self.get_metadata,
            self.set_metadata,
        ]
        self.by_name = {call.__name__: call for call in calls}

    async def add_unless_barred(self, comm: Comm, **worker: Any) -> None:
        name = str(worker.get("name"))
        # With --nworkers, each process adds "-N" to the name.
        if name in self.barred or name.rpartition("-")[0] in self.barred:
            await comm.write({"status": "error", "message": f"ebb is stopping {name}", "time": time.time()})
        else:
            await self.add_worker(comm, **worker)

    async def bar(self, names: list[str]) -> None:
        now = time.monotonic()
        kept = {name: at for name, at in self.barred.items() if now < at + NAME_MEMORY}
        self.barred = kept | dict.fromkeys(names, now)

    async def identity(self) -> dict[str, Any]:
        """Without the parts that JSON cannot hold."""
        workers = {
            address: {
                "name": str(worker.name),
                "status": worker.status.name,
                "nanny": worker.nanny,
                "last_seen": worker.last_seen,
                "nthreads": worker.nthreads,
                "memory_limit": worker.memory_limit,
                "metrics": {key: worker.metrics.get(key) for key in ("task_counts", "memory")},
            }
            for address, worker in self.scheduler.workers.items()
        }
        return {"address": self.scheduler.address, "workers": workers}

    async def get_metadata(self, keys: list[str], default: str) -> Any:
        return self.scheduler.get_metadata(list(keys), default)

    async def set_metadata(self, keys: list[str], value: str) -> None:
        self.scheduler.set_metadata(keys=list(keys), value=value)

    async def workers_to_close(self, n: int) -> list[str]:
        return list(self.scheduler.workers_to_close(n=n))

    async def get_task_prefix_states(self) -> dict[str, Any]:
        return dict(self.scheduler.get_task_prefix_states())

    async def retire_workers(self, workers: list[str], close_workers: bool, remove: bool) -> list[str]:
        return list(await self.scheduler.retire_workers(workers, close_workers=close_workers, remove=remove))

    async def reopen(self, workers: list[str]) -> None:
        for address in self.present(workers):
            message = {"op": "worker-status-change", "status": "running", "stimulus_id": "ebb"}
            self.scheduler.worker_send(address, message)
            self.scheduler.handle_worker_status_change("running", address, "ebb")

    async def begin_assigned(self, workers: list[str]) -> None:
        def begin(dask_worker: Worker) -> None:  # local, so that it travels by value
            if dask_worker.status == Status.closing_gracefully:
                dask_worker.handle_stimulus(UnpauseEvent(stimulus_id="ebb"), PauseEvent(stimulus_id="ebb"))

        message = {"op": "run", "function": dumps(begin)}
        await self.scheduler.broadcast(msg=message, workers=self.present(workers), on_error="ignore")

    async def show_stacks(self, workers: list[str]) -> dict[str, list[Any]]:
        message = {"op": "call_stack"}
        replies = await self.scheduler.broadcast(
            msg=message, workers=self.present(workers), on_error="ignore"
        )
        return {address: list(stacks.values()) for address, stacks in replies.items()}

    async def stay_away(self, workers: list[str]) -> None:
        message = {"op": "close_gracefully"}
        await self.scheduler.broadcast(
            msg=message, workers=self.present(workers), nanny=True, on_error="ignore"
        )

    def present(self, addresses: list[str]) -> list[str]:
        return [address for address in addresses if address in self.scheduler.workers]
