import http.client
import itertools
import json
import os
import signal
import ssl
import subprocess
import sys

import yaml

from lab.base import LAB, ROOT, processes, until
from lab.dask import Client

HOST = "10.77.0.1"
SERVER = f"https://{HOST}:6443"


class Kubernetes:
    """kubernetes.sh's cluster, with ebb's roles and the Dask operator's resource types."""

    def __init__(self, folder):
        self.dir = folder
        self.authority = folder / "state/ca.crt"
        self.numbers = itertools.count(1)
        subprocess.run([LAB / "kubernetes.sh", "up", folder], check=True, stdout=subprocess.DEVNULL)
        self.kubectl("apply", "-f", ROOT / "packaging/rbac.yaml")

    def install_dask_types(self):
        self.kubectl("apply", "-f", LAB / "dask-crds.yaml")
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")

    def close(self):
        subprocess.run([LAB / "kubernetes.sh", "down", self.dir], check=True)

    def command(self, *arguments):
        return [
            "kubectl",
            "--kubeconfig",
            self.dir / "kubeconfig",
            "--cache-dir",
            self.dir / "state/cache",
            *arguments,
        ]

    def kubectl(self, *arguments, stdin=None, check=True):
        done = subprocess.run(self.command(*arguments), input=stdin, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return (done.stdout if check else done.stdout + done.stderr).strip()

    def process(self, program):
        (pid,) = (pid for pid, words in processes().items() if words[0] == program)
        return pid

    def restart_api_server(self):
        pid = self.process("kube-apiserver")
        os.kill(pid, signal.SIGKILL)
        until(lambda: pid not in processes() and self.kubectl("get", "--raw", "/readyz", check=False) == "ok")


class Namespace:
    """A namespace, and an account for ebb that has only the given roles there."""

    def __init__(self, cluster, folder, *roles):
        self.cluster, self.folder, self.name = cluster, folder, f"team-{next(cluster.numbers)}"
        folder.mkdir(exist_ok=True)
        cluster.kubectl("create", "namespace", self.name)
        self.kubectl("create", "serviceaccount", "ebb")
        for role in roles:
            self.grant(role)
        self.grant("ebb-nodes", everywhere=True)
        until(lambda: "default" in self.kubectl("get", "serviceaccounts"))
        self.rotate_token()
        self.write_kubeconfig(SERVER, cluster.authority)

    def grant(self, role, everywhere=False):
        kind = "clusterrolebinding" if everywhere else "rolebinding"
        self.kubectl(
            "create", kind, f"{self.name}-{role}", "--clusterrole", role, f"--serviceaccount={self.name}:ebb"
        )

    def rotate_token(self):
        """Each token is bound to a Secret, so that deleting that revokes it."""
        secret = f"token-{next(self.cluster.numbers)}"
        self.kubectl("create", "secret", "generic", secret)
        token = self.kubectl(
            "create", "token", "ebb", "--bound-object-kind=Secret", f"--bound-object-name={secret}"
        )
        (self.folder / "token.new").write_text(token)
        (self.folder / "token.new").rename(self.folder / "token")
        self.kubectl("delete", "secret", f"--field-selector=metadata.name!={secret}")

    def write_kubeconfig(self, server, authority, user=None):
        config = {
            "current-context": "lab",
            "contexts": [
                {"name": "lab", "context": {"cluster": "lab", "user": "ebb", "namespace": self.name}}
            ],
            "clusters": [
                {"name": "lab", "cluster": {"server": server, "certificate-authority": str(authority)}}
            ],
            "users": [{"name": "ebb", "user": user or {"tokenFile": "token"}}],
        }
        (self.folder / "kubeconfig").write_text(yaml.safe_dump(config))

    def close(self):
        self.cluster.kubectl("uncordon", "node1")
        self.kubectl("delete", "deployments,pods", "--all", "--grace-period=1", "--wait=false")

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.name, *arguments, **options)

    def create(self, manifest):
        return json.loads(self.kubectl("create", "-f", "-", "-o", "json", stdin=json.dumps(manifest)))

    def patch(self, kind, name, changes):
        self.kubectl("patch", kind, name, "--type=merge", "-p", json.dumps(changes))

    def get(self, kind, *arguments):
        items = json.loads(self.kubectl("get", kind, *arguments, "-o", "json"))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def workers(self):
        return self.get("pods", "-l", "ebb/owner")

    def events(self, reason):
        return [
            (each["involvedObject"]["name"], each["message"])
            for each in self.get("events").values()
            if each["reason"] == reason
        ]

    def evictable(self, pod):
        # No budget covers a pending pod, and kubelet reports a second late that one runs.
        until(lambda: self.get("pods")[pod]["status"]["phase"] != "Pending")
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
        path = f"/api/v1/namespaces/{self.name}/pods/{pod}/eviction?dryRun=All"
        reply = self.kubectl("create", "--raw", path, "-f", "-", stdin=eviction, check=False)
        assert "Success" in reply or "violate the pod's disruption budget" in reply, reply
        return "Success" in reply

    def pod_spec(self, *command, **container):
        """Runs this machine's programs: the image has only busybox."""
        paths = {
            "usr": "/usr",
            "alternatives": "/etc/alternatives",
            "python": sys.prefix,
            "test": str(self.folder),
        }
        container = {
            "name": "main",
            "image": "localhost/busybox:1",
            "imagePullPolicy": "Never",
            "command": [str(word) for word in command],
            "volumeMounts": [{"name": name, "mountPath": path} for name, path in paths.items()],
            **container,
        }
        volumes = [{"name": name, "hostPath": {"path": path}} for name, path in paths.items()]
        return {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 3}

    def worker_spec(self, *arguments):
        return self.pod_spec(f"{sys.prefix}/bin/dask", "worker", "--no-nanny", "--no-dashboard", *arguments)

    def pool(self, url, spec=None, **more):
        (self.folder / "worker.yaml").write_text(yaml.safe_dump(spec or self.worker_spec("{scheduler}")))
        return {
            "probe": {"type": "dask", "url": url},
            "scaler": {"type": "kubernetes", "kubeconfig": "kubeconfig", "template": "worker.yaml"},
            "max": 3,
            "scale_down": {"grace": "1s"},
            "shapes": {"small": {"cores": 0.5, "memory": "512Mi"}},
            **more,
        }

    def discovery(self, scales=False, **more):
        entry = {
            "probe": {"type": "dask", "discover": {"kubeconfig": "kubeconfig", "namespaces": [self.name]}}
        }
        if scales:
            entry = self.pool("") | entry | {"scaler": {"type": "kubernetes"}}
        return entry | more


