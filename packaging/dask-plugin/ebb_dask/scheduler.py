"""A scheduler preload that serves /ebb/v1 beside the dashboard.

Every route takes the bearer token in the file that EBB_DASK_TOKEN_FILE names. Without one, the routes only report.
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

from ebb_dask.ahead import Ahead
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


class Plugin:
    """Without `drains` it only tells what the dashboard could, and ebb drains through the scheduler's port."""

    def __init__(self, scheduler: Scheduler, drains: bool = True) -> None:
        self.demand = Demand(scheduler)
        self.ahead = Ahead(scheduler, self.demand)
        scheduler.add_plugin(self.demand)
        scheduler.add_plugin(self.ahead)
        self.calls = Calls(scheduler).by_name if drains else {}

    async def answer(self, target: str, body: str | bytes) -> str | None:
        """None if there is no such route."""
        route, _, since = target.rpartition("/ebb/v1/")[2].partition("?since=")
        if route == "state":
            return json.dumps(self.state())
        if route == "change":
            return json.dumps({"version": await self.next_version(since)})
        if route in self.calls and body:
            return json.dumps(await self.calls[route](**json.loads(body)))
        return None

    async def relay(self, target: str, body: str) -> dict[str, str]:
        reply = await self.answer(target, body)
        return {} if reply is None else {"body": reply}

    async def next_version(self, since: str) -> int:
        if since == str(self.demand.version):
            self.demand.changed.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.demand.changed.wait(), LONGEST_WAIT)
        return self.demand.version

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
            "drains": bool(self.calls),
            "ahead": self.ahead.report(),
        }


class Routes(RequestHandler):
    def initialize(self, plugin: Plugin, token_file: str | None) -> None:
        self.plugin, self.token_file = plugin, token_file

    def prepare(self) -> None:
        if self.token_file is None:
            return
        token = Path(self.token_file).read_text(encoding="utf-8-sig").strip()
        given = self.request.headers.get("Authorization", "")
        if not token or not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            raise HTTPError(401)

    async def get(self) -> None:
        reply = await self.plugin.answer(self.request.uri or "", self.request.body)
        if reply is None:
            raise HTTPError(404)
        self.set_header("Content-Type", "application/json")
        self.write(reply)

    post = get


def dask_setup(scheduler: Scheduler) -> None:
    token_file = os.environ.get("EBB_DASK_TOKEN_FILE")
    arguments = {"plugin": Plugin(scheduler, drains=token_file is not None), "token_file": token_file}
    # Below any prefix, as the dashboard may have one.
    scheduler.http_application.add_handlers(".*$", [(r".*/ebb/v1/\w+", Routes, arguments)])
