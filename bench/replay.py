"""How fast `ebb simulate` is, and what `grace: auto` saves on job logs.

./dev bench replay                    made-up traces of 10,000 and 1,000,000 jobs
./dev bench replay FILE:CORES ...     logs in the Standard Workload Format, with the cores of a worker
"""

import itertools
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EBB = os.environ.get("EBB", Path(__file__).resolve().parents[1] / "build/ebb")
RULES = ["grace: 10m", "grace: auto, wait_weight: 100"]


def simulate(folder: Path, trace: Path, cores: int, rule: str, *flags: str, most: int = 1_000_000) -> dict:
    policy = folder / "ebb.yaml"
    policy.write_text(f"""pools:
  work:
    probe: {{type: slurm}}
    scaler: {{type: command, start: [start], stop: [stop], list: [list]}}
    max: {most}
    scale_down: {{{rule}}}
    shapes: {{node: {{cores: {cores}, memory: 64GiB}}}}
""")
    began = time.monotonic()
    command = [EBB, "simulate", "-c", policy, trace, "--boot", "3m", "--json", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        output = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    return json.loads(output) | {"seconds": time.monotonic() - began, "megabytes": usage.ru_maxrss / 1024}


def make_trace(path: Path, jobs: int) -> None:
    """Bursts of like jobs, from 1 to 128 processors and from seconds to hours."""
    chance = random.Random(1)
    submitted = 0
    with path.open("w") as file:
        for number in range(jobs):
            if number == 0 or chance.random() < 0.3:
                submitted += int(chance.expovariate(1 / 600))
                processors, scale = 2 ** chance.randrange(8), chance.uniform(3, 9)
            submitted += int(chance.expovariate(1 / 20))
            length = 1 + int(chance.lognormvariate(scale, 0.5))
            file.write(f"{number} {submitted} 0 {length} {processors}{' -1' * 13}\n")


def time_made_up_traces(folder: Path) -> None:
    print("| jobs | workers | max | scale_down | seconds | MB |\n|---|---|---|---|---|---|")
    for jobs in (10_000, 1_000_000):
        make_trace(trace := folder / "trace.swf", jobs)
        for (flags, most), rule in itertools.product(
            [(["--exclusive"], 1_000_000), ([], 1_000_000), (["--exclusive"], 64)], RULES
        ):
            runs = [
                simulate(folder, trace, 4, rule, *flags, most=most) for _ in range(3 if jobs < 1e5 else 1)
            ]
            seconds = statistics.median(run["seconds"] for run in runs)
            way = "exclusive" if flags else "shared"
            print(
                f"| {jobs:,} | {way} | {most:,} | {rule} | {seconds:.2f} | {runs[0]['megabytes']:.0f} |",
                flush=True,
            )


def waste_at(wait: float, rows: list[dict]) -> float:
    points = sorted((row["mean_wait_seconds"], row["wasted_hours"]) for row in rows)
    for (low, low_waste), (high, high_waste) in itertools.pairwise(points):
        if low <= wait <= high and low < high:
            return low_waste + (high_waste - low_waste) * (wait - low) / (high - low)
    sys.exit(f"no two weights lie either side of a wait of {wait:.1f} s")


def compare_on_logs(folder: Path, logs: list[str]) -> None:
    print(
        "| log | mean wait, s | hours wasted, 10m | auto | times less | replay, s | with auto |\n"
        + "|---" * 7
        + "|"
    )
    gains = []
    for log in logs:
        name, cores = log.rsplit(":", 1)
        fixed, learnt = (simulate(folder, Path(name), int(cores), rule, "--exclusive") for rule in RULES)
        rows = simulate(folder, Path(name), int(cores), RULES[0], "--exclusive", "--sweep")["sweep"]
        waste = waste_at(fixed["mean_wait_seconds"], [row for row in rows if row["grace"] == "auto"])
        gains.append(fixed["wasted_hours"] / waste)
        print(
            f"| {Path(name).name.split('.')[0]} | {fixed['mean_wait_seconds']:.1f} | {fixed['wasted_hours']:,.0f} "
            f"| {waste:,.0f} | {gains[-1]:.2f} | {fixed['seconds']:.2f} | {learnt['seconds']:.2f} |"
        )
    print(f"geometric mean: {statistics.geometric_mean(gains):.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as path:
        if sys.argv[1:]:
            compare_on_logs(Path(path), sys.argv[1:])
        else:
            time_made_up_traces(Path(path))
