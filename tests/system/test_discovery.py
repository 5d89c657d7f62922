import json
import shutil
import sys
import time

import pytest
import yaml
from lab.base import EBB, ROOT, throughout, until
from lab.kubernetes import HOST, Namespace, Tenant


@pytest.fixture
def space(kubernetes, folder):
    kubernetes.install_dask_types()
    namespace = Namespace(kubernetes, folder, "ebb-discover", "ebb-cleanup")
    yield namespace
    namespace.close()


def countdown(ebb, tenant):
    pools = json.loads(ebb.run("status", "--json"))["pools"]
    return next(
        (
            pool["cleanup"]["in_seconds"]
            for pool in pools
            if pool["name"] == tenant.pool and "cleanup" in pool
        ),
        None,
    )


def test_of_three_clusters_only_the_abandoned_one_is_deleted(ebb, space):
    tenants = [Tenant(space, name) for name in ("computing", "holding", "abandoned")]
    workers = [tenant.connect().add_own_worker() for tenant in tenants]
    bystander = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "bystander"},
        "spec": space.pod_spec("sleep", "999"),
    }
    space.create(bystander)
    computing, holding, abandoned = tenants
    computing.client.finish("holding", "abandoned")
    for tenant in tenants:
        tenant.client.submit(tenant.name)
    until(lambda: len(computing.client.runs()) == 3)
    ebb.start(space.discovery(cleanup={"idle": "10s"}))
    assert "every right" in ebb.run("check", "--connect")
    for pod in [tenant.pod for tenant in tenants] + workers:
        until(lambda: not space.evictable(pod))

    abandoned.client.release()
    until(lambda: 0 < (countdown(ebb, abandoned) or 0) < 37)
    abandoned.client.eval("client.submit(__import__('time').sleep, 0.01, pure=False).result()")
    until(lambda: (countdown(ebb, abandoned) or 0) > 38)

    abandoned.client.process.kill()
    left = time.monotonic()
    until(lambda: "deleted in" in ebb.run("status") and countdown(ebb, abandoned) <= 10)
    until(lambda: space.evictable(abandoned.pod))
    until(lambda: ebb.logged("deleting the cluster: it has been idle for 10s"))
    assert 10 <= time.monotonic() - left < 15
    until(lambda: not abandoned.exists() and ebb.logged("the cluster is gone"))
    assert sorted(space.get("daskclusters")) == ["computing", "holding"]
    assert len(ebb.logged("deleting the cluster")) == len(ebb.logged("will be deleted in")) == 1
    assert [name for name, _ in space.events("CleanupPending") + space.events("CleanedUp")] == [
        "abandoned"
    ] * 2
    assert holding.client.results() == ["holding"]

    ebb.policy["pools"] = {}
    ebb.reload()
    until(lambda: ebb.logged("has drained"))
    for pod in space.get("pods", "--field-selector", f"metadata.name!={abandoned.pod}").values():
        assert "ebb/" not in json.dumps(pod["metadata"]) and "karpenter" not in json.dumps(pod["metadata"])


def test_owners_tune_their_clusters_within_what_is_allowed(ebb, space):
    space.grant("ebb-workers")
    one, other = Tenant(space, "one"), Tenant(space, "other")
    for tenant in (one, other):
        tenant.connect().give_worker_spec()
    ebb.start(space.discovery(scales=True, max=3, max_per_cluster=2, allow={"memory": "1Gi"}))
    one.client.submit(*"abc")
    until(lambda: len(ebb.workers(one.pool, busy=True)) == 2)
    other.client.submit(*"xy")
    until(lambda: ebb.workers(other.pool, busy=True))
    assert "together at its max" in ebb.explain() and len(space.workers()) == 3
    assert not space.evictable(one.pod)
    assert len(space.get("pods", "-l", "dask.org/cluster-name=one,dask.org/component=worker")) == 2

    autoscaler = {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskAutoscaler",
        "metadata": {"name": "theirs"},
    }
    space.create(autoscaler | {"spec": {"cluster": "other"}})
    until(lambda: space.events("HasAutoscaler"))
    one.client.finish(*"abc")
    until(lambda: len(ebb.workers(one.pool)) == 1)
    throughout(2, lambda: len(ebb.workers(other.pool)) == 1)
    space.kubectl("delete", "daskcluster", "other")
    until(lambda: len(space.workers()) == 1 and ebb.logged("the cluster is gone"))

    limits = "[w['memory_limit'] for w in client.scheduler_info()['workers'].values()]"
    space.kubectl("annotate", "daskcluster", "one", "ebb/memory=2Gi", "ebb/max=3")
    until(lambda: len(space.events("AnnotationRefused")) == 2)
    assert ("one", "ebb/memory=2Gi is ignored: the admin's policy allows at most 1GiB") in space.events(
        "AnnotationRefused"
    )
    assert one.client.eval(limits) == [512 << 20]
    space.kubectl("annotate", "--overwrite", "daskcluster", "one", "ebb/memory=1Gi")
    until(lambda: one.client.eval(limits) == [1 << 30] and len(space.workers()) == 1)
    (pod,) = space.workers().values()
    assert {bound["memory"] for bound in pod["spec"]["containers"][0]["resources"].values()} <= {
        "1Gi",
        str(1 << 30),
    }
    assert one.client.results() == list("abc") and [run for run in one.client.runs() if run in "abc"] == list(
        "abc"
    )


