"""What look-ahead costs a real scheduler that works on a graph of a million tasks."""

import time
from collections.abc import Iterator

from distributed import Client, Scheduler
from lab.base import until
from lab.daemon import Ebb
from lab.dask import Dask

from measures.table import Row, limited
from measures.trials import trial

# Narrow enough that the plugin walks it, and does not stop at its first stage.
WIDTH, DEPTH = 500, 2000
WINDOW_SECONDS = 10


def look_ahead_cost(repeats: int | None) -> Iterator[Row]:
    def start_clock(dask_scheduler: Scheduler) -> None:
        ahead = dask_scheduler.plugins["ebb-ahead"]
        report, ahead.spent = ahead.report, 0

        def timed() -> object:
            began = time.thread_time()
            stages = report()
            ahead.spent += time.thread_time() - began
            return stages

        ahead.report = timed

    def read_clocks(dask_scheduler: Scheduler) -> tuple[float, float]:
        return dask_scheduler.plugins["ebb-ahead"].spent, time.thread_time()

    with trial() as folder:
        dask = Dask(folder, plugin=True)
        ebb = Ebb(folder)
        pool = dask.pool(max=1)
        pool["probe"]["timeout"] = "5m"
        ebb.start(pool)
        graph = {("step", 0, column): (abs, column) for column in range(WIDTH)}
        for row in range(1, DEPTH):
            graph |= {
                ("step", row, at): (max, ("step", row - 1, at), ("step", row - 1, at // 2))
                for at in range(WIDTH)
            }
        with Client(dask.address, timeout=300) as client:
            client.run_on_scheduler(start_clock)
            ends = client.get(graph, [("step", DEPTH - 1, at) for at in range(WIDTH)], sync=False)
            until(lambda: ebb.logged("is ready"), 600)
            shares = []
            for _ in range(repeats or 3):
                before = client.run_on_scheduler(read_clocks)
                time.sleep(WINDOW_SECONDS)
                after = client.run_on_scheduler(read_clocks)
                shares.append(100 * (after[0] - before[0]) / (after[1] - before[1]))
            assert min(shares) > 0 and not ends[0].done()
            yield limited("Dask: look-ahead on a million tasks", "% of the scheduler's time", shares, 2)
