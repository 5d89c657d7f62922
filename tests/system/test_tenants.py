import json
import shutil
import sys

import pytest
from lab.base import ROOT, throughout, until
from lab.gateway import GatewayCluster
from lab.kubernetes import Namespace, Tenant


@pytest.fixture
def space(kubernetes, folder):
    kubernetes.install_dask_types()
    namespace = Namespace(kubernetes, folder, "ebb-discover", "ebb-cleanup", "ebb-workers", "ebb-operator")
    yield namespace
    namespace.close()


def complaints(ebb):
    return ebb.logged(" error ") + ebb.logged(" warning ")


def test_a_group_that_its_user_shrinks_loses_its_own_worker_and_no_result(ebb, space):
    tenant = Tenant(space, "both").connect().give_worker_spec()
    spec = tenant.worker_spec()
    spec["containers"][0]["command"].append("--nthreads=1")
    tenant.add_group("default", spec, replicas=1)
    tenant.client.submit("a")
    until(tenant.client.runs)
    ebb.start(space.discovery(scales=True))
    tenant.client.submit("b")
    until(lambda: tenant.client.runs() == ["a", "b"])
    (ours,) = space.workers()
    (theirs,) = space.get("pods", "-l", "dask.org/workergroup-name")
    assert not any(map(space.evictable, (ours, theirs, tenant.pod)))
    # kubernetes-mixin's KubePdbNotEnoughHealthyPods.
    until(
        lambda: all(
            each["status"]["desiredHealthy"] <= each["status"]["currentHealthy"]
            for each in space.get("pdb").values()
        )
    )

    space.patch("daskworkergroup", "both-default", {"spec": {"worker": {"replicas": 0}}})
    throughout(7, lambda: len(tenant.client.workers()) == 2)
    tenant.client.finish("a")
    until(lambda: list(space.get("deployments")) == [tenant.service] and tenant.client.workers() == [ours])
    tenant.client.finish("b")
    assert tenant.client.results() == tenant.client.runs() == ["a", "b"]


def test_an_annotation_that_the_operator_has_copied_ends_with_the_original(ebb, space):
    tenant = Tenant(space, "tuned").connect().give_worker_spec()
    space.kubectl(
        "annotate", "daskcluster/tuned", f"service/{tenant.service}", f"pod/{tenant.pod}", "ebb/min=1"
    )
    ebb.start(space.discovery(scales=True, allow={"min": 1}))
    until(tenant.client.workers)
    space.kubectl("annotate", "daskcluster/tuned", "ebb/min-")
    until(lambda: not space.workers())


