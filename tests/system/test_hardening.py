"""docs/security.md, and ebb inside Kubernetes. test_systemd.py runs the other scalers under the unit."""

import json
import shutil
import subprocess

import pytest
import yaml
from lab.base import EBB, ROOT, lines_of, until
from lab.dask import Dask
from lab.kubernetes import HOST, Namespace, Tenant
from lab.manual import shown
from lab.systemd import Machine

# Longer than what a message quotes, as a session token is.
SECRET = "open-sesame-" + "0123456789" * 40

CLOUD = """#!/bin/sh
printf %s "$CLOUD_LOGIN" >/var/lib/ebb/login-for-$1
[ $1 != start ] && [ ! -e /share/down ] && exit
echo "the cloud refuses $CLOUD_LOGIN" >&2
exit 1
"""

SNOOP = """
import os
from distributed import Client

def look():
    paths = ["/etc/ebb/cloud.secret", "/run/credentials/ebb.service/cloud", "/var/lib/ebb/ebb.db"]
    return dict(os.environ), "readable:", [path for path in paths if os.access(path, os.R_OK)]

print(*Client("127.0.0.1:8786").submit(look).result())
"""


@pytest.fixture
def machine(folder):
    machine = Machine(folder, shares_network=True)
    machine.install_build()
    yield machine
    machine.close()


def dask_pool(scaler):
    probe = {"type": "dask", "url": "http://127.0.0.1:8787"}
    return {"probe": probe, "scaler": scaler, "min": 1, "max": 1, "shapes": {"one": {"cores": 1}}}


def test_the_unit_is_as_well_confined_as_the_docs_say(machine):
    score = float(machine.run("systemd-analyze security ebb").splitlines()[-1].split(": ")[1].split()[0])
    assert score <= 2.5
    assert f"exposure at {score} of" in (ROOT / "docs/security.md").read_text()


def test_a_credential_reaches_the_command_and_nothing_else(machine):
    pools = {
        "cloud": dask_pool(yaml.safe_load(shown("security.md", "CLOUD_LOGIN", "yaml"))["scaler"]),
        "local": dask_pool({"type": "process", "command": ["dask", "worker", "{scheduler}"]}),
    }
    pools["cloud"]["scaler"]["list_every"] = "1s"
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"log_level": "debug", "pools": pools}))
    machine.write("/etc/ebb/cloud", CLOUD)
    machine.write("/etc/ebb/cloud.secret", SECRET + "\r\n")
    machine.write("/etc/systemd/system/ebb.service.d/secret.conf", shown("security.md", "Cred", "ini"))
    machine.write("/root/snoop.py", SNOOP)
    machine.run("chmod 600 /etc/ebb/cloud.secret; systemctl daemon-reload")
    machine.run("systemd-run dask scheduler --host 127.0.0.1; systemctl start ebb")
    until(lambda: "start command exited with 1: the cloud refuses ***" in machine.run("journalctl -u ebb"))
    assert machine.run("cat /var/lib/ebb/login-for-start") == SECRET
    (machine.share / "down").touch()
    until(lambda: "cloud exited with 1: the cloud refuses ***" in machine.run("ebb status"))

    seen_by_a_worker = machine.run("python3 /root/snoop.py")
    assert "'EBB_POOL': 'local'" in seen_by_a_worker and seen_by_a_worker.endswith("readable: []")
    reports = machine.run(
        "exec 2>&1; journalctl -o export | cat -v; ebb status --json; ebb explain cloud; "
        "sqlite3 /var/lib/ebb/ebb.db .dump; ebb check --connect || true"
    )
    assert "sesame" not in reports + seen_by_a_worker

    pools["local"]["scaler"]["env"] = pools["cloud"]["scaler"]["env"]
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"pools": pools}))
    assert "workers get these variables" in machine.run("ebb check 2>&1", check=False)