def test_a_stuck_cluster_from_a_chart_is_reported_and_deleted(ebb, space, folder):
    space.grant("ebb-workers")
    tenant = Tenant(space, "stuck", operator=False).connect()
    entry = space.discovery(scales=True, max=1, cleanup={"idle": "1h", "stuck": "4s"})
    (folder / "worker.yaml").write_text(yaml.safe_dump(tenant.worker_spec()))
    entry["scaler"]["template"] = "worker.yaml"
    tenant.client.eval(
        "__import__('distributed').fire_and_forget(client.submit(abs, 1, resources={'GPU': 1}))"
    )
    until(
        lambda: tenant.client.eval(
            "client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))"
        )
    )
    tenant.client.eval("client.close()")
    ebb.start(entry)
    until(
        lambda: (
            "stuck" in ebb.run("status").split("\n")[1]
            and "needs something that ebb cannot see" in ebb.explain()
        )
    )
    until(lambda: not tenant.exists() and not space.get("deployments") and not space.workers())
    assert ebb.started() == 1 and ebb.logged("stuck on tasks that no worker runs for 4s")


def test_a_dead_scheduler_is_given_up_on_but_never_a_jobs_cluster_and_not_for_an_api_outage(ebb, space):
    version = "kubernetes.dask.org/v1"
    job = space.create({"apiVersion": version, "kind": "DaskJob", "metadata": {"name": "job"}})
    owner = {"apiVersion": version, "kind": "DaskJob", "name": "job", "uid": job["metadata"]["uid"]}
    of_job = Tenant(space, "of-job", command=["false"], owners=[owner])
    dead = Tenant(space, "dead", command=["false"])
    entry = space.discovery(cleanup={"idle": "1s"})
    entry["probe"]["give_up_after"] = "15s"
    entry["probe"]["discover"] = {
        "kubeconfig": "kubeconfig",
        "namespace_selector": f"kubernetes.io/metadata.name={space.name}",
    }
    for role in ("ebb-discover", "ebb-namespaces"):
        space.grant(role, everywhere=True)
    ebb.start(entry)
    before = until(lambda: (left := countdown(ebb, dead)) and left < 13 and left)
    assert not ebb.status(dead.pool)["healthy"]
    ebb.stop()
    space.cluster.restart_api_server()
    ebb.start()
    assert before - 3 < until(lambda: countdown(ebb, dead)) < before + 0.01

    before, began = countdown(ebb, dead), time.monotonic()
    space.cluster.restart_api_server()
    after = until(lambda: ebb.logged("discovered again") and countdown(ebb, dead))
    assert before - after < time.monotonic() - began - 1
    until(lambda: not dead.exists())
    assert ebb.logged("deleting the cluster: it has been silent for 15s") and of_job.exists()


def test_a_scheduler_is_judged_by_its_own_container_and_not_its_sidecar(ebb, space):
    working = Tenant(space, "working", sidecar=["false"]).connect()
    dead = Tenant(space, "dead", command=["false"], sidecar=["sleep", "999"])
    entry = space.discovery(cleanup={"idle": "1h"})
    entry["probe"]["give_up_after"] = "4s"
    ebb.start(entry)
    until(lambda: not dead.exists())
    throughout(2, working.exists)
    assert "may be at work" in ebb.run("status")


