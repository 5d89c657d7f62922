import gzip
import json
import subprocess
from xml.etree import ElementTree

import pytest
import yaml
from lab.base import until
from lab.manual import shown

SWF = "".join(f"{n} {n * 4000} 0 3600 4 {'-1 ' * 13}\n" for n in range(30))


@pytest.fixture
def site(ebb, folder):
    ebb.policy["pools"]["work"] = {
        "probe": {"type": "slurm"},
        "scaler": {"type": "command", "start": ["false"], "stop": ["false"]},
        "max": 1_000_000,
        "scale_down": {"grace": "1h"},
        "shapes": {"node": {"nodes": "node-[1-8]", "cores": 2, "price": 1}},
    }
    ebb.write()
    (folder / "jobs.swf").write_text(SWF)
    return ebb


def simulate(ebb, trace, *flags, code=0):
    return ebb.run("simulate", ebb.folder / trace, "--boot", "3m", *flags, code=code)


def test_a_replay_reads_a_plain_or_gzipped_file_or_a_pipe_and_changes_nothing(site, folder):
    (folder / "jobs.gz").write_bytes(gzip.compress(SWF.encode()))
    result = json.loads(simulate(site, "jobs.swf", "--json"))
    assert (result["jobs"], result["used_hours"], result["mean_wait_seconds"]) == (30, pytest.approx(60), 6)
    assert result["cost"] == pytest.approx(result["used_hours"] + result["wasted_hours"])
    assert json.loads(simulate(site, "jobs.gz", "--json")) == result
    assert json.loads(site.run("simulate", "/dev/stdin", "--boot=3m", "--json", input=SWF)) == result
    assert not site.state_dir.exists()


def test_a_sweep_ends_with_yaml_that_does_what_it_says(site):
    text = simulate(site, "jobs.swf", "--sweep")
    assert "<- today's policy" in text
    today = json.loads(simulate(site, "jobs.swf", "--json"))
    site.pool.update(yaml.safe_load([line for line in text.splitlines() if "scale_down" in line][-1]))
    site.write()
    after = json.loads(simulate(site, "jobs.swf", "--json"))
    assert after["wasted_hours"] < today["wasted_hours"]
    assert after["mean_wait_seconds"] <= today["mean_wait_seconds"]


@pytest.mark.parametrize("flags, label", [([], "workers paid for"), (["--sweep"], "fixed grace")])
def test_plots(site, folder, flags, label):
    picture = folder / 'it\'s `a` "plot".svg'
    simulate(site, "jobs.swf", "--plot", picture, *flags)
    assert label in "".join(ElementTree.parse(picture).getroot().itertext())


def test_the_manuals_command(site, folder):
    (folder / "jobs.txt").write_text(SWF)
    words = shown("tuning.md", "ebb simulate").split()
    assert "scale_down: {" in site.run(*words[1:], cwd=folder)
    assert (folder / "sweep.svg").stat().st_size


def test_each_refusal_names_its_cause(site, folder):
    (folder / "cut.gz").write_bytes(gzip.compress(SWF.encode())[:-20])
    (folder / "steps").write_text("JobID|Submit|Elapsed|NCPUS\n1.0|2027-01-01|01:00|1\n")
    assert "cut short" in simulate(site, "cut.gz", code=1)
    assert "No such file" in simulate(site, "missing", code=1)
    assert "Is a directory" in simulate(site, ".", code=1)
    assert "1 that are job steps" in simulate(site, "steps", code=1)
    assert "did you mean 'work'" in simulate(site, "jobs.swf", "--pool", "wrok", code=2)
    assert "needs a unit" in site.run("simulate", "x", "--boot", "180", code=2)
    assert "boot_timeout" in site.run("simulate", folder / "jobs.swf", "--boot", "1h", code=1)
    del site.pool["shapes"]["node"]["cores"]
    site.write()
    assert "neither in the policy nor in" in simulate(site, "jobs.swf", code=2)


def test_the_ledger_is_a_trace_and_the_store_knows_the_size_of_nodes(ebb, slurm):
    ebb.start(slurm.pool())
    slurm.submit("a", "--nodes=2", "--exclusive")
    until(lambda: slurm.runs() and ebb.workers(busy=True))
    until(lambda: slurm.run("squeue", "-ho%M") > "0:01")
    slurm.finish("a")
    slurm.until_all_off()
    ebb.stop()
    result = json.loads(simulate(ebb, "state/ebb.db", "--json"))
    assert (result["jobs"], result["starts"], result["mean_wait_seconds"]) == (1, 2, 180)


def test_auto_keeps_dask_workers_for_a_reason_and_across_a_restart(ebb, dask):
    ebb.start(dask.pool(scale_down={"grace": "auto", "wait_weight": 100_000}))
    dask.client.submit("a", "b")
    until(lambda: len(dask.client.runs()) == 2)
    dask.client.finish("a", "b")
    dask.client.results()
    dask.client.release()
    until(lambda: ebb.explain().count("kept, because work for up to 2 workers is expected every") == 2)
    ebb.stop()
    ebb.start()
    until(lambda: ebb.explain().count("kept, because") == 2)
    assert not ebb.logged("stopping")

    ebb.pool["scale_down"]["wait_weight"] = 0.001
    ebb.reload()
    until(lambda: not dask.worker_processes())
    assert ebb.logged("idle, and work that needs it is expected only every")


def test_a_schedule_follows_the_real_clock(ebb, dask):
    today = subprocess.check_output(["date", "-u", "+%a", "-d", "-1 hour"], text=True).strip()
    tomorrow = subprocess.check_output(["date", "-u", "+%a", "-d", "+1 hour"], text=True).strip()
    ebb.start(dask.pool(schedule=[{"days": f"{today}-{tomorrow}", "min": 1, "max": 4}]))
    until(lambda: ebb.workers(state="ready"))
    assert (ebb.status()["min"], ebb.status()["max"]) == (1, 4)