def test_a_secret_file_is_read_for_each_call(ebb, dask, folder):
    lister = ["sh", "-c", 'echo "$LOGIN" >>logins']
    scaler = {"type": "command", "start": ["true"], "stop": ["true"], "list": lister, "list_every": "200ms"}
    ebb.start(dask.pool(scaler=scaler | {"env": {"LOGIN": {"file": "login"}}}))
    until(lambda: ebb.logged(f"cannot read {folder}/login"))
    for value in ("first-{pool}", "second"):
        (folder / "login").write_text(value)
        until(lambda: value in lines_of(folder / "logins"))
    (folder / "login").chmod(0o644)
    assert "any user may read" in ebb.run("check", "--connect")
    (folder / "login").chmod(0o640)
    assert "any user may read" not in ebb.run("check", "--connect")
    (folder / "login").write_text("\n")
    assert "must hold a secret" in ebb.run("check", "--connect", code=1)


def test_the_service_refuses_what_others_can_write_to(machine):
    commands = {"start": ["/srv/site/start"], "stop": ["sh", "-e", "/srv/stop"], "list": ["list-machines"]}
    pools = {
        "cloud": dask_pool({"type": "command", "list_every": "1s", **commands}),
        "local": dask_pool({"type": "process", "command": ["/srv/worker"]}),
    }
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"pools": pools}))
    for path in ("/srv/site/start", "/srv/stop", "/srv/worker", "/usr/bin/list-machines", "/srv/open/start"):
        machine.write(path, "#!/bin/sh\n")
    machine.run("chmod 777 /srv/open; chown nobody /srv/worker; chmod g+w /srv/worker; chown ebb /srv/stop")

    machine.run("chmod o+w /etc/ebb/ebb.yaml; if systemctl start ebb; then false; fi")
    until(lambda: "chmod go-w /etc/ebb/ebb.yaml" in machine.run("journalctl -u ebb"))
    assert machine.run("systemctl show -P ExecMainStatus ebb") == "2"
    machine.run("chmod o-w /etc/ebb/ebb.yaml; systemctl restart ebb")

    for opening, closing, reason in [
        ("chmod g+w /etc/ebb", "chmod g-w /etc/ebb", "/etc/ebb is writable by its group"),
        ("chown nobody /srv/site/start", "chown root /srv/site/start", "start belongs to nobody"),
        ("chmod o+w /srv/site", "chmod o-w /srv/site", "/srv/site is writable by everyone"),
        ("chown nobody /srv/site", "chown root /srv/site", "site belongs to nobody; use a copy"),
        ("chmod g+w /srv/stop", "chmod g-w /srv/stop", "/srv/stop is writable by its group"),
        ("chmod o+w /usr/bin/list-machines", "chmod o-w /usr/bin/list-machines", "chmod go-w /usr/bin/list"),
        ("chmod o+w /srv/worker", "chmod o-w /srv/worker", "/srv/worker is writable by everyone"),
        ("ln -sf ../open/start /srv/site", "chmod 1777 /srv/open", "open is writable by everyone"),
        ("rm /srv/open/start", "chmod 755 /srv/open", "they could create"),
    ]:
        machine.run(opening)
        for command in ("reload", "check"):
            assert reason in machine.run(f"ebb {command} 2>&1 && false || test $? = 2")
        machine.run(f"{closing}; ebb reload; ebb check")
    machine.run("chmod o+w /usr/bin/list-machines")
    until(lambda: "other users can write to /usr/bin/list-machines" in machine.run("ebb status"))
    machine.run("install -m666 /etc/ebb/ebb.yaml /root; ebb check -c /root/ebb.yaml")


def test_without_its_polkit_rule_the_service_may_start_no_unit_and_says_so(machine):
    pool = dask_pool({"type": "process", "command": ["dask", "worker", "{scheduler}"]})
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"pools": {"local": pool}}))
    machine.run("rm /usr/share/polkit-1/rules.d/50-ebb.rules")
    machine.run("systemd-run dask scheduler --host 127.0.0.1; systemctl start ebb")
    until(lambda: "is polkitd installed, with ebb's rule?" in machine.run("journalctl -u ebb"))


