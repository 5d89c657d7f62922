import contextlib
import json
import os
import re
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from lab.base import ROOT, free_port, script, until
from prometheus_client.parser import text_string_to_metric_families

MONITORING = ROOT / "packaging/monitoring"


class Endpoint:
    def __init__(self, ebb):
        self.port = free_port()
        ebb.policy["metrics"] = f"127.0.0.1:{self.port}"

    def get(self, path, **options):
        try:
            reply = urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30, **options)
        except urllib.error.HTTPError as error:
            reply = error
        return reply.status, reply.read().decode()

    def value(self, name, /, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [each for family in families for each in family.samples if each.name == name]
        return next((each.value for each in samples if labels.items() <= each.labels.items()), None)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=30)


def promtool(*arguments, **options):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def test_metrics_follow_a_pool_through_its_life_and_its_faults(ebb, dask, folder):
    metrics = Endpoint(ebb)
    worker = " ".join(dask.worker_command("--no-nanny", "--nthreads=1", "--name=$1"))
    (folder / "up").mkdir()
    scaler = {
        "type": "command",
        "start": [
            script(folder / "start", f"[[ -e may-start ]] || exit 75\n{worker} &\necho $! >up/$1"),
            "{name}",
        ],
        "stop": [
            script(
                folder / "stop",
                "[[ -e up/$1 ]] || exit 0\n[[ -e may-stop ]] || exit 1\nkill -9 $(<up/$1); rm up/$1",
            ),
            "{name}",
        ],
        "list": ["ls", "up"],
    }
    ebb.policy["budget"] = {"per_month": 5000}
    shapes = {"small": {"cores": 1, "memory": "1GiB", "price": 36}}
    ebb.start(dask.pool(scaler=scaler, shapes=shapes, scale_up={"retry": "200ms"}, budget={"per_day": 900}))
    until(lambda: metrics.get("/health/pools") == (200, "ok\n"))
    assert metrics.value("ebb_failed_starts_total", pool="work", shape="small") == 0

    dask.client.submit("a")
    until(lambda: metrics.value("ebb_demand", pool="work") == 1 and metrics.value("ebb_failed_starts_total"))
    (folder / "may-start").touch()
    until(lambda: metrics.value("ebb_busy_workers") == 1 and metrics.value("ebb_boot_seconds_count") == 1)
    assert metrics.value("ebb_workers", shape="small", state="ready") == 1
    assert metrics.value("ebb_starts_total") == ebb.started()
    assert 0 < metrics.value("ebb_boot_seconds_sum") < ebb.status()["workers"][0]["age_seconds"]
    assert metrics.value("ebb_pass_seconds_count") > 0
    assert metrics.value("ebb_spend_rate") == 36
    assert metrics.value("ebb_budget", pool="work", period="day") == 900
    assert metrics.value("ebb_budget", pool="", period="month") == 5000
    spent = metrics.value("ebb_spent", period="month")
    assert spent > 0 and metrics.value("ebb_budget_used", period="month") == pytest.approx(spent, abs=0.5)

    text = metrics.get("/metrics")[1]
    promtool("check", "metrics", input=text)
    names = set(re.findall(r"^# TYPE (\w+)", text, re.M))
    documented = re.findall(
        r"^\| `(ebb_\w+)`(?!.*with `watts`)", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    assert names == set(documented)
    for user in ("alerts.yaml", "dashboard.json"):
        used = re.findall(r"(ebb_\w+?)(?:_bucket|_count)?\b", (MONITORING / user).read_text())
        assert used and set(used) <= names

    dask.client.finish("a")
    dask.client.release()
    until(lambda: metrics.value("ebb_unstoppable_workers") == 1)
    assert metrics.value("ebb_failures_total", what="stop") > 0
    (folder / "may-stop").touch()
    until(lambda: metrics.value("ebb_workers", state="stopping") == metrics.value("ebb_spend_rate") == 0)

    dask.scheduler.kill()
    until(lambda: metrics.value("ebb_pool_healthy") == 0 and metrics.value("ebb_probe_age_seconds") > 1)
    assert metrics.value("ebb_demand") is None and metrics.value("ebb_failures_total", what="probe") > 0
    assert metrics.get("/health/pools") == (503, "work is unhealthy\n")
    assert metrics.get("/health") == (200, "ok\n")


def sleeper(**more):
    return {
        "probe": {"type": "dask", "url": f"http://127.0.0.1:{free_port()}"},
        "scaler": {"type": "process", "command": ["sleep", "999"]},
        "max": 1,
        "shapes": {"small": {"cores": 1, "memory": "1GiB"}},
        **more,
    }


def test_a_reload_moves_the_port_unless_it_is_taken(ebb):
    first = Endpoint(ebb)
    ebb.start(sleeper())
    ebb.policy["metrics"] = f":{first.port}"
    ebb.reload()
    assert socket.create_connection(("127.0.0.2", first.port))

    second = Endpoint(ebb)
    ebb.write()
    with socket.create_server(("127.0.0.1", second.port)):
        assert "metrics: cannot listen" in ebb.run("reload", code=1)
    assert first.get("/health")[0] == 200
    ebb.reload()
    assert second.get("/health")[0] == 200
    pytest.raises(ConnectionRefusedError, first.connect)

    del ebb.policy["metrics"]
    ebb.reload()
    pytest.raises(ConnectionRefusedError, second.connect)
    for mistake in (9477, "localhost", "localhost:0", "localhost:65536", "http://localhost:9477", "::1:9477"):
        ebb.policy["metrics"] = mistake
        ebb.write()
        assert "is not an address and port" in ebb.run("check", code=2)


def test_no_worker_keeps_the_port_from_the_next_daemon(ebb, dask):
    metrics = Endpoint(ebb)
    ebb.start(sleeper(probe=dask.probe, min=1))
    until(lambda: metrics.value("ebb_workers", state="starting") == 1)
    ebb.crash_and_restart(lose_state=False)
    assert metrics.value("ebb_workers", state="starting") == 1


def test_slow_and_bad_clients_harm_nothing(ebb):
    metrics = Endpoint(ebb)
    ebb.start(sleeper())
    silent = [metrics.connect() for _ in range(200)]
    silent[-1].sendall(b"GET /metr")
    for request in (
        b"\x16\x03\x01\0\r\n\r\n",
        b"GET /" + b"x" * 100_000,
        b"PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\n",
    ):
        with metrics.connect() as client, contextlib.suppress(ConnectionError):
            client.sendall(request)
            assert client.recv(100) == b""
    assert metrics.value("ebb_info", name="head") == 1
    assert metrics.get("/")[0] == 404 and metrics.get("/metrics", data=b"")[0] == 405
    assert len(os.listdir(f"/proc/{ebb.process.pid}/fd")) < 64
    assert ebb.status()


def test_the_alerts_and_the_dashboards_queries(folder):
    promtool("test", "rules", MONITORING / "alerts_test.yaml")
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$pool", "work") for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (folder / "rules.json").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    promtool("check", "rules", folder / "rules.json")
