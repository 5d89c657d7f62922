"""Times each `ebb cost` grouping on made-up ledgers: each worker has three spans and one job."""

import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab.base import EBB  # noqa: E402
from lab.daemon import Ebb  # noqa: E402

GROUPINGS = ["pool", "shape", "worker", "job", "user", "account", "namespace", "day"]
FILL = """
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
INSERT INTO workers (id, pool, shape, name, began, ended, estimated, namespace)
SELECT i, 'pool' || (i % 3), 'shape' || (i % 4), printf('head-pool-shape-%012x', i * 2654435761), {first} + i * {step},
       {first} + i * {step} + 900000 + i % 9973, 0, 'team' || (i % 20) FROM n;
INSERT INTO spans SELECT id, began + offset, began + offset + 1, phase FROM workers,
  (SELECT 0 AS offset, 'boot' AS phase UNION SELECT 60000, 'busy' UNION SELECT 600000, 'idle') ORDER BY 1, 2;
INSERT INTO runs SELECT id, began + 60000, id, began + 600000, 'user' || (id % 500), 'account' || (id % 40), 500000, 0 FROM workers;
WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
INSERT INTO prices SELECT pool, shape, {first} + i * 21600000, 80000000 + i % 17 * 1000000 FROM n, (SELECT DISTINCT pool, shape FROM workers);
"""


def seconds(*command: object) -> float:
    began = time.monotonic()
    subprocess.run([EBB, *command], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def measure(folder: Path, count: int) -> None:
    ebb = Ebb(folder)
    ebb.start()
    ebb.stop()
    year = 365 * 86_400_000
    database = sqlite3.connect(ebb.state_dir / "ebb.db")
    database.executescript(
        FILL.format(count=count, first=int(time.time() * 1000) - year - 10**6, step=year // count)
    )
    database.close()
    ebb.start()
    for output in ([], ["--json"]):
        times = [
            [seconds("cost", "-c", ebb.policy_file, "--by", by, *output) for _ in range(3)]
            for by in GROUPINGS
        ]
        print(
            f"| {count:,} | {'JSON' if output else 'table'} | {' | '.join(f'{statistics.median(each):.2f}' for each in times)} |"
        )
    month = [seconds("cost", "-c", ebb.policy_file, "--since", "30d") for _ in range(3)]
    print(f"| {count:,} | table, the last 30 days | {statistics.median(month):.2f} |")
    reader = subprocess.Popen([EBB, "cost", "-c", ebb.policy_file, "--by", "job"], stdout=subprocess.DEVNULL)
    waits = []
    while reader.poll() is None:
        waits.append(seconds("status", "-c", ebb.policy_file))
    print(f"| {count:,} | the slowest `status` meanwhile | {max(waits):.2f} |", flush=True)
    ebb.stop()


if __name__ == "__main__":
    print(f"| workers | output | {' | '.join(GROUPINGS)} |\n|{'---|' * (2 + len(GROUPINGS))}")
    for workers in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as path:
            measure(Path(path), workers)