class Api:
    """One connection under a namespace's account, for more calls than kubectl is quick enough for."""

    def __init__(self, namespace):
        self.prefix = f"/api/v1/namespaces/{namespace.name}/"
        self.token = (namespace.folder / "token").read_text()
        context = ssl.create_default_context(cafile=namespace.cluster.authority)
        self.connection = http.client.HTTPSConnection(HOST, 6443, context=context)

    def call(self, method, path, body):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        self.connection.request(method, self.prefix + path, json.dumps(body), headers)
        reply = self.connection.getresponse()
        text = reply.read()
        assert reply.status < 300, text


class Tenant:
    """A Dask cluster as the operator lays it out, or with `operator=False` as a chart does."""

    def __init__(self, namespace, name, operator=True, command=None, owners=(), sidecar=None, spec=None):
        self.namespace, self.name, self.service = namespace, name, f"{name}-scheduler"
        self.pool = f"work/{namespace.name}/{self.service}"
        self.labels = {"dask.org/cluster-name": name, "dask.org/component": "scheduler"}
        metadata = {"name": self.service, "labels": self.labels}
        if operator:
            cluster = {"apiVersion": "kubernetes.dask.org/v1", "kind": "DaskCluster"}
            made = namespace.create(
                cluster
                | {
                    "metadata": {"name": name, "ownerReferences": list(owners)},
                    "spec": {"worker": {"spec": spec}} if spec else {},
                }
            )
            metadata["ownerReferences"] = [cluster | {"name": name, "uid": made["metadata"]["uid"]}]
        spec = namespace.pod_spec(*(command or [f"{sys.prefix}/bin/dask", "scheduler", "--no-dashboard"]))
        if sidecar:
            spec["containers"].append(namespace.pod_spec(*sidecar)["containers"][0] | {"name": "sidecar"})
            spec["containers"][0]["ports"] = [{"containerPort": 8786}]
        deployment = {
            "selector": {"matchLabels": self.labels},
            "template": {"metadata": {"labels": self.labels}, "spec": spec},
        }
        namespace.create(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}
        )
        ports = [{"name": "tcp-comm", "port": 8786}, {"name": "http-dashboard", "port": 8787}]
        if not operator:
            ports[0]["name"], ports[1]["name"] = "my-dashboard-scheduler", "my-dashboard-webui"
        service = {"selector": self.labels, "ports": ports}
        namespace.create({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service})

    def connect(self):
        selector = ",".join(f"{key}={value}" for key, value in self.labels.items())
        running = ("-l", selector, "--field-selector=status.phase=Running")
        ((self.pod, pod),) = until(lambda: self.namespace.get("pods", *running)).items()
        self.ip = pod["status"]["podIP"]
        self.client = Client(
            sys.executable, f"tcp://{self.ip}:8786", self.namespace.folder, subprocess.DEVNULL
        )
        return self

    def worker_spec(self):
        """The lab has no DNS, so the Service's name is an alias of the scheduler's pod."""
        aliases = [{"ip": self.ip, "hostnames": [f"{self.service}.{self.namespace.name}.svc"]}]
        return self.namespace.worker_spec("--name", "$(DASK_WORKER_NAME)") | {"hostAliases": aliases}

    def give_worker_spec(self, **resources):
        spec = self.worker_spec()
        spec["containers"][0]["resources"] = resources
        self.namespace.patch("daskcluster", self.name, {"spec": {"worker": {"replicas": 0, "spec": spec}}})
        return self

    def add_group(self, name, spec, replicas=0):
        """With a Deployment for each of its workers, as the operator makes them."""
        group = f"{self.name}-{name}"
        kind = {
            "apiVersion": "kubernetes.dask.org/v1",
            "kind": "DaskWorkerGroup",
            "metadata": {"name": group},
        }
        self.namespace.create(
            kind | {"spec": {"cluster": self.name, "worker": {"replicas": replicas, "spec": spec}}}
        )
        labels = self.labels | {"dask.org/component": "worker", "dask.org/workergroup-name": group}
        for worker in (f"{group}-worker-{number}" for number in range(replicas)):
            variables = {"DASK_WORKER_NAME": worker, "DASK_SCHEDULER_ADDRESS": f"tcp://{self.ip}:8786"}
            spec["containers"][0]["env"] = [{"name": key, "value": value} for key, value in variables.items()]
            deployment = {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": spec},
            }
            self.namespace.create(
                {
                    "apiVersion": "apps/v1",
                    "kind": "Deployment",
                    "metadata": {"name": worker},
                    "spec": deployment,
                }
            )

    def add_own_worker(self):
        """One that ebb did not start."""
        spec = self.namespace.worker_spec(f"tcp://{self.ip}:8786", "--nthreads=1") | {
            "restartPolicy": "Never"
        }
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": f"{self.name}-worker-"},
            "spec": spec,
        }
        return self.namespace.create(pod)["metadata"]["name"]

    def exists(self):
        return self.service in self.namespace.get("services")
