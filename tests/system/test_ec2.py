"""Real Slurm and real Dask on the instances of lab.ec2."""

import base64
import sqlite3
import threading
import time

import pytest
from lab.base import throughout, until
from lab.dask import Dask
from lab.ec2 import error
from lab.slurm import Slurm

STEPS = [
    ("before", "RunInstances"),
    ("after", "RunInstances"),
    ("after", "DescribeSpotPriceHistory"),
    ("before", "TerminateInstances"),
    ("after", "TerminateInstances"),
]


def is_spot(query):
    return "InstanceMarketOptions.MarketType" in query


def place_of(ec2, query):
    return (
        "spot" if is_spot(query) else "on demand",
        query["InstanceType"],
        "ab"[ec2.subnets.index(query["SubnetId"])],
    )


@pytest.mark.parametrize("lose_state", [False, True])
@pytest.mark.parametrize("scheduler", ["slurm", "dask"])
def test_kill_9_at_each_step_doubles_and_leaves_no_instance(ebb, ec2, folder, scheduler, lose_state):
    site = Slurm(folder) if scheduler == "slurm" else Dask(folder)
    work = site if scheduler == "slurm" else site.client
    # With no state, a Dask worker that has left its scheduler looks like one that has yet to join.
    ebb.start(ec2.pool(scheduler, site.probe, list_every="100ms") | {"scale_up": {"boot_timeout": "25s"}})
    for number, (when, action) in enumerate(STEPS):
        killed = threading.Event()

        def kill(query):
            if (
                query["Action"] != action
                or killed.is_set()
                or (action.startswith("Describe") and not ec2.live)
            ):
                return None
            ebb.process.kill()
            killed.set()
            return ec2.LOST

        setattr(ec2, when, kill)
        work.submit(name := f"work{number}")
        has_restarted = False

        def restart_once_killed():
            nonlocal has_restarted
            if killed.is_set() and not has_restarted:
                ebb.crash_and_restart(lose_state)
                has_restarted = True
            return has_restarted

        until(lambda: (restart_once_killed() or "Terminate" in action) and name in work.runs())
        work.finish(name)
        if scheduler == "dask":
            assert work.results() == [name]
            work.release()
        until(lambda: restart_once_killed() and not ec2.live and not ebb.workers())
        setattr(ec2, when, lambda query: None)
    assert work.runs() == [f"work{number}" for number in range(len(STEPS))]
    assert (len(ec2.launched), ec2.most_live) == (len(STEPS), 1)


def test_a_no_requeue_job_falls_back_through_zones_types_and_markets(ebb, ec2, slurm):
    ec2.capacity = lambda query: 0 if query["SubnetId"] == ec2.subnets[0] else 9
    ebb.start(ec2.pool("slurm", slurm.probe))
    slurm.submit("a", "--no-requeue", "--exclusive")
    until(slurm.runs)
    ec2.capacity = lambda query: 0 if is_spot(query) else 9
    job = slurm.submit("b", "--no-requeue", "--exclusive")
    submitted = slurm.job_field(job, "SubmitTime")
    until(lambda: slurm.runs() == ["a", "b"])
    assert (slurm.job_field(job, "Restarts"), slurm.job_field(job, "SubmitTime")) == ("0", submitted)
    slurm.submit("c", "--exclusive")
    until(lambda: len(slurm.runs()) == 3)
    assert [place_of(ec2, query) for query in ec2.sent("RunInstances")] == [
        ("spot", "c6i.large", "a"),
        ("spot", "c6i.large", "b"),
        # What has had no capacity is not asked again.
        ("spot", "c6i.large", "b"),
        ("spot", "c6a.large", "a"),
        ("spot", "c6a.large", "b"),
        ("on demand", "c6i.large", "a"),
        ("on demand", "c6i.large", "a"),
    ]
    assert not ebb.logged("failed to start") and ebb.logged("trying on-demand c6i.large")
    assert slurm.node(slurm.job_field(job, "BatchHost"), "NodeAddr") == "127.0.0.2"
    slurm.finish("a", "b", "c")
    until(lambda: not ec2.live)


def test_the_nodes_of_one_job_start_in_one_subnet_all_or_none(ebb, ec2, slurm):
    ec2.capacity = lambda query: 2 if query["SubnetId"] == ec2.subnets[0] else 9
    ebb.start(ec2.pool("slurm", slurm.probe, placement_group="tight") | {"scale_down": {"grace": "1h"}})
    slurm.submit("a", "--nodes=3", "--nodelist=small-[1-3]")
    until(slurm.runs)
    slurm.finish("a")
    slurm.submit("b", "--nodes=4", "--nodelist=small-[1-4]")
    until(lambda: len(slurm.runs()) == 2)
    asked = [
        (query["MinCount"], query["MaxCount"], place_of(ec2, query)[2], query["Placement.GroupName"])
        for query in ec2.sent("RunInstances")
    ]
    assert asked == [("3", "3", "a", "tight"), ("3", "3", "b", "tight"), ("1", "1", "b", "tight")]


