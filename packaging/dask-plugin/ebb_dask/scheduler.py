"""A scheduler preload that serves /ebb/v1 beside the dashboard.

Every route takes the bearer token in the file that EBB_DASK_TOKEN_FILE names.
"""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import json
import os
import time
from collections import Counter
from pathlib import Path
from typing import Any

from distributed import Scheduler
from distributed.core import Status
from distributed.scheduler import WorkerState
from tornado.web import HTTPError, RequestHandler

from ebb_dask.calls import Calls
from ebb_dask.demand import Demand, Kind, kind_of

LONGEST_WAIT = 20


def describe(worker: WorkerState, running: list[Kind]) -> dict[str, Any]:
    free = Counter(worker.resources or {})
    for needs, _ in running:
        free.subtract(dict(needs))
    return {
        "address": worker.address,
        "name": str(worker.name),
        "threads": worker.nthreads,
        "processing": len(worker.processing),
        "running": len(running),
        "results": len(worker.has_what),
        "bytes": worker.nbytes,
        "memory_limit": worker.memory_limit or 0,
        "silent_for": max(0, time.time() - worker.last_seen),
        "free_resources": free,
        "paused": worker.status == Status.paused,
        "drained": worker.status == Status.closing_gracefully,
    }


class Routes(RequestHandler):
    def initialize(self, demand: Demand, calls: Calls, token_file: Path) -> None:
        self.demand, self.calls, self.token_file = demand, calls, token_file

    def prepare(self) -> None:
        token = self.token_file.read_text(encoding="utf-8-sig").strip()
        given = self.request.headers.get("Authorization", "")
        if not token or not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            raise HTTPError(401)

    async def get(self, route: str) -> None:
        if route == "state":
            self.write(self.state())
        elif route == "change":
            await self.wait_for_change()
        else:
            raise HTTPError(404)

    async def post(self, route: str) -> None:
        if route not in self.calls.by_name:
            raise HTTPError(404)
        self.write(json.dumps(await self.calls.by_name[route](**json.loads(self.request.body))))

    async def wait_for_change(self) -> None:
        if self.get_argument("since", "") == str(self.demand.version):
            self.demand.changed.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.demand.changed.wait(), LONGEST_WAIT)
        self.write({"version": self.demand.version})

    def state(self) -> dict[str, Any]:
        scheduler = self.demand.scheduler
        workers = []
        running: Counter[Kind] = Counter()
        for worker in scheduler.workers.values():
            its = self.demand.running_on(worker)
            running.update(its + [kind_of(task) for task in worker.long_running])
            workers.append(describe(worker, its))
        return {
            "address": scheduler.address,
            "tasks": self.demand.tasks(running),
            "workers": workers,
            # A task that submits tasks leaves a client open for as long as its worker lives.
            "clients": sum(not name.startswith("Client-worker-") for name in scheduler.client_comms),
            "connections": self.demand.connections,
            "started": self.demand.started,
            "withdrawn": self.demand.withdrawn,
        }


def dask_setup(scheduler: Scheduler) -> None:
    if "EBB_DASK_TOKEN_FILE" not in os.environ:
        raise RuntimeError("ebb_dask needs EBB_DASK_TOKEN_FILE, the file that holds the token for its routes")
    demand = Demand(scheduler)
    scheduler.add_plugin(demand)
    arguments = {
        "demand": demand,
        "calls": Calls(scheduler),
        "token_file": Path(os.environ["EBB_DASK_TOKEN_FILE"]),
    }
    # Below any prefix, as the dashboard may have one.
    scheduler.http_application.add_handlers(".*$", [(r".*/ebb/v1/(\w+)", Routes, arguments)])
