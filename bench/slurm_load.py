"""With 10,000 jobs pending: what ebb adds to slurmctld's load, and how soon it notices a new job."""

import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab.base import processor_seconds, until  # noqa: E402
from lab.daemon import Ebb  # noqa: E402
from lab.slurm import Slurm  # noqa: E402

PENDING = 10_000


def controller_seconds(slurm: Slurm) -> float:
    return processor_seconds((slurm.dir / "slurmctld.pid").read_text().strip())


def measure(slurm: Slurm, ebb: Ebb | None, every: float, jobs: int) -> tuple[float, list[float]]:
    """The controller's share of a core, and for each job the seconds until ebb's status counts it."""
    base = ebb.status()["pending"] if ebb else 0
    began, spent = time.monotonic(), controller_seconds(slurm)
    submitted: list[float] = []
    delays: list[float] = []
    while time.monotonic() < began + every * jobs or (ebb and len(delays) < jobs):
        if len(submitted) < jobs and time.monotonic() >= began + every * len(submitted):
            slurm.submit("new")
            submitted.append(time.monotonic())
        if ebb and len(delays) < len(submitted):
            noticed = ebb.status()["pending"] - base
            delays += [time.monotonic() - at for at in submitted[len(delays) : noticed]]
        time.sleep(0.03)
    return (controller_seconds(slurm) - spent) / (time.monotonic() - began), delays


def main(folder: Path) -> None:
    folder.chmod(0o755)  # slurmrestd runs under another account
    slurm = Slurm(folder, conf="MaxJobCount=20000", rest=True)
    slurm.update("small-[1-16],big-[1-4]", "state=drain", "reason=benchmark")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(slurm.submit, ["waiting"] * PENDING))
    print(
        "| way | new jobs | slurmctld's load, % of a core | without ebb | delay in s, median | longest |\n|---|---|---|---|---|---|"
    )
    streams = {(30, 3): "one every 30 s", (1, 30): "one a second"}
    alone = {stream: measure(slurm, None, *stream)[0] for stream in streams}
    for way, probe in {"commands": {"type": "slurm"}, "slurmrestd": slurm.probe}.items():
        ebb = Ebb(folder)
        ebb.start(slurm.pool(probe=probe))
        until(lambda ebb=ebb: ebb.status()["healthy"])
        for stream, label in streams.items():
            load, delays = measure(slurm, ebb, *stream)
            print(
                f"| {way} | {label} | {100 * load:.1f} | {100 * alone[stream]:.1f} | {statistics.median(delays):.2f} | {max(delays):.2f} |",
                flush=True,
            )
        ebb.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        main(Path(path))
