"""What `ebb advise` saves on job logs, and `grace: auto` beside the best fixed grace.

./dev bench advice            how long it takes for 100,000 made-up jobs
./dev bench advice FILE...    logs in the Standard Workload Format
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from replay import EBB, make_trace, waste_at

SIZES = (2, 4, 8, 16, 32, 64)


def run(folder: Path, command: str, trace: Path, sizes: tuple[int, ...], *flags: str) -> dict:
    """A core costs 1 for an hour, in any shape."""
    scaler = {"type": "command", "start": ["start"], "stop": ["stop"], "list": ["list"]}
    pool = {"probe": {"type": "slurm"}, "scaler": scaler, "max": 1_000_000, "scale_down": {"grace": "10m"}}
    pool["shapes"] = {
        f"c{cores}": {"cores": cores, "memory": f"{16 * cores}GiB", "price": cores} for cores in sizes
    }
    (folder / "ebb.yaml").write_text(json.dumps({"pools": {"work": pool}}))
    (folder / "prices.csv").write_text("name,cores,price\n" + "".join(f"c{n},{n},{n}\n" for n in SIZES))
    words = [EBB, command, trace.absolute(), "-c", "ebb.yaml", "--boot=3m", "--json", *flags]
    return json.loads(subprocess.check_output(words, cwd=folder, stderr=subprocess.DEVNULL))


def excess(bill: dict) -> float:
    return bill["cost"] / bill["work_cost"] - 1


def compare_advice(folder: Path, logs: list[Path]) -> None:
    print(
        "| log | excess, 64 cores and 10m | as advised | times less | mean wait, s | as advised | advice | at its wait: times less | mean wait, s |\n"
        + "|---" * 9
        + "|"
    )
    gains, quick_gains = [], []
    for log in logs:
        advice = run(folder, "advise", log, (64,), "--prices=prices.csv")
        plain, advised = advice["time_out"], advice["advised"]
        assert plain["jobs"] == advised["jobs"]
        gains.append(excess(plain) / excess(advised))
        quick = run(
            folder, "advise", log, (64,), "--prices=prices.csv", f"--wait={plain['mean_wait_seconds']:.0f}s"
        )["advised"]
        quick_gains.append(excess(plain) / excess(quick))
        chosen = f"{', '.join(name[1:] for name in advice['shapes'])} cores; {advice['yaml'].splitlines()[0][13:-1]}"
        print(
            f"| {log.name.split('.')[0]} | {excess(plain):.1%} | {excess(advised):.1%} | {gains[-1]:.2f} "
            f"| {plain['mean_wait_seconds']:.0f} | {advised['mean_wait_seconds']:.0f} | {chosen} "
            f"| {quick_gains[-1]:.2f} | {quick['mean_wait_seconds']:.0f} |",
            flush=True,
        )
    print(
        f"geometric mean: {statistics.geometric_mean(gains):.2f}; at its wait {statistics.geometric_mean(quick_gains):.2f}\n"
    )


def compare_graces(folder: Path, logs: list[Path]) -> None:
    print("| log | 64 cores | 2 to 64 cores |\n|---|---|---|")
    for log in logs:
        cells = []
        for sizes in ((64,), SIZES):
            rows = run(folder, "simulate", log, sizes, "--sweep")["sweep"]
            for row in rows:
                row["wasted_hours"] = excess(row)
            learnt = [row for row in rows if row["grace"] == "auto"]
            waits = [row["mean_wait_seconds"] for row in learnt]
            fixed = [
                row
                for row in rows
                if row not in learnt and min(waits) <= row["mean_wait_seconds"] <= max(waits)
            ]
            ratios = [excess(row) / waste_at(row["mean_wait_seconds"], learnt) for row in fixed]
            cells.append(f"{min(ratios):.2f}-{max(ratios):.2f}")
        print(f"| {log.name.split('.')[0]} | {' | '.join(cells)} |", flush=True)


def time_advice(folder: Path) -> None:
    make_trace(trace := folder / "trace.swf", 100_000)
    began = time.monotonic()
    run(folder, "advise", trace, (64,), "--prices=prices.csv")
    print(f"100,000 jobs: {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        if logs := [Path(name) for name in sys.argv[1:]]:
            compare_advice(Path(path), logs)
            compare_graces(Path(path), logs)
        else:
            time_advice(Path(path))
