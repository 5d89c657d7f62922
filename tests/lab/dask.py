import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

from lab.base import LAB, ROOT, free_port, lines_of, processes, script, until

PYTHONS = {"current": sys.executable, "debian": "/usr/bin/python3"}
ROUTES = [f"distributed.http.scheduler.{name}" for name in ("prometheus", "info", "json", "api")]


# What a scheduler offers a drain, as options of Dask().
WAYS = {
    "stock": {},
    "api": {"api": True},
    "plugin": {"plugin": True},
    "api only": {"api": True, "shut": True},
    "plugin only": {"plugin": True, "shut": True},
}


class Dask:
    """A real scheduler, and a client in a process of its own, so that both can be of either version."""

    def __init__(
        self,
        folder,
        version="current",
        api=False,
        prometheus=True,
        prefix="",
        host="127.0.0.1",
        plugin=False,
        flags=(),
        shut=False,
        protocol="tcp",
    ):
        self.folder, self.python = folder, PYTHONS[version]
        port, http = free_port(), free_port()
        self.address, self.url = f"{protocol}://{host}:{port}", f"http://127.0.0.1:{http}{prefix}"
        environment = dict(os.environ)
        if api:
            environment["DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES"] = json.dumps(ROUTES)
        if not prometheus:
            (folder / "sitecustomize.py").write_text("import sys; sys.modules['prometheus_client'] = None")
            environment["PYTHONPATH"] = str(folder)
        command = [
            self.python,
            "-m",
            "distributed.cli.dask_scheduler",
            f"--port={port}",
            f"--host={host}",
            f"--protocol={protocol}",
            *flags,
        ]
        command += [f"--dashboard-address=127.0.0.1:{http}", f"--dashboard-prefix={prefix}", "--no-dashboard"]
        self.probe = {"type": "dask", "url": self.url}
        if shut:  # to ebb, and not to the workers
            self.probe["drain_address"] = "127.0.0.1:1"
        if plugin:
            (token := folder / "dask-token").write_text("plugin-secret")
            self.probe["token_file"] = str(token)
            self.plugin_environment = {
                "PYTHONPATH": str(ROOT / "packaging/dask-plugin"),
                "PYTHONDONTWRITEBYTECODE": "1",
            }
            environment |= self.plugin_environment | {"EBB_DASK_TOKEN_FILE": str(token)}
            command.append("--preload=ebb_dask.scheduler")
        self.log = (folder / "dask.log").open("a")
        self.command, self.environment = command, environment
        self.start()

    def start(self):
        self.scheduler = subprocess.Popen(self.command, env=self.environment, stderr=self.log)
        self.client = Client(self.python, self.address, self.folder, self.log)
        until(self.answers)

    def kill(self):
        for process in (self.scheduler, self.client.process):
            process.kill()
            process.wait()

    def answers(self):
        try:
            return urllib.request.urlopen(self.url + "/json/counts.json").status == 200
        except OSError:
            return False

    def restarted_shuffles(self):
        signs = ("restarted due to", "P2PConsistencyError")
        return [line for line in lines_of(self.folder / "dask.log") if any(sign in line for sign in signs)]

    def closed_workers(self):
        return self.client.eval("client.run_on_scheduler(closed_worker_names)")

    def run_workloads(self, *names, seed=0):
        """Returns the process, which prints what went wrong and exits 1, or exits 0."""
        command = [self.python, "-P", LAB / "dask_workloads.py", self.address, self.folder, str(seed), *names]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self.log, text=True)

    def worker_command(self, *flags):
        return [self.python, "-m", "distributed.cli.dask_worker", self.address, "--no-dashboard", *flags]

    def pool(self, grace="1s", nanny=False, **more):
        command = self.worker_command("--nanny" if nanny else "--no-nanny")
        command[3] = "{scheduler}"
        return {
            "probe": dict(self.probe),
            "scaler": {"type": "process", "command": command},
            "max": 10,
            "scale_down": {"grace": grace},
            "shapes": {"small": {"cores": 1, "memory": "1GiB"}},
            **more,
        }

    def worker_processes(self):
        return {
            pid: words for pid, words in processes().items() if words[2:3] == ["distributed.cli.dask_worker"]
        }


def machines(dask, folder, before_start="", before_stop="", nanny=False, **more):
    """A pool whose `command` scaler runs Dask workers as its machines."""
    (folder / "up").mkdir(exist_ok=True)
    worker = " ".join(dask.worker_command("--nanny" if nanny else "--no-nanny", "--nthreads=1", "--name=$1"))
    start = f"echo $1 >>starts\n{before_start}\nsetsid {worker} &\necho $! >up/$1"
    stop = f"echo $1 >>stops\n{before_stop}\n[[ ! -e up/$1 ]] || kill -9 -- -$(<up/$1)\nrm -f up/$1"
    scaler = {
        "type": "command",
        "start": [script(folder / "start", start), "{name}"],
        "stop": [script(folder / "stop", stop), "{name}"],
        "list": ["ls", "up"],
    }
    return dask.pool(scaler=scaler, **more)


class Client:
    """Drives dask_client.py. A task named N logs each time that it begins, and ends once finish(N) is called."""

    def __init__(self, python, address, folder, log):
        self.folder = Path(folder)
        command = [python, "-P", LAB / "dask_client.py", address, folder]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        )
        self.eval("1")

    def eval(self, expression):
        print(expression, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def submit(self, *names, **options):
        """Returns the time of the submit."""
        return self.eval(f"submit({names!r}, {options!r})")

    def finish(self, *names):
        for name in names:
            (self.folder / f"finish-{name}").touch()

    def results(self):
        return self.eval("sorted(client.gather(list(futures.values())))")

    def release(self):
        self.eval("futures.clear()")

    def runs(self):
        return sorted(lines_of(self.folder / "runs"))

    def workers(self):
        return self.eval("sorted(client.run_on_scheduler(worker_names))")
