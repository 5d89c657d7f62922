import json
import shutil
import subprocess

import yaml
from lab.base import EBB, ROOT, throughout, until
from lab.kubernetes import HOST, Namespace, Tenant

CHART = ROOT / "packaging/helm/ebb"


def helm(space, *arguments, **values):
    (space.folder / "values.yaml").write_text(yaml.safe_dump(values))
    options = ["--kubeconfig", space.cluster.dir / "kubeconfig", "--namespace", space.name]
    options += [CHART, "--values", space.folder / "values.yaml"] if values else []
    done = subprocess.run(["helm", *arguments, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_install_upgrade_and_uninstall(kubernetes, folder):
    kubernetes.install_dask_types()
    home, space = Namespace(kubernetes, folder / "home"), Namespace(kubernetes, folder / "team")
    # The lab has no registry, no volumes, and no kube-proxy to carry the API server's usual address.
    lab = home.pod_spec()
    pool = {
        "scale_down": {"grace": "1s"},
        "max_per_cluster": 1,
        "shapes": {"default": {"cores": 0.5, "memory": "512Mi"}},
    }
    values = {
        "image": lab["containers"][0]["image"],
        "program": shutil.copy(EBB, str(home.folder / "ebb")),
        "volumes": lab["volumes"],
        "volumeMounts": lab["containers"][0]["volumeMounts"],
        "env": [
            {"name": "KUBERNETES_SERVICE_HOST", "value": HOST},
            {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
        ],
        "persistence": {"enabled": False},
        "namespaces": [space.name],
        "policy": {"pools": {"clusters": pool}},
    }
    ebb = lambda *arguments, pod="scaler-0": home.kubectl(
        "exec", pod, "--", values["program"], *arguments, check=False
    )
    helm(home, "install", "scaler", "--wait", **values)
    assert "every right" in ebb("check", "--connect")
    tenant = Tenant(space, "one").connect().give_worker_spec()
    tenant.client.submit("a", "b")
    until(tenant.client.runs)
    (first,) = space.workers()

    pool["max_per_cluster"] = 2
    helm(home, "upgrade", "scaler", **values)
    # Any change to a pod has its kubelet look at the ConfigMap at once.
    home.kubectl("annotate", "pod", "scaler-0", "seen=1")
    until(lambda: tenant.client.runs() == ["a", "b"], 120)
    workers = set(space.workers())
    helm(
        home,
        "upgrade",
        "scaler",
        "--wait",
        **values | {"standby": True, "resources": {"limits": {"memory": "400Mi"}}},
    )
    holders = lambda: sorted("standby" in ebb("status", pod=pod) for pod in ("scaler-0", "scaler-1"))
    until(lambda: holders() == [False, True])
    throughout(2, lambda: set(space.workers()) == workers and first in workers)
    assert not space.evictable(first) and not space.evictable(tenant.pod)

    helm(home, "uninstall", "scaler")
    assert not space.get("pdb") and not space.get("roles")
    for name, pod in space.get("pods").items():
        assert space.evictable(name) and "karpenter" not in json.dumps(pod["metadata"].get("annotations"))
    tenant.client.finish("a", "b")
    assert tenant.client.results() == tenant.client.runs() == ["a", "b"]

    rendered = helm(home, "template", "scaler", serviceMonitor={"enabled": True}, gateway=True)
    assert "kind: ServiceMonitor" in rendered and "volumeClaimTemplates" in rendered and "secrets" in rendered
    assert "portforward" not in rendered
