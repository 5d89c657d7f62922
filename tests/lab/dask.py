import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

from lab.base import LAB, ROOT, free_port, lines_of, processes, until

PYTHONS = {"current": sys.executable, "debian": "/usr/bin/python3"}
ROUTES = [f"distributed.http.scheduler.{name}" for name in ("prometheus", "info", "json", "api")]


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
    ):
        self.folder, self.python = folder, PYTHONS[version]
        port, http = free_port(), free_port()
        self.address, self.url = f"tcp://{host}:{port}", f"http://127.0.0.1:{http}{prefix}"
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
            *flags,
        ]
        command += [f"--dashboard-address=127.0.0.1:{http}", f"--dashboard-prefix={prefix}", "--no-dashboard"]
        self.probe = {"type": "dask", "url": self.url}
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
