"""Measures ebb beside its peers, and writes the table in docs/performance.md, which also gives the method."""

import argparse
import logging
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from lab.base import ROOT  # noqa: E402
from measures import (  # noqa: E402
    commands,
    dask_races,
    ec2_race,
    footprints,
    graph_races,
    notebook_races,
    per_name,
    planner,
    plugin_cost,
    pod_race,
    shares,
    slurm_ahead,
    slurm_races,
)
from measures.table import Table  # noqa: E402

MEASURES = {
    "dask-start": dask_races.FIRST_START,
    "dask-width": dask_races.FULL_WIDTH,
    "dask-graphs": graph_races.tuned_on,
    "dask-held-out": graph_races.held_out,
    "dask-million": plugin_cost.look_ahead_cost,
    "slurm-start": slurm_races.FIRST_START,
    "slurm-run": slurm_races.JOB_RUNNING,
    "slurm-fall-back": slurm_races.FALL_BACK,
    "slurm-ahead": slurm_ahead.look_ahead,
    "notebook-result": notebook_races.FIRST_RESULT,
    "notebook-few": notebook_races.to_full_width(8),
    "notebook-many": notebook_races.to_full_width(400),
    "pods": pod_race.PODS_EXIST,
    "plan": planner.time_one_plan,
    "clusters": footprints.discovered_clusters,
    "shares": shares.fair_shares,
    "quiet": footprints.quiet_pools,
    "commands": commands.time_commands,
    "ec2": ec2_race.instances_up_and_down,
    "per-name": per_name.per_name_commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, help="renew only these rows")
    parser.add_argument("--repeats", type=int, help="by default, each measure has its own number")
    options = parser.parse_args()
    logging.disable(logging.INFO)  # Adaptive's
    table = Table(ROOT / "docs/performance.md")
    for name in options.only or MEASURES:
        for row in MEASURES[name](options.repeats):
            print(table.put(row), flush=True)


if __name__ == "__main__":
    main()
