"""The work that users really run, while workers are drained at random."""

import os
import random
import subprocess
import time

import pytest
from lab.base import EBB, LAB, script, until
from lab.dask import WAYS, Dask

RACES = int(os.environ.get("EBB_RACES", 100))
SEED = int(os.environ.get("EBB_SEED", 1))


def run_beside_drains(ebb, dask, grace, *names):
    shapes = {"small": {"cores": 2, "memory": "2GiB"}}
    ebb.start(dask.pool(grace=grace, max=3, min_while_connected=1, shapes=shapes))
    work, chance = dask.run_workloads(*names, seed=SEED), random.Random(SEED)
    deadline = time.monotonic() + 300
    while work.poll() is None and time.monotonic() < deadline:
        ebb.drain_any(chance)
        time.sleep(chance.uniform(0, 3))
    work.kill()
    report = work.communicate()[0]
    print(report, len(ebb.logged("is gone")), "workers left meanwhile")
    assert work.returncode == 0, report + ebb.explain()
    assert not dask.restarted_shuffles()
    assert len(ebb.logged("is gone")) >= 2
    dask.client.process.kill()
    ebb.run("drain", "work")
    until(lambda: not ebb.workers() and not dask.worker_processes())


@pytest.mark.parametrize("grace", ["1s", "auto"])
@pytest.mark.parametrize("way", ["stock", "plugin"])
def test_real_work_survives_drains_at_random(ebb, folder, way, grace):
    run_beside_drains(ebb, Dask(folder, **WAYS[way]), grace)


def test_so_does_the_work_that_the_older_release_can_run(ebb, folder):
    run_beside_drains(
        ebb, Dask(folder, "debian"), "1s", "reduction", "actors", "scatter", "tasks_that_submit"
    )


@pytest.mark.parametrize("version", ["current", "debian"])
def test_no_task_runs_twice_when_submits_race_drains(ebb, folder, version):
    dask = Dask(folder, version)
    (folder / "up").mkdir()
    os.mkfifo(folder / "wanted")
    subprocess.Popen([dask.python, "-P", LAB / "dask_forker.py", dask.address, folder], stderr=dask.log)
    scaler = {
        "type": "command",
        "start": [script(folder / "start", "echo $1 >wanted"), "{name}"],
        "stop": [script(folder / "stop", "kill -9 $(<up/$1); rm -f up/$1"), "{name}"],
        "list": ["ls", "up"],
    }
    # Dask never places a task that prefers one worker if none at all is open when it comes.
    subprocess.Popen(dask.worker_command("--no-nanny", "--nthreads=1"), stderr=dask.log)
    until(dask.client.workers)
    ebb.start(dask.pool(scaler=scaler, min=3, max=10))
    chance, raced, landed, submitted = random.Random(SEED), [], 0, []

    def submit(name, worker):
        submitted.append(name)
        dask.client.eval(
            f"submit_brief({name!r}, {chance.random() / 20}, workers={worker!r}, allow_other_workers=True)"
        )

    even_lead = 0.03  # of the drain, at which it wins half of the races on this machine
    while len(raced) < RACES:
        victim = min(until(lambda: set(ebb.workers(state="ready", busy=False)) - set(raced)))
        lead = even_lead + chance.uniform(-0.02, 0.02)
        command = ["sh", "-c", f'sleep {max(0, -lead):.3f}; exec "$@"', "sh", EBB, "drain", "work", victim]
        drain = subprocess.Popen([*command, "-c", ebb.policy_file], stdout=subprocess.DEVNULL)
        time.sleep(max(0, lead))
        submit(victim, victim)
        raced.append(victim)
        # And one at some later stage of an earlier drain.
        submit(f"after-{victim}", chance.choice(raced[-8:]))
        assert drain.wait() == 0
        has_landed = dask.client.eval(f"futures[{victim!r}].result(60)") == victim
        landed += has_landed
        even_lead += 0.01 if has_landed else -0.01
        if len(raced) % 10 == 0:
            dask.client.results()
            dask.client.release()
    dask.client.results()
    print(f"{landed} of {RACES} tasks came before the drain")
    assert dask.client.runs() == sorted(submitted)
    assert 0 < landed < RACES
    until(lambda: not set(ebb.workers()) & set(raced))
