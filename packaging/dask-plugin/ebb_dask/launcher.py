"""Starts and stops a cluster's workers when the daemon asks, as this user and in this environment."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from ebb_dask.daemon import EbbError, Message

LOG_LIFE = 14 * 24 * 3600
PATIENCE = 3  # between SIGTERM and SIGKILL


def open_log_folder() -> Path:
    """Where a worker that is a Slurm job writes too."""
    try:
        folder = Path.home() / ".ebb/logs"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return Path(tempfile.mkdtemp(prefix="ebb-logs-"))
    for log in folder.glob("*.log"):
        with contextlib.suppress(OSError):
            if log.stat().st_mtime < time.time() - LOG_LIFE:
                log.unlink()
    return folder


class Launcher:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.logs = open_log_folder()
        self.processes: dict[str, tuple[subprocess.Popen[bytes], str]] = {}  # with their versions
        self.jobs: dict[str, list[str]] = {}  # by id, how to cancel each
        self.past_jobs: set[str] = set()
        source, sink = os.pipe()
        self.undos = open(sink, "w", buffering=1)  # noqa: SIM115
        # A forked child must not keep the workers alive.
        os.register_at_fork(after_in_child=self.undos.close)
        self.cleanup = subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("cleanup.py")],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(source)

    def set_undo(self, key: str, undo: int | list[str] | None) -> None:
        print(json.dumps([key, undo]), file=self.undos)

    def environment_with(self, given: dict[str, str]) -> dict[str, str]:
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        return {**os.environ, "PATH": path, **self.environment, **given}

    async def spawn(
        self, name: str, version: str, arguments: list[str], environment: dict[str, str]
    ) -> Message:
        with (self.logs / f"{name}.log").open("wb") as log:
            process = subprocess.Popen(
                arguments,
                env=self.environment_with(environment),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes[name] = process, version
        self.set_undo(name, process.pid)
        return {}

    async def kill(self, name: str) -> Message:
        if name not in self.processes:
            return {}
        process, _ = self.processes[name]
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            deadline = time.monotonic() + PATIENCE
            while process.poll() is None and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
        if process.poll() is None:
            raise EbbError("its process does not end")
        self.set_undo(name, None)
        self.processes.pop(name, None)
        return {}

    async def list_processes(self) -> Message:
        workers = []
        for name, (process, version) in self.processes.items():
            workers.append({"name": name, "version": version, "code": process.poll(), "errors": ""})
            if process.returncode:
                with contextlib.suppress(OSError), (self.logs / f"{name}.log").open("rb") as log:
                    log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
                    workers[-1]["errors"] = log.read().decode(errors="replace")
        return {"workers": workers}

    async def run(
        self, arguments: list[str], environment: dict[str, str], undo: list[str] | None = None
    ) -> Message:
        """sbatch, which comes with its `undo`, or scancel."""
        if undo:
            self.set_undo(
                undo[-1],
                [
                    "env",
                    *(f"{name}={value}" for name, value in environment.items() if name == "SLURM_CONF"),
                    *undo,
                ],
            )
        done = await asyncio.to_thread(
            subprocess.run,
            arguments,
            env=self.environment_with(environment),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode != 0:
            raise EbbError(f"{Path(arguments[0]).name} exited with {done.returncode}: {done.stderr.strip()}")
        if undo and (job := re.search(r"\d+", done.stdout)):
            self.jobs[job[0]] = undo
            self.past_jobs.add(job[0])
        for cancelled in self.jobs.keys() & arguments:
            self.set_undo(self.jobs.pop(cancelled)[-1], None)
        return {}

    async def close(self) -> None:
        await asyncio.gather(*map(self.kill, list(self.processes)), return_exceptions=True)
        self.undos.close()
        # It is left to finish by itself.
        threading.Thread(target=self.cleanup.wait, daemon=True).start()
