import json
import shutil
import subprocess
import time
import urllib.request
from itertools import pairwise

import pytest
import yaml
from lab.base import ROOT, free_port, throughout, until
from lab.bmc import Bmcs
from lab.slurm import Slurm

NODES = [f"small-{number}" for number in range(1, 9)]
A_KILOWATT_HOUR_A_MINUTE = 60_000


def example(folder, bmcs):
    shutil.copytree(ROOT / "config/slurm-bmc", folder, dirs_exist_ok=True)
    (folder / "bmcs.csv").write_text(
        "".join(f"{node},{address}\n" for node, address in bmcs.addresses.items())
    )
    pool = yaml.safe_load((folder / "ebb.yaml").read_text())["pools"]["batch"]
    pool["scaler"]["env"] |= bmcs.environment
    pool["scale_down"]["grace"] = "1s"
    return pool


def gaps(times):
    return [later - earlier for earlier, later in pairwise(sorted(times.values()))]


def test_eight_nodes_come_on_and_go_off_two_seconds_apart_and_the_energy_matches_the_clock(ebb, folder):
    slurm, bmcs = Slurm(folder, "owned"), Bmcs(folder, "ipmi", NODES)
    pool = example(folder, bmcs)
    pool["shapes"]["small"] = {"nodes": "small-[1-8]", "watts": A_KILOWATT_HOUR_A_MINUTE}
    ebb.policy["metrics"] = f"127.0.0.1:{free_port()}"
    ebb.start(pool)
    until(lambda: all("POWERED_DOWN" in slurm.node(node) for node in NODES))
    throughout(2, lambda: not ebb.workers())
    began = int(time.time()) + 1
    until(lambda: time.time() > began)

    def metered():
        page = urllib.request.urlopen(f"http://{ebb.policy['metrics']}/metrics").read().decode()
        return (
            next(float(line.split()[1]) for line in page.splitlines() if line.startswith("ebb_energy_saved"))
            / 3.6e6
        )

    before = metered()
    slurm.finish("a")
    slurm.submit("a", "--nodes=8", f"--nodelist={','.join(NODES)}")
    until(lambda: len(bmcs.times_of("off")) == 8 and not ebb.workers(), 120)
    ended = int(time.time()) + 1
    until(lambda: time.time() > ended)
    on, off = bmcs.times_of("power=1"), bmcs.times_of("off")
    assert slurm.runs() == ["a"] and not bmcs.times_of("power=0")
    print("seconds apart:", gaps(on), gaps(bmcs.times_of("shutdown=1")))
    assert min(gaps(on) + gaps(bmcs.times_of("shutdown=1"))) > 1 and 1.85 < sum(gaps(on)) / 7 < 2.5

    # A machine counts as on from its start command until its stop command has seen it off.
    by_the_clock = (8 * (ended - began) - sum(off[node] - on[node] for node in NODES)) / 60
    saved = json.loads(ebb.run("cost", "--json", "--since", str(began), "--until", str(ended)))["saved_kwh"]
    print("kWh:", saved, "by the clock:", by_the_clock)
    assert by_the_clock - 8 * 3 / 60 < saved <= by_the_clock
    assert "have saved" in ebb.run("cost") and metered() - before == pytest.approx(saved, rel=0.25)


def test_a_bmc_that_does_not_answer_quarantines_only_its_node(ebb, folder):
    slurm, bmcs = Slurm(folder, "owned"), Bmcs(folder, "ipmi", NODES[1:3])
    bmcs.addresses["small-1"] = "127.0.0.1:9099"
    pool = example(folder, bmcs)
    pool["shapes"]["small"]["nodes"] = "small-[1-3]"
    ebb.start(pool)
    until(lambda: slurm.closed() or ebb.status()["healthy"])
    for name in "ab":
        slurm.submit(name, "--exclusive", "--no-requeue", "--exclude=small-[4-16],big-[1-4]")
    until(lambda: slurm.runs() == ["a", "b"], 120)
    assert ebb.workers(busy=True) == NODES[1:3] and ebb.workers(state="stopping") == ["small-1"]
    assert "small-1 is quarantined" in ebb.run("status") and not ebb.logged("starting no small")
    assert "ipmi-password" not in ebb.log()


def test_redfish_shuts_down_cleanly_and_cuts_the_power_of_a_machine_that_hangs(ebb, folder):
    slurm, bmcs = Slurm(folder, "owned"), Bmcs(folder, "redfish", NODES[:1])
    pool = example(folder, bmcs)
    pool["scaler"]["env"]["SHUTDOWN_SECONDS"] = 4
    pool["shapes"]["small"]["nodes"] = "small-1"
    ebb.start(pool)
    for name in ("clean", "hung"):
        (folder / name).touch()
        slurm.finish(name)
        slurm.submit(name, "--nodelist=small-1")
        until(lambda: name in slurm.runs() and not slurm.running() and not ebb.workers())
        assert bool(bmcs.times_of("power=0")) == (name == "hung") and bmcs.times_of("shutdown=1")


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('\ufeff"SMALL-1";"{}"\r\n', ""),
        ("Our BMCs\n\nnode\tbmc\tnote\nsmall-10\t127.0.0.1:1\nsmall-1\t{}\track 7", ""),
        ("small-2,{}\n", "has no row that begins with small-1"),
        ("small-1,{}\nsmall-1,127.0.0.1:1\n", "several addresses"),
    ],
)
def test_the_table_as_people_save_it(folder, table, complaint):
    bmcs = Bmcs(folder, "ipmi", NODES[:1])
    (folder / "table").write_text(table.format(bmcs.addresses["small-1"]))
    settings = bmcs.environment | {
        "BMC_TABLE": folder / "table",
        "BMC_USER": "ebb",
        "BMC_PASSWORD": "ipmi-password",
    }
    command = [
        "env",
        *(f"{name}={value}" for name, value in settings.items()),
        ROOT / "config/slurm-bmc/bmc.sh",
        "stop",
        "small-1",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert complaint in done.stderr and bool(done.returncode) == bool(complaint), done.stderr
