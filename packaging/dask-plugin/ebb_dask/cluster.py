"""A Dask cluster whose scheduler runs here, and whose workers ebb starts and stops."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import math
import secrets
import sys
import time
from collections.abc import Generator
from html import escape
from typing import Any

from dask.utils import parse_bytes
from distributed import Scheduler
from distributed.core import Status, rpc
from distributed.deploy.cluster import Cluster as DaskCluster
from distributed.utils import format_dashboard_link

from ebb_dask.daemon import Daemon, EbbError, Message
from ebb_dask.launcher import Launcher
from ebb_dask.privacy import admit_only_this_user, make_credentials
from ebb_dask.scheduler import Plugin
from ebb_dask.view import Text, as_html, as_text

# The daemon reads a cluster more often than this, unless it has lost its state.
LONGEST_SILENCE = 5
# For how long workers that were asked for wait for their first task, whatever the pool's grace.
FIRST_TASK_WAIT = 30


def size_of(cores: float | None, memory: str | int | None, gpus: int | None) -> Message:
    size = {
        "millicores": None if cores is None else round(cores * 1000),
        "memory": None if memory is None else parse_bytes(memory),
        "gpus": gpus,
    }
    return {key: value for key, value in size.items() if value is not None}


class Cluster(DaskCluster):
    """A cluster that grows from zero as work waits, and shrinks as it idles.

    `pool` may be left out where only one admits you. `cores`, `memory` and `gpus` are for each worker, and by
    default the pool's own. The other arguments mean what they do for dask-jobqueue's SLURMCluster.
    """

    def __init__(
        self,
        pool: str = "",
        *,
        cores: float | None = None,
        memory: str | int | None = None,
        gpus: int | None = None,
        n_workers: int = 0,
        processes: int | None = None,
        account: str | None = None,
        queue: str | None = None,
        walltime: str | None = None,
        interface: str | None = None,
        worker_extra_args: list[str] | None = None,
        scheduler_options: dict[str, Any] | None = None,
        name: str | None = None,
        asynchronous: bool = False,
        loop: Any = None,
    ) -> None:
        super().__init__(asynchronous=asynchronous, loop=loop, quiet=True, name=name)
        flags = [
            f"--{flag}={value}"
            for flag, value in (("nworkers", processes), ("interface", interface))
            if value
        ]
        self._request: Message = {
            "pool": pool,
            "name": self.name,
            "id": secrets.token_hex(16),
            "python": sys.executable,
            "arguments": flags + " ".join(worker_extra_args or []).split(),
            **size_of(cores, memory, gpus),
        }
        sbatch = {"SBATCH_ACCOUNT": account, "SBATCH_PARTITION": queue, "SBATCH_TIMELIMIT": walltime}
        self._environment = {name: value for name, value in sbatch.items() if value}
        self._scheduler_options = ({"interface": interface} if interface else {}) | (scheduler_options or {})
        self._processes, self._first_workers = processes or 1, n_workers
        self._limits: Message = {}
        self._passing_limits: Message = {}  # of scale(), until it has its way
        self._daemon = Daemon()
        self._created_at = time.time()
        self._resources = contextlib.AsyncExitStack()
        self._started: asyncio.Future[None] | None = None
        self._status_html, self._viewed_at = "", -math.inf
        if not asynchronous:
            self._loop_runner.start()
            try:
                self.sync(self._start)
            except BaseException:
                self._loop_runner.stop()
                raise

    def __await__(self) -> Generator[Any, None, Cluster]:
        self._started = self._started or asyncio.ensure_future(self._start())
        yield from self._started.__await__()
        return self

    async def _start(self) -> None:
        if self.status != Status.created:
            return
        self.status = Status.starting
        try:
            await self._open()
            await super()._start()
            if self._first_workers:
                await self._scale(self._first_workers)
        except BaseException:
            await self._close()
            raise

    async def _open(self) -> None:
        self._is_up, self._turn = asyncio.Event(), asyncio.Lock()
        self._heard_at, self._reached_at = time.monotonic(), math.inf
        self.security, credentials = make_credentials()
        self._launcher = Launcher(self._environment | credentials)
        self._resources.push_async_callback(self._launcher.close)
        self._server = await self._daemon.serve(self._request["id"], self._answer)
        self._resources.callback(self._server.close)
        self._place = await self._tell()

        # As with Dask's own clusters, the scheduler's chatter is for get_logs() alone.
        for handler in logging.getLogger("distributed").handlers:
            handler.setLevel(max(handler.level, logging.WARNING))
        options: dict[str, Any] = self._scheduler_options
        if self._place["is_local"] and not options.keys() & {"host", "interface"}:
            options = {"host": "127.0.0.1"} | options
        options = {"port": 0, "dashboard": True} | options
        port = str(options.pop("dashboard_address", None) or 0).rpartition(":")[2]
        self.scheduler = Scheduler(
            protocol="tls", security=self.security, dashboard_address=f"127.0.0.1:{port}", **options
        )
        admit_only_this_user(self.scheduler.http_server)
        self._plugin = Plugin(self.scheduler)
        await self.scheduler
        self.scheduler_comm = rpc(
            self.scheduler.address, connection_args=self.security.get_connection_args("client")
        )
        self._is_up.set()
        self._resources.callback(asyncio.ensure_future(self._stay_in_touch()).cancel)

    async def _close(self) -> None:
        await super()._close()
        await self._resources.aclose()
        if hasattr(self, "scheduler"):
            await self.scheduler.close()

    def close(self, timeout: float | None = None) -> Any:
        """Ends the scheduler and all workers."""
        closing = super().close(timeout)
        if not self.asynchronous:
            self._loop_runner.stop()
        return closing

    async def _answer(self, request: Message) -> Message:
        self._heard_at = time.monotonic()
        await self._is_up.wait()
        launcher = self._launcher
        calls: dict[str, Any] = {
            "route": self._plugin.relay,
            "spawn": launcher.spawn,
            "kill": launcher.kill,
            "list": launcher.list_processes,
            "run": launcher.run,
        }
        reply: Message = await calls[request.pop("op")](**request)
        return reply

    async def _tell(self, **changes: Any) -> Message:
        """Nothing changes unless the daemon agrees. `changes` are new values for this object's attributes."""
        async with self._turn:
            wanted = {
                name: changes.get(name, getattr(self, name))
                for name in ("_request", "_limits", "_passing_limits")
            }
            request = {key: value for part in wanted.values() for key, value in part.items()}
            reply = await self._daemon.ask(command="cluster", **request)
            vars(self).update(wanted)
            return reply

    async def _stay_in_touch(self) -> None:
        while True:
            await asyncio.sleep(0.1 if self._passing_limits else 1)
            with contextlib.suppress(EbbError):
                if self._passing_limits and self._has_scaled():
                    await self._tell(_passing_limits={})
                elif time.monotonic() > self._heard_at + LONGEST_SILENCE:
                    self._heard_at = time.monotonic()
                    await self._tell()

    def _worker_count(self) -> int:
        return len(self.scheduler.workers) // self._processes

    def _has_scaled(self) -> bool:
        if "maximum" in self._passing_limits:
            return bool(self._worker_count() <= self._passing_limits["maximum"])
        if self._worker_count() >= self._passing_limits["now"]:
            self._reached_at = min(self._reached_at, time.monotonic())
        has_worked = self._plugin.demand.started > self._started_before
        return time.monotonic() >= self._reached_at + (0 if has_worked else FIRST_TASK_WAIT)

    async def _scale(self, count: int) -> None:
        self._reached_at, self._started_before = math.inf, self._plugin.demand.started
        fewer = {"maximum": max(count, self._limits.get("minimum") or 0)}
        await self._tell(_passing_limits={"now": count} | (fewer if count < self._worker_count() else {}))

    def _call(self, call: Any, *arguments: Any, **options: Any) -> Any:
        """In an asynchronous cluster it goes ahead whether or not it is awaited, as for Dask's own."""
        if self.status != Status.running:
            raise EbbError("the cluster is not running")
        result = self.sync(call, *arguments, **options)
        return asyncio.ensure_future(result) if self.asynchronous else result

    def scale(self, n: int = 0, jobs: int | None = None) -> Any:
        """That many workers now, after which the cluster adapts as before. To keep them, use adapt(n, n).

        With `processes`, `n` counts those, and `jobs` whole workers.
        """
        return self._call(self._scale, math.ceil(n / self._processes) if jobs is None else jobs)

    def adapt(  # type: ignore[override]
        self,
        minimum: int = 0,
        maximum: float | None = None,
        *,
        minimum_jobs: int | None = None,
        maximum_jobs: int | None = None,
    ) -> Any:
        """Keeps the number of workers within these bounds. By default it is from 0 to what the pool allows."""
        if maximum_jobs is None and maximum not in (None, math.inf):
            maximum_jobs = math.ceil((maximum or 0) / self._processes)
        limits = {
            "minimum": math.ceil(minimum / self._processes) if minimum_jobs is None else minimum_jobs,
            "maximum": maximum_jobs,
        }
        return self._call(self._change, _limits=limits, _passing_limits={})

    def resize(
        self, cores: float | None = None, memory: str | int | None = None, gpus: int | None = None
    ) -> Any:
        """New workers have this size. The old ones finish their tasks, hand their results over, and leave."""
        return self._call(self._change, _request=self._request | size_of(cores, memory, gpus))

    async def _change(self, **changes: Any) -> None:
        await self._tell(**changes)

    async def _wait_for_workers(self, n_workers: int = 0, timeout: Any = None) -> None:
        count = math.ceil(n_workers / self._processes)
        if count > max(self._worker_count(), self._passing_limits.get("now", 0)):
            await self._scale(count)
        await super()._wait_for_workers(n_workers, timeout)

    async def _status(self) -> Message:
        clusters = (await self._daemon.ask(command="why", subject=self._place["name"]))["clusters"]
        if not clusters:
            raise EbbError("ebb does not know this cluster just now")
        return dict(clusters[0])

    async def _why(self) -> Text:
        return as_text(await self._status())

    def why(self) -> Any:
        """Why any work waits, when it should start, and what each worker is doing."""
        return self._call(self._why)

    async def _cost(self) -> float:
        rows = (await self._daemon.ask(command="cost", by=["job"], since=int(self._created_at * 1000)))[
            "rows"
        ]
        ours = self._launcher.past_jobs | {self._place["name"]}
        return float(sum(row["busy"] + row["idle"] + row["boot"] for row in rows if row["key"][0] in ours))

    def cost(self) -> Any:
        """What its workers have cost so far."""
        return self.sync(self._cost)

    @property
    def dashboard_link(self) -> str:
        """Only its own user can open it: on this machine, or through their Jupyter or ssh."""
        if self.status != Status.running:
            return ""
        return str(format_dashboard_link("127.0.0.1", self.scheduler.services["dashboard"].port))

    def _scaling_status(self) -> str:
        return f"Adaptive, from {self._limits.get('minimum', 0)} to {self._limits.get('maximum') or self._place['most']} workers"

    async def _refresh_view(self) -> None:
        self._viewed_at = math.inf
        try:
            self._status_html = as_html(await self._status(), await self._cost())
        except EbbError as error:
            self._status_html = f"<p>{escape(str(error))}</p>"
        self._viewed_at = time.monotonic()

    def _repr_html_(self, cluster_status: Any = None) -> str:
        if self.status == Status.running and not self.asynchronous:
            self.sync(self._refresh_view)
        elif self.status == Status.running and time.monotonic() > self._viewed_at + 2:
            # A widget asks from the cluster's own loop, which cannot wait.
            self._refresh = asyncio.ensure_future(self._refresh_view())
        return str(super()._repr_html_(cluster_status)) + self._status_html
