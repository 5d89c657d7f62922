"""A worker keeps the scaler settings that started it, and a scaler's calls are bounded."""

import subprocess
import time
from itertools import accumulate

import pytest
from lab.base import lines_of, script, throughout, until
from lab.dask import machines


def regional(dask, folder, **more):
    """A pool whose scaler sees only the machines of its $REGION."""
    pool = machines(dask, folder, **more)
    for region in ("east", "west"):
        (folder / region / "up").mkdir(parents=True)
    for verb in ("start", "stop"):
        pool["scaler"][verb][0] = script(folder / f"{verb}-there", f'cd $REGION && exec ../{verb} "$@"')
    pool["scaler"] |= {"list": [script(folder / "list", "ls $REGION/up")], "list_every": "200ms"}
    pool["scaler"]["env"] = {"REGION": "east"}
    return pool


def start_a_task(ebb, dask, pool):
    ebb.start(pool)
    dask.client.submit("a")
    return until(lambda: dask.client.runs() and ebb.workers(busy=True))


def finish_the_task(dask):
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]
    dask.client.release()
    until(lambda: not dask.worker_processes())


@pytest.mark.parametrize(
    "change", ["the shape is renamed", "the pool is renamed", "the shape loses its scaler"]
)
def test_a_worker_is_stopped_through_its_shapes_own_scaler(ebb, dask, folder, change):
    pool = regional(dask, folder)
    pool["shapes"]["small"]["scaler"] = {"env": {"REGION": "west"}}
    workers = start_a_task(ebb, dask, pool)
    if change == "the pool is renamed":
        ebb.policy["pools"] = {"renamed": pool}
    del pool["shapes"]["small"]["scaler"]
    if change == "the shape is renamed":
        pool["shapes"] = {"little": pool["shapes"]["small"]}
    ebb.reload()
    ebb.crash_and_restart(lose_state=False)
    until(lambda: workers[0] in ebb.workers(busy=True))
    throughout(3, lambda: workers[0] in ebb.workers(busy=True))
    finish_the_task(dask)
    assert lines_of(folder / "west/stops") == workers and workers[0] not in lines_of(folder / "east/stops")


@pytest.mark.parametrize("change", ["region", "type"])
def test_a_worker_is_listed_and_stopped_through_the_settings_before_a_reload(ebb, dask, folder, change):
    workers = start_a_task(ebb, dask, regional(dask, folder))
    ebb.pool["scaler"]["env"]["REGION"] = "west"
    if change == "type":
        ebb.pool["scaler"] = dask.pool()["scaler"]
    ebb.reload()
    throughout(3, lambda: workers[0] in ebb.workers(busy=True))
    ebb.crash_and_restart(lose_state=False)
    until(lambda: workers[0] in ebb.workers(busy=True))
    finish_the_task(dask)
    assert lines_of(folder / "east/stops") == workers and not ebb.logged("is lost")


def test_settings_that_fail_for_good_give_way_to_new_ones_that_list_the_worker(ebb, dask, folder):
    check = "[[ $PASSWORD == $(<password) ]] || exit 1"
    (folder / "password").write_text("old-password")
    pool = machines(dask, folder, before_stop=check)
    pool["scaler"] |= {"list": [script(folder / "list", f"{check}; ls up")], "list_every": "200ms"}
    pool["scaler"]["env"] = {"PASSWORD": "old-password"}
    start_a_task(ebb, dask, pool)
    (folder / "password").write_text("new-password")
    pool["scaler"]["env"]["PASSWORD"] = "new-password"
    ebb.reload()
    until(lambda: ebb.logged("takes the present scaler settings") and ebb.status()["healthy"])
    finish_the_task(dask)


def test_a_node_whose_stop_had_no_effect_is_reported_and_stopped_again(ebb, slurm, folder):
    lie_once = "[[ -e lied ]] || { touch lied; exit 0; }"
    ebb.start(slurm.pool(before_stop=lie_once, listed=True))
    slurm.finish("a")
    slurm.submit("a")
    until((folder / "lied").exists)
    until(lambda: ebb.logged("small-1 was called gone, but is still there"), 90)
    slurm.until_all_off()


def test_a_worker_that_joins_after_it_was_called_gone_is_reported_and_stopped_again(ebb, dask, folder):
    pool = machines(dask, folder, min=1)
    ebb.start(pool)
    (name,) = until(lambda: ebb.workers(state="ready"))
    ebb.run("drain", "work")
    until(lambda: not ebb.workers())
    subprocess.run(["./start", name], cwd=folder, check=True)
    until(lambda: ebb.logged(f"{name} was called gone, but is still there"))
    until(lambda: lines_of(folder / "stops") == [name, name] and not dask.worker_processes())


def test_a_worker_that_must_leave_by_a_time_is_replaced_and_keeps_its_task(ebb, dask, folder):
    pool = machines(dask, folder)
    (folder / "doomed").touch()
    pool["scaler"] |= {"list": [script(folder / "list", "ls up; cat doomed")], "list_every": "200ms"}
    (name,) = start_a_task(ebb, dask, pool)
    (folder / "doomed").write_text(f"{name} leave_by={int(time.time()) + 600}\n")
    until(lambda: ebb.workers(state="draining") == [name] and ebb.logged("its provider is taking it back"))
    dask.client.finish("a")
    until(lambda: name in lines_of(folder / "stops"))
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_no_more_commands_run_than_at_once(ebb, dask, folder):
    def counted(name, work):
        body = f"echo 1 >>running; {work}; sleep 0.05; echo -1 >>running"
        return [script(folder / name, body), *(["{name}"] if name != "list" else [])]

    (folder / "up").mkdir()
    scaler = {"type": "command", "at_once": 5, "list_every": "200ms", "list": counted("list", "ls up")}
    scaler |= {"start": counted("start", "touch up/$1"), "stop": counted("stop", "rm up/$1")}
    ebb.start(dask.pool(scaler=scaler, min=200, max=200, scale_up={"boot_timeout": "8s"}))
    until(lambda: len(list((folder / "up").iterdir())) == 200)
    ebb.run("drain", "work")
    until(lambda: not ebb.workers() and not any((folder / "up").iterdir()))
    assert max(accumulate(map(int, lines_of(folder / "running")))) == 5 and ebb.started() == 200
