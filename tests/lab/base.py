import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

LAB = Path(__file__).resolve().parent
ROOT = LAB.parents[1]
EBB = os.environ.get("EBB", str(ROOT / "build/ebb"))


def caller():
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def until(condition, timeout=60, what=None):
    """Waits for the condition to give something true, and returns that."""
    deadline = time.monotonic() + timeout
    while True:
        asked_at = time.monotonic()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"timed out on {what or caller()}"
        # A condition that runs commands must leave the cores to what is under test.
        time.sleep(min(0.05 + 10 * (time.monotonic() - asked_at), 0.25))


def throughout(seconds, condition):
    """Shows that something does not happen, which no event can."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"stopped holding: {caller()}"
        time.sleep(0.1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def script(path, body):
    path.write_text(f"#!/bin/bash\n{body}\n")
    path.chmod(0o755)
    return str(path)


def lines_of(path):
    return path.read_text().splitlines() if path.exists() else []


def processes():
    """Those of isolated.sh's namespace, all of which the tests started."""
    assert os.environ.get("EBB_ISOLATED"), "run this through tests/lab/isolated.sh"
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if arguments := (entry / "cmdline").read_text().split("\0")[:-1]:
                found[int(entry.name)] = arguments
    return found


def footprint(pid):
    """Megabytes resident, and open descriptors."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def processor_seconds(pid):
    """With those of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def is_in_a_lab(pid):
    """Kubernetes and systemd run in namespaces of their own, which their scripts take down."""
    try:
        return os.readlink(f"/proc/{pid}/ns/pid") != os.readlink("/proc/self/ns/pid")
    except OSError:
        return True


def kill_all_but(spared):
    def none_left():
        left = {pid for pid in set(processes()) - set(spared) if not is_in_a_lab(pid)}
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not left

    until(none_left)
