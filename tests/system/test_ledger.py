"""The ledger under clocks that jump and databases that are out of date."""

import shutil
import subprocess
import time

import pytest
from lab.base import LAB, lines_of, throughout, until
from lab.dask import machines

SHAPES = {"small": {"cores": 1, "price": 3600}}  # one unit a second


def start_with_a_worker(ebb, dask, folder):
    pool = machines(dask, folder, "unset LD_PRELOAD", min=1, shapes=SHAPES)
    pool["scaler"]["list_every"] = "500ms"
    ebb.start(pool)
    (worker,) = until(lambda: ebb.workers(state="ready"))
    return worker


def final_row(ebb, worker):
    return until(lambda: (row := ebb.cost("worker")[worker])["final"] and row)


@pytest.mark.parametrize("step", [30 * 86400, -3600])
def test_a_step_of_the_clock_while_a_worker_ends_changes_no_cost(ebb, dask, folder, step):
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-o", folder / "clock.so", LAB / "stepped_clock.cpp"], check=True
    )
    ebb.wrapper = ["env", f"LD_PRELOAD={folder}/clock.so", f"CLOCK_STEP={folder}/step"]
    ebb.policy["budget"] = {"per_month": 1000}
    began = time.monotonic()
    worker = start_with_a_worker(ebb, dask, folder)
    throughout(1, ebb.workers)
    least = ebb.cost("worker")[worker]["cost"]
    (folder / "step").symlink_to(str(step))
    ebb.run("drain", "work")
    until(lambda: not ebb.workers())
    most = time.monotonic() - began
    (folder / "step").unlink()
    assert least <= float(ebb.logged("is gone")[0].split()[-1]) <= most
    assert least <= ebb.cost("worker", "--until", "2100-01-01")[worker]["cost"] <= most
    ebb.run("resume", "work")
    until(lambda: ebb.workers(state="ready"))
    assert not ebb.logged("budget")


def test_a_restored_backup_bills_no_time_in_which_the_worker_was_off(ebb, dask, folder):
    began = time.monotonic()
    worker = start_with_a_worker(ebb, dask, folder)
    ebb.stop()
    shutil.copytree(ebb.state_dir, folder / "backup", ignore=shutil.ignore_patterns("*.sock"))
    ebb.pool["min"] = 0
    ebb.start()
    lived = final_row(ebb, worker)["seconds"]
    ebb.stop()
    throughout(3, lambda: not dask.worker_processes())
    shutil.rmtree(ebb.state_dir)
    (folder / "backup").rename(ebb.state_dir)
    ebb.start()
    row = final_row(ebb, worker)
    assert row["estimated"] and 0 < row["seconds"] <= lived < time.monotonic() - began - 3


def test_an_end_that_a_full_disk_lost_is_an_estimate(ebb, dask, folder):
    ebb.state_dir.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", ebb.state_dir], check=True)
    began = time.monotonic()
    worker = start_with_a_worker(ebb, dask, folder)
    subprocess.run(["cp", "/dev/zero", ebb.state_dir / "filler"], capture_output=True)
    ebb.pool["min"] = 0
    ebb.reload()
    until(lambda: lines_of(folder / "stops") and not ebb.workers() and ebb.logged("disk is full"))
    lived = time.monotonic() - began
    ebb.kill()
    throughout(3, lambda: not dask.worker_processes())
    (ebb.state_dir / "filler").unlink()
    ebb.start()
    row = final_row(ebb, worker)
    assert row["estimated"] and row["seconds"] <= lived
    subprocess.run(["umount", "--lazy", ebb.state_dir], check=True)
