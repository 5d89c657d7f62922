import csv
import io
import json
import shutil
import subprocess
import time

import pytest
from lab.base import EBB, script, throughout, until
from lab.dask import Dask
from lab.kubernetes import HOST, Namespace
from lab.slurm import QUICK, Slurm

A_SECOND = 3600  # as a price: one unit a second
GROUPINGS = ["pool", "shape", "worker", "job", "user", "account", "namespace", "day"]


def cost(ebb, by="pool", *flags):
    return {row["key"]: row for row in json.loads(ebb.run("cost", "--json", "--by", by, *flags))["rows"]}


def total(ebb, *flags):
    return json.loads(ebb.run("cost", "--json", *flags))["total"]


def test_a_jobs_cost_runs_and_becomes_final_when_its_node_is_killed(ebb, folder):
    slurm = Slurm(folder, conf=f"{QUICK}\nSlurmdTimeout=15")
    pool = slurm.pool(grace="1h", listed=True, shapes={"small": {"nodes": "small-[1-16]", "price": A_SECOND}})
    del pool["scaler"]["list_every"]
    ebb.start(pool)
    account = '=HYPERLINK("x"),\n\x1f2'
    job = slurm.submit("a", "--no-requeue", "--account", account)
    until(lambda: slurm.runs())
    began = time.time()
    first = until(lambda: cost(ebb, "job").get(job))
    until(lambda: cost(ebb, "job")[job]["cost"] > first["cost"] + 0.5, timeout=3)
    assert not first["final"]
    slurm.finish("blink")
    ebb.stop()
    blink = slurm.submit("blink")
    until(lambda: slurm.run("squeue", "-hj", blink, "--states=all", "-o%T") == "COMPLETED")
    ebb.start()
    until(lambda: cost(ebb, "job").get(blink, {}).get("final"))

    slurm.lab("node-stop", "small-1")
    (folder / "machines/small-1").unlink()
    killed = time.time()
    until(lambda: cost(ebb, "job")[job]["final"] and cost(ebb, "worker")["small-1"]["final"], timeout=120)
    noticed = time.time() - 2
    row, worker = cost(ebb, "job")[job], cost(ebb, "worker")["small-1"]
    assert killed - began - 1 < row["seconds"] < noticed - began + 1 and row["cost"] == pytest.approx(
        row["seconds"] / 2
    )
    assert row["estimated"] and worker["cost"] == pytest.approx(worker["seconds"])
    assert float(ebb.logged("small-1 is gone")[0].split()[-1]) == pytest.approx(worker["cost"], abs=0.05)

    ebb.stop()
    assert {total(ebb, "--by", by) for by in GROUPINGS} == {worker["cost"]}
    assert cost(ebb, "user").keys() == {"root", "(idle)", "(boot)"} and account.lower() in map(
        str.lower, cost(ebb, "account")
    )
    cells = [row[0].lower() for row in csv.reader(io.StringIO(ebb.run("cost", "--csv", "--by", "account")))]
    assert any(cell.startswith('\'=hyperlink("x"),') for cell in cells)
    assert total(ebb, "--until", str(int(killed))) + total(ebb, "--since", str(int(killed))) == pytest.approx(
        worker["cost"]
    )
    assert total(ebb, "--since", "1h") == worker["cost"] and total(ebb, "--until", "2020-01-01") == 0
    assert "could be" in ebb.run("cost", "--since", "01/02/2027", code=2)
    assert "#--" in ebb.run("cost").splitlines()[1]
    reader = [shutil.copy(EBB, folder / "ebb"), "cost", "-c", ebb.policy_file]
    assert subprocess.run(reader, user="nobody", group="root", capture_output=True).returncode == 0


def test_a_deleted_pod_gets_its_final_cost_in_its_namespace(ebb, kubernetes, folder):
    space, dask = Namespace(kubernetes, folder, "ebb-workers"), Dask(folder, host=HOST)
    ebb.start(space.pool(dask.url, shapes={"small": {"cores": 0.5, "price": A_SECOND}}))
    began = dask.client.submit("a")
    (pod,) = until(lambda: ebb.workers(busy=True))
    asked = time.time()
    space.kubectl("delete", "pod", pod)
    deleted = time.time()
    until(lambda: cost(ebb, "worker")[pod]["final"], timeout=40)
    assert asked - began - 1 < cost(ebb, "worker")[pod]["cost"] < deleted - began + 1
    assert list(cost(ebb, "namespace")) == [space.name]


