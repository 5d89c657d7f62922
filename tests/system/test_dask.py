import json
import os
import signal
import subprocess
import urllib.request

import pytest
from lab.base import lines_of, throughout, until
from lab.dask import Client, Dask
from lab.proxy import Proxy

FOUR = ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prometheus": False, "prefix": "/team/a"},
        {"version": "debian"},
        {"version": "debian", "prometheus": False},
    ],
    ids=str,
)
def test_from_zero_and_back_on_a_stock_scheduler(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool())
    dask.client.submit(*FOUR)
    until(lambda: dask.client.runs() == FOUR)
    assert ebb.logged("work: starting 4 small for 4 waiting tasks")
    dask.client.finish(*FOUR)
    until(lambda: len(ebb.workers()) == 1)
    assert "kept to hold results" in ebb.explain()
    assert dask.client.results() == FOUR

    dask.client.release()
    until(lambda: not ebb.workers())
    assert not dask.worker_processes()
    assert (ebb.started(), dask.client.runs()) == (4, FOUR)
    assert not ebb.logged("warning") + ebb.logged("error")


@pytest.mark.parametrize("version", ["current", "debian"])
def test_results_move_to_the_one_worker_that_stays(ebb, folder, version):
    dask = Dask(folder, version)
    ebb.start(dask.pool(max=3, nanny=version == "debian"))
    short = [f"short{i:02}" for i in range(31)]
    dask.client.submit("long", *short)
    until(lambda: len(dask.client.runs()) == 3)
    dask.client.finish(*short)
    until(lambda: len(dask.client.runs()) == 32 and len(ebb.workers()) == 1)
    dask.client.finish("long")
    until(lambda: "hold results" in ebb.explain())
    throughout(1.5, lambda: len(ebb.workers()) == 1)
    assert dask.client.results() == dask.client.runs() == ["long", *short]
    dask.client.release()
    until(lambda: not ebb.workers())


def test_results_are_not_packed_into_a_worker_too_small_for_them(ebb, dask):
    ebb.start(dask.pool(min=2, shapes={"small": {"cores": 1, "memory": "500MiB"}}))
    for name in until(lambda: len(dask.client.workers()) == 2 and dask.client.workers()):
        dask.client.eval(
            f"futures.update({{{name!r}: client.submit(bytes, 170 << 20, pure=False, workers={name!r})}})"
        )
    until(lambda: dask.client.eval("all(future.done() for future in futures.values())"))
    ebb.pool.update(min=0, max=1)
    ebb.reload()
    until(lambda: ebb.logged("its results have nowhere to go"))
    assert len(dask.client.workers()) == 2


def test_other_workers_count_and_are_never_retired(ebb, dask):
    for name in ("theirs-1", "theirs-2"):
        subprocess.Popen(dask.worker_command("--no-nanny", "--nthreads=1", f"--name={name}"), stderr=dask.log)
    until(lambda: len(dask.client.workers()) == 2)
    ebb.start(dask.pool())
    dask.client.submit("a", "b", "c")
    until(lambda: len(dask.client.runs()) == 3)
    dask.client.finish("a", "b", "c")
    until(lambda: not ebb.workers())
    assert ebb.started() == 1
    assert dask.client.workers() == ["theirs-1", "theirs-2"]
    assert dask.client.results() == ["a", "b", "c"]


def test_https_with_a_token_that_rotates(ebb, dask, folder):
    proxy = Proxy(dask.url, tls_folder=folder)
    valid = ["first-secret"]
    proxy.fault = lambda request: (
        request.headers["Authorization"] != f"Bearer {valid[0]}" and request.reply(401)
    )
    (folder / "token").write_bytes(b"\xef\xbb\xbffirst-secret\r\n")
    pool = dask.pool()
    pool["probe"] |= {"url": proxy.url, "token_file": "token"}
    ebb.start(pool)
    until(lambda: ebb.logged("its certificate is not trusted"))
    pool["probe"] |= {"url": proxy.url.replace("localhost", "127.0.0.1"), "ca_file": "proxy.crt"}
    ebb.write()
    assert "mismatch" in ebb.run("check", "--connect", code=1)
    pool["probe"]["url"] = proxy.url
    ebb.reload()
    until(lambda: ebb.status()["healthy"])

    valid[0] = "second-secret"
    until(lambda: not ebb.status()["healthy"])
    (folder / "token").write_text("second-secret\n")
    dask.client.submit("a")
    until(lambda: dask.client.runs())
    assert "secret" not in ebb.log() + ebb.explain()


def test_work_that_no_worker_gets_stops_the_starts(ebb, dask):
    ebb.start(dask.pool(max=2))
    dask.client.submit(*FOUR, resources={"GPU": 1})
    until(lambda: "needs something that ebb cannot see" in ebb.explain())
    until(lambda: not ebb.workers())
    throughout(2, lambda: ebb.started() == 2)
    dask.client.submit("plain")
    until(lambda: dask.client.runs() == ["plain"])
    assert ebb.started() == 3


