"""A worker preload that makes SIGUSR1 mean: finish the running tasks, hand the results over, and leave."""

from __future__ import annotations

import asyncio
import signal

from distributed import Worker
from distributed.core import Status


def dask_setup(worker: Worker) -> None:
    async def leave() -> None:
        # In this state a worker begins no task, and the scheduler sends it none.
        worker.status = Status.closing_gracefully
        while worker.state.executing or worker.state.long_running:
            await asyncio.sleep(0.05)
        if not await worker.scheduler.retire_workers(workers=[worker.address], close_workers=True):
            worker.status = Status.running

    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, worker.loop.add_callback, leave)
