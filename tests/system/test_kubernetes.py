import base64
import json
import subprocess
import sys
import threading

import pytest
import yaml
from lab.base import lines_of, script, throughout, until
from lab.dask import Dask
from lab.kubernetes import HOST, SERVER, Namespace
from lab.proxy import Proxy


@pytest.fixture
def space(kubernetes, folder):
    namespace = Namespace(kubernetes, folder, "ebb-workers")
    yield namespace
    namespace.close()


def through_proxy(space):
    proxy = Proxy(SERVER, tls_folder=space.folder, authority=space.cluster.authority)
    space.write_kubeconfig(proxy.url, proxy.certificate)
    return proxy


def test_from_zero_and_back_with_protection_and_a_node_drain(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    spec = space.worker_spec("{scheduler}", "--nthreads=8")
    spec["containers"].insert(0, space.pod_spec("sleep", "999", name="sidecar")["containers"][0])
    spec["terminationGracePeriodSeconds"] = 1
    ebb.start(
        space.pool(dask.url, {"kind": "Pod", "metadata": {"labels": {"mine": "{shape}"}}, "spec": spec})
    )
    assert "accepts a pod of shape small" in ebb.run("check", "--connect")
    dask.client.submit(*"abc")
    until(lambda: dask.client.runs() == list("abc"))
    pods = space.workers()
    assert sorted(pods) == dask.client.workers() and len(pods) == 3
    for name, pod in pods.items():
        labels, annotations = pod["metadata"]["labels"], pod["metadata"]["annotations"]
        assert [labels[key] for key in ("mine", "ebb/pool", "ebb/protected")] == ["small", "work", "true"]
        assert annotations["karpenter.sh/do-not-disrupt"] == "true"
        assert annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
        assert "--nthreads=1" in pod["spec"]["containers"][1]["command"]
        assert not space.evictable(name)
    ebb.pool["scale_down"]["grace"] = "1h"
    ebb.reload()
    dask.client.finish(*"ab")
    until(lambda: len(ebb.workers(busy=True)) == 1)
    assert not any(space.evictable(name) for name in pods)

    drain = subprocess.Popen(space.cluster.command("drain", "node1", "--force"), stderr=subprocess.DEVNULL)
    until(lambda: "its node is cordoned" in ebb.explain())
    throughout(2, lambda: drain.poll() is None and ebb.workers(busy=True))
    dask.client.finish("c")
    assert dask.client.results() == list("abc")
    dask.client.release()
    assert drain.wait(60) == 0
    until(lambda: not ebb.workers())
    assert not space.workers() and dask.client.runs() == list("abc") and ebb.started() == 3


def test_a_pod_that_always_has_tasks_leaves_a_cordoned_node(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    ebb.start(space.pool(dask.url, max=1))
    dask.client.eval("stream(2000, 0.3)")
    (first,) = until(lambda: ebb.workers(busy=True))
    space.cluster.kubectl("cordon", "node1")
    until(lambda: first not in space.workers())
    before = len(dask.client.runs())
    space.cluster.kubectl("uncordon", "node1")
    runs = until(lambda: len(runs := dask.client.runs()) > before + 3 and runs)
    assert len(set(runs)) == len(runs)


def test_a_reload_resizes_and_d6_a_late_deletion_brings_no_worker_back(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    proxy = through_proxy(space)
    proxy.fault = lambda request: request.command == "DELETE" and threading.Event().wait(5)
    ebb.start(space.pool(dask.url, space.worker_spec("{scheduler}") | {"restartPolicy": "Always"}))
    dask.client.finish("a")
    dask.client.submit("a")
    assert dask.client.results() == ["a"]
    (old,) = space.workers()
    ebb.pool["shapes"]["small"]["memory"] = "1Gi"
    ebb.reload()
    until(lambda: ebb.workers(state="stopping") == [old])
    throughout(4, lambda: old not in dask.client.workers())
    until(lambda: old not in space.workers())

    (pod,) = space.workers().values()
    size = {"cpu": "500m", "memory": "1Gi"}
    resources = pod["spec"]["containers"][0]["resources"]
    assert [resources[bound] | {"memory": "1Gi"} for bound in ("requests", "limits")] == [size, size]
    assert {resources[bound]["memory"] for bound in resources} <= {"1Gi", str(1 << 30)}
    assert dask.client.eval("[w['memory_limit'] for w in client.scheduler_info()['workers'].values()]") == [
        1 << 30
    ]
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_a_troubled_api_server_doubles_and_leaks_nothing(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    labels = {"ebb/owner": "head", "ebb/pool": "work"}
    theirs = {
        "metadata": {"name": "head-work-small-theirs", "labels": labels},
        "spec": space.pod_spec("sleep", "999"),
    }
    space.create({"apiVersion": "v1", "kind": "Pod"} | theirs)
    proxy = through_proxy(space)
    faults = [
        lambda request: request.reply(429, b"Too many requests", **{"Retry-After": 1}),
        lambda request: request.reply(409, b'{"message": "Operation cannot be fulfilled on resourcequotas"}'),
        lambda request: request.forward(),  # the pod is made, and the reply is lost
        lambda request: True,  # the request is lost
    ]
    proxy.fault = lambda request: (
        request.command == "POST" and request.path.endswith("/pods") and faults and faults.pop(0)(request)
    )
    ebb.start(space.pool(dask.url, scale_down={"grace": "2s"}))
    dask.client.submit("a")
    until(lambda: ebb.workers(busy=True))
    assert (
        len([request for request in proxy.requests if request.endswith("/pods") and "POST" in request]) == 3
    )

    lists = lambda: len(
        [request for request in proxy.requests if "/pods?" in request and "limit=" in request]
    )
    before = lists()
    proxy.end_streams(
        json.dumps({"type": "ERROR", "object": {"code": 410, "reason": "Expired"}}).encode() + b"\n"
    )
    dask.client.submit("b")
    until(lambda: len(ebb.workers(busy=True)) == 2 and lists() > before)

    space.rotate_token()
    space.cluster.restart_api_server()
    until(lambda: ebb.logged("the workers can be listed again"))
    ebb.crash_and_restart(lose_state=True)
    dask.client.submit("c")
    until(lambda: len(ebb.workers(busy=True)) == 3)
    space.rotate_token()
    dask.client.finish(*"abc")
    assert dask.client.results() == dask.client.runs() == list("abc")
    dask.client.release()
    until(lambda: not ebb.workers())
    ((name, pod),) = space.workers().items()
    assert (name, pod["metadata"]["labels"], ebb.started()) == (theirs["metadata"]["name"], labels, 3)
    assert (folder / "token").read_text() not in ebb.log()


def test_each_kind_of_failure_is_told_in_plain_words_and_none_loops(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    full = Namespace(space.cluster, folder / "full", "ebb-workers")
    full.kubectl("create", "quota", "none", "--hard=pods=0")
    until(lambda: full.get("quota")["none"]["status"])
    specs = {
        "unschedulable": space.worker_spec() | {"nodeSelector": {"no": "such"}},
        "cannot be pulled": space.pod_spec("true", image="localhost/missing:1"),
        "ran out of memory": space.pod_spec(sys.executable, "-c", "b'x' * (1 << 30)"),
        "quota is used up": space.worker_spec(),
    }
    for number, spec in enumerate(specs.values()):
        (folder / f"{number}.json").write_text(json.dumps(spec))
        pool = space.pool(
            dask.url,
            max=1,
            scale_up={"boot_timeout": "8s"},
            shapes={"small": {"cores": 0.1, "memory": "64Mi"}},
        )
        pool["scaler"] |= {
            "template": f"{number}.json",
            "kubeconfig": "full/kubeconfig" if number == 3 else "kubeconfig",
        }
        ebb.policy["pools"][f"p{number}"] = pool
    ebb.start()
    dask.client.submit("a")
    for number, words in enumerate(specs):
        until(lambda: words in ebb.explain(f"p{number}") and ebb.logged(words), what=words)
    assert ebb.workers("p0", state="starting")
    until(lambda: len(ebb.logged("starting no small for 30s")) == 4 and not space.workers())
    assert ebb.started() == 4


def test_a_pod_is_never_under_two_budgets_and_a_deleted_budget_comes_back(ebb, space, folder):
    dask = Dask(folder, host=HOST)
    ebb.start(space.pool(dask.url, min=1))
    (pod,) = until(lambda: ebb.workers(state="ready"))
    protected = lambda: "ebb/protected" in space.workers()[pod]["metadata"]["labels"]
    space.kubectl("create", "pdb", "theirs", "--selector=ebb/shape=small", "--min-available=9")
    until(lambda: not protected())
    space.kubectl("delete", "pdb", "--all")
    until(lambda: protected() and space.get("pdb") and not space.evictable(pod))
    space.kubectl("delete", "pod", pod)
    until(lambda: ebb.workers(state="ready") not in ([], [pod]))


def test_check_connect_names_missing_rights_and_tries_the_template_by_each_kind_of_credential(
    ebb, kubernetes, folder
):
    dask = Dask(folder, host=HOST)
    space = Namespace(kubernetes, folder)
    ebb.policy["pools"]["work"] = space.pool(dask.url, space.worker_spec() | {"nodeSelecter": {}})
    ebb.write()
    assert f"may not create pods in namespace {space.name}" in ebb.run("check", "--connect", code=1)
    space.grant("ebb-workers")
    assert 'unknown field "spec.nodeSelecter"' in ebb.run("check", "--connect", code=1)

    space.pool(dask.url)
    credential = json.dumps(
        {"status": {"token": "'$(<token)'", "expirationTimestamp": "2999-01-01T00:00:00Z"}}
    )
    script(folder / "plugin", f"cd {folder}; echo \"$KUBERNETES_EXEC_INFO\" >>calls; echo '{credential}'")
    admin = yaml.safe_load((kubernetes.dir / "kubeconfig").read_text())["users"][0]["user"]
    plugin = {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin"}}
    plugin["exec"]["provideClusterInfo"] = True
    for user in (admin, plugin, {"token": (folder / "token").read_text()}):
        space.write_kubeconfig(SERVER, kubernetes.authority, user)
        assert "accepts a pod" in ebb.run("check", "--connect")
    (call,) = map(json.loads, lines_of(folder / "calls"))
    authority = base64.b64decode(call["spec"]["cluster"]["certificate-authority-data"])
    assert (call["kind"], authority) == ("ExecCredential", kubernetes.authority.read_bytes())
    assert not space.get("pods") and not space.get("pdb")