def test_a_failed_drain_is_tried_again(ebb, folder):
    dask = Dask(folder, api=True, shut=True)
    proxy = Proxy(dask.url)
    posts = lambda: proxy.requests.count("POST /api/v1/retire_workers")
    proxy.fault = lambda request: request.command == "POST" and posts() == 1 and request.reply(500)
    ebb.start(dask.pool(min=2, probe=dask.probe | {"url": proxy.url}))
    until(lambda: len(ebb.workers(state="ready")) == 2)
    ebb.pool["min"] = 1
    ebb.reload()
    until(lambda: len(ebb.workers()) == 1)
    assert posts() == 2 and ebb.logged("cannot drain")


def test_a_reload_applies_at_once_and_a_bad_one_not_at_all(ebb, dask):
    ebb.start(dask.pool(grace="1h", min=3))
    until(lambda: len(ebb.workers(state="ready")) == 3)
    dask.client.submit("a")
    busy = until(lambda: ebb.workers(busy=True))
    ebb.policy_file.write_text("state_dir: state\npools: [\n")
    ebb.hang_up("the old policy stays in force")
    assert len(ebb.workers()) == 3
    ebb.pool.update(min=0, scale_down={"grace": "100ms"})
    ebb.reload()
    until(lambda: ebb.workers() == busy, timeout=10)
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_a_new_size_replaces_workers_and_their_results_move_first(ebb, dask):
    ebb.start(dask.pool())
    dask.client.finish("a")
    dask.client.submit("a")
    assert dask.client.results() == ["a"]
    old = ebb.workers()
    ebb.pool["shapes"]["small"] = {"cores": 2, "memory": "2GiB"}
    ebb.reload()
    until(lambda: len(ebb.workers()) == 1 and ebb.workers() != old)
    (words,) = dask.worker_processes().values()
    assert words[-4:] == ["--nthreads", "2", "--memory-limit", str(2 << 30)]
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_tasks_too_short_to_see_keep_their_worker(ebb, dask):
    ebb.start(dask.pool(grace="1500ms"))
    blip = lambda: dask.client.eval("client.submit(abs, -1, pure=False).result()")
    blip()
    throughout(4, lambda: blip() and ebb.started() == 1)
    until(lambda: not ebb.workers())


def test_a_worker_that_is_killed_is_replaced_and_one_that_cannot_run_is_no_loop(ebb, dask):
    ebb.start(dask.pool(min=1))
    first = until(lambda: ebb.workers(state="ready"))
    os.kill(*dask.worker_processes(), signal.SIGKILL)
    until(lambda: ebb.workers(state="ready") not in ([], first))
    assert ebb.logged("is lost: its process was ended by signal 9")

    ebb.pool["scaler"]["command"].append("--no-such-flag")
    ebb.reload()
    until(lambda: ebb.logged("--no-such-flag"))
    throughout(1, lambda: ebb.started() == 3)
    assert "starting no small for 30s" in ebb.log()


def test_a_scheduler_given_by_url_is_cleaned_up_once(ebb, dask, folder):
    ebb.start(
        dask.pool(
            min=1,
            cleanup={"idle": "2s", "connected": "never", "command": ["sh", "-c", "echo {pool} >>cleaned"]},
        )
    )
    until(lambda: ebb.workers(state="ready"))
    throughout(3, lambda: "cleanup" not in ebb.status())
    dask.client.process.kill()
    until(lambda: lines_of(folder / "cleaned") and not ebb.workers())
    ebb.crash_and_restart(lose_state=False)
    throughout(3, lambda: lines_of(folder / "cleaned") == ["work"] and not dask.worker_processes())
    Client(dask.python, dask.address, folder, dask.log)
    until(lambda: ebb.workers(state="ready"))


def test_a_notebook_on_the_scheduler_holds_off_clean_up(ebb, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    dask = Dask(folder, flags=["--jupyter"])
    dask.client.process.kill()

    def jupyter(method, route):
        request = urllib.request.Request(f"{dask.url}/jupyter/api/{route}", method=method)
        request.headers |= {"Cookie": "_xsrf=test", "X-XSRFToken": "test"}
        return urllib.request.urlopen(request).read()

    kernel = json.loads(jupyter("POST", "kernels"))["id"]
    ebb.start(dask.pool(cleanup={"idle": "4s", "connected": "never", "command": ["touch", "cleaned"]}))
    throughout(7, lambda: not (folder / "cleaned").exists())
    jupyter("DELETE", f"kernels/{kernel}")
    throughout(7, lambda: jupyter("GET", "contents/") and not (folder / "cleaned").exists())
    until((folder / "cleaned").exists)
