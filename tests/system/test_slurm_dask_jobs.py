import os

from lab.base import script, throughout, until
from lab.dask import Dask
from lab.slurm import Slurm


def jobs_pool(dask, *flags, **scaler):
    command = dask.worker_command(*flags)
    return dask.pool(scaler={"type": "slurm_job", "command": command, "list_every": "1s", **scaler})


def test_dask_on_slurm_jobs_on_nodes_that_ebb_powers_on(ebb, slurm, folder):
    dask = Dask(folder)
    folder.chmod(0o777)
    ebb.policy["pools"]["nodes"] = slurm.pool(before_start="until [[ -e go ]]; do sleep 0.1; done")
    pool = jobs_pool(
        dask,
        "--nworkers=4",
        "--local-directory",
        str(folder / "it's $here"),
        user="nobody",
        env={"HOME": "/tmp"},
    )
    ebb.start(
        pool | {"scale_up": {"boot_timeout": "10s"}, "shapes": {"four": {"cores": 4, "memory": "4GiB"}}}
    )
    dask.client.submit("a")
    until(lambda: "waits in the queue" in ebb.explain())
    throughout(11, lambda: len(ebb.workers(state="starting")) == 1)
    ebb.crash_and_restart(lose_state=True)
    (folder / "go").touch()
    until(lambda: dask.client.runs() and len(dask.client.workers()) == 4)
    assert slurm.run("squeue", "-ho%u") == "nobody" and (folder / "it's $here").exists()
    until(lambda: ebb.workers(busy=True))
    throughout(2, lambda: len(ebb.workers(busy=True)) == 1)
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    slurm.until_all_off()
    assert len(slurm.run("squeue", "-h", "--states=all").splitlines()) == 1 and slurm.started() == ["big-1"]


def test_a_worker_job_that_squeue_hides_is_cancelled(ebb, folder, monkeypatch):
    slurm, dask = Slurm(folder, conf="PrivateData=jobs"), Dask(folder)
    (folder / "bin").mkdir()
    script(folder / "bin/squeue", 'exec setpriv --reuid=daemon /usr/bin/squeue "$@"')
    monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")
    ebb.start(jobs_pool(dask, user="nobody"))
    dask.client.submit("a")
    until(lambda: ebb.logged("squeue hides the jobs of nobody") and not ebb.workers())
    assert set(slurm.run("/usr/bin/squeue", "--states=all", "-ho%T").split()) == {"CANCELLED"}


def test_workers_are_replaced_before_their_time_limit(ebb, slurm, folder):
    dask = Dask(folder, plugin=True)
    slurm.lab("node-start", "big-1")
    ebb.start(
        jobs_pool(dask, "--no-nanny", time_limit="1m")
        | {"max": 3, "shapes": {"four": {"cores": 4, "memory": "1GiB"}}}
    )
    nap = f"lambda n: (open('{folder}/runs', 'a').write(f'{{n}}\\n'), __import__('time').sleep(1), n)[-1]"
    dask.client.eval(f"futures.update(enumerate(client.map({nap}, range(480))))")
    assert dask.client.results() == sorted(map(int, dask.client.runs())) == list(range(480))
    assert ebb.logged("near its time limit") and "TIMEOUT" not in slurm.run("squeue", "--states=all", "-ho%T")


def test_a_job_that_fails_keeps_its_output_and_is_quoted(ebb, slurm, folder):
    dask = Dask(folder)
    slurm.lab("node-start", "big-1")
    command = ["sh", "-c", "echo first; echo 'no such | module' >&2; exit 3"]
    ebb.start(jobs_pool(dask, command=command, env={"HOME": str(folder)}))
    dask.client.submit("a")
    until(lambda: ebb.logged("ended as FAILED: first no such module"))
    (log,) = (folder / ".ebb/logs").iterdir()
    assert log.read_text() == "first\nno such | module\n"
