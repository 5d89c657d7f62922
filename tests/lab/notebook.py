import json
import subprocess
import sys

from lab.base import ROOT

PLUGIN = ROOT / "packaging/dask-plugin"
# Runs each line that it is sent, and answers with its value or its error.
KERNEL = """
import json, os, sys, time
from distributed import Client, get_worker, wait
from ebb_dask import Cluster
for line in sys.stdin:
    *statements, last = json.loads(line)
    try:
        exec("\\n".join(statements))
        print(json.dumps({"value": eval(last)}, default=repr), flush=True)
    except Exception as error:
        print(json.dumps({"error": f"{type(error).__name__}: {error}"}), flush=True)
"""


class Notebook:
    """A user's Python process."""

    def __init__(self, *python, **options):
        self.process = subprocess.Popen(
            [*python, "-Bc", KERNEL], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **options
        )

    @classmethod
    def beside(cls, ebb):
        variables = [f"EBB_CONFIG={ebb.policy_file}", f"PYTHONPATH={PLUGIN}", f"HOME={ebb.folder}"]
        return cls("env", *variables, sys.executable, cwd=ebb.folder)

    def ask(self, *lines):
        print(json.dumps(lines), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __call__(self, *lines):
        """Statements, and then an expression."""
        reply = self.ask(*lines)
        assert "error" not in reply, reply["error"]
        return reply["value"]

    def error(self, *lines):
        return self.ask(*lines)["error"]

    def threads(self):
        return self("[worker.nthreads for worker in cluster.scheduler.workers.values()]")


def users_pool(scaler=None, users=("root",), **more):
    return {
        "probe": {"type": "dask", "discover": {"users": list(users)}},
        "scaler": scaler or {"type": "process"},
        "max": 8,
        "allow": {"max": 4, "cores": 2, "memory": "2GiB"},
        "scale_down": {"grace": "1s"},
        "shapes": {"default": {"cores": 1, "memory": "512MiB", "price": 3600}},
        **more,
    }
