"""dask_workloads.py ADDRESS FOLDER SEED [NAME...]: runs the work that users run, and checks what became of it.

Each answer is compared with one worked out locally, and no task may begin twice.
"""

import sys
import time
import uuid
from collections import Counter
from pathlib import Path

import dask
import dask.array
import numpy
from distributed import Client, WorkerPlugin, worker_client

PARTS = 16


class Diary(WorkerPlugin):
    name = "diary"

    def __init__(self, path):
        self.path = path

    def transition(self, key, start, finish, **_):
        # A shuffle's output tasks ask to be moved to the worker that has their data.
        if finish == "executing" or finish == "rescheduled":
            with open(self.path, "a") as diary:
                print(finish, key, file=diary)


def slowly(value):
    """So that drains meet each stage, on a small machine too."""
    time.sleep(0.1)
    return value


def frames(random):
    import dask.dataframe
    import pandas

    local = pandas.DataFrame(
        {"key": random.integers(0, 5000, 80_000), "value": random.integers(0, 99, 80_000)}
    )
    return local, dask.dataframe.from_pandas(local, npartitions=PARTS).map_partitions(slowly)


def merge(client, random):
    (left, lazy_left), (right, lazy_right) = frames(random), frames(random)
    merged = lazy_left.merge(lazy_right, on="key", shuffle_method="p2p", broadcast=False).map_partitions(
        slowly
    )
    expected = left.merge(right, on="key")
    return (merged.value_x * merged.value_y).sum().compute() == (expected.value_x * expected.value_y).sum()


def set_index(client, random):
    local, lazy = frames(random)
    # Without divisions, Dask itself runs the input twice.
    divisions = list(range(0, 5001, 500))
    indexed = (
        lazy.set_index("key", divisions=divisions, shuffle_method="p2p").map_partitions(slowly).compute()
    )
    return indexed.index.is_monotonic_increasing and indexed.groupby("key").sum().equals(
        local.groupby("key").sum()
    )


def group_by(client, random):
    local, lazy = frames(random)
    sums = lazy.groupby("key").value.sum(split_out=4, shuffle_method="p2p").compute()
    return sums.sort_index().equals(local.groupby("key").value.sum())


def arrays(random):
    local = random.integers(0, 99, (800, 800))
    return local, dask.array.from_array(local, chunks=(800 // PARTS, 800)).map_blocks(slowly)


def rechunk(client, random):
    local, lazy = arrays(random)
    return (lazy.rechunk((800, 800 // PARTS), method="p2p").map_blocks(slowly).compute() == local).all()


def reduction(client, random):
    local, lazy = arrays(random)
    held = lazy.persist()
    total = int(held.sum(split_every=2).compute())
    time.sleep(2)  # in which the grace runs out
    return (held + total).map_blocks(slowly).sum(split_every=2).compute() == (local + local.sum()).sum()


class Tally:
    total = 0

    def add(self, amount):
        self.total += slowly(amount)
        return self.total


def actors(client, random):
    tally = client.submit(Tally, actor=True, pure=False).result()
    amounts = random.integers(0, 99, 20).tolist()
    for amount in amounts[:10]:
        tally.add(amount).result()
    time.sleep(2)
    client.gather(client.map(lambda amount: tally.add(amount).result(), amounts[10:], pure=False))
    return tally.total == sum(amounts)


def scatter(client, random):
    local, held = random.integers(0, 99, (30, 10_000)), []
    for number, row in enumerate(local):
        held.append(client.scatter(slowly(row), direct=number % 2 == 0, timeout=120))
    time.sleep(2)
    return client.gather(client.map(numpy.sum, held)) == local.sum(axis=1).tolist()


def add_up(numbers):
    if len(numbers) <= 2:
        return slowly(sum(numbers))
    with worker_client() as client:
        half = len(numbers) // 2
        return sum(client.gather(client.map(add_up, [numbers[:half], numbers[half:]], pure=False)))


def tasks_that_submit(client, random):
    batches = random.integers(0, 99, (3, 16)).tolist()
    return all(client.submit(add_up, batch, pure=False).result() == sum(batch) for batch in batches)


WORKLOADS = [merge, set_index, group_by, rechunk, reduction, actors, scatter, tasks_that_submit]


def main(address, folder, seed, *names):
    random, problems = numpy.random.default_rng(int(seed)), []
    dask.config.set({"array.chunk-size": "320KiB"})  # or Dask would merge the blocks before a rechunk
    client = Client(address, timeout=60)
    diary = Path(folder) / f"diary-{uuid.uuid4()}"
    diary.touch()
    (getattr(client, "register_plugin", None) or client.register_worker_plugin)(Diary(diary))
    for workload in WORKLOADS:
        if names and workload.__name__ not in names:
            continue
        print(workload.__name__, flush=True)
        if not workload(client, random):
            problems.append(f"{workload.__name__} gave a wrong answer")
    runs = Counter()
    for line in diary.read_text().splitlines():
        state, key = line.split(" ", 1)
        runs[key] += 1 if state == "executing" else -1
    problems += [f"{key} began {count} times" for key, count in runs.items() if count > 1]
    print(f"{len(runs)} tasks", *problems, sep="\n")
    sys.exit(bool(problems or not runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
