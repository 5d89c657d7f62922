"""Whole Dask workloads with a slow boot. All contenders run at once, as their tasks hardly use the processor."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from lab.base import ROOT

from measures.graph_run import ADAPTIVE, ALWAYS_ON, BOOT_SECONDS, EBB
from measures.graph_workloads import HELD_OUT, TUNED_ON
from measures.table import Row, verdict
from measures.trials import trial

# A smaller loss is within the noise, and would rule a geometric mean.
LEAST_LOSS = 1
Results = dict[str, dict[str, tuple[float, float]]]  # by contender and workload: seconds lost, and workers'


def start(workload: str, contender: str, folder: Path) -> subprocess.Popen:
    folder.mkdir()
    (token := folder / "token").write_text("secret")
    paths = os.pathsep.join(str(ROOT / part) for part in ("bench", "tests", "packaging/dask-plugin"))
    return subprocess.Popen(
        [sys.executable, "-Bm", "measures.graph_run", workload, contender, folder],
        env=os.environ | {"PYTHONPATH": paths, "EBB_DASK_TOKEN_FILE": str(token)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def race(workloads: list[str]) -> Results:
    with trial() as folder:
        pairs = [(workload, contender) for workload in workloads for contender in (ALWAYS_ON, EBB, *ADAPTIVE)]
        runs = {pair: start(*pair, folder / "-".join(pair)) for pair in pairs}
        for run in runs.values():
            assert run.stdout.readline() == "ready\n"
        for run in runs.values():
            print(file=run.stdin, flush=True)
            time.sleep(0.5)
        figures = {pair: json.loads(run.stdout.readline()) for pair, run in runs.items()}
    results: Results = {contender: {} for contender in (EBB, *ADAPTIVE)}
    for (workload, contender), its in figures.items():
        if contender != ALWAYS_ON:
            lost = its["seconds"] - figures[workload, ALWAYS_ON]["seconds"] - BOOT_SECONDS
            results[contender][workload] = (max(LEAST_LOSS, lost), its["worker_seconds"])
            print(f"{workload}, {contender}: {lost:.1f} s lost, {its['worker_seconds']:.0f} worker-seconds")
    return results


def rows(title: str, workloads: list[Callable]) -> Iterator[Row]:
    results = race([workload.__name__ for workload in workloads])

    def mean(contender: str, count: int) -> float:
        return statistics.geometric_mean(each[count] for each in results[contender].values())

    best = min(ADAPTIVE, key=lambda contender: mean(contender, 0))
    for count, (measure, wanted) in enumerate([("time lost, s", 2), ("worker-seconds", 1)]):
        for contender, its in results.items():
            row = Row(f"{title}: {measure}", contender, [each[count] for each in its.values()])
            ratio = mean(contender, count) / mean(EBB, count)
            if contender != EBB:
                row.comparison = f"{ratio:.2f}x"
            if contender == best:
                worst = max(results[EBB][name][count] / its[name][count] for name in its)
                row.target = (
                    f"{verdict(f'{wanted}x', ratio >= wanted)}; {verdict('none 10% worse', worst <= 1.1)}"
                )
            yield row


def tuned_on(repeats: int | None) -> Iterator[Row]:
    return rows("Dask: six workloads", TUNED_ON)


def held_out(repeats: int | None) -> Iterator[Row]:
    return rows("Dask: two held out", HELD_OUT)