def test_m2_idle_spend_shows_and_a_worker_that_ends_while_ebb_is_down_is_an_estimate(ebb, dask):
    ebb.start(dask.pool(min=1, shapes={"small": {"cores": 1, "price": A_SECOND}}))
    (worker,) = until(lambda: ebb.workers(state="ready"))
    until(lambda: cost(ebb)["work"]["idle_cost"] > 1)
    assert "3600.00 an hour, 3600.00 of it idle" in ebb.run("status") and "kept for min" in ebb.run("status")
    assert ebb.status()["spent_this_month"] == pytest.approx(total(ebb), abs=0.5)

    ebb.pool["shapes"]["small"]["price"] = 0
    before = total(ebb)
    ebb.reload()
    after = total(ebb)
    throughout(1, lambda: before <= total(ebb) == after)
    ebb.stop()
    lived = cost(ebb, "worker")[worker]["seconds"]
    dask.scheduler.kill()
    until(lambda: not dask.worker_processes() and cost(ebb, "worker")[worker]["seconds"] > lived + 2)
    ebb.start()
    row = until(lambda: (row := cost(ebb, "worker")[worker])["final"] and row)
    assert row["estimated"] and row["seconds"] == pytest.approx(lived, abs=0.5)


def test_a_feed_reaches_back_in_time_and_a_bad_one_keeps_the_history(ebb, dask, folder):
    prices = folder / "prices.csv"
    prices.write_text(f"time,price\n2020-01-01,{A_SECOND}\n")
    feed = {"command": [script(folder / "feed", "cat prices.csv")], "every": "200ms"}
    ebb.start(dask.pool(min=1, shapes={"small": {"cores": 1, "price": feed}}))
    rate = lambda: (row := cost(ebb).get("work")) and round(row["cost"] / row["seconds"], 6)
    until(lambda: rate() == 1)
    prices.write_text(f"time,price\n2021-01-01,{2 * A_SECOND}\n")
    until(lambda: rate() == 2)
    prices.write_text("time,price\n2022-01-01,1\n2023-01-01,-1\n")
    until(lambda: ebb.logged(":3: the price -1 is negative; keeping 7200 an hour, last read"))
    assert rate() == 2 and "last read" in ebb.run("status")
    ebb.pool["shapes"]["small"]["price"] = {"file": "prices.csv"}
    ebb.write()
    assert f"{prices}:3:" in ebb.run("check", code=2)


def test_budgets_hold_back_starts_release_idle_workers_kill_nothing_and_survive_a_restart(ebb, dask):
    ebb.policy |= {"budget": {"per_month": 25}, "timezone": "Europe/Berlin"}
    ebb.start(
        dask.pool(
            min=2, budget={"per_hour": 2.5 * A_SECOND}, shapes={"small": {"cores": 1, "price": A_SECOND}}
        )
    )
    dask.client.submit("a", "b", "c")
    until(
        lambda: (
            len(dask.client.runs()) == 2
            and "the pool's budget of 9000 per hour allows no more" in ebb.explain()
        )
    )
    dask.client.finish("b", "c", "a")
    assert dask.client.results() == ["a", "b", "c"]
    dask.client.release()
    dask.client.submit("long")
    until(lambda: ebb.logged("the overall budget of 25 per month is spent") and len(ebb.workers()) == 1)
    assert len(ebb.logged("over 80% of the overall budget")) == 1
    ebb.crash_and_restart(lose_state=False)
    dask.client.submit("more")
    until(lambda: "the overall budget of 25 per month allows no more" in ebb.explain())
    dask.client.finish("long", "more")
    assert dask.client.results() == ["long", "more"]
    dask.client.release()
    until(lambda: not ebb.workers())
    assert ebb.started() == 2 and len(dask.client.runs()) == 5

    del ebb.pool["shapes"]["small"]["price"]
    ebb.write()
    assert "needs a `price`" in ebb.run("check", code=2)
