import contextlib
import os
import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

from lab.base import footprint, processor_seconds, until
from lab.daemon import Ebb
from lab.dask import Dask
from lab.kubernetes import HOST, Api, Kubernetes, Namespace
from lab.slurm import Slurm

from measures.simulated_dask import SimulatedDask
from measures.table import Row, limited, verdict
from measures.trials import trial

CLUSTERS = 1000
WINDOW_SECONDS = 10


def watch(
    ebb: Ebb, what: str, windows: int | None, megabytes: float | None, percent: float | None
) -> list[Row]:
    memory, load = [], []
    for _ in range(windows or 3):
        before = processor_seconds(ebb.process.pid)
        time.sleep(WINDOW_SECONDS)
        load.append(100 * (processor_seconds(ebb.process.pid) - before) / WINDOW_SECONDS)
        memory.append(footprint(ebb.process.pid)[0])
    return [limited(what, "MB resident", memory, megabytes), limited(what, "% of a core", load, percent)]


def quiet_pools(repeats: int | None) -> Iterator[Row]:
    for name, site, limits in (("Dask", Dask, (20, 1)), ("Slurm", Slurm, (None, None))):
        with trial() as folder:
            ebb = Ebb(folder)
            ebb.start(site(folder).pool())
            time.sleep(3)
            yield from watch(ebb, f"a quiet {name} pool", repeats, *limits)


def add_clusters(space: Namespace, port: int, numbers: range) -> None:
    """Real objects, of which the pods only claim to run."""
    api = Api(space)
    for number in numbers:
        labels = {"dask.org/cluster-name": f"c{number}", "dask.org/component": "scheduler"}
        metadata = {"name": f"c{number}", "labels": labels}
        api.call(
            "POST", "pods", {"metadata": metadata, "spec": space.worker_spec() | {"schedulerName": "none"}}
        )
        status = {
            "phase": "Running",
            "podIP": f"127.1.{number // 250}.{number % 250 + 1}",
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        api.call("PATCH", f"pods/c{number}/status", {"status": status})
        ports = [{"name": "tcp-comm", "port": 8786}, {"name": "http-dashboard", "port": port}]
        spec = {"clusterIP": "None", "selector": labels, "ports": ports}
        api.call("POST", "services", {"metadata": metadata, "spec": spec})


@contextlib.contextmanager
def as_in_a_pod(space: Namespace) -> Iterator[None]:
    """The mount is isolated.sh's own."""
    subprocess.run(["mount", "-t", "tmpfs", "none", "/run"], check=True)
    account = Path("/run/secrets/kubernetes.io/serviceaccount")
    account.mkdir(parents=True)
    (account / "token").symlink_to(space.folder / "token")
    (account / "ca.crt").symlink_to(space.cluster.authority)
    (account / "namespace").write_text(space.name)
    os.environ.update(KUBERNETES_SERVICE_HOST=HOST, KUBERNETES_SERVICE_PORT="6443")
    try:
        yield
    finally:
        del os.environ["KUBERNETES_SERVICE_HOST"]
        subprocess.run(["umount", "--lazy", "/run"], check=True)


def discovered_clusters(repeats: int | None) -> Iterator[Row]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with trial() as folder, contextlib.closing(Kubernetes(folder / "cluster")) as cluster:
        space = Namespace(cluster, folder)
        # It would spend minutes on the new Services.
        os.kill(cluster.process("kube-controller-manager"), signal.SIGSTOP)
        space.kubectl(
            "create",
            "rolebinding",
            "bench",
            "--clusterrole=cluster-admin",
            f"--serviceaccount={space.name}:ebb",
        )
        schedulers = SimulatedDask()
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda i: add_clusters(space, schedulers.port, range(i, CLUSTERS, 4)), range(4)))
        entry = space.discovery(scales=True, cleanup={"idle": "1h"}, max=CLUSTERS)
        del entry["probe"]["discover"]["kubeconfig"]
        ebb = Ebb(folder)
        with as_in_a_pod(space):
            ebb.start(entry)
            until(lambda: len(schedulers.polls) == CLUSTERS, 120)
            until(lambda: time.sleep(2) or not space.get("pods", "-l", "!ebb/protected"), 300)
            time.sleep(5)
            began, what = time.monotonic(), f"{CLUSTERS:,} discovered clusters"
            yield from watch(ebb, what, repeats, 100, 50)
            ends = [
                [at for at in polls if at > began] + [time.monotonic()]
                for polls in list(schedulers.polls.values())
            ]
            gaps = [max(later - earlier for earlier, later in pairwise([began, *times])) for times in ends]
            yield Row(
                what,
                "each one's longest gap between polls, s",
                gaps,
                target=verdict("all under 1.5", max(gaps) < 1.5),
            )
            assert "UNHEALTHY" not in ebb.run("status"), ebb.log()[-2000:]
