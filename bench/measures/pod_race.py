import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path

from lab.base import until
from lab.daemon import Ebb
from lab.dask import Dask
from lab.kubernetes import Api, Kubernetes, Namespace

from measures.trials import Race

PODS = 200
Spec = dict[str, object]


def by_ebb(space: Namespace, spec: Spec) -> float:
    dask = Dask(space.folder)
    ebb = Ebb(space.folder)
    ebb.start(space.pool(dask.url, spec, max=PODS))
    until(lambda: ebb.status()["healthy"])
    return dask.client.submit(*map(str, range(PODS)))


def by_parallel_client(space: Namespace, spec: Spec) -> float:
    def create(api: Api) -> None:
        for _ in range(PODS // len(apis)):
            api.call("POST", "pods", {"metadata": {"generateName": "pod-"}, "spec": spec})

    apis = [Api(space) for _ in range(8)]
    began = time.time()
    for api in apis:
        threading.Thread(target=create, args=(api,)).start()
    return began


def watch_pods(space: Namespace) -> Iterable[bytes]:
    command = space.cluster.command("get", "--raw", f"/api/v1/namespaces/{space.name}/pods?watch=true")
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def time_pods(begin: Callable[[Namespace, Spec], float], folder: Path, _phase: float) -> float:
    """The pods fit no node, so that starting them does not load the machine."""
    cluster = Kubernetes(folder / "cluster")
    try:
        space = Namespace(cluster, folder, "ebb-workers")
        events = watch_pods(space)
        time.sleep(2)  # for the control plane to settle
        began = begin(space, space.worker_spec() | {"nodeSelector": {"no": "such"}})
        # The server ends a watch that falls behind. A new one begins with all the pods that there are.
        for _ in range(10):
            added = (line for line in events if line.startswith(b'{"type":"ADDED"'))
            if len(list(islice(added, PODS))) == PODS:
                return time.time() - began
            events = watch_pods(space)
        raise RuntimeError("the pods cannot be watched")
    finally:
        cluster.close()


PODS_EXIST = Race(
    f"Kubernetes: until {PODS} pods exist",
    5,
    {
        "ebb, from the submit": partial(time_pods, by_ebb),
        "a bare client with 8 connections": partial(time_pods, by_parallel_client),
    },
)
