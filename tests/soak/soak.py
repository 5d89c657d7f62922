"""One daemon scales real Dask, Slurm and Kubernetes, while it, the schedulers and workers are killed at random.
Workers are also drained at random.

It fails if work is lost that none of those kills explains, if a worker is left behind, or if the daemon grows.
The daemon is killed only in the first half, so that one process lives long enough to show a leak.
"""

import argparse
import logging
import os
import random
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from lab.base import footprint, free_port, processes, until  # noqa: E402
from lab.daemon import Ebb  # noqa: E402
from lab.kubernetes import Kubernetes  # noqa: E402
from sites import DaskOnPods, DaskOnProcesses, DaskWithRealWork, Site, SlurmOnMachines  # noqa: E402

# Seconds.
BETWEEN_BURSTS = (10, 70)
BETWEEN_KILLS = (5, 30)
BETWEEN_DRAINS = (0, 3)
BETWEEN_CHECKS = 10
TO_ADOPT_A_WORKER = 60
TO_SETTLE = 400


class Soak:
    def __init__(self, folder: Path, kubernetes: Kubernetes, seed: int) -> None:
        self.random, self.kubernetes = random.Random(seed), kubernetes
        self.sites: list[Site] = [
            DaskOnProcesses(folder / "processes"),
            SlurmOnMachines(folder / "machines"),
            DaskOnPods(folder / "pods", kubernetes),
            DaskWithRealWork(folder / "stock", plugin=False),
            DaskWithRealWork(folder / "plugin", plugin=True),
        ]
        self.ebb = Ebb(folder)
        self.ebb.policy |= {
            "metrics": f"127.0.0.1:{free_port()}",
            "pools": {site.name: site.pool for site in self.sites},
        }
        self.ebb.start()
        self.kills: Counter[str] = Counter()
        self.footprints: list[tuple[float, int]] = []
        self.unknown_since: dict[str, float] = {}
        self.problems: set[str] = set()

    def kill_daemon(self) -> str:
        self.ebb.process.kill()
        self.ebb.process.wait()
        time.sleep(self.random.uniform(0, 8))
        loses_state = self.random.random() < 0.25
        if loses_state:
            shutil.rmtree(self.ebb.state_dir)
        self.ebb.start()
        self.footprints.clear()
        return "the daemon, with its state" if loses_state else "the daemon"

    def kill_something(self, daemon_too: bool) -> None:
        sites = [site for site in self.sites if site.can_be_killed]
        site, dice = self.random.choice(sites), self.random.random()
        if daemon_too and self.random.random() < 0.4:
            victim = self.kill_daemon()
        elif dice < 0.1:
            self.kubernetes.restart_api_server()
            victim = "the API server"
        elif dice < 0.35:
            site.kill_scheduler(down_for=self.random.uniform(0, 8))
            victim = f"the scheduler of {site.name}"
        elif targets := [(each, worker) for each in sites for worker in sorted(each.workers())]:
            site, worker = self.random.choice(targets)
            site.kill_worker(worker)
            victim = f"a worker of {site.name}"
        else:
            return
        self.kills[victim] += 1
        print(time.strftime("%T"), "killed", victim, flush=True)

    def check(self) -> None:
        unknown = set()
        for site in self.sites:
            site.collect()
            alive = site.workers()
            unknown |= alive - set(self.ebb.workers(site.name))
            if len(alive) > site.pool["max"]:
                self.problems.add(f"{site.name} exceeded its max: {sorted(alive)}")
        now = time.monotonic()
        self.unknown_since = {name: self.unknown_since.get(name, now) for name in unknown}
        for name, since in self.unknown_since.items():
            if now > since + TO_ADOPT_A_WORKER:
                self.problems.add(f"{name} ran unknown to ebb")
        urllib.request.urlopen(f"http://{self.ebb.policy['metrics']}/metrics").read()
        self.footprints.append(footprint(self.ebb.process.pid))

    def run(self, seconds: float) -> None:
        began = time.monotonic()
        due: dict[object, float] = dict.fromkeys([*self.sites, "check", "drain"], 0) | {"kill": 15}
        while (elapsed := time.monotonic() - began) < seconds:
            step = min(due, key=due.__getitem__)
            time.sleep(max(0, due[step] - elapsed))
            if step == "check":
                self.check()
                pause = BETWEEN_CHECKS
            elif step == "drain":
                self.ebb.drain_any(self.random, self.random.choice(self.sites).name)
                pause = self.random.uniform(*BETWEEN_DRAINS)
            elif step == "kill":
                self.kill_something(daemon_too=elapsed < seconds / 2)
                pause = self.random.uniform(*BETWEEN_KILLS)
            else:
                for _ in range(self.random.randint(1, 6)):
                    step.submit(seconds=self.random.uniform(0.1, 12))
                pause = self.random.uniform(*BETWEEN_BURSTS)
            due[step] = time.monotonic() - began + pause

    def is_empty(self) -> bool:
        time.sleep(2)
        left = [site.collect() or site.workers() or self.ebb.workers(site.name) for site in self.sites]
        return not any(left) and not any(words[0].endswith("ebb-keeper") for words in processes().values())

    def judge(self) -> None:
        until(self.is_empty, TO_SETTLE, "all work to end and every worker to go")
        self.ebb.stop()
        ledger = sqlite3.connect(self.ebb.state_dir / "ebb.db")
        for (name,) in ledger.execute("SELECT name FROM workers WHERE ended IS NULL"):
            self.problems.add(f"{name} still costs money in the ledger")
        print(f"\nkilled: {dict(sorted(self.kills.items()))}\nworkers started: {self.ebb.started()}")
        for site in self.sites:
            self.problems.update(site.unexplained_losses())
            print(f"{site.name}: {site.summary()}")
        self.judge_growth()

    def judge_growth(self) -> None:
        """The second quarter of the last daemon's life against its last, as the first holds its warm-up."""
        quarter = max(1, len(self.footprints) // 4)
        early, late = self.footprints[quarter : 2 * quarter], self.footprints[-quarter:]
        for column, (what, slack) in enumerate({"MB resident": 1, "descriptors": 4}.items()):
            before, after = (statistics.median(each[column] for each in part) for part in (early, late))
            print(f"{what}: {before:.1f}, then {after:.1f}")
            if after > before + slack:
                self.problems.add(f"the daemon grew from {before} to {after} {what}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=int.from_bytes(os.urandom(2)))
    options = parser.parse_args()
    logging.disable(logging.ERROR)  # Dask's clients complain of each scheduler that is killed
    folder = Path(tempfile.mkdtemp(prefix="ebb-soak-"))
    folder.chmod(0o755)
    print(f"seed {options.seed}; if this fails, the logs stay in {folder}", flush=True)
    kubernetes = Kubernetes(folder / "kubernetes")
    try:
        soak = Soak(folder, kubernetes, options.seed)
        soak.run(options.minutes * 60)
        soak.judge()
    finally:
        kubernetes.close()
    if soak.problems:
        sys.exit("\n".join(sorted(soak.problems)))
    shutil.rmtree(folder, ignore_errors=True)
    print("no work was lost, no worker leaked, and the daemon did not grow")


if __name__ == "__main__":
    main()
