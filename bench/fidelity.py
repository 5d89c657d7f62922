"""Runs a short trace on a real Slurm cluster, and prints its node-seconds and waits beside the replay's."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from lab.base import lines_of, script, until
from lab.daemon import Ebb
from lab.slurm import Slurm

BOOT, GRACE = 30, 20
# The second of its submit, its length and its nodes.
JOBS = [(0, 25, 2), (5, 40, 1), (12, 10, 3), (45, 30, 1), (62, 20, 4), (70, 15, 1), (100, 30, 2)]
JOBS += [(104, 12, 6), (150, 20, 1), (200, 25, 3), (205, 10, 1), (240, 15, 2)]


def main(folder: Path) -> None:
    slurm, ebb = Slurm(folder), Ebb(folder)
    stamp = f"echo $1 $EPOCHREALTIME >>{folder}/{{}}".format
    pool = slurm.pool(
        f"{GRACE}s", before_start=f"{stamp('ups')}; sleep {BOOT}", before_stop=stamp("downs"), max=16
    )
    del pool["shapes"]["big"]
    slurm.update("big-[1-4]", "state=drain", "reason=not in the pool")
    job = script(folder / "timed", f"{stamp('began')}; sleep $2")
    ebb.start(pool)
    until(lambda: ebb.status()["healthy"])

    zero, submits = time.time() + 2, {}
    for number, (submit, length, nodes) in enumerate(JOBS):
        time.sleep(max(0, zero + submit - time.time()))
        submits[str(number)] = time.time()
        slurm.run("sbatch", "-o/dev/null", "--exclusive", f"-N{nodes}", job, str(number), str(length))
    until(lambda: not slurm.run("squeue", "-h") and not ebb.workers(), timeout=300)
    ebb.stop()

    def times(name: str) -> list[tuple[str, float]]:
        return [(line.split()[0], float(line.split()[1])) for line in lines_of(folder / name)]

    paid = sum(at for _, at in times("downs")) - sum(at for _, at in times("ups"))
    wait = statistics.mean(at - submits[number] for number, at in times("began"))
    cores = int(slurm.node("small-1", "CPUTot"))
    rows = (
        f"{n} {submit} 0 {length} {nodes * cores}{' -1' * 13}\n"
        for n, (submit, length, nodes) in enumerate(JOBS)
    )
    (trace := folder / "trace.swf").write_text("".join(rows))
    replay = json.loads(ebb.run("simulate", trace, f"--boot={BOOT}s", "--exclusive", "--json"))
    print("| | real | replay |\n|---|---|---|")
    print(f"| node-seconds | {paid:.0f} | {3600 * (replay['used_hours'] + replay['wasted_hours']):.0f} |")
    print(f"| mean wait, s | {wait:.1f} | {replay['mean_wait_seconds']:.1f} |")
    print(f"| starts | {len(times('ups'))} | {replay['starts']} |")
    slurm.lab("down")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="ebb-") as path:
        Path(path).chmod(0o755)
        main(Path(path))
