import pytest
from lab.base import throughout, until

BOOT = 6


@pytest.fixture
def site(ebb, slurm):
    """ebb has seen one boot."""
    ebb.start(slurm.pool(before_start=f"sleep {BOOT}", max=2))
    slurm.finish("first")
    slurm.submit("first")
    until(slurm.runs)
    slurm.until_all_off()
    return slurm


def test_a_node_is_ready_for_a_begin_time_and_a_wrong_guess_costs_one_idle_node(ebb, site):
    job = site.submit("timed", "--begin=now+14")
    until(lambda: ebb.logged(f"starting 1 small for job {job}, which should soon"))
    assert site.job_field(job, "Reason") == "BeginTime"
    assert f"job {job}" in ebb.explain()
    until(lambda: "timed" in site.runs())
    assert len(site.started()) == 2
    site.finish("timed")
    site.until_all_off()

    job = site.submit("never", "--begin=now+12")
    until(lambda: ebb.logged(f"for job {job}, which"))
    site.run("scontrol", "hold", job)
    until(lambda: len(ebb.logged("is gone")) == 3)
    site.until_all_off()
    assert len(ebb.logged("starting")) == 3 and "never" not in site.runs()


def test_a_node_is_ready_when_a_job_should_end_and_goes_if_that_runs_on(ebb, site):
    site.run("sbatch", "--wait", "--job-name=stage", "--output=/dev/null", "--wrap=sleep 9")
    first = site.submit("overdue", "--job-name=stage")
    second = site.submit("next", f"--dependency=afterok:{first}", "--gres=gpu:1")
    until(lambda: ebb.logged(f"starting 1 big for job {second}, which"))
    assert "overdue" in site.runs()
    until(lambda: any(name.startswith("big") for name in site.events("node-stop")))
    throughout(3, lambda: len(ebb.logged("starting 1 big")) == 1)
    site.finish("overdue", "next")
    until(lambda: "next" in site.runs())
