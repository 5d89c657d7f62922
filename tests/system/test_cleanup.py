"""A clean-up acts only on what this daemon has just read."""

import shutil
import threading

import pytest
from lab.base import lines_of, script, throughout, until
from lab.dask import Client, machines
from lab.proxy import Proxy

CLEANUP = {"idle": "2s", "connected": "never", "command": ["touch", "cleaned"]}


def slow_down(proxy, seconds):
    proxy.fault = lambda request: threading.Event().wait(seconds)


def resume_work(dask):
    dask.client = Client(dask.python, dask.address, dask.folder, dask.log)
    dask.client.submit("a")
    until(dask.client.runs)


def check_that_the_work_survives(ebb, dask, folder, stops):
    throughout(3, lambda: lines_of(folder / "stops") == stops)
    until(lambda: ebb.workers(busy=True))
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]


@pytest.mark.parametrize("cause", ["cleanup is taken out", "killed before saving"])
def test_a_stored_clean_up_stops_no_worker_at_start_up(ebb, dask, folder, cause):
    proxy = Proxy(dask.url)
    ebb.start(machines(dask, folder, cleanup=CLEANUP, probe={"type": "dask", "url": proxy.url}))
    dask.client.process.kill()
    until((folder / "cleaned").exists)
    if cause == "cleanup is taken out":
        del ebb.pool["cleanup"]
        ebb.reload()
        resume_work(dask)
    else:
        ebb.stop()
        shutil.copytree(ebb.state_dir, folder / "as-saved", ignore=shutil.ignore_patterns("*.sock"))
        ebb.start()
        resume_work(dask)
        ebb.stop()
        shutil.rmtree(ebb.state_dir)
        (folder / "as-saved").rename(ebb.state_dir)
    slow_down(proxy, 0.2)
    ebb.crash_and_restart(lose_state=False)
    check_that_the_work_survives(ebb, dask, folder, [])


def test_a_stored_silence_stops_no_worker_at_the_first_missed_answer(ebb, dask, folder):
    proxy = Proxy(dask.url)
    probe = {"type": "dask", "url": proxy.url, "give_up_after": "8s"}
    ebb.start(machines(dask, folder, probe=probe))
    dask.client.submit("a")
    until(dask.client.runs)
    ebb.run("pause", "work")
    proxy.fault = lambda request: request.reply(503)
    throughout(11, lambda: not lines_of(folder / "stops"))
    ebb.stop()
    ebb.start()
    until(lambda: len(ebb.logged("cannot read the scheduler")) == 2)
    ebb.run("resume", "work")
    throughout(0.5, lambda: not lines_of(folder / "stops"))
    proxy.fault = None
    check_that_the_work_survives(ebb, dask, folder, [])


def test_a_reload_during_the_last_read_deletes_nothing_without_that_read(ebb, dask, folder):
    proxy = Proxy(dask.url)
    held, go_on = threading.Event(), threading.Event()

    def hold_the_last_read(request):
        # A routine read and the last one look alike, but only at the last is no time left.
        if (
            "workers.html" in request.path
            and not held.is_set()
            and ebb.status().get("cleanup", {}).get("in_seconds") == 0
        ):
            held.set()
            go_on.wait()

    dask.client.process.kill()
    ebb.start(dask.pool(cleanup=CLEANUP, probe={"type": "dask", "url": proxy.url, "timeout": "60s"}))
    proxy.fault = hold_the_last_read
    until(held.is_set)
    dask.client = Client(dask.python, dask.address, folder, dask.log)
    dask.client.submit("a")
    ebb.pool["max"] = 9
    ebb.reload()
    go_on.set()
    until(lambda: dask.client.runs() or (folder / "cleaned").exists())
    assert not ebb.logged("deleting the cluster")


def test_workers_of_a_scheduler_that_outlives_its_clean_up_are_drained(ebb, dask, folder):
    ebb.start(machines(dask, folder, before_stop="sleep 999", min=1, cleanup=CLEANUP))
    until(lambda: ebb.workers(state="ready"))
    dask.client.process.kill()
    (stopping,) = until(lambda: lines_of(folder / "stops"))
    resume_work(dask)
    assert stopping not in dask.client.workers()


def test_a_command_that_fails_across_a_restart_is_tried_again(ebb, dask, folder):
    body = "echo >>tries; until [[ -e go ]]; do sleep 0.1; done; (($(wc -l <tries) > 2)) && touch cleaned"
    dask.client.process.kill()
    ebb.start(dask.pool(cleanup=CLEANUP | {"command": [script(folder / "clean", body)]}))
    until((folder / "tries").exists)
    ebb.crash_and_restart(lose_state=False)
    until(lambda: len(lines_of(folder / "tries")) == 2)
    (folder / "go").touch()
    until(lambda: "cannot delete the cluster" in ebb.run("status"))
    until(lambda: (folder / "cleaned").exists() and ebb.logged("the cluster is deleted"))