def test_pods_under_the_unit_with_a_token_from_a_credential(machine, kubernetes, folder):
    space = Namespace(kubernetes, folder, "ebb-workers")
    dask = Dask(folder, host=HOST)
    machine.write("/etc/ebb/ebb.yaml", yaml.safe_dump({"pools": {"work": space.pool(dask.url)}}))
    space.write_kubeconfig(
        f"https://{HOST}:6443", "ca.crt", {"tokenFile": "/run/credentials/ebb.service/token"}
    )
    for file in (folder / "kubeconfig", folder / "token", folder / "worker.yaml", kubernetes.authority):
        machine.write(f"/etc/ebb/{file.name}", file.read_text())
    machine.write(
        "/etc/systemd/system/ebb.service.d/k.conf", "[Service]\nLoadCredential=token:/etc/ebb/token"
    )
    machine.run("chmod 600 /etc/ebb/token; systemctl daemon-reload; systemctl start ebb")
    dask.client.submit("a")
    until(lambda: machine.workers(busy=True))
    assert (folder / "token").read_text() not in json.dumps(space.workers())
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    until(lambda: not space.workers())


def test_the_manifests_and_the_kubectl_commands_of_the_docs(kubernetes, folder, monkeypatch):
    def run(commands):
        return subprocess.check_output(["bash", "-ec", commands], cwd=ROOT, text=True)

    monkeypatch.setenv("KUBECONFIG", str(kubernetes.dir / "kubeconfig"))
    monkeypatch.setenv("HOME", str(folder))
    kubernetes.install_dask_types()
    space = Namespace(kubernetes, folder)
    space.name = "dask"  # as in the docs
    kubernetes.kubectl("create", "namespace", space.name)
    run(shown("kubernetes.md", "create rolebinding"))
    assert run("kubectl auth can-i create pods -n dask --as system:serviceaccount:dask:ebb") == "yes\n"
    kubernetes.kubectl("delete", "clusterrolebinding", "ebb-nodes")

    run(shown("install.md", "helm install"))
    kubernetes.kubectl("label", "namespace", "ebb", "pod-security.kubernetes.io/warn=restricted")
    restart = kubernetes.kubectl("-n", "ebb", "rollout", "restart", "statefulset/ebb", check=False)
    assert "restarted" in restart and "violate" not in restart

    # The lab has no registry, storage or kube-proxy, so this machine's files and addresses stand in.
    (folder / "bin").mkdir()
    shutil.copy(EBB, folder / "bin/ebb")
    variables = {"PATH": f"{folder}/bin", "KUBERNETES_SERVICE_HOST": HOST, "KUBERNETES_SERVICE_PORT": "6443"}
    spec = space.pod_spec()
    values = {key: spec["containers"][0][key] for key in ("image", "volumeMounts")}
    values |= {"volumes": spec["volumes"], "env": [{"name": k, "value": v} for k, v in variables.items()]}
    values["policy"] = {"pools": {"clusters": {"allow": {"memory": "16GiB"}}}}
    (folder / "values.json").write_text(json.dumps(values | {"persistence": {"enabled": False}}))
    kubernetes.kubectl("-n", "ebb", "delete", "statefulset/ebb", "--cascade=foreground")
    run(f"helm upgrade ebb packaging/helm/ebb -n ebb --values {folder}/values.json")

    tenant = Tenant(space, "mine").connect().give_worker_spec()
    tenant.client.submit("a")
    until(lambda: tenant.client.runs())
    assert "clusters/dask/mine-scheduler" in run(shown("install.md", "exec ebb-0"))
    run(f'kubectl() {{ command kubectl -n dask "$@"; }}; {shown("kubernetes.md", "ebb/memory=32Gi")}')
    until(lambda: any("ebb/memory" in event["message"] for event in space.get("events").values()))

    (worker,) = space.workers()
    kubernetes.kubectl("-n", "ebb", "delete", "statefulset/ebb", "--cascade=foreground")
    assert not space.evictable(worker)
    run(shown("kubernetes.md", "delete pdb"))
    assert space.evictable(worker)
    assert "karpenter.sh/do-not-disrupt" not in space.workers()[worker]["metadata"].get("annotations", {})
