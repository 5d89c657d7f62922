"""The soak's pools: how each is given work, how it is harmed, and what became of the work."""

import contextlib
import os
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import distributed
from lab.base import lines_of, processes, script
from lab.dask import Dask
from lab.kubernetes import HOST, Kubernetes, Namespace
from lab.slurm import QUICK, Slurm

LIMITS = {"max": 3, "scale_up": {"retry": "2s", "boot_timeout": "90s"}, "scale_down": {"grace": "3s"}}


@dataclass
class Attempt:
    worker: str
    began: float
    ended: bool = False


class Site:
    """Each piece of work appends "began|ended NAME WORKER TIME" to the diary."""

    can_be_killed = True

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.name, self.diary = folder.name, folder / "diary"
        self.submitted: dict[str, float] = {}
        self.forgotten: set[str] = set()
        self.worker_kills: list[tuple[str, float]] = []

    def submit(self, seconds: float) -> None:
        name = f"work-{len(self.submitted)}"
        self.submitted[name] = time.time()
        self.send(name, seconds)

    def kill_worker(self, worker: str) -> None:
        self.destroy(worker)
        self.worker_kills.append((worker, time.time()))

    def attempts(self) -> dict[str, list[Attempt]]:
        found = defaultdict(list)
        for what, name, worker, at in map(str.split, lines_of(self.diary)):
            if what == "began":
                found[name].append(Attempt(worker, float(at)))
            else:
                next(each for each in reversed(found[name]) if each.worker == worker).ended = True
        return found

    def unexplained_losses(self) -> Iterator[str]:
        attempts = self.attempts()
        for name in self.submitted.keys() - self.forgotten:
            its = attempts[name]
            if not any(attempt.ended for attempt in its):
                yield f"{self.name}: {name} never ended: {its}"
            for lost, again in zip(its, its[1:], strict=False):
                killed = {worker for worker, at in self.worker_kills if lost.began - 1 < at < again.began + 1}
                # A result may have been moved to any other worker.
                if not (killed if lost.ended else lost.worker in killed):
                    yield f"{self.name}: {name} had to run again after {lost}"

    def summary(self) -> str:
        repeated = sum(len(its) > 1 for name, its in self.attempts().items() if name not in self.forgotten)
        return f"{len(self.submitted)} submitted, {len(self.forgotten)} at risk when the scheduler was killed, {repeated} ran again"


class DaskSite(Site):
    def attach(self, dask: Dask) -> None:
        self.dask = dask
        self.client = distributed.Client(dask.address, set_as_default=False, timeout=60)
        self.futures: dict[str, distributed.Future] = {}
        self.done: set[str] = set()

    def send(self, name: str, seconds: float) -> None:
        def task(diary: Path) -> None:  # local, so that it travels by value
            for what, pause in (("began", seconds), ("ended", 0)):
                with diary.open("a") as file:
                    print(what, name, distributed.get_worker().name, time.time(), file=file)
                time.sleep(pause)

        self.futures[name] = self.client.submit(task, self.diary, key=name)

    def collect(self) -> int:
        """Returns how much work is left. A result is held until the next call, so idle workers have some."""
        for name in self.done:
            del self.futures[name]
        self.done = {name for name, future in self.futures.items() if future.done()}
        return len(self.futures)

    def kill_scheduler(self, down_for: float) -> None:
        self.forgotten |= self.futures.keys() - self.done
        self.dask.kill()
        with contextlib.suppress(OSError):
            self.client.close()
        time.sleep(down_for)
        self.dask.start()
        self.attach(self.dask)

    def processes(self) -> dict[str, int]:
        return {
            word: pid
            for pid, words in processes().items()
            for word in words
            if "python" in words[0] and word.startswith(f"head-{self.name}-")
        }

    def workers(self) -> set[str]:
        return set(self.processes())

    def destroy(self, worker: str) -> None:
        with contextlib.suppress(KeyError, ProcessLookupError):
            os.kill(self.processes()[worker], signal.SIGKILL)


class DaskOnProcesses(DaskSite):
    """With ebb's plugin."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.attach(Dask(folder, plugin=True))
        self.pool = self.dask.pool() | LIMITS


class DaskOnPods(DaskSite):
    """Without the plugin."""

    def __init__(self, folder: Path, kubernetes: Kubernetes) -> None:
        super().__init__(folder)
        self.attach(Dask(folder, host=HOST))
        self.space = Namespace(kubernetes, folder, "ebb-workers")
        self.pool = self.space.pool(self.dask.url) | LIMITS
        self.pool["scaler"] |= {"kubeconfig": f"{folder}/kubeconfig", "template": f"{folder}/worker.yaml"}

    def workers(self) -> set[str]:
        return set(self.space.workers())


class DaskWithRealWork(DaskSite):
    """Shuffles, actors and the like. It is drained and loses its daemon, but nothing of it is killed."""

    can_be_killed = False

    def __init__(self, folder: Path, plugin: bool) -> None:
        super().__init__(folder)
        self.dask = Dask(folder, plugin=plugin)
        self.dask.client.process.kill()
        shapes = {"small": {"cores": 2, "memory": "2GiB"}}
        self.pool = self.dask.pool(min_while_connected=1, shapes=shapes) | LIMITS
        self.pool["scale_down"] = {"grace": "auto" if plugin else "1s"}
        self.running: subprocess.Popen[str] | None = None
        self.reports: list[tuple[int, str]] = []

    def submit(self, seconds: float) -> None:
        if not self.collect():
            self.running = self.dask.run_workloads(seed=len(self.reports))

    def collect(self) -> int:
        if self.running and self.running.poll() is not None:
            self.reports.append((self.running.returncode, self.running.communicate()[0]))
            self.running = None
        return self.running is not None

    def unexplained_losses(self) -> Iterator[str]:
        yield from (f"{self.name}: {report}" for code, report in self.reports if code)
        yield from (f"{self.name}: {line}" for line in self.dask.restarted_shuffles())

    def summary(self) -> str:
        return f"{len(self.reports)} rounds of real workloads"


class SlurmOnMachines(Site):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        # A vanished node keeps its job until SlurmdTimeout. That then waits for its credential to expire.
        self.slurm = Slurm(
            folder,
            conf=f"{QUICK}\nAuthInfo=socket={folder}/slurm/munge/socket,cred_expire=20\nSlurmdTimeout=30",
        )
        note = f"$1 $SLURMD_NODENAME $EPOCHREALTIME >>{self.diary}"
        self.job = script(folder / "work", f"echo began {note}\nsleep $2\necho ended {note}")
        self.pool = self.slurm.pool(listed=True) | LIMITS
        self.pool["scaler"]["list_every"] = "5s"

    def send(self, name: str, seconds: float) -> None:
        self.slurm.run("sbatch", "--output=/dev/null", self.job, name, str(seconds))

    def collect(self) -> int:
        return len(self.slurm.run("squeue", "--noheader").splitlines())

    def kill_scheduler(self, down_for: float) -> None:
        unsaved = time.time() - 6  # it saves its state every 5 s
        self.slurm.lab("controller-stop")
        time.sleep(down_for)
        self.slurm.lab("controller-start")
        self.forgotten |= {name for name, at in self.submitted.items() if at > unsaved}
        self.forgotten |= {name for name, its in self.attempts().items() if its[-1].began > unsaved}

    def workers(self) -> set[str]:
        return set(self.slurm.running())

    def destroy(self, worker: str) -> None:
        self.slurm.lab("node-stop", worker)
        (self.slurm.folder / "machines" / worker).unlink(missing_ok=True)
