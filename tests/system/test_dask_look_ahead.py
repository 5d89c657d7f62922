import time

from lab.base import until
from lab.dask import Dask, machines

BOOT = 10
# A chain of 3 s steps, then a wide stage that the test ends, then a chain again.
GRAPH = """
import time
from dask import delayed
def step(value): time.sleep(3); return value + 1
def member(value, number):
    with open(FOLDER + '/runs', 'a') as runs: print(number, file=runs)
    time.sleep(4)
    return value
value = 0
for _ in range(7): value = delayed(step)(value)
value = delayed(max)([delayed(member)(value, number) for number in range(6)])
for _ in range(9): value = delayed(step)(value)
futures['graph'] = client.compute(value)
"""


def slow_pool(ebb, folder, **more):
    dask = Dask(folder, plugin=True)
    ebb.start(machines(dask, folder, before_start=f"sleep {BOOT}", max=3, **more))
    dask.client.eval(f"exec({GRAPH!r}, dict(FOLDER={str(folder)!r}, client=client, futures=futures))")
    return dask


def test_workers_join_as_a_wide_stage_begins_and_leave_as_it_ends_whatever_the_grace(ebb, folder):
    dask = slow_pool(ebb, folder, grace="1h")
    until(lambda: ebb.logged("starting 2 small for tasks that should be ready once they are up"))
    assert not dask.client.runs()
    assert "tasks that should be ready" in ebb.explain()
    until(dask.client.runs)
    began = time.monotonic()
    until(lambda: len(dask.client.workers()) == 3)
    assert time.monotonic() - began < BOOT * 0.8
    until(lambda: len(dask.client.workers()) == 1)
    assert ebb.logged("the graph has no use for it")
    assert dask.client.results() == [16]
    assert dask.client.runs() == list("012345")


def test_it_can_be_turned_off(ebb, folder):
    dask = slow_pool(ebb, folder, look_ahead=False)
    until(dask.client.runs, 90)
    until(lambda: ebb.logged("starting 2 small for 2 waiting tasks"))
    assert not ebb.logged("should be ready")
