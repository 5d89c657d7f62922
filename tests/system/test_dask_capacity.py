import os
import signal

import pytest
from lab.base import script, throughout, until
from lab.dask import Client, Dask


@pytest.mark.parametrize("most", [1, 10])
def test_a_process_that_outlives_its_scheduler_is_no_capacity(ebb, dask, folder, most):
    lingers = script(
        folder / "worker", " ".join(dask.worker_command("--no-nanny", "--name=$1")) + "; sleep 999"
    )
    ebb.start(dask.pool(grace="1h", max=most, scaler={"type": "process", "command": [lingers, "{name}"]}))
    dask.client.submit("a")
    (old,) = until(lambda: ebb.workers(busy=True))
    dask.kill()
    until(lambda: not ebb.status()["healthy"])
    dask.start()
    dask.client.submit("b")
    until(lambda: ebb.started() == 2, 15)
    until(lambda: "b" in dask.client.runs() and old not in ebb.workers())


def test_a_worker_that_its_nanny_restarts_is_not_replaced(ebb, dask):
    ebb.start(dask.pool(grace="0s", min=1, nanny=True))
    workers = until(lambda: ebb.workers(state="ready"))
    (pid,) = dask.client.eval("list(client.run(os.getpid).values())")
    os.kill(pid, signal.SIGKILL)
    until(lambda: not dask.client.workers())
    until(dask.client.workers)
    assert ebb.workers() == workers


@pytest.mark.parametrize(
    "options", [{}, {"prometheus": False}, {"version": "debian"}, {"plugin": True}], ids=str
)
def test_work_that_replaces_work_that_was_set_aside_is_served_at_once(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=1))
    unseen = {"workers": "nobody"} if "plugin" in options else {"resources": {"GPU": 1}}
    dask.client.submit("odd", **unseen)
    until(lambda: "needs something that ebb cannot see" in ebb.explain() and not ebb.workers())
    # So that no read falls between the two.
    ebb.process.send_signal(signal.SIGSTOP)
    dask.client.release()
    dask.client.submit("plain")
    tasks = "client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))"
    until(lambda: dask.client.eval(tasks) == ["task-plain"])
    ebb.process.send_signal(signal.SIGCONT)
    until(lambda: dask.client.runs() == ["plain"], 30)


def test_retry_forgets_what_was_set_aside_and_what_failed(ebb, dask, folder):
    worker = " ".join(dask.worker_command("--no-nanny", "--name=$1"))
    command = [script(folder / "worker", f"[[ -e mended ]] && exec {worker} $(<mended)"), "{name}"]
    ebb.start(dask.pool(scaler={"type": "process", "command": command}, scale_up={"retry": "10m"}))
    dask.client.submit("a", resources={"GPU": 1})
    until(lambda: ebb.logged("starting no small for 10m"))
    (folder / "mended").touch()
    assert "forgotten" in ebb.run("retry", "work")
    until(lambda: "needs something that ebb cannot see" in ebb.explain() and not ebb.workers())
    (folder / "mended").write_text("--resources=GPU=1")
    ebb.run("retry", "work")
    until(dask.client.runs)
    assert "at once" in ebb.run("retry", "work", *ebb.workers())
    assert "no worker 'nobody'" in ebb.run("retry", "work", "nobody", code=2)


@pytest.mark.parametrize("options", [{}, {"api": True}, {"plugin": True}], ids=str)
def test_an_idle_worker_with_an_actor_stays_and_is_logged_once(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(min=2))
    workers = until(lambda: len(ready := ebb.workers(state="ready")) == 2 and ready)
    for name in workers:
        make = f"client.submit(__import__('collections').Counter, 'aa', actor=True, pure=False, workers={name!r})"
        dask.client.eval(f"futures.update({{{name!r}: {make}.result()}})")
    ebb.pool["min"] = 0
    ebb.reload()
    until(lambda: ebb.logged("keeping"))
    throughout(8, lambda: ebb.workers() == workers)
    assert len(ebb.logged("draining")) == len(ebb.logged("keeping")) <= len(workers)
    assert dask.client.eval("[actor.total().result() for actor in futures.values()]") == [2, 2]
    dask.client.process.kill()
    until(lambda: not ebb.workers())


@pytest.mark.parametrize("version", ["current", "debian"])
def test_only_a_user_keeps_workers_for_min_while_connected(ebb, folder, version):
    dask = Dask(folder, version)
    ebb.start(dask.pool(min_while_connected=1))
    dask.client.eval("client.submit(lambda: __import__('distributed').get_client().id).result()")
    dask.client.eval("client.publish_dataset(kept=client.submit(int)) or client.unpublish_dataset('kept')")
    workers = until(lambda: len(ebb.workers()) == 1 and ebb.workers(state="ready"))
    throughout(5, lambda: ebb.workers(state="ready") == workers)
    dask.client.process.kill()
    until(lambda: not ebb.workers(), 20)
    throughout(3, lambda: not ebb.workers())
    Client(dask.python, dask.address, folder, dask.log)
    until(ebb.workers)
