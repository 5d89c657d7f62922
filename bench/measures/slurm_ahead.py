"""Jobs that are announced before they can run, on nodes that take 8 s to boot."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from lab.base import lines_of, script, until
from lab.daemon import Ebb
from lab.slurm import Slurm

from measures.slurm_races import FOR_EBB
from measures.table import Row, limited, verdict
from measures.trials import trial

BOOT_SECONDS = 8
STAGE_SECONDS = 15
STAGES = {"prepare": [], "train": ["--gres=gpu:1"], "report": ["--constraint=small"]}


def start_site(folder: Path, looks_ahead: bool) -> Slurm:
    slurm = Slurm(folder, conf=FOR_EBB)
    Ebb(folder).start(
        slurm.pool(before_start=f"echo $EPOCHREALTIME >>asked; sleep {BOOT_SECONDS}", look_ahead=looks_ahead)
    )
    script(
        folder / "stage",
        f"echo $EPOCHREALTIME >>{folder}/times; sleep $1; echo $EPOCHREALTIME >>{folder}/times",
    )
    return slurm


def run_jobs(slurm: Slurm, seconds: float, jobs: dict[str, list[str]]) -> tuple[list[float], float]:
    """Each job depends on the one before. Returns when they began and ended, and the nodes' seconds."""
    for name in ("times", "asked"):
        (slurm.folder / name).write_text("")
    began, after = time.time(), []
    for name, options in jobs.items():
        job = slurm.run(
            "sbatch", "--parsable", "-o/dev/null", "-J", name, *after, *options, "stage", str(seconds)
        )
        after = [f"--dependency=afterok:{job}"]
    until(lambda: len(lines_of(slurm.folder / "times")) == 2 * len(jobs), 300)
    slurm.until_all_off()
    events = map(str.split, lines_of(slurm.dir / "events"))
    stops = [float(at) for at, event, _ in events if event == "node-stop" and float(at) > began]
    starts = [float(at) for at in lines_of(slurm.folder / "asked")]
    assert len(starts) == len(stops)
    return [began, *map(float, lines_of(slurm.folder / "times"))], sum(stops) - sum(starts)


def lateness(slurm: Slurm) -> float:
    begin = int(time.time()) + 15
    return (
        run_jobs(slurm, 0, {"timed": [time.strftime("--begin=%FT%T", time.localtime(begin))]})[0][1] - begin
    )


def look_ahead(repeats: int | None) -> Iterator[Row]:
    late, waits, between, node_seconds = {}, {}, {}, {}
    for subject, looks_ahead in {"ebb": True, "ebb, without look-ahead": False}.items():
        with trial() as folder:
            slurm = start_site(folder, looks_ahead)
            runs = [run_jobs(slurm, STAGE_SECONDS, STAGES) for _ in range(looks_ahead + (repeats or 3))][
                looks_ahead:
            ]
            gaps = [
                [later - earlier for earlier, later in zip(times[::2], times[1::2], strict=False)]
                for times, _ in runs
            ]
            waits[subject], between[subject] = [sum(its) for its in gaps], [sum(its[1:]) for its in gaps]
            node_seconds[subject] = [seconds for _, seconds in runs]
            late[subject] = [lateness(slurm) for _ in range(repeats or 3)]
    for subject, values in late.items():
        yield limited("Slurm: `--begin` to job running, s", subject, values, 3 if subject == "ebb" else None)
    for measure, figures, wanted in [
        ("all waits, s", waits, 4),
        ("waits between stages, s", between, 4),
        ("node-seconds", node_seconds, 0.91),
    ]:
        (ours, our_values), (theirs, their_values) = figures.items()
        ratio = statistics.median(their_values) / statistics.median(our_values)
        yield Row(f"Slurm: three stages, {measure}", ours, our_values)
        yield Row(
            f"Slurm: three stages, {measure}",
            theirs,
            their_values,
            f"{ratio:.2f}x",
            verdict(f"{wanted}x", ratio >= wanted),
        )
