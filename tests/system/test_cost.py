import csv
import io
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from lab.base import EBB, lines_of, script, throughout, until
from lab.dask import Dask, machines
from lab.kubernetes import HOST, Namespace
from lab.slurm import QUICK, Slurm

A_SECOND = 3600  # as a price: one unit a second
GROUPINGS = ["pool", "shape", "worker", "job", "user", "account", "namespace", "day"]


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
    first = until(lambda: ebb.cost("job").get(job))
    until(lambda: ebb.cost("job")[job]["cost"] > first["cost"] + 0.5, timeout=3)
    assert not first["final"]
    slurm.finish("blink")
    ebb.stop()
    blink = slurm.submit("blink")
    until(lambda: slurm.run("squeue", "-hj", blink, "--states=all", "-o%T") == "COMPLETED")
    ebb.start()
    until(lambda: ebb.cost("job").get(blink, {}).get("final"))

    slurm.lab("node-stop", "small-1")
    (folder / "machines/small-1").unlink()
    killed = time.time()
    until(lambda: ebb.cost("job")[job]["final"] and ebb.cost("worker")["small-1"]["final"], timeout=120)
    noticed = time.time() - 2
    row, worker = ebb.cost("job")[job], ebb.cost("worker")["small-1"]
    assert killed - began - 1 < row["seconds"] < noticed - began + 1 and row["cost"] == pytest.approx(
        row["seconds"] / 2
    )
    assert row["estimated"] and worker["cost"] == pytest.approx(worker["seconds"])
    assert float(ebb.logged("small-1 is gone")[0].split()[-1]) == pytest.approx(worker["cost"], abs=0.05)

    ebb.stop()
    assert {total(ebb, "--by", by) for by in GROUPINGS} == {worker["cost"]}
    assert ebb.cost("user").keys() == {"root", "(idle)", "(boot)"} and account.lower() in map(
        str.lower, ebb.cost("account")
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
    until(lambda: ebb.cost("worker")[pod]["final"], timeout=40)
    assert asked - began - 1 < ebb.cost("worker")[pod]["cost"] < deleted - began + 1
    assert list(ebb.cost("namespace")) == [space.name]


def test_idle_spend_shows_and_a_worker_that_ends_while_ebb_is_down_is_an_estimate(ebb, dask):
    ebb.start(dask.pool(min=1, shapes={"small": {"cores": 1, "price": A_SECOND}}))
    (worker,) = until(lambda: ebb.workers(state="ready"))
    until(lambda: ebb.cost()["work"]["idle_cost"] > 1)
    assert "3600.00 an hour, 3600.00 of it idle" in ebb.run("status") and "kept for min" in ebb.run("status")
    assert ebb.status()["spent_this_month"] == pytest.approx(total(ebb), abs=0.5)

    ebb.pool["shapes"]["small"]["price"] = 0
    before = total(ebb)
    ebb.reload()
    after = total(ebb)
    throughout(1, lambda: before <= total(ebb) == after)
    ebb.stop()
    lived = ebb.cost("worker")[worker]["seconds"]
    dask.scheduler.kill()
    until(lambda: not dask.worker_processes() and ebb.cost("worker")[worker]["seconds"] > lived + 2)
    ebb.start()
    row = until(lambda: (row := ebb.cost("worker")[worker])["final"] and row)
    assert row["estimated"] and row["seconds"] == pytest.approx(lived, abs=0.5)


def test_a_feed_reaches_back_in_time_and_a_bad_one_keeps_the_history(ebb, dask, folder):
    prices = folder / "prices.csv"
    prices.write_text(f"time,price\n2020-01-01,{A_SECOND}\n")
    feed = {"command": [script(folder / "feed", "cat prices.csv")], "every": "200ms"}
    ebb.start(dask.pool(min=1, shapes={"small": {"cores": 1, "price": feed}}))
    rate = lambda: (row := ebb.cost().get("work")) and round(row["cost"] / row["seconds"], 6)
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


def test_a_budget_that_falls_stops_only_the_excess_of_all_pools_together(ebb, dask):
    scaler = {"type": "process", "command": ["sleep", "999"]}
    pool = dask.pool(min=4, scaler=scaler, shapes={"small": {"cores": 1, "price": 1}})
    dask.client.process.kill()
    ebb.policy |= {"budget": {"per_hour": 12}, "pools": dict.fromkeys(["one", "two", "three"], pool)}
    ebb.start()
    count = lambda: sum(len(ebb.workers(name)) for name in ebb.policy["pools"])
    until(lambda: count() == 12)
    ebb.policy["budget"]["per_hour"] = 9
    ebb.reload()
    until(lambda: count() == 9)
    throughout(2, lambda: len(ebb.logged("is gone")) == 3 and ebb.started() == 12)


def test_a_scaler_says_what_a_worker_really_costs(ebb, dask, folder):
    pool = machines(dask, folder, f"echo $1 price={2 * A_SECOND}", min=1)
    pool["shapes"]["small"]["price"] = A_SECOND
    (folder / "details").touch()
    listing = script(folder / "list", "for name in $(ls up); do echo $name $(<details); done")
    pool["scaler"] |= {"list": [listing], "list_every": "200ms"}
    ebb.start(pool)
    rate = lambda: (
        (row := ebb.cost().get("work")) and row["seconds"] and round(row["cost"] / row["seconds"], 6)
    )
    until(lambda: rate() == 2 and "7200.00 an hour" in ebb.run("status"))
    ebb.crash_and_restart(lose_state=False)
    until(lambda: "7200.00 an hour" in ebb.run("status"))
    (folder / "details").write_text(f"price={3 * A_SECOND}")
    until(lambda: rate() == 3)


def test_a_start_that_is_refused_for_lack_of_capacity_is_free(ebb, dask, folder):
    shapes = {"small": {"cores": 1, "price": A_SECOND, "min_billed": "1m"}}
    ebb.start(machines(dask, folder, "sleep 0.5; exit 75", min=1, shapes=shapes))
    until(lambda: lines_of(folder / "stops") and not ebb.workers())
    assert total(ebb) == 0


@pytest.mark.parametrize("cluster", ["the same", "another"])
def test_worker_jobs_are_free_only_on_nodes_that_the_policy_pays_for(ebb, slurm, dask, folder, cluster):
    slurm.lab("node-start", "small-1")
    ebb.policy["pools"]["nodes"] = slurm.pool()
    if cluster == "another":
        (other := folder / "other.conf").write_text(
            "ClusterName=other\nSlurmctldHost=localhost\nSlurmctldPort=1\n"
        )
        ebb.policy["pools"]["nodes"]["probe"]["conf"] = str(other)
    pool = dask.pool(min=1, shapes={"small": {"cores": 1, "price": A_SECOND}})
    pool["scaler"] |= {"type": "slurm_job", "list_every": "200ms", "options": ["--nodelist=small-1"]}
    ebb.start(pool)
    until(lambda: ebb.workers(state="ready") and ebb.cost().get("work", {}).get("seconds", 0) > 1)
    row = ebb.cost()["work"]
    assert row["cost"] == pytest.approx(row["seconds"] if cluster == "another" else 0)


@pytest.mark.parametrize("trouble", ["is huge", "hangs"])
def test_a_price_file_delays_nothing(ebb, dask, folder, trouble):
    (prices := folder / "prices.csv").write_text("time,price\n2020-01-01,1\n")
    ebb.start(dask.pool(shapes={"small": {"cores": 1, "price": {"file": "prices.csv", "every": "1s"}}}))
    if trouble == "hangs":
        os.mkfifo(folder / "next")
    else:
        rows = (f"{1_600_000_000 + 60 * minute},{2 + minute % 2}.0000000\n" for minute in range(1_500_000))
        (folder / "next").write_text("time,price\n" + "".join(rows))
    (folder / "next").rename(prices)
    ebb.run("status", timeout=5)
    # The loop's own processor time shows a stall however busy the machine is.
    loop = Path(f"/proc/{ebb.process.pid}/task/{ebb.process.pid}/schedstat")
    before = int(loop.read_text().split()[0])
    throughout(2, lambda: ebb.run("status", timeout=5))
    dask.client.submit("a")
    until(dask.client.runs)
    if trouble == "is huge":
        until(lambda: "3.00 an hour" in ebb.run("status"))
    assert int(loop.read_text().split()[0]) - before < 0.3e9
    ebb.stop()


def test_control_characters_in_an_account_reach_no_terminal_or_spreadsheet(ebb, slurm):
    ebb.start(slurm.pool())
    slurm.submit("a", "--account", b"x\xff" + "\u009b31m\u202ey".encode())
    until(lambda: any(name.startswith("x") for name in ebb.cost("account")))
    for flags in ([], ["--csv"], ["--json"]):
        shown = ebb.run("cost", "--by", "account", *flags)
        assert shown.isascii() and "31m" in shown
