import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.base import footprint, processes, throughout, until
from lab.manual import shown
from lab.notebook import Notebook, users_pool

OPEN = ("cluster = Cluster(name='c'); client = Client(cluster)", "cluster.name")
POOL = "work/root/c"


def workers():
    return [pid for pid, words in processes().items() if "distributed.cli.dask_worker" in words]


def complaints(ebb):
    return ebb.logged("error") + ebb.logged("warning")


def ask(ebb, line):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(f"{ebb.state_dir}.sock")
        connection.sendall(line + b"\n")
        return json.loads(connection.makefile().readline())


def test_a_cluster_computes_resizes_with_its_results_and_closes(ebb):
    ebb.start(users_pool())
    assert ebb.status()["healthy"]
    notebook = Notebook.beside(ebb)
    notebook(*OPEN)
    notebook(
        "cluster.adapt(maximum=1); held = client.submit(lambda: os.urandom(8).hex(), pure=False)",
        "(first := held.result())",
    )
    notebook("cluster.resize(cores=2, memory='1GiB')")
    until(lambda: notebook.threads() == [2])
    assert notebook("client.submit(str, held).result() == first")
    until(lambda: ebb.status(POOL)["spend_per_hour"] == 7200)
    assert "Cost so far" in notebook("cluster._repr_html_()") and "nothing waits" in notebook("cluster.why()")
    assert "Scheduler" in notebook("list(cluster.get_logs())")
    assert (
        notebook(
            "__import__('urllib.request').request.urlopen(cluster.dashboard_link.replace('status', 'health')).status"
        )
        == 200
    )

    for lose_state in (False, True):
        names = ebb.workers(POOL)
        ebb.crash_and_restart(lose_state)
        until(lambda names=names: ebb.workers(POOL, state="ready") == names)
    assert notebook("client.submit(repr, held).result() == repr(first)")
    notebook("client.close(); cluster.close()", "None")
    until(lambda: not workers() and ebb.status()["clusters"] == 0)
    assert notebook("cluster.status.name") == "closed"
    assert list(ebb.cost("user")) == ["root"] and not complaints(ebb)


def test_scale_waits_and_limits(ebb):
    ebb.start(users_pool())
    notebook = Notebook.beside(ebb)
    assert "allow.cores is 2" in notebook.error("Cluster(cores=3)")
    assert "pools that admit you: work" in notebook.error("Cluster('other')")
    notebook(*OPEN)
    assert "called c already" in notebook.error("Cluster(name='c')")
    assert "allow.max is 4" in notebook.error("cluster.scale(5)")
    assert "allow.memory is 2GiB" in notebook.error("cluster.resize(memory='3GiB')")
    assert "allow.gpus is 0" in notebook.error("cluster.resize(gpus=1)")
    notebook("client.wait_for_workers(2, timeout=60)")
    throughout(2, lambda: notebook.threads() == [1, 1])
    notebook("cluster.scale(1)")
    until(lambda: notebook.threads() == [1])
    notebook("cluster.adapt(1, 1)")
    throughout(2, lambda: notebook.threads() == [1])
    notebook(
        "cluster.adapt(); cluster.scale(2); client.wait_for_workers(2)", "client.submit(abs, -1).result()"
    )
    until(lambda: not notebook.threads() and not workers())
    assert notebook("cluster.cost()") == pytest.approx(ebb.cost("pool")[POOL]["cost"], abs=1)


def test_an_asynchronous_cluster(ebb):
    ebb.start(users_pool())
    program = """
async def main():
    async with Cluster(asynchronous=True) as cluster, Client(cluster, asynchronous=True) as client:
        await cluster.scale(1)
        return await client.submit(abs, -7), await cluster.cost() > 0"""
    assert Notebook.beside(ebb)(program, "__import__('asyncio').run(main())") == [7, True]
    until(lambda: not workers() and ebb.status()["clusters"] == 0)


