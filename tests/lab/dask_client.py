"""dask_client.py ADDRESS FOLDER: evaluates each line of its input against a scheduler, and prints JSON."""

import json
import os
import sys
import time

from distributed import Client


def task(folder, name):
    with open(f"{folder}/runs", "a") as runs:
        print(name, file=runs)
    while not os.path.exists(f"{folder}/finish-{name}"):
        time.sleep(0.02)
    return name


def submit(names, options):
    now = time.time()
    keys = [f"task-{name}" for name in names]
    futures.update(
        zip(names, client.map(task, [sys.argv[2]] * len(names), names, key=keys, **options), strict=True)
    )
    return now


def worker_names(dask_scheduler):
    return [str(worker.name) for worker in dask_scheduler.workers.values()]


if __name__ == "__main__":
    futures = {}
    client = Client(sys.argv[1], timeout=60)
    for line in sys.stdin:
        print(json.dumps(eval(line)), flush=True)