def test_specs_count_within_what_is_allowed_and_a_gpu_task_grows_its_group(ebb, space, folder):
    shutil.copytree(ROOT / "packaging/dask-plugin/ebb_dask", folder / "ebb_dask")
    command = [
        "sh",
        "-c",
        f"PYTHONPATH={folder} exec {sys.prefix}/bin/dask scheduler --no-dashboard --preload ebb_dask.scheduler",
    ]
    tenant = Tenant(space, "sized", command=command).connect()
    tenant.give_worker_spec(requests={"cpu": "100m"}, limits={"cpu": 1, "memory": "2Gi"})
    gpu = tenant.worker_spec()
    gpu["containers"][0] |= {"resources": {"limits": {"memory": "8Gi"}}}
    gpu["containers"][0]["command"] += ["--resources", "GPU=1"]
    tenant.add_group("gpu", gpu)
    gpu["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 8}}
    tenant.add_group("greedy", gpu)
    entry = space.discovery(scales=True, allow={"cores": 1, "memory": "3Gi"})
    entry["shapes"]["small"]["price"] = 1
    ebb.start(entry)

    tenant.client.submit("plain")
    until(tenant.client.runs)
    ((first, pod),) = space.workers().items()
    assert pod["spec"]["containers"][0]["resources"] == {
        "limits": {"cpu": "1", "memory": "2Gi"},
        "requests": {"cpu": "100m", "memory": "2Gi"},
    }
    assert ebb.status(tenant.pool)["spend_per_hour"] == 4
    tenant.client.submit("special", resources={"GPU": 1})
    until(lambda: len(tenant.client.runs()) == 2)
    (pod,) = (pod for name, pod in space.workers().items() if name != first)
    assert pod["metadata"]["labels"]["ebb/shape"].startswith("gpu") and pod["spec"]["containers"][0][
        "resources"
    ]["limits"]["memory"] in ("3Gi", str(3 << 30))
    assert space.events("SizeChanged") == [
        ("sized", "ebb's workers of group gpu get 3GiB, the most that the admin's policy allows")
    ]
    assert "group greedy" in space.events("NoWorkerSpec")[0][1]
    tenant.client.finish("plain", "special")
    tenant.client.release()
    until(lambda: not space.workers())


def test_a_cluster_with_endless_work_gives_up_its_share_by_a_drain(ebb, space):
    greedy, modest = (Tenant(space, name).connect().give_worker_spec() for name in ("greedy", "modest"))
    ebb.start(space.discovery(scales=True, max=2))
    greedy.client.eval("stream(2000, 0.5)")
    until(lambda: len(greedy.client.workers()) == 2)
    modest.client.submit("one")
    until(lambda: "one" in modest.client.runs())
    assert len(space.workers()) == 2 and ebb.logged("other clusters wait for their share")
    throughout(3, lambda: ebb.started() == 3)
    modest.client.finish("one")
    modest.client.release()
    until(lambda: len(greedy.client.workers()) == 2)
    runs = greedy.client.runs()
    assert len(runs) == len(set(runs))


def test_a_tenant_hears_why_nothing_starts(ebb, space):
    tenant = Tenant(space, "told").connect().give_worker_spec()
    ebb.start(
        space.discovery(
            scales=True,
            budget={"namespaces": {space.name: {"per_day": 0}}},
            shapes={"small": {"cores": 0.5, "price": 1}},
        )
    )
    tenant.client.submit("a")
    assert until(lambda: space.events("WorkWaits")) == [
        ("told", f"tasks wait: the budget of namespace {space.name} (0 per day) is spent")
    ]
    space.kubectl("create", "quota", "pods", "--hard=pods=1")
    until(lambda: space.get("quota")["pods"].get("status"))
    del ebb.pool["budget"]
    ebb.reload()
    until(lambda: any("quota is used up" in message for _, message in space.events("WorkWaits")))


def test_births_and_deaths_are_quiet_and_true(ebb, space):
    ebb.start(space.discovery(scales=True))
    tenant = Tenant(space, "brief", spec=space.worker_spec()).connect().give_worker_spec()
    tenant.client.submit("a")
    until(tenant.client.runs)
    space.kubectl("delete", "daskcluster", "brief")
    until(lambda: ebb.logged("the cluster is gone"))
    assert not complaints(ebb)
    bare = Tenant(space, "bare")
    until(lambda: space.events("NoWorkerSpec"))
    assert not ebb.status(bare.pool)["draining"]


def test_a_gateway_cluster_is_scaled_protected_costed_and_cleaned_up(ebb, space, monkeypatch):
    cluster = GatewayCluster(space, "0a1b", "ana", monkeypatch)
    ebb.policy["pools"]["work"] = space.discovery(
        scales=True, allow={"cores": 1}, cleanup={"idle": "3s", "connected": "never"}
    )
    ebb.write()
    assert "may not get secrets" in ebb.run("check", "--connect", code=1)
    space.grant("ebb-gateway")
    until(
        lambda: (
            "yes"
            in space.kubectl(
                "auth", "can-i", "get", "secrets", f"--as=system:serviceaccount:{space.name}:ebb", check=False
            )
        )
    )
    assert "every right" in ebb.run("check", "--connect")
    ebb.start()
    cluster.client.submit(*"abc")
    until(lambda: len(cluster.client.runs()) == 2)
    throughout(2, lambda: len(cluster.client.workers()) == len(space.workers()) == 2)
    assert not any(map(space.evictable, space.get("pods")))
    cluster.client.finish(*"abc")
    until(lambda: len(space.workers()) == 1)
    assert cluster.client.results() == cluster.client.runs() == list("abc")
    cluster.client.process.kill()
    until(lambda: not space.get("daskclusters.gateway.dask.org") and not space.get("pods"))
    assert list(ebb.cost("user")) == ["ana"] and "PRIVATE KEY" not in ebb.log() + json.dumps(
        space.get("events")
    )
