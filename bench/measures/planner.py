import statistics
import subprocess
from collections.abc import Iterator

from lab.base import ROOT

from measures.table import Row, limited


def time_one_plan(_repeats: int | None) -> Iterator[Row]:
    """tests/unit/plan_speed.cpp makes up the cluster, and times the planner alone."""
    subprocess.run(
        ["cmake", "--build", ROOT / "build", "--target", "unit_tests"], check=True, capture_output=True
    )
    output = subprocess.check_output([ROOT / "build/tests/unit_tests", "[plan_speed]"], text=True)
    timed = [line.split() for line in output.splitlines() if " nodes: " in line]
    small, large = (
        [1000 * float(each[2]) for each in timed if each[0] == nodes] for nodes in ("1000", "10000")
    )
    yield Row("one plan, ms", "1,000 Slurm nodes", small)
    row = limited("one plan, ms", "10,000 Slurm nodes", large, 100)
    row.comparison = f"{statistics.median(large) / statistics.median(small):.1f}x"
    yield row
