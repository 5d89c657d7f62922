import json
import re

import pytest
from lab.base import throughout, until


def comment_of(slurm, job):
    found = re.search(r"AdminComment=(.*)", slurm.run("scontrol", "show", "job", job))
    return found[1].strip() if found else ""


def priced_pool(slurm, **more):
    shapes = {
        "small": {"nodes": "small-[1-16]", "price": 3600},
        "big": {"nodes": "big-[1-4]", "price": 36000},
    }
    return slurm.pool(shapes=shapes, **more)


def test_an_account_that_has_spent_its_budget_starts_no_node_and_holds_up_no_other(ebb, slurm):
    ebb.start(priced_pool(slurm, budget={"accounts": {"Bio": {"per_month": 2}, "*": {"per_month": 9000}}}))
    slurm.submit("first", "--account=bio", "--exclusive")
    until(lambda: ebb.logged("the budget of account bio (2 per month) is spent"))
    held = slurm.submit("held", "--account=bio", "--exclusive", "--comment=mine")
    array = slurm.submit("array", "--account=bio", "--exclusive", "--array=1-3")
    until(lambda: slurm.queue("--account=bio", field="%r") == ["JobHeldAdmin"] * 4 + ["None"])
    assert "budget of account bio" in comment_of(slurm, held) and slurm.job_field(held, "Comment") == "mine"
    assert "the budget of account bio (2 per month) is spent; it should start in about" in ebb.run(
        "why", held
    )
    assert ebb.run_as_nobody("why") == "nothing of yours waits\n"
    assert len(slurm.started()) == 1

    slurm.submit("other", "--account=physics", "--exclusive")
    until(lambda: slurm.runs() == ["first", "other"])
    ebb.crash_and_restart(lose_state=False)
    throughout(3, lambda: len(slurm.started()) == 2 and slurm.runs() == ["first", "other"])
    ebb.pool["budget"]["accounts"]["Bio"]["per_month"] = 9000
    ebb.reload()
    until(lambda: slurm.runs() == ["array"] * 3 + ["first", "held", "other"])
    until(lambda: not comment_of(slurm, held))
    slurm.finish("first", "held", "other", "array")
    slurm.until_all_off()

    jobs = ebb.cost("job")
    assert {f"{array}_{task}" for task in (1, 2, 3)} < set(jobs)
    assert (jobs[held]["user"], jobs[held]["account"]) == ("root", "bio")
    total = json.loads(ebb.run("cost", "--json"))["total"]
    spread = ebb.cost("account,user", "--spread")
    assert set(spread) == {"bio root", "physics root"}
    assert sum(row["cost"] for row in spread.values()) == pytest.approx(total)
    assert ebb.cost("pool", "--account=bio", "--spread")["work"]["cost"] == pytest.approx(
        spread["bio root"]["cost"]
    )
    heading, row, _ = ebb.run("cost", "--csv", "--by=account,user", "--spread").splitlines()
    assert heading.startswith("account,user,cost,") and re.match(r'"bio","root",\d+\.\d\d,', row)


def test_a_job_says_what_holds_it_back_until_ebb_lets_go(ebb, slurm):
    ebb.start(slurm.pool(max=1, budget={"accounts": {"bio": {"per_day": 0}}}))
    slurm.submit("runs", "--exclusive")
    until(slurm.runs)
    waits, held = slurm.submit("waits", "--exclusive"), slurm.submit("held", "--account=bio")
    slurm.run("scontrol", "update", f"job={waits}", "admincomment=the site's")
    until(lambda: re.fullmatch(r"the site's\|ebb \w+: the pool is at its max of 1", comment_of(slurm, waits)))
    assert slurm.job_field(held, "Priority") == "0"
    ebb.stop()
    ebb.run("release")
    assert comment_of(slurm, waits) == "the site's" and slurm.job_field(held, "Priority") != "0"