def test_a_partial_grant_throttling_a_lost_reply_lag_and_pages(ebb, ec2, dask):
    ec2.lag, ec2.page_size = 6, 2
    ec2.capacity = lambda query: 2 - len(ec2.live) if query["SubnetId"] == ec2.subnets[0] else 9
    throttles, losses = iter(range(7)), iter(range(2))
    is_launch = lambda query: query["Action"] == "RunInstances"
    ec2.before = lambda query: (
        error(503, "RequestLimitExceeded") if is_launch(query) and next(throttles, None) is not None else None
    )
    ec2.after = lambda query: ec2.LOST if is_launch(query) and next(losses, None) is not None else None
    ebb.start(ec2.pool("dask", dask.probe, list_every="200ms") | {"min": 5})
    workers = until(lambda: len(ready := ebb.workers(state="ready")) == 5 and ready)
    until(lambda: any("NextToken" in query for query in ec2.sent("DescribeInstances")))
    throughout(3, lambda: ebb.workers(state="ready") == workers)
    assert dask.client.workers() == workers and ebb.logged("throttled")
    assert sorted(place_of(ec2, query)[2] for query in ec2.launched.values()) == list("aabbb")
    ebb.crash_and_restart(lose_state=True)
    until(lambda: ebb.workers(state="ready") == workers)
    ebb.run("drain", "work")
    until(lambda: not ec2.live)
    assert len(ec2.launched) == 5 and len(ec2.sent("TerminateInstances")) <= 2


def test_an_instance_that_is_too_new_to_end_or_protected_holds_up_no_other(ebb, ec2, dask):
    ebb.start(ec2.pool("dask", dask.probe) | {"min": 3})
    until(lambda: len(ebb.workers(state="ready")) == 3)
    protected, new, _ = ec2.live
    ec2.launched[new]["at"] += 999
    ec2.before = lambda query: (
        error(400, "OperationNotPermitted")
        if protected in query.values() and "InstanceId.1" in query
        else None
    )
    ebb.run("drain", "work")
    until(
        lambda: (
            len(ebb.workers()) == 2
            and set(ec2.live) == {protected, new}
            and ebb.logged("OperationNotPermitted")
        )
    )
    ec2.before, ec2.launched[new]["at"] = lambda query: None, 0
    until(lambda: not ebb.workers() and not ec2.live)


def test_an_instance_that_a_start_in_doubt_has_left_beside_its_successor_is_ended(ebb, ec2, slurm):
    def lose_the_first_launch(query):
        if (
            query["Action"] == "RunInstances"
            and query["ClientToken"] == ec2.sent("RunInstances")[0]["ClientToken"]
        ):
            next(iter(ec2.launched.values()))["at"] += 999
            return ec2.LOST

    ec2.boots, ec2.after = False, lose_the_first_launch
    ebb.start(ec2.pool("slurm", slurm.probe) | {"scale_up": {"boot_timeout": "12s"}})
    slurm.submit("a")
    until(lambda: ebb.logged("has not said whether"))
    ec2.boots = True
    until(slurm.runs)
    first, second = ec2.launched
    ec2.launched[first]["at"] = 0
    until(lambda: list(ec2.live) == [second])
    assert slurm.queue() == ["RUNNING"]


def test_a_spot_warning_under_a_computation_loses_no_result(ebb, ec2, dask):
    ebb.start(ec2.pool("dask", dask.probe))
    dask.client.finish("kept")
    dask.client.submit("kept", "running")
    (worker,) = until(lambda: len(dask.client.runs()) == 2 and ebb.workers(busy=True))
    assert dask.client.eval("list(client.nthreads().values())") == [2]  # as EC2 says of the type
    (instance,) = ec2.live
    ec2.warned[instance] = time.time()
    until(lambda: len(ec2.live) == 2 and ebb.workers(state="draining") == [worker], 10)
    assert (
        100
        < next(each for each in ebb.status()["workers"] if each["name"] == worker)["stops_in_seconds"]
        <= 120
    )
    dask.client.submit("later")
    until(lambda: "later" in dask.client.runs())
    dask.client.finish("running")
    until(lambda: instance not in ec2.live)
    dask.client.finish("later")
    assert dask.client.results() == dask.client.runs() == ["kept", "later", "running"]


