import asyncio
import re
import socket
import threading
import time
from collections import defaultdict

from lab.base import ROOT

FIXTURES = ROOT / "tests/fixtures/dask"
METRICS = (FIXTURES / "2026.8.0-metrics-busy.txt").read_bytes()
COUNTS = (FIXTURES / "2026.8.0-counts-64-tasks-no-workers.json").read_bytes()
PAGE = (FIXTURES / "2026.8.0-workers.html").read_text()


class SimulatedDask:
    """Answers on every address with a real scheduler's replies, in which the count of tasks begun always rises."""

    def __init__(self) -> None:
        self.socket = socket.create_server(("0.0.0.0", 0), backlog=4096)
        self.port = self.socket.getsockname()[1]
        self.page = PAGE.encode()
        self.polls: dict[str, list[float]] = defaultdict(list)  # by the address that was dialled
        self.loop = asyncio.new_event_loop()
        self.loop.run_until_complete(
            self.loop.create_server(lambda: Conversation(self), sock=self.socket, backlog=4096)
        )
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def show_busy_workers(self, names: list[str]) -> None:
        head, row, tail = re.fullmatch(r"(.*<tbody>)(.*)(</tbody>.*)", PAGE, re.S).groups()
        rows = (row.replace("> a <", f"> {name} <").replace("33057", str(i)) for i, name in enumerate(names))
        self.page = (head + "".join(rows) + tail).encode()

    def reply(self, address: str, path: bytes) -> bytes | None:
        if path == b"/metrics":
            self.polls[address].append(time.monotonic())
            begun = b'dask_scheduler_prefix_state_totals_total{state="processing",task_prefix_name="x"} %d\n'
            return METRICS + begun % len(self.polls[address])
        return {b"/info/main/workers.html": self.page, b"/json/counts.json": COUNTS}.get(path)


class Conversation(asyncio.Protocol):
    def __init__(self, scheduler: SimulatedDask) -> None:
        self.scheduler = scheduler

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, request: bytes) -> None:
        body = self.scheduler.reply(self.transport.get_extra_info("sockname")[0], request.split()[1])
        status = b"200 OK" if body else b"404 Not Found"
        self.transport.write(
            b"HTTP/1.1 %b\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body or b""), body or b"")
        )
