"""usage: demo.py EBB. Shows a real Dask pool going from zero to full width and back."""

import json
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client, LocalCluster

POLICY = """\
name: demo
state_dir: state
pools:
  demo:
    probe: {{type: dask, url: "http://127.0.0.1:{port}"}}
    scaler: {{type: process, command: [{python}, -m, dask, worker, "{{scheduler}}", --no-nanny, --no-dashboard]}}
    max: 4
    scale_down: {{grace: 2s}}
    shapes:
      small: {{cores: 1, memory: 1GiB}}
"""


def say(text: str) -> None:
    print(f"== {text}", flush=True)


def show(ebb: str, policy: Path, client: Client) -> None:
    def workers() -> list[dict[str, object]]:
        return json.loads(subprocess.check_output([ebb, "status", "--json", "-c", policy]))["pools"][0][
            "workers"
        ]

    began = time.monotonic()
    say("submitting 12 tasks of 2 s to a scheduler with no workers")
    futures = client.map(time.sleep, [2] * 12, pure=False)
    client.gather(futures[:4])
    say("ebb status")
    subprocess.run([ebb, "status", "-c", policy], check=True)
    client.gather(futures)
    say("all tasks are done; releasing their results")
    del futures
    while workers():
        time.sleep(0.1)
    say(f"back to zero, {time.monotonic() - began:.0f} s after the submit")


def main(ebb: str) -> None:
    options = {"n_workers": 0, "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
    ):
        policy = Path(folder, "ebb.yaml")
        policy.write_text(POLICY.format(port=cluster.scheduler.http_server.port, python=sys.executable))
        daemon = subprocess.Popen([ebb, "run", "-c", policy], stderr=sys.stdout)
        try:
            while not Path(folder, "state/control.sock").exists() and daemon.poll() is None:
                time.sleep(0.05)
            show(ebb, policy, client)
        finally:
            daemon.terminate()
            daemon.wait()


if __name__ == "__main__":
    main(sys.argv[1])
