"""A cluster as Dask Gateway 2026.3 lays it out, with the part of its scheduler that retires surplus workers."""

import base64
import subprocess
import sys

from lab.base import ROOT, until
from lab.dask import Client

VERSION = "gateway.dask.org/v1alpha1"
TYPE = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "daskclusters.gateway.dask.org"},
    "spec": {
        "group": "gateway.dask.org",
        "scope": "Namespaced",
        "names": {"kind": "DaskCluster", "plural": "daskclusters"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {
                    "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
                },
            }
        ],
    },
}
PRELOAD = """
import asyncio, types
from distributed import SchedulerPlugin

class GatewayPlugin(SchedulerPlugin):
    service = types.SimpleNamespace(active_workers=set())

    def add_worker(self, scheduler, worker):
        self.service.active_workers.add(scheduler.workers[worker].name)
        retire = lambda: scheduler.retire_workers(names=list(self.service.active_workers), close_workers=True)
        asyncio.get_running_loop().call_later(0.25, lambda: asyncio.ensure_future(retire()))

def dask_setup(scheduler):
    scheduler.add_plugin(GatewayPlugin())
"""


class GatewayCluster:
    def __init__(self, space, name, user, monkeypatch):
        space.create(TYPE)
        space.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.space, self.name, self.pool = space, name, f"work/{space.name}/dask-{name}"
        files = {"dask.crt": space.folder / "dask.crt", "dask.pem": space.folder / "dask.pem"}
        make_key = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=dask-gateway"
        )
        subprocess.run(
            [*make_key.split(), "-out", files["dask.crt"], "-keyout", files["dask.pem"]],
            check=True,
            capture_output=True,
        )
        tls = {"CA_FILE": files["dask.crt"]}
        for role in ("SCHEDULER", "CLIENT"):
            tls |= {f"{role}__CERT": files["dask.crt"], f"{role}__KEY": files["dask.pem"]}
        variables = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(path) for key, path in tls.items()}
        variables["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] = "True"

        made = space.create(
            {
                "apiVersion": VERSION,
                "kind": "DaskCluster",
                "metadata": {"name": name},
                "spec": {"username": user},
            }
        )
        labels = {"gateway.dask.org/cluster": name, "app.kubernetes.io/component": "dask-scheduler"}
        owners = [
            {"apiVersion": VERSION, "kind": "DaskCluster", "name": name, "uid": made["metadata"]["uid"]}
        ]
        part = lambda kind, name: {
            "apiVersion": "v1",
            "kind": kind,
            "metadata": {"name": name, "labels": labels, "ownerReferences": owners},
        }
        data = {key: base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
        space.create(part("Secret", f"dask-credentials-{name}") | {"data": data})
        # Dask's TLS needs this on the tests' release of Python.
        mend = ["--preload", (ROOT / "packaging/dask-plugin/ebb_dask/tls_errors.py").read_text()]
        command = [
            f"{sys.prefix}/bin/dask",
            "scheduler",
            "--protocol=tls",
            "--port=8786",
            "--no-dashboard",
            "--preload",
            PRELOAD,
            *mend,
        ]
        spec = space.pod_spec(
            *command, env=[{"name": key, "value": value} for key, value in variables.items()]
        )
        space.create(part("Pod", f"dask-scheduler-{name}") | {"spec": spec})
        ip = until(lambda: space.get("pods")[f"dask-scheduler-{name}"]["status"].get("podIP"))

        worker = space.pod_spec()
        config = {
            "image": worker["containers"][0]["image"],
            "image_pull_policy": "Never",
            "worker_cmd": [f"{sys.prefix}/bin/dask", "worker", "--no-nanny", "--no-dashboard", *mend],
            "worker_cores": 0.25,
            "worker_cores_limit": 1.0,
            "worker_threads": 1,
            "worker_memory": 1 << 28,
            "worker_memory_limit": 1 << 29,
            "cluster_max_workers": 2,
            "worker_extra_container_config": {"volumeMounts": worker["containers"][0]["volumeMounts"]},
            "worker_extra_pod_config": {
                "terminationGracePeriodSeconds": 3,
                "volumes": worker["volumes"],
                "hostAliases": [{"ip": ip, "hostnames": [f"dask-{name}.{space.name}.svc"]}],
            },
        }
        space.patch("daskclusters.gateway.dask.org", name, {"spec": {"config": config}})
        ports = [
            {"name": "scheduler", "port": 8786},
            {"name": "dashboard", "port": 8787},
            {"name": "api", "port": 8788},
        ]
        space.create(
            part("Service", f"dask-{name}")
            | {"spec": {"clusterIP": "None", "selector": labels, "ports": ports}}
        )
        for key, value in variables.items():
            monkeypatch.setenv(key, value)
        self.client = Client(sys.executable, f"tls://{ip}:8786", space.folder, subprocess.DEVNULL)
