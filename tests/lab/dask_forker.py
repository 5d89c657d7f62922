"""dask_forker.py ADDRESS FOLDER: forks a real worker for each name written to FOLDER/wanted, in a few milliseconds."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from distributed import Worker


async def work(address, name):
    async with Worker(address, name=name, nthreads=1, memory_limit=0, dashboard_address=None) as worker:
        await worker.finished()


if __name__ == "__main__":
    address, folder = sys.argv[1], Path(sys.argv[2])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for name in map(str.strip, os.fdopen(os.open(folder / "wanted", os.O_RDWR))):
        if pid := os.fork():
            (folder / "up" / name).write_text(str(pid))
            continue
        try:
            asyncio.run(work(address, name))
        finally:
            os._exit(0)
