import json
import random
import re
from xml.etree import ElementTree

import pytest
import yaml
from lab.manual import shown

PARTS = ("work", "unused", "idle", "boot")


@pytest.fixture
def site(ebb, folder):
    """Small jobs on large nodes. One job runs all the time, and the others come and go."""
    ebb.policy["pools"]["work"] = {
        "probe": {"type": "slurm"},
        "scaler": {"type": "command", "start": ["false"], "stop": ["false"]},
        "max": 50,
        "shapes": {"large": {"nodes": "large-[1-50]", "cores": 64, "price": 3.2}},
    }
    ebb.write()
    chance, rows = random.Random(1), ["JobID|Submit|ElapsedRaw|NCPUS"]
    for number in range(600):
        length, cores = (
            (7200, 4) if number % 4 == 0 else (chance.randrange(60, 1500), chance.choice([1, 2, 4]))
        )
        rows.append(f"{number}|{1_800_000_000 + 1800 * number}|{length}|{cores}")
    (folder / "jobs.txt").write_text("\n".join(rows))
    prices = [f"general-purpose.x{cores},{cores},{4 * cores},{cores / 20}" for cores in (2, 4, 8, 16, 32, 64)]
    (folder / "prices.csv").write_text("\n".join(["name,cores,memory,price", *prices, "dear4,4,16,9"]))
    return ebb


def advise(ebb, *flags, trace="jobs.txt", code=0):
    text = ebb.run("advise", trace, "--boot=3m", *flags, cwd=ebb.folder, code=code)
    return re.sub(r"^\d+%\n", "", text, flags=re.M)  # its progress


def test_the_advice_saves_on_the_last_third_and_its_yaml_does_what_it_says(site, folder):
    advice = json.loads(advise(site, "--prices=prices.csv", "--wait=2m", "--json"))
    advised = advice["advised"]
    assert advised["jobs"] == 200 and advice["meets_wait"] and "dear4" not in advice["shapes"]
    assert 3 * advised["cost"] < advice["time_out"]["cost"] < advice["always_on"]["cost"]
    for bill in ("always_on", "time_out", "present", "advised"):
        assert sum(advice[bill][f"{part}_cost"] for part in PARTS) == pytest.approx(advice[bill]["cost"])

    site.pool.update(yaml.safe_load(advice["yaml"]))
    for name, shape in site.pool["shapes"].items():
        shape["nodes"] = f"{name}-[1-{site.pool['max']}]"
    site.write()
    lines = (folder / "jobs.txt").read_text().splitlines()
    (folder / "last.txt").write_text("\n".join([lines[0], *lines[-200:]]))
    replayed = json.loads(site.run("simulate", folder / "last.txt", "--boot=3m", "--json"))
    assert replayed["cost"] == pytest.approx(advised["cost"], rel=0.01)


def test_the_last_third_has_no_say_in_the_advice(site, folder):
    lines = (folder / "jobs.txt").read_text().splitlines()
    wide = [line.rpartition("|")[0] + "|64" for line in lines[-200:]]
    (folder / "wide.txt").write_text("\n".join(lines[:-200] + wide))
    usual, other = (
        json.loads(advise(site, "--prices=prices.csv", "--json", trace=name))
        for name in ("jobs.txt", "wide.txt")
    )
    assert usual["yaml"] == other["yaml"] and usual["advised"]["cost"] < other["advised"]["cost"]


def test_only_what_is_up_most_of_the_time_is_worth_buying(site):
    (purchase,) = json.loads(advise(site, "--buy=large=1.6", "--json"))["buy"]
    assert purchase["machines"] == 1 and purchase["saving"] == pytest.approx(1.6 * 100, rel=0.05)
    assert "no machine is worth buying" in advise(site, "--buy=110%")


def test_the_manuals_command_fits_one_screen_and_plots(site, folder):
    text = site.run(*shown("tuning.md", "ebb advise").split()[1:], cwd=folder)
    assert "UNUSED CORES" in text and "scale_down: {" in text and len(text.splitlines()) <= 24
    advise(site, "--plot=bills.svg")
    assert "unused cores" in "".join(ElementTree.parse(folder / "bills.svg").getroot().itertext())


def test_each_refusal_names_its_cause(site, folder):
    assert "Nothing reaches a mean wait" in advise(site, "--wait=0s")
    assert "60%" in advise(site, "--buy=cheap", code=2)
    assert "No such file" in advise(site, "--prices=missing", code=1)
    del site.pool["shapes"]["large"]["price"]
    site.write()
    assert "no shape has a price" in advise(site, code=1)
