"""dask_client.py ADDRESS FOLDER: evaluates each line of its input against a scheduler, and prints JSON."""

import json
import os
import sys
import time

from distributed import Client, fire_and_forget, get_worker, worker_client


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


def closed_worker_names(dask_scheduler):
    workers = dask_scheduler.workers.values()
    return [str(worker.name) for worker in workers if worker.status.name == "closing_gracefully"]


def brief_task(folder, name, seconds):
    worker = get_worker().name
    with open(f"{folder}/runs", "a") as runs:
        print(name, file=runs)
    time.sleep(seconds)
    return worker


def submit_brief(name, seconds, **options):
    futures[name] = client.submit(brief_task, sys.argv[2], name, seconds, key=f"brief-{name}", **options)


def stream(count, seconds):
    """Tasks whose results nobody holds."""
    fire_and_forget(client.map(brief_task, [sys.argv[2]] * count, range(count), [seconds] * count))


def parent(folder, name, secedes):
    """Submits a child once told to, and waits for it."""
    task(folder, name)
    with worker_client(separate_thread=secedes) as inner:
        child = inner.submit(task, folder, "child", key="task-child")
        result = child.result()
        child.release()  # or the older release keeps it until Python collects garbage
        return result


def rechunk(gated, blocks=12):
    """A P2P rechunk whose last block loads like the task named `gated`."""
    import dask.array

    def load(block, folder, block_id=None):
        if block_id == (blocks - 1, 0):
            task(folder, gated)
        return block

    dask.config.set({"array.chunk-size": "10KiB"})  # or Dask would first merge the blocks
    ones = dask.array.ones((120, 120), chunks=(120 // blocks, 120))
    loaded = ones.map_blocks(load, sys.argv[2], meta=ones._meta)
    futures["shuffle"] = client.compute(loaded.rechunk((120, 10), method="p2p").sum())


def shuffle(gated):
    """The same for a dataframe, and with the same answer."""
    import dask.dataframe
    import pandas

    def load(number, folder):
        if number == 11:
            task(folder, gated)
        return pandas.DataFrame({"key": range(1200), "one": 1})

    frame = dask.dataframe.from_map(load, range(12), args=[sys.argv[2]], meta=load(0, ""))
    count = frame.shuffle("key", shuffle_method="p2p").map_partitions(lambda part: part).one.sum()
    futures["shuffle"] = client.compute(count)


if __name__ == "__main__":
    futures = {}
    client = Client(sys.argv[1], timeout=60)
    for line in sys.stdin:
        print(json.dumps(eval(line)), flush=True)
