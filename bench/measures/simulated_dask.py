import asyncio
import json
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
HEAD, ROW, TAIL = re.fullmatch(r"(.*<tbody>)(.*)(</tbody>.*)", PAGE, re.S).groups()


class SimulatedDask:
    """Answers on every address with a real scheduler's replies, in which tasks keep beginning unless all idle."""

    def __init__(self) -> None:
        self.socket = socket.create_server(("0.0.0.0", 0), backlog=4096)
        self.port = self.socket.getsockname()[1]
        self.page, self.has_api = PAGE.encode(), False
        self.polls: dict[str, list[float]] = defaultdict(list)  # by the address that was dialled
        self.loop = asyncio.new_event_loop()
        self.loop.run_until_complete(
            self.loop.create_server(lambda: Conversation(self), sock=self.socket, backlog=4096)
        )
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def show_workers(self, names: list[str], busy: bool = True) -> None:
        """Idle ones can be retired through the HTTP API."""
        row = ROW if busy else re.sub(r"<td> 1 </td>\s*<td> 1 </td>", "<td> 0 </td><td> 0 </td>", ROW)
        self.has_api = not busy
        self.show_rows(
            {
                f"tcp://127.0.0.1:{i}": row.replace("> a <", f"> {name} <").replace("33057", str(i))
                for i, name in enumerate(names)
            }
        )

    def show_rows(self, rows: dict[str, str]) -> None:
        self.rows, self.page = rows, (HEAD + "".join(rows.values()) + TAIL).encode()

    def reply(self, address: str, path: bytes, body: bytes) -> bytes | None:
        if self.has_api and path.startswith(b"/api/"):
            retired = dict.fromkeys(json.loads(body)["workers"] if body else [])
            self.show_rows({at: row for at, row in self.rows.items() if at not in retired})
            return json.dumps(retired).encode()
        if path == b"/metrics":
            self.polls[address].append(time.monotonic())
            begun = b'dask_scheduler_prefix_state_totals_total{state="processing",task_prefix_name="x"} %d\n'
            return METRICS + begun % (0 if self.has_api else len(self.polls[address]))
        return {b"/info/main/workers.html": self.page, b"/json/counts.json": COUNTS}.get(path)


class Conversation(asyncio.Protocol):
    def __init__(self, scheduler: SimulatedDask) -> None:
        self.scheduler = scheduler
        self.received = b""

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, content = self.received.partition(b"\r\n\r\n")
        if (length := re.search(rb"(?i)content-length: (\d+)", head)) and len(content) < int(length[1]):
            return
        self.received = b""
        body = self.scheduler.reply(self.transport.get_extra_info("sockname")[0], head.split()[1], content)
        status = b"200 OK" if body else b"404 Not Found"
        self.transport.write(
            b"HTTP/1.1 %b\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body or b""), body or b"")
        )
