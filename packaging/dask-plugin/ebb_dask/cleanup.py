"""A program that ends a cluster's workers once its input ends, as when the notebook is killed.

Each line of input is [KEY, UNDO]. UNDO is a process group to kill, a command to run, or null once it needs neither.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time


def main() -> None:
    undos: dict[str, int | list[str]] = {}
    for line in sys.stdin:
        key, undo = json.loads(line)
        undos[key] = undo
        if undo is None:
            del undos[key]
    commands = [undo for undo in undos.values() if isinstance(undo, list)]
    for group in (undo for undo in undos.values() if isinstance(undo, int)):
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    # Twice, as a job may still have been on its way into the queue.
    for pause in (0, 3) if commands else ():
        time.sleep(pause)
        for command in commands:
            subprocess.run(command, check=False)


if __name__ == "__main__":
    main()
