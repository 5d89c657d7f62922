import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HEADER = "| measure | of | n | median | range | beside ebb | target |\n|---|---|---|---|---|---|---|\n"


@dataclass
class Row:
    measure: str
    subject: str
    values: Sequence[float]
    comparison: str = ""
    target: str = ""


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def limited(measure: str, subject: str, values: Sequence[float], limit: float | None) -> Row:
    target = verdict(f"under {limit:g}", statistics.median(values) < limit) if limit else ""
    return Row(measure, subject, values, target=target)


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.{3 if value >= 1 else 2}g}"


class Table:
    """The one in a page. A row replaces that of the same measure and subject, or else comes last."""

    def __init__(self, page: Path) -> None:
        self.page = page

    def put(self, row: Row) -> str:
        spread = f"{figure(min(row.values))}-{figure(max(row.values))}"
        key = f"| {row.measure} | {row.subject} |"
        line = f"{key} {len(row.values)} | {figure(statistics.median(row.values))} | {spread} | {row.comparison} | {row.target} |"
        before, rest = self.page.read_text().split(HEADER)
        lines = rest.split("\n")
        at = next(i for i, old in enumerate(lines) if old.startswith(key) or not old)
        lines[at : at + bool(lines[at])] = [line]
        self.page.write_text(before + HEADER + "\n".join(lines))
        return line
