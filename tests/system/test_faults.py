import contextlib
import os
import signal
import subprocess
import threading

import pytest
from lab.base import lines_of, processes, script, throughout, until
from lab.dask import machines
from lab.proxy import Proxy


def endless(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    with contextlib.suppress(OSError):
        while True:
            request.wfile.write(b"10000\r\n" + b"x" * 0x10000 + b"\r\n")
    return True


FAULTS = {
    "closed before": lambda request: True,
    "no answer within 1s": lambda request: not threading.Event().wait(3),
    "not HTTP": lambda request: request.wfile.write(b"\0\1garbage\r\n\r\n"),
    "not JSON": lambda request: request.reply(200, b"<html>Sign in</html>"),
    "larger than": endless,
    "status 503": lambda request: request.reply(503),
    "no whole table": lambda request: (
        "workers.html" in request.path and request.reply(200, b"<table><tr><th>")
    ),
}


def test_a_broken_scheduler_gives_one_line_stops_nothing_and_delays_no_other_pool(ebb, dask):
    proxy = Proxy(dask.url)
    ebb.policy["pools"]["other"] = dask.pool(
        grace="0s", scaler={"type": "process", "command": ["sleep", "999"]}
    )
    ebb.start(dask.pool(grace="0s", min=1, probe={"type": "dask", "url": proxy.url, "timeout": "1s"}))
    workers = until(lambda: ebb.workers(state="ready"))
    for count, (message, fault) in enumerate(FAULTS.items(), 1):
        proxy.fault = fault
        until(lambda: not ebb.status()["healthy"])
        ebb.pool["min"], ebb.policy["pools"]["other"]["min"] = 0, count
        ebb.reload()
        until(lambda: len(ebb.workers("other")) == count, timeout=5)
        throughout(0.5, lambda: ebb.workers(state="ready") == workers)
        lines = ebb.logged("work: cannot read the scheduler")
        assert len(lines) == count and message in lines[-1]
        ebb.pool["min"] = 1
        ebb.reload()
        proxy.fault = None
        until(lambda: ebb.status()["healthy"])
    assert len(ebb.logged("work: the scheduler answers again")) == len(FAULTS)


def test_a_scheduler_that_is_down_holds_machines_until_give_up_after(ebb, dask, folder):
    pool = machines(dask, folder, min=1)
    pool["probe"]["give_up_after"] = "3s"
    ebb.start(pool)
    until(lambda: ebb.workers(state="ready"))
    dask.scheduler.kill()
    until(lambda: not ebb.status()["healthy"])
    throughout(1.5, lambda: not lines_of(folder / "stops"))
    until(lambda: not ebb.workers())
    assert len(ebb.logged("cannot read the scheduler")) == 1 and ebb.started() == 1


def test_slow_boots_are_not_doubled(ebb, dask, folder):
    ebb.start(machines(dask, folder, before_start="until [[ -e go ]]; do sleep 0.1; done"))
    dask.client.submit("a", "b", "c")
    until(lambda: len(lines_of(folder / "starts")) == 3)
    throughout(3, lambda: ebb.started() == 3)
    (folder / "go").touch()
    until(lambda: len(dask.client.runs()) == 3)
    assert ebb.started() == 3


def test_a_failing_or_hanging_stop_is_retried_until_it_works(ebb, dask, folder):
    fail = 'tries=$(wc -l <stops); ((tries != 2)) || sleep 999; ((tries > 5)) || { echo "no: $API_TOKEN" >&2; exit 1; }'
    pool = machines(dask, folder, before_stop=fail, min=1)
    pool["scaler"] |= {"stop_timeout": "1s", "env": {"API_TOKEN": "hunter2hunter2"}}
    ebb.start(pool)
    workers = until(lambda: ebb.workers(state="ready"))
    ebb.run("drain", "work")
    until(lambda: len(lines_of(folder / "stops")) == 4)
    assert ebb.workers(state="stopping") == workers
    assert "hunter2" not in ebb.explain() + ebb.log()
    until(lambda: not ebb.workers())
    assert lines_of(folder / "stops") == workers * 6
    assert len(ebb.logged("cannot stop")) == 1
    assert ["sleep", "999"] not in processes().values()


def test_starts_that_hang_are_ended_then_stopped_and_the_pause_grows(ebb, dask, folder):
    check = "! pgrep -fx 'sleep 999' >>overlaps"
    ebb.start(
        machines(dask, folder, "setsid sleep 999", check, scale_up={"boot_timeout": "500ms", "retry": "1s"})
    )
    dask.client.submit("a")
    until(lambda: ebb.logged("starting no small for 4s") and not ebb.workers())
    pauses = [line.split()[-1] for line in ebb.logged("did not finish within its boot_timeout of 500ms")]
    assert pauses == ["1s", "2s", "4s"]
    assert lines_of(folder / "stops") == lines_of(folder / "starts")
    assert not lines_of(folder / "overlaps")
    assert "boot_timeout" in ebb.explain()


def test_a_start_that_fails_after_its_worker_got_work_kills_nothing(ebb, dask, folder):
    pool = machines(dask, folder)
    with (folder / "start").open("a") as start:
        start.write("until [[ -e runs ]]; do sleep 0.1; done; exit 1\n")
    ebb.start(pool)
    dask.client.submit("a")
    until(lambda: ebb.logged("failed to start"))
    throughout(1.5, lambda: not lines_of(folder / "stops"))
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]
    dask.client.release()
    until(lambda: not ebb.workers())


