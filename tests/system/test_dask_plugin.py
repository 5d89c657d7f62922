import json
import os
import random
import signal
import subprocess
import urllib.error
import urllib.request

import pytest
from lab.base import lines_of, throughout, until
from lab.dask import Dask, machines

BOTH = pytest.mark.parametrize("version", ["current", "debian"])


def ask(dask, route, token="plugin-secret", **arguments):
    body = json.dumps(arguments).encode() if arguments else None
    request = urllib.request.Request(f"{dask.url}/ebb/v1/{route}", body, {"Authorization": f"Bearer {token}"})
    return json.load(urllib.request.urlopen(request))


@BOTH
def test_gpu_tasks_grow_only_the_gpu_shape_and_results_move(ebb, folder, version):
    dask = Dask(folder, version, plugin=True, prefix="/p")
    shapes = {
        "small": {"cores": 1, "price": 1},
        "gpu": {"cores": 1, "price": 9, "dask_resources": {"GPU": 1}},
    }
    ebb.start(dask.pool(shapes=shapes))
    assert "with ebb's plugin" in ebb.run("check", "--connect")
    dask.client.submit("a", "b", resources={"GPU": 1})
    until(lambda: dask.client.runs() == ["a", "b"])
    assert len(ebb.workers(shape="gpu")) == ebb.started() == 2
    dask.client.finish("a", "b")
    until(lambda: len(ebb.workers()) == 1)
    assert dask.client.results() == dask.client.runs() == ["a", "b"]
    dask.client.release()
    until(lambda: not ebb.workers())
    with pytest.raises(urllib.error.HTTPError, match="401"):
        ask(dask, "bar", names=["x"], token="wrong")


def test_without_the_token_ebb_works_without_the_plugin(ebb, folder):
    dask = Dask(folder, plugin=True)
    ebb.start(dask.pool(probe={"type": "dask", "url": dask.url}))
    dask.client.submit("a")
    until(lambda: dask.client.runs() and ebb.logged("refuses the token"))


@BOTH
def test_a_worker_that_is_stopped_while_it_boots_cannot_join(ebb, folder, version):
    dask = Dask(folder, version, plugin=True)
    wait = "until [[ -e {} ]]; do sleep 0.1; done".format
    pool = machines(dask, folder, before_stop=wait("halt"))
    pool["scaler"]["start"] = ["touch", "up/{name}"]
    ebb.start(pool)
    dask.client.submit("withdrawn")
    until(ebb.workers)
    dask.client.release()
    (name,) = until(lambda: lines_of(folder / "stops"))
    dask.client.submit("a")
    late = subprocess.run(
        dask.worker_command("--no-nanny", f"--name={name}"), stderr=subprocess.PIPE, timeout=60
    )
    assert f"ebb is stopping {name}" in late.stderr.decode() and not dask.client.runs()


@BOTH
def test_only_users_count_as_clients(folder, version):
    dask = Dask(folder, version, plugin=True)
    subprocess.Popen(dask.worker_command("--no-nanny", "--nthreads=1"), stderr=dask.log)
    dask.client.eval("client.submit(lambda: __import__('distributed').get_client().id).result()")
    dask.client.eval("client.publish_dataset(kept=client.submit(int)) or client.unpublish_dataset('kept')")
    assert ask(dask, "state")["clients"] == 1


@pytest.mark.parametrize("plugin", [False, True])
def test_a_worker_that_is_paused_for_memory_is_no_capacity(ebb, folder, plugin):
    dask = Dask(folder, plugin=plugin)
    ebb.start(dask.pool(grace="1h", min=1, shapes={"small": {"cores": 1, "memory": "500MiB"}}))
    until(lambda: ebb.workers(state="ready"))
    dask.client.eval("client.run(lambda: setattr(__import__('sys'), 'leak', b'x' * (400 << 20)))")
    paused = "lambda dask_scheduler: not dask_scheduler.running"
    until(lambda: dask.client.eval(f"client.run_on_scheduler({paused})"))
    dask.client.submit("a")
    until(lambda: dask.client.runs(), 20)
    assert ebb.started() == 2


def test_no_task_runs_twice_while_ebb_drains_at_every_chance(ebb, folder):
    dask = Dask(folder, plugin=True)
    ebb.start(dask.pool(grace="0s", min=2, max=4, max_age="2s"))
    chance = random.Random(1)
    for number in range(1000):
        nap = f"lambda: (open('{folder}/runs', 'a').write('{number}\\n'), __import__('time').sleep({chance.random() / 100}))[0]"
        assert dask.client.eval(f"client.submit({nap}, pure=False).result()")
    assert sorted(map(int, dask.client.runs())) == list(range(1000))
    assert len(ebb.logged("is gone")) >= 4


@pytest.mark.parametrize("options", [{}, {"plugin": True}, {"version": "debian"}], ids=str)
def test_a_client_gets_a_worker_and_tiny_tasks_no_more(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=1000, min_while_connected=1, scale_up={"per_minute": 30}))
    assert dask.client.eval("client.scatter(7, timeout=30).result()") == 7
    ebb.run("pause", "work")
    tiny = "client.gather(client.map(__import__('time').sleep, [0.001] * {}, pure=False)) and 1".format
    dask.client.eval(tiny(20))
    until(lambda: ebb.status()["pending"] == 0 and ebb.status()["use"] != "busy")
    ebb.run("resume", "work")
    dask.client.eval(tiny(1000))
    assert ebb.started() <= 20  # one for each second of work, and a busy machine stretches the tasks
    dask.client.process.kill()
    until(lambda: not ebb.workers())


@pytest.mark.parametrize("plugin", [False, True])
def test_memory_pressure_brings_a_worker(ebb, folder, plugin):
    dask = Dask(folder, plugin=plugin)
    ebb.start(dask.pool(shapes={"small": {"cores": 1, "memory": "600MiB"}}))
    for number in range(10):
        dask.client.eval(
            f"futures.setdefault({number}, client.submit(bytes, 40 << 20, pure=False)).exception()"
        )
    until(
        lambda: ebb.logged("starting 1 small for the results held") and len(ebb.workers(state="ready")) == 2
    )
    throughout(2, lambda: len(ebb.workers()) == ebb.started() == 2)


def test_the_worker_preload_leaves_after_its_task(folder):
    dask = Dask(folder, plugin=True)
    command = dask.worker_command("--no-nanny", "--preload=ebb_dask.worker")
    leaving = subprocess.Popen(command, env=os.environ | dask.plugin_environment, stderr=dask.log)
    dask.client.submit("a")
    until(lambda: dask.client.runs())
    subprocess.Popen(dask.worker_command("--no-nanny"), stderr=dask.log)
    leaving.send_signal(signal.SIGUSR1)
    until(lambda: len(dask.client.workers()) == 2)
    dask.client.finish("a")
    assert leaving.wait(30) == 0
    assert dask.client.results() == dask.client.runs() == ["a"]