def test_workers_go_with_a_notebook_that_is_killed_while_a_child_lives_on(ebb):
    ebb.start(users_pool())
    notebook = Notebook.beside(ebb)
    notebook(*OPEN)
    notebook(
        "held = client.submit(time.sleep, 600); client.wait_for_workers(1)", "os.fork() or time.sleep(600)"
    )
    ebb.stop()
    notebook.process.kill()
    until(lambda: not workers())
    ebb.start()
    until(lambda: ebb.logged("the cluster is gone"))
    assert all(row["final"] for row in ebb.cost("worker").values()) and not complaints(ebb)


def test_a_users_budget_stops_only_further_starts(ebb):
    ebb.start(users_pool(budget={"users": {"*": {"per_day": 0}}}))
    notebook = Notebook.beside(ebb)
    notebook(*OPEN)
    notebook("task = client.submit(abs, -1)", "None")
    until(lambda: "the budget of user root (0 per day) is spent; it should start in" in ebb.run("why", "c"))
    assert not workers()
    ebb.pool["budget"]["users"]["root"] = {"per_day": 1000}
    ebb.reload()
    assert notebook("task.result(60)") == 1


def test_a_failing_worker_is_quoted(ebb):
    ebb.start(users_pool({"type": "process", "command": ["{python}", "-c", "import no_such_module"]}))
    notebook = Notebook.beside(ebb)
    notebook(*OPEN)
    notebook("task = client.submit(abs, -1)", "None")
    until(lambda: "no_such_module" in notebook("cluster.why()"))


def test_two_hundred_clusters_come_and_go(ebb):
    """A worker only sleeps, so that two cores can hold so many."""
    sleeper = {"type": "process", "command": ["sleep", "4711"]}
    ebb.start(users_pool(sleeper, max=100))
    sleepers = lambda: [pid for pid, words in processes().items() if words == ["sleep", "4711"]]
    footprints = []
    for wave in range(8):
        notebook = Notebook.beside(ebb)
        notebook("clusters = [Cluster(n_workers=1) for _ in range(25)]", "None")
        until(lambda: len(sleepers()) == 25)
        if wave % 2:
            os.kill(notebook.process.pid, signal.SIGKILL)
        else:
            notebook("[cluster.close() for cluster in clusters]")
            notebook.process.stdin.close()
        until(lambda: not sleepers() and ebb.status()["clusters"] == 0)
        footprints.append(footprint(ebb.process.pid))
    print(footprints)
    assert footprints[-1][0] < footprints[1][0] + 2 and footprints[-1][1] <= footprints[1][1] + 2
    assert len(ebb.cost("worker")) == 200 and not complaints(ebb)


def test_the_user_socket_steers_nothing_and_bears_a_flood(ebb):
    ebb.start(users_pool(users=["daemon"]))
    assert "no command 'pause'" in ask(ebb, b'{"command": "pause", "pool": "work"}')["error"]
    assert "longer than 8192" in ask(ebb, b" " * 9000)["error"]
    assert "error" in ask(ebb, b"[" * 4000)
    assert (
        "no pool admits the user root" in ask(ebb, b'{"command": "cluster", "name": "a", "id": "b"}')["error"]
    )
    assert (
        "only root and ebb's group"
        in ask(ebb, b'{"command": "cost", "by": ["pool"], "only": {"user": "bo"}}')["error"]
    )

    def flood(_):
        answered = 0
        for _ in range(10):
            try:
                answered += "jobs" in ask(ebb, b'{"command": "why"}')
            except (OSError, ValueError):
                time.sleep(0.01)
        return answered

    with ThreadPoolExecutor(100) as threads:
        floods = threads.map(flood, range(100))
        assert ebb.run_as_nobody("why") == "nothing of yours waits\n"
        assert ebb.status()["healthy"]
        assert 0 < sum(floods) < 1000
    assert not complaints(ebb)


def test_the_guides_example(ebb):
    ebb.start(users_pool())
    notebook = Notebook.beside(ebb)
    example = shown("notebooks.md", "import Cluster", "python")
    assert (
        notebook(
            "printed = []; print_ = lambda *values: printed.extend(values)",
            example.replace("print(", "print_("),
            "printed[0]",
        )
        == 45
    )
