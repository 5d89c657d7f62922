"""The sockets between a cluster and the daemon. Each connection carries one line of JSON each way."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import socket
import struct
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import yaml

Message = dict[str, Any]

SERVICE_SOCKET = Path("/run/ebb/user.sock")
LONGEST_LINE = 1 << 26


class EbbError(Exception):
    """ebb has refused a request, or is not running."""


def user_of(connection: socket.socket) -> int:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
    return int(struct.unpack("iII", credentials)[1])


def state_dir() -> Path:
    policy = Path(os.environ.get("EBB_CONFIG", "/etc/ebb/ebb.yaml")).absolute()
    with contextlib.suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        return Path(os.path.normpath(policy.parent / yaml.safe_load(policy.read_bytes())["state_dir"]))
    return Path("/var/lib/ebb")


class Daemon:
    def __init__(self) -> None:
        self.state_dir = state_dir()
        self.user: int | None = None  # once it has been reached

    def connect(self) -> socket.socket:
        for path in (Path(f"{self.state_dir}.sock"), SERVICE_SOCKET):
            with socket.socket(socket.AF_UNIX) as connection, contextlib.suppress(OSError):
                connection.setblocking(False)
                connection.connect(str(path))
                # Anyone may be able to make a file beside the state directory.
                if path == SERVICE_SOCKET or user_of(connection) == self.state_dir.stat().st_uid:
                    self.user = user_of(connection)
                    return connection.dup()
        raise ConnectionError

    async def ask(self, patience: float = 10, **request: Any) -> Message:
        """Waits through a restart of the daemon."""
        for _ in range(int(patience / 0.2) + 1):
            try:
                reader, writer = await asyncio.open_unix_connection(sock=self.connect(), limit=LONGEST_LINE)
                with contextlib.closing(writer):
                    writer.write(json.dumps(request).encode() + b"\n")
                    reply: Message = json.loads(await reader.readline())
            except (OSError, ValueError):
                if self.user is None:
                    break
                await asyncio.sleep(0.2)
                continue
            if "error" in reply:
                raise EbbError(reply["error"])
            return reply
        raise EbbError(f"ebb is not running on {self.state_dir}; $EBB_CONFIG names another policy")

    async def serve(
        self, cluster_id: str, answer: Callable[[Message], Awaitable[Message]]
    ) -> asyncio.AbstractServer:
        """The daemon takes the cluster to have ended once nothing listens here."""

        async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
                if user_of(writer.get_extra_info("socket")) != self.user or not (
                    line := await reader.readline()
                ):
                    return
                try:
                    reply = await answer(json.loads(line))
                except Exception as error:
                    reply = {"error": str(error) or repr(error)}
                writer.write(json.dumps(reply).encode() + b"\n")
                await writer.drain()

        listener = socket.socket(socket.AF_UNIX)
        listener.bind(f"\0ebb-cluster-{cluster_id}")
        # A forked child must not keep the cluster alive.
        os.register_at_fork(after_in_child=listener.close)
        return await asyncio.start_unix_server(converse, sock=listener, limit=LONGEST_LINE, backlog=1024)