def test_a_worker_that_joins_under_a_wrong_name_is_not_killed_at_boot_timeout(ebb, dask, folder):
    wrapper = script(folder / "worker", "exec " + " ".join(dask.worker_command("--no-nanny")))
    ebb.start(dask.pool(grace="3s", scaler={"type": "process", "command": [wrapper]}))
    dask.client.submit("a")
    until(lambda: ebb.logged("a worker's name must be {name}"))
    throughout(3.5, lambda: dask.worker_processes())
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_a_list_that_hangs_holds_and_one_that_lies_kills_nothing(ebb, dask, folder):
    pool = machines(dask, folder)
    listing = script(
        folder / "list", "[[ ! -e hang ]] || sleep 999; [[ -e lie ]] || ls up; echo someone-elses"
    )
    pool["scaler"] |= {"list": [listing], "list_every": "200ms", "list_timeout": "500ms"}
    ebb.start(pool)
    dask.client.submit("a")
    until(lambda: ebb.workers(busy=True) and ebb.status()["healthy"])
    (folder / "hang").touch()
    until(lambda: not ebb.status()["healthy"])
    (folder / "hang").rename(folder / "lie")
    until(lambda: ebb.status()["healthy"])
    assert len(ebb.logged("list did not finish within 500ms")) == 1
    (folder / "lie").unlink()
    throughout(0.6, lambda: ebb.workers(busy=True))
    (folder / "lie").touch()
    until(lambda: ebb.logged("yet its scheduler hears from it"))
    assert not lines_of(folder / "stops")

    os.kill(*dask.worker_processes(), signal.SIGKILL)
    until(lambda: lines_of(folder / "stops") == lines_of(folder / "starts")[:1])


@pytest.mark.parametrize("lose_state", [False, True])
@pytest.mark.parametrize("scaler", ["process", "command"])
def test_kill_9_in_boot_work_and_drain(ebb, dask, folder, scaler, lose_state):
    wait = "until [[ -e {} ]]; do sleep 0.1; done".format
    pool = machines(dask, folder, wait("boot"), wait("halt"))
    if scaler == "process":
        worker = " ".join(dask.worker_command("--no-nanny", "--nthreads=1", "--name=$1"))
        body = (
            f"echo $1 >>starts\n{wait('boot')}\ntrap 'echo $1 >>stops; {wait('halt')}' TERM\n{worker} & wait"
        )
        pool = dask.pool(scaler={"type": "process", "command": [script(folder / "worker", body), "{name}"]})
    ebb.start(pool)
    dask.client.submit("a", "b")
    names = until(lambda: len(lines_of(folder / "starts")) == 2 and sorted(lines_of(folder / "starts")))
    ebb.crash_and_restart(lose_state)
    until(lambda: ebb.workers(state="starting") == names)
    (folder / "boot").touch()

    until(lambda: len(dask.client.runs()) == 2)
    ebb.crash_and_restart(lose_state)
    until(lambda: ebb.workers(busy=True) == names)
    assert "already running" in ebb.run("run", code=1)
    dask.client.finish("a", "b")
    assert dask.client.results() == ["a", "b"]

    dask.client.release()
    until(lambda: lines_of(folder / "stops"))
    ebb.crash_and_restart(lose_state)
    (folder / "halt").touch()
    until(
        lambda: (
            not ebb.workers() and not dask.worker_processes() and ["ebb-keeper"] not in processes().values()
        )
    )
    assert sorted(lines_of(folder / "starts")) == names
    assert dask.client.runs() == ["a", "b"]


def test_a_full_disk_stops_nothing_and_says_so(ebb, dask):
    ebb.state_dir.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", ebb.state_dir], check=True)
    ebb.start(dask.pool())
    dask.client.submit("a")
    first = until(lambda: ebb.workers(busy=True))
    subprocess.run(["cp", "/dev/zero", ebb.state_dir / "filler"], capture_output=True)
    dask.client.submit("b")
    until(lambda: ebb.logged("disk is full"))
    throughout(2, lambda: ebb.workers() == first and len(dask.worker_processes()) == 1)
    assert "disk is full" in ebb.run("status") and "database cannot be written" in ebb.explain()
    (ebb.state_dir / "filler").unlink()
    until(lambda: dask.client.runs() == ["a", "b"])
    assert len(ebb.logged("disk is full")) == 1 and ebb.logged("can be written again")
    subprocess.run(["umount", "--lazy", ebb.state_dir], check=True)
