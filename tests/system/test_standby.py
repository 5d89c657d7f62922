"""Two daemons with one name: one acts, and the other stands by."""

import contextlib
import signal
import time

import pytest
from lab.base import lines_of, throughout, until
from lab.daemon import Ebb
from lab.dask import Dask, machines
from lab.kubernetes import Namespace
from lab.other_machine import OtherMachine


@pytest.fixture
def spare(folder):
    with contextlib.closing(OtherMachine()) as machine:
        daemon = Ebb(folder, "spare", machine.wrapper)
        yield daemon
        print(daemon.log())


def stand_by(second, first, pool):
    second.start(pool)
    until(lambda: second.logged("standing by"))
    assert f"(process {first.process.pid})" in second.status()["held_by"]
    assert "standing by" in second.run("status")


def seconds_to_take_over(second):
    began = time.monotonic()
    until(lambda: second.logged("taking over the pool"))
    return time.monotonic() - began


def test_a_second_daemon_on_the_same_machine_waits_and_takes_over_at_once(ebb, dask, folder):
    pool, second = machines(dask, folder), Ebb(folder, "second")
    ebb.start(pool)
    until(lambda: ebb.status()["healthy"])
    stand_by(second, ebb, pool)
    dask.client.submit("a", "b")
    workers = until(lambda: len(dask.client.runs()) == 2 and ebb.workers())
    assert not second.started() and len(lines_of(folder / "starts")) == 2
    ebb.kill()
    assert seconds_to_take_over(second) < 2
    until(lambda: second.workers(busy=True) == workers)
    dask.client.finish("a", "b")
    assert dask.client.results() == dask.client.runs() == ["a", "b"]
    dask.client.release()
    until(lambda: sorted(lines_of(folder / "stops")) == workers)


@pytest.mark.parametrize("way", [{}, {"version": "debian"}, {"plugin": True, "shut": True}], ids=str)
def test_another_machine_takes_over_from_a_frozen_daemon_which_then_stands_by(ebb, spare, folder, way):
    dask = Dask(folder, **way)
    pool = machines(dask, folder, shapes={"small": {"cores": 1, "price": 3600}})
    ebb.start(pool)
    began = dask.client.submit("a")
    workers = until(lambda: dask.client.runs() and ebb.workers())
    stand_by(spare, ebb, pool)
    if not way:
        throughout(25, lambda: not spare.logged("taking over"))
    ebb.process.send_signal(signal.SIGSTOP)
    assert seconds_to_take_over(spare) < 30
    until(lambda: spare.workers(busy=True) == workers)
    dask.client.submit("b")
    ebb.process.send_signal(signal.SIGCONT)
    until(lambda: ebb.logged("standing by: the daemon on other") and len(dask.client.runs()) == 2)
    dask.client.finish("a", "b")
    assert dask.client.results() == dask.client.runs() == ["a", "b"]
    dask.client.release()
    until(lambda: not dask.worker_processes() and not spare.workers())
    assert ebb.started() == spare.started() == 1 and len(lines_of(folder / "stops")) == 2
    rows = [daemon.cost("worker")[workers[0]] for daemon in (ebb, spare)]
    assert all(row["final"] and row["estimated"] for row in rows)
    assert sum(row["cost"] for row in rows) < time.time() - began


def test_slurm_keeps_the_lease_beside_an_admins_comment(ebb, spare, slurm):
    slurm.update("big-1", "comment=rack 7")
    pool = slurm.pool(listed=True)
    ebb.start(pool)
    slurm.submit("a")
    until(slurm.runs)
    stand_by(spare, ebb, pool)
    ebb.kill()
    assert seconds_to_take_over(spare) < 30
    until(lambda: spare.workers(busy=True) == ["small-1"])
    slurm.finish("a")
    slurm.until_all_off()
    assert slurm.runs() == ["a"] and "Comment=rack 7 [ebb-lease-" in slurm.run(
        "scontrol", "show", "node", "big-1"
    )


def test_kubernetes_keeps_the_lease_of_discovered_clusters(ebb, spare, kubernetes, folder):
    with contextlib.closing(Namespace(kubernetes, folder, "ebb-discover")) as space:
        ebb.start(space.discovery())
        until(lambda: space.get("leases"))
        stand_by(spare, ebb, space.discovery())
        ebb.kill()
        assert seconds_to_take_over(spare) < 30
