"""Providers whose lists lie."""

import json
import os
import signal
import subprocess

import pytest
from lab.base import lines_of, processes, script, throughout, until
from lab.dask import machines
from lab.proxy import Proxy
from lab.slurm import QUICK, Slurm


def start_a_job(ebb, slurm, *options, listing=None):
    pool = slurm.pool(listed=True)
    if listing:
        pool["scaler"]["list"] = [script(slurm.folder / "list", listing)]
    ebb.start(pool)
    job = slurm.submit("a", *options)
    until(slurm.runs)
    throughout(1.5, lambda: ebb.workers() == ["small-1"])
    return job


def slurmd():
    (pid,) = (pid for pid, words in processes().items() if words[0].endswith("slurmd"))
    return pid


@pytest.mark.parametrize("trouble", ["packets are lost", "slurmd restarts"])
def test_a_job_survives_a_list_that_omits_its_node_while_that_does_not_answer(ebb, slurm, folder, trouble):
    job = start_a_job(ebb, slurm, "--no-requeue")
    port = slurm.node("small-1", "Port")
    if trouble == "packets are lost":
        rules = (
            f"table ip lab {{ chain in {{ type filter hook input priority 0; tcp dport {port} drop; }}; }}"
        )
        subprocess.run(["nft", rules], check=True)
    else:
        pid = slurmd()
        command = processes()[pid]
        os.kill(pid, signal.SIGTERM)
    (folder / "machines/small-1").unlink()
    try:
        throughout(6, lambda: slurm.run("squeue", "-hj", job, "-o%T") == "RUNNING")
    finally:
        subprocess.run(["nft", "flush ruleset"], check=True)
    if trouble == "slurmd restarts":
        subprocess.Popen(command, stderr=subprocess.DEVNULL)
    assert ebb.logged("its scaler does not list it") and not slurm.events("node-stop")
    slurm.finish("a")
    until(lambda: "JobState=COMPLETED" in slurm.run("scontrol", "show", "job", job))
    assert slurm.runs() == ["a"]


def is_requeued(slurm, job):
    return "Restarts=1" in slurm.run("scontrol", "show", "job", job)


def cost_is_closed(ebb):
    rows = json.loads(ebb.run("cost", "--by", "worker", "--json"))["rows"]
    return [row["final"] for row in rows] == [True]


def test_a_machine_that_is_listed_as_ended_is_lost_at_once(ebb, slurm, folder):
    (past := folder / "past").write_text("small-1 ended\nsmall-2 ended\n")
    job = start_a_job(ebb, slurm, listing="ls machines; cat past")
    # The machine that had its name before says nothing of this one.
    (folder / "machines/small-1").unlink()
    until(lambda: ebb.logged("its scaler does not list it"))
    slurm.lab("node-stop", "small-1")
    with past.open("a") as more:
        more.write("small-1 Ended\r\n")
    until(lambda: is_requeued(slurm, job) and cost_is_closed(ebb), 20)
    assert ebb.logged("small-1 is lost: its scaler lists it as ended") and not ebb.logged("small-2")


def test_a_machine_that_vanishes_in_silence_is_lost_once_slurm_gives_it_up(ebb, folder):
    slurm = Slurm(folder, conf=f"{QUICK}\nSlurmdTimeout=15")
    job = start_a_job(ebb, slurm)
    slurm.lab("node-stop", "small-1")
    (folder / "machines/small-1").unlink()
    until(lambda: ebb.logged("yet its scheduler shows work on it"))
    until(lambda: is_requeued(slurm, job) and cost_is_closed(ebb), 120)
    assert ebb.logged("small-1 is lost")


def test_a_dask_worker_that_is_listed_as_ended_is_replaced_and_not_adopted_again(ebb, dask, folder):
    pool = machines(dask, folder, min=1)
    (folder / "past").touch()
    pool["scaler"] |= {"list": [script(folder / "list", "ls up; cat past")], "list_every": "200ms"}
    ebb.start(pool)
    (name,) = until(lambda: ebb.workers(state="ready"))
    (pid,) = dask.worker_processes()
    os.kill(pid, signal.SIGSTOP)  # its scheduler notices nothing
    (folder / "past").write_text(f"{name} ended\n")
    (folder / "up" / name).unlink()
    until(lambda: ebb.workers(state="ready") not in ([], [name]))
    ebb.crash_and_restart(lose_state=True)
    throughout(1, lambda: lines_of(folder / "stops") == [name] and name not in ebb.workers())


def test_a_list_that_drops_most_workers_has_failed_until_the_scheduler_agrees(ebb, dask, folder):
    pool = machines(dask, folder, min=3)
    pool["scaler"] |= {"list": [script(folder / "list", "[[ -e lie ]] || ls up")], "list_every": "200ms"}
    ebb.start(pool)
    workers = until(lambda: len(ready := ebb.workers(state="ready")) == 3 and ready)
    (folder / "lie").touch()
    until(lambda: "the list leaves out 3 of the 3 workers" in ebb.run("status"))
    throughout(3, lambda: not ebb.status()["healthy"] and not lines_of(folder / "stops"))
    for pid in dask.worker_processes():
        os.kill(pid, signal.SIGKILL)
    until(lambda: sorted(lines_of(folder / "stops")) == workers)


def test_an_empty_squeue_stops_no_worker_while_its_scheduler_cannot_be_read(
    ebb, dask, slurm, folder, monkeypatch
):
    (folder / "bin").mkdir()
    script(folder / "bin/squeue", f'[[ -e {folder}/lie && $* != *--name=* ]] || exec /usr/bin/squeue "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    slurm.lab("node-start", "small-1")
    proxy = Proxy(dask.url)
    pool = dask.pool(probe={"type": "dask", "url": proxy.url})
    pool["scaler"] |= {"type": "slurm_job", "list_every": "200ms", "options": ["--nodelist=small-1"]}
    ebb.start(pool)
    dask.client.submit("a")
    workers = until(lambda: ebb.workers(busy=True))
    throughout(1, lambda: ebb.workers(busy=True))
    proxy.fault = lambda request: request.reply(503)
    ebb.stop()
    (folder / "lie").touch()
    ebb.start()
    throughout(3, lambda: ebb.workers() == workers)
    proxy.fault = None
    throughout(3, lambda: ebb.workers() == workers)
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]


def test_a_busy_dask_worker_that_is_unlisted_and_silent_is_kept(ebb, dask, folder):
    pool = machines(dask, folder)
    pool["scaler"] |= {"list": [script(folder / "list", "[[ -e lie ]] || ls up")], "list_every": "200ms"}
    ebb.start(pool)
    dask.client.submit("a")
    until(lambda: dask.client.runs() and ebb.workers(busy=True))
    (pid,) = dask.worker_processes()
    os.kill(pid, signal.SIGSTOP)  # as a task that holds Python's lock does
    throughout(2, lambda: ebb.workers(busy=True))
    (folder / "lie").touch()
    throughout(6, lambda: not lines_of(folder / "stops"))
    os.kill(pid, signal.SIGCONT)
    dask.client.finish("a")
    assert dask.client.results() == dask.client.runs() == ["a"]
