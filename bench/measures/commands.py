import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import yaml
from lab.base import EBB, lines_of, script, until
from lab.daemon import Ebb

from measures.simulated_dask import SimulatedDask
from measures.table import Row, limited
from measures.trials import trial

# By number of workers, the milliseconds that `status`, `explain` and `check` may take.
LIMITS = {10: 50, 10_000: 500}


def milliseconds(*arguments: object) -> float:
    began = time.perf_counter()
    subprocess.run([EBB, *arguments], stdout=subprocess.DEVNULL, check=True)
    return 1000 * (time.perf_counter() - began)


def busy_site(folder: Path, size: int) -> Ebb:
    scheduler, ebb = SimulatedDask(), Ebb(folder)
    start = script(folder / "start", "tr , '\\n' <<<$1 >machines.$$ && mv machines.$$ up/")
    (folder / "up").mkdir()

    def names() -> list[str]:
        return [name for batch in (folder / "up").iterdir() for name in lines_of(batch)]

    ebb.start(
        {
            "probe": {"type": "dask", "url": f"http://127.0.0.1:{scheduler.port}"},
            "scaler": {
                "type": "command",
                "start": [start, "{hostlist}"],
                "stop": ["true"],
                "list": [script(folder / "list", "cat up/* || true")],
            },
            "min": size,
            "max": size,
            "shapes": {"small": {"cores": 1, "memory": "1GiB", "price": 0.1}},
        }
    )
    until(lambda: len(names()) == size)
    scheduler.show_workers(names())
    until(lambda: len(ebb.workers(state="ready", busy=True)) == size)
    return ebb


def slurm_policy(folder: Path, size: int) -> Path:
    """Only a Slurm policy grows with its workers."""
    pool = {
        "probe": {"type": "slurm"},
        "scaler": {"type": "command", "start": ["true"], "stop": ["true"]},
        "max": size,
        "shapes": {"small": {"nodes": f"node-[1-{size}]"}},
    }
    (path := folder / "slurm.yaml").write_text(yaml.safe_dump({"pools": {"work": pool}}))
    return path


def time_commands(repeats: int | None) -> Iterator[Row]:
    for size, limit in LIMITS.items():
        with trial() as folder:
            ebb = busy_site(folder, size)
            site = ("-c", ebb.policy_file)
            commands = {
                "status": ("status", *site),
                "explain": ("explain", "work", *site),
                "check": ("check", "-c", slurm_policy(folder, size)),
                "status --json": ("status", "--json", *site),
                "check --connect": ("check", "--connect", *site),
                "cost": ("cost", "--by", "worker", *site),
                "reload": ("reload", *site),
                "pause": ("pause", "work", *site),
                "resume": ("resume", "work", *site),
                "drain": ("drain", "work", ebb.workers()[0], *site),
            }
            for name, arguments in commands.items():
                times = [milliseconds(*arguments) for _ in range(repeats or 15)]
                has_limit = name.split()[0] in ("status", "explain") or name == "check"
                yield limited(
                    f"commands at {size:,} workers, ms", f"`{name}`", times, limit if has_limit else None
                )