def test_a_job_whose_spot_instance_is_taken_moves_at_once_to_its_replacement(ebb, ec2, slurm):
    ebb.start(ec2.pool("slurm", slurm.probe))
    job = slurm.submit("a")
    until(slurm.runs)
    (instance,) = ec2.live
    ec2.warned[instance] = time.time()
    until(lambda: len(ebb.workers(state="ready")) == len(ebb.workers(state="draining")) == 1)
    throughout(3, lambda: len(ec2.live) == 2 and slurm.queue() == ["RUNNING"])
    ec2.take_back(instance)
    until(lambda: slurm.job_field(job, "Restarts") == "1" and ebb.logged("small-1 is gone"), 20)


def test_a_spot_price_that_changes_twice_and_once_late(ebb, ec2, slurm):
    ec2.prices = [("a", "c6i.large", time.time() - 999, 3600), ("b", "c6i.large", time.time() - 999, 99999)]
    ebb.start(ec2.pool("slurm", slurm.probe, list_every="100ms"))
    job = slurm.submit("a", "--exclusive")
    until(lambda: slurm.runs() and "3600.00 an hour" in ebb.run("status"))
    rise, fall = int(time.time()) + 2, int(time.time()) + 4
    ec2.prices.append(("a", "c6i.large", rise, 7200))
    until(lambda: "7200.00 an hour" in ebb.run("status") and time.time() > fall + 2)
    slurm.finish("a")
    until(lambda: ebb.cost("worker")["small-1"]["final"])
    with sqlite3.connect(ebb.state_dir / "ebb.db") as ledger:
        life, run = (
            ledger.execute(f"SELECT began / 1e3, ended / 1e3 FROM {table}").fetchone()
            for table in ("workers", "runs")
        )
    assert ebb.cost("worker")["small-1"]["cost"] == pytest.approx((rise - life[0]) + 2 * (life[1] - rise))

    ec2.prices.append(("a", "c6i.large", fall, 1800))
    by_hand = lambda began, ended: pytest.approx((rise - began) + 2 * (fall - rise) + 0.5 * (ended - fall))
    until(lambda: ebb.cost("worker")["small-1"]["cost"] == by_hand(*life))
    ebb.stop()
    assert ebb.cost("job")[job]["cost"] == by_hand(max(run[0], life[0]), run[1])


def test_dynamic_nodes_take_their_size_from_ec2(ebb, ec2, folder):
    slurm = Slurm(folder, "dynamic")
    shapes = {"small": {"scaler": {"instance_types": ["m6i.xlarge", "c6i.2xlarge"]}}}
    ec2.before = lambda query: error(403, "UnauthorizedOperation")
    ebb.start(ec2.pool("slurm", slurm.probe) | {"max": 1, "shapes": shapes})
    until(lambda: "the size of shape small is not known" in ebb.run("status"))
    ec2.before = lambda query: None
    until(lambda: slurm.run("sinfo", "-hNpmain", "-o%c %m") == f"4 {16384 * 95 // 100}")


def test_a_stopped_copy_and_an_instance_taken_out_of_the_pool_end_nothing_that_runs(ebb, ec2, dask):
    ebb.start(ec2.pool("dask", dask.probe, list_every="200ms"))
    dask.client.submit("a")
    workers = until(lambda: dask.client.runs() and ebb.workers(busy=True))
    ebb.crash_and_restart(lose_state=False)
    (instance,) = ec2.live
    until(lambda: time.time() > ec2.launched[instance]["at"] + 2)
    with ec2.lock:
        ec2.boots = False
        ec2.run(ec2.sent("RunInstances")[0] | {"ClientToken": "copy"})
        ec2.moto.send({"Action": "StopInstances", "InstanceId.1": list(ec2.live)[1]})
    throughout(2, lambda: instance in ec2.live)
    assert ebb.workers(busy=True) == workers

    ec2.moto.send({"Action": "DeleteTags", "ResourceId.1": instance, "Tag.1.Key": "ebb:pool"})
    until(lambda: instance not in ebb.explain())
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    until(lambda: list(ec2.live) == [instance] and not ebb.workers())


def test_long_user_data_makes_smaller_requests(ebb, ec2, dask, folder):
    (folder / "long.sh").write_text("#" * 15_500 + " {names}")
    ec2.boots = False
    ebb.start(ec2.pool("dask", dask.probe, user_data="long.sh") | {"min": 40})
    until(lambda: len(ec2.live) == 40)
    assert max(len(base64.b64decode(query["UserData"])) for query in ec2.sent("RunInstances")) <= 16384