def start_inside(space, folder, entry):
    del entry["probe"]["discover"]["kubeconfig"]
    (folder / "inside.yaml").write_text(
        yaml.safe_dump({"name": "inside", "state_dir": "state", "pools": {"work": entry}})
    )
    # The lab has no kube-proxy to carry the API server's usual address.
    env = [
        {"name": "KUBERNETES_SERVICE_HOST", "value": HOST},
        {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
    ]
    spec = space.pod_spec(shutil.copy(EBB, folder / "ebb"), "run", "-c", folder / "inside.yaml", env=env)
    space.create(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "ebb"},
            "spec": spec | {"serviceAccountName": "ebb"},
        }
    )


def test_from_inside_the_cluster(space, folder):
    tenant = Tenant(space, "left", sidecar=["false"]).connect()
    tenant.client.process.kill()
    start_inside(space, folder, space.discovery(cleanup={"idle": "2s"}))
    until(lambda: not tenant.exists())
    assert "it has been idle for 2s" in space.kubectl("logs", "ebb")


def test_workers_are_drained_from_inside_the_cluster(space, folder):
    space.grant("ebb-workers")
    tenant = Tenant(space, "inside").connect().give_worker_spec()
    start_inside(space, folder, space.discovery(scales=True))
    tenant.client.submit("a", "b")
    until(lambda: len(tenant.client.runs()) == 2)
    tenant.client.finish("a", "b")
    until(lambda: len(space.workers()) == 1)
    assert tenant.client.results() == tenant.client.runs() == ["a", "b"]


def test_without_the_right_to_forward_ports_workers_are_held(ebb, space):
    rules = json.loads(
        space.kubectl("get", "clusterrole", "ebb-discover", "-ojson").replace("pods/portforward", "x")
    )
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "lesser"},
    }
    space.create(role | {"rules": rules["rules"]})
    space.kubectl("delete", "rolebinding", f"{space.name}-ebb-discover")
    space.grant("lesser")
    space.grant("ebb-workers")
    tenant = Tenant(space, "held").connect().give_worker_spec()
    ebb.start(space.discovery(scales=True))
    assert "may not get pods/portforward" in ebb.run("check", "--connect", code=1)
    tenant.client.finish("a")
    tenant.client.submit("a")
    assert tenant.client.results() == ["a"]
    tenant.client.release()
    until(lambda: "held, because it cannot be drained" in ebb.explain())
    assert "get and create pods/portforward" in ebb.run("status")
    space.grant("ebb-discover")
    until(lambda: not space.workers())


@pytest.mark.parametrize("plugin", [False, True])
def test_anothers_worker_whose_results_cannot_move_works_on_after_a_cordon(ebb, space, folder, plugin):
    shutil.copytree(ROOT / "packaging/dask-plugin/ebb_dask", folder / "ebb_dask")
    variables = f"PYTHONPATH={folder}"
    command = [
        "sh",
        "-c",
        f"{variables} exec {sys.prefix}/bin/dask scheduler --no-dashboard --preload ebb_dask.scheduler",
    ]
    tenant = Tenant(space, "theirs", command=command if plugin else None).connect()
    holder = tenant.add_own_worker()
    tenant.client.finish("a", "b", "c")
    tenant.client.eval("futures.update(actor=client.submit(dict, actor=True).result())")
    tenant.client.submit("a")
    other = tenant.add_own_worker()
    until(lambda: len(tenant.client.workers()) == 2)
    ebb.start(space.discovery())
    until(lambda: not space.evictable(holder) and not space.evictable(other))
    space.cluster.kubectl("cordon", "node1")
    until(lambda: "holds actor" in space.kubectl("logs", tenant.pod))
    space.cluster.kubectl("uncordon", "node1")
    for name, worker in zip("bc", tenant.client.workers(), strict=True):
        tenant.client.submit(name, workers=worker)
    until(lambda: tenant.client.runs() == ["a", "b", "c"])


def test_a_slow_client_and_a_stalled_scheduler_are_not_idle(ebb, space, folder):
    tenant = Tenant(space, "slow").connect()
    ebb.start(space.discovery(cleanup={"idle": "5s"}))
    throughout(10, lambda: not ebb.logged("deleting"))
    tenant.client.eval("client.run_on_scheduler(__import__('time').sleep, 12)")
    tenant.client.submit("a")
    until(lambda: ebb.status(tenant.pool)["pending"] == 1)
    assert tenant.exists() and not ebb.logged("deleting")
