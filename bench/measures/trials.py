import contextlib
import math
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lab.base import kill_all_but, lines_of, processes, script, until

from measures.table import Row, verdict

# Given an empty folder, and at which share of the autoscaler's cycle to submit, it returns seconds.
Contender = Callable[[Path, float], float]


@contextlib.contextmanager
def trial() -> Iterator[Path]:
    """A folder. Whatever is started meanwhile is ended afterwards."""
    before = processes()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            yield Path(folder)
        finally:
            kill_all_but(before)


def is_a_tie(ours: Sequence[float], theirs: Sequence[float]) -> bool:
    """Whether the Mann-Whitney test cannot tell them apart at 5%."""
    pairs = len(ours) * len(theirs)
    wins = sum(one < other for one in ours for other in theirs)
    return abs(wins - pairs / 2) < 1.96 * math.sqrt(pairs * (len(ours) + len(theirs) + 1) / 12)


@dataclass
class Race:
    title: str
    repeats: int
    contenders: dict[str, Contender]  # the others are compared with the first
    targets: dict[str, float] = field(default_factory=dict)

    def __call__(self, repeats: int | None) -> Iterator[Row]:
        repeats = repeats or self.repeats
        times: dict[str, list[float]] = {name: [] for name in self.contenders}
        for turn in range(repeats):
            for name, contender in self.contenders.items():
                with trial() as folder:
                    times[name].append(contender(folder, (turn + random.random()) / repeats))
        ours = next(iter(times.values()))
        for name, theirs in times.items():
            row = Row(f"{self.title}, s", name, theirs)
            ratio, tie = statistics.median(theirs) / statistics.median(ours), is_a_tie(ours, theirs)
            if theirs is not ours:
                row.comparison = "a tie" if tie else f"{ratio:.1f}x"
            if name in self.targets:
                row.target = verdict(f"{self.targets[name]}x", not tie and ratio >= self.targets[name])
            yield row


def stamp_script(folder: Path) -> str:
    """Stands for a provider: it notes when which worker is asked for."""
    return script(folder / "stamp", f"echo $EPOCHREALTIME $1 >>{folder}/stamps")


def stamping_scaler(folder: Path) -> dict[str, object]:
    return {"type": "command", "start": [stamp_script(folder), "{name}"], "stop": ["true"], "list": ["true"]}


def first_stamp(folder: Path) -> float:
    return float(until(lambda: lines_of(folder / "stamps"))[0].split()[0])
