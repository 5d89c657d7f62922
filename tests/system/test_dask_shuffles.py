import pytest
from lab.base import throughout, until
from lab.dask import WAYS, Dask

EACH_WAY = pytest.mark.parametrize("way", ["stock", "api", "plugin", "api only"])


def has_begun(dask):
    return any("initialized by task" in line for line in (dask.folder / "dask.log").open())


def finish_shuffle(ebb, dask):
    dask.client.finish("slow")
    assert dask.client.eval("float(futures['shuffle'].result(60))") == 14400
    assert not dask.restarted_shuffles()
    assert dask.client.runs().count("slow") == 1
    dask.client.release()
    until(lambda: not ebb.workers())


@EACH_WAY
@pytest.mark.parametrize("kind", ["rechunk", "shuffle"])
def test_a_shuffle_that_waits_for_one_block_keeps_its_idle_workers(ebb, folder, way, kind):
    dask = Dask(folder, **WAYS[way])
    ebb.start(dask.pool(grace="2s", min=3, max=3))
    workers = until(lambda: len(ready := ebb.workers(state="ready")) == 3 and ready)
    dask.client.eval(f"{kind}('slow')")
    until(lambda: has_begun(dask) and dask.client.runs() and len(ebb.workers(busy=True)) == 1)
    ebb.pool["min"] = 0
    ebb.reload()
    throughout(5, lambda: ebb.workers() == workers)
    assert all(len(ebb.logged(f"keeping {name}")) <= 1 for name in workers)
    finish_shuffle(ebb, dask)


@EACH_WAY
def test_a_grace_that_ran_out_on_held_results_does_not_end_in_a_shuffle(ebb, folder, way):
    dask = Dask(folder, **WAYS[way])
    ebb.start(dask.pool(grace="2s", max=3))
    dask.client.submit("a", "b", "c")
    until(lambda: len(dask.client.runs()) == 3)
    dask.client.finish("a", "b", "c")
    dask.client.eval("__import__('dask.array') and client.run(exec, 'import dask.array') and 1")
    until(lambda: not ebb.workers(busy=True))
    throughout(2, lambda: dask.client.results() == ["a", "b", "c"])
    # With so few blocks, one worker is owed a part of the output and holds nothing that the scheduler shows.
    dask.client.eval("rechunk('slow', blocks=2)")
    until(lambda: has_begun(dask))
    dask.client.eval("[futures.pop(name) for name in 'abc'] and 1")
    throughout(4, lambda: not dask.restarted_shuffles())
    finish_shuffle(ebb, dask)


@pytest.mark.parametrize("way", ["stock", "plugin only"])
def test_a_closed_worker_that_a_new_shuffle_takes_in_works_until_that_is_over(ebb, folder, way):
    dask = Dask(folder, **WAYS[way])
    ebb.start(dask.pool(max=3))
    dask.client.submit("long")
    (leaving,) = until(lambda: ebb.workers(busy=True))
    ebb.run("drain", "work", leaving)
    until(lambda: dask.closed_workers() == [leaving])
    dask.client.eval("rechunk('slow')")
    until(lambda: has_begun(dask) and not dask.closed_workers())
    until(lambda: "a shuffle is running" in ebb.explain())
    dask.client.finish("long")
    finish_shuffle(ebb, dask)
