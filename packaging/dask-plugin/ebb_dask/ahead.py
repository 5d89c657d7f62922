"""Sorts the tasks that are nearest to running into stages. A report costs the same however large the graph is."""

from __future__ import annotations

import time
from collections import Counter, deque
from dataclasses import asdict, dataclass
from typing import Any

from distributed import Scheduler
from distributed.diagnostics.plugin import SchedulerPlugin
from distributed.scheduler import TaskPrefix, TaskState

from ebb_dask.demand import Demand

MOST_STEPS = 4000  # along the graph's edges
MOST_STAGES = 200
UNKNOWN_SECONDS = 1
# Submits that come closer than this are one graph.
SHORTEST_PERIOD = 0.2
# The stages beyond the first are worked out anew only after this many times as long as that took.
PAUSE = 200


@dataclass
class Stage:
    tasks: int = 0
    seconds: float = 0
    longest: float = 0
    is_known: bool = True

    def add(self, count: int, seconds: float, is_known: bool) -> None:
        self.tasks += count
        self.seconds += count * seconds
        self.longest = max(self.longest, seconds)
        self.is_known &= is_known


class Ahead(SchedulerPlugin):
    name = "ebb-ahead"

    def __init__(self, scheduler: Scheduler, demand: Demand) -> None:
        self.scheduler, self.demand = scheduler, demand
        self.graphs: deque[float] = deque(maxlen=3)  # when the latest came
        self.lengths: dict[str, float] = {}
        self.later: tuple[list[Stage], bool] | None = ([], True)
        self.later_until = 0.0

    def update_graph(self, *args: Any, **kwargs: Any) -> None:
        self.later_until = 0
        if not self.graphs or time.monotonic() > self.graphs[-1] + SHORTEST_PERIOD:
            self.graphs.append(time.monotonic())

    def length_of(self, prefix: TaskPrefix | None) -> tuple[float, bool]:
        """Dask drops its average whenever a running task outlasts it, and with the last task of a name."""
        if prefix is None:
            return UNKNOWN_SECONDS, False
        if prefix.duration_average > 0 and prefix.state_counts.get("memory", 0) > 0:
            if len(self.lengths) > MOST_STEPS:
                self.lengths.clear()
            self.lengths[prefix.name] = prefix.duration_average
        return self.lengths.get(prefix.name, UNKNOWN_SECONDS), prefix.name in self.lengths

    def first_stage(self) -> Stage:
        stage = Stage()
        waiting = Counter({name: count for (_, name), count in self.demand.runnable.items()})
        for worker in self.scheduler.workers.values():
            for task, so_far in worker.executing.items():
                if task.state != "processing":
                    continue
                waiting[task.prefix.name] -= 1
                length, is_known = self.length_of(task.prefix)
                so_far += max(0, time.time() - worker.last_seen)
                is_known &= so_far < 1.5 * length + 1
                # One that is overdue is taken to be half done.
                stage.add(1, max(0, length - so_far) if is_known else so_far, is_known)
        for name, count in (+waiting).items():
            stage.add(count, *self.length_of(self.scheduler.task_prefixes.get(name)))
        return stage

    def later_stages(self) -> tuple[list[Stage], bool] | None:
        """With whether those are all. None if any task needs resources."""
        if len(self.demand.kinds) > MOST_STEPS:
            return [], False
        stages: list[Stage] = []
        met: Counter[TaskState] = Counter()
        tasks = [task for key in self.demand.kinds if (task := self.scheduler.tasks.get(key))]  # type: ignore[call-overload]
        steps = len(tasks)
        while tasks:
            following = []
            for task in tasks:
                waiters = task.waiters or ()
                steps += len(waiters)
                if steps > MOST_STEPS or len(stages) == MOST_STAGES:
                    return stages, False
                for waiter in waiters:
                    met[waiter] += 1
                    if met[waiter] == len(waiter.waiting_on or ()):
                        following.append(waiter)
            if any(task.resource_restrictions for task in following):
                return None
            if tasks := following:
                stages.append(Stage())
                for prefix, count in Counter(task.prefix for task in tasks).items():
                    stages[-1].add(count, *self.length_of(prefix))
        return stages, True

    def period(self) -> float | None:
        return max((self.graphs[at] - self.graphs[at - 1] for at in range(1, len(self.graphs))), default=None)

    def report(self) -> dict[str, Any] | None:
        began = time.monotonic()
        if began >= self.later_until:
            self.later = self.later_stages()
            self.later_until = began + PAUSE * (time.monotonic() - began)
        if self.later is None:
            return None
        first = self.first_stage()
        stages = [first, *self.later[0]] if first.tasks else []
        return {
            "stages": [asdict(stage) for stage in stages],
            "is_whole": self.later[1],
            "period": self.period(),
        }
