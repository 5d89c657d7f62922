import json
import sqlite3
import subprocess

from lab.base import EBB, ROOT, throughout, until


def test_help_version_and_usage(ebb):
    assert ebb.run("--version").startswith("ebb 0.")
    assert "--dry-run" in ebb.run("run", "--help")
    ebb.run("stauts", code=2)
    assert "cannot read" in ebb.run("check", code=2)
    ebb.write()
    assert "not running" in ebb.run("status", code=1)


def test_check_reports_every_error_with_its_line(ebb):
    ebb.policy_file.write_text(
        "pools:\n  work:\n    probe: {type: dsk}\n    scaler: {type: process, command: [x]}\n    max: -4\n"
        "    spair: 1\n    min: 0\n    min: 0\n    scale_down: {grace: 90}\n    shapes: {a: {cores: 1, memory: lots}}\n"
    )
    for command in ("check", "run"):
        lines = ebb.run(command, code=2).splitlines()
        assert [line.split(": ")[0] for line in lines] == [
            f"{ebb.policy_file}:{n}" for n in (3, 5, 6, 8, 9, 10)
        ]
    done = subprocess.run([EBB, "check", "--json", "-c", ebb.policy_file], capture_output=True)
    assert json.loads(done.stdout)["errors"] == lines


def test_a_dry_run_says_what_it_would_do_and_does_nothing(ebb, dask):
    ebb.start(dask.pool(), "--dry-run")
    dask.client.submit("a", "b")
    until(lambda: ebb.logged("starting 2 small for 2 waiting tasks (dry run)"))
    throughout(1, lambda: not dask.worker_processes())
    assert len(ebb.logged("starting")) == 1
    assert not ebb.state_dir.exists()
    assert "the scheduler answers" in ebb.run("check", "--connect")


def test_pause_survives_a_restart_and_drain_lets_work_finish(ebb, dask):
    ebb.start(dask.pool(grace="1h", min=2))
    until(lambda: len(ebb.workers(state="ready")) == 2)
    assert "did you mean 'work'" in ebb.run("pause", "wrok", code=2)
    ebb.run("pause", "work")
    ebb.stop()
    ebb.start()
    dask.client.submit("a", "b", "c")
    until(lambda: ebb.status()["pending"] == 1)
    throughout(1, lambda: ebb.started() == 2)
    assert "the pool is paused" in ebb.explain()
    ebb.run("resume", "work")
    until(lambda: len(ebb.workers(busy=True)) == 3)

    ebb.run("drain", "work")
    throughout(1, lambda: len(ebb.workers()) == 3)
    dask.client.finish("a", "b", "c")
    assert dask.client.results() == dask.client.runs() == ["a", "b", "c"]
    dask.client.release()
    until(lambda: not ebb.workers())
    ebb.run("resume", "work")
    one, other = until(lambda: len(ebb.workers()) == 2 and ebb.workers())
    ebb.run("drain", "work", "nobody", code=2)
    ebb.run("drain", "work", one)
    until(lambda: one not in ebb.workers() and len(ebb.workers()) == 2)
    assert other in ebb.workers()

    watch = subprocess.Popen(
        [EBB, "status", "--watch", "--json", "-c", ebb.policy_file], stdout=subprocess.PIPE
    )
    assert [json.loads(watch.stdout.readline())["pools"][0]["name"] for _ in range(2)] == ["work", "work"]


def test_only_root_and_the_group_may_steer(ebb, folder):
    ebb.start()
    copy = subprocess.run(["cp", EBB, folder / "ebb"], check=True).args[-1]

    def status(group):
        command = [copy, "status", "-c", ebb.policy_file]
        return subprocess.run(
            command, user="nobody", group=group, extra_groups=[], capture_output=True, text=True
        )

    assert status("root").returncode == 0
    assert "permission denied" in status("nogroup").stderr
    ebb.state_dir.chmod(0o755)
    assert "permission denied" in status("nogroup").stderr


def test_the_packaged_policy_starts_and_reloads(ebb):
    packaged = (ROOT / "packaging/ebb.yaml").read_text()
    ebb.write = lambda: ebb.policy_file.write_text("state_dir: state\n" + packaged)
    ebb.start()
    ebb.reload()


def test_a_removed_pool_drains_even_across_a_restart_and_each_life_is_recorded(ebb, dask):
    ebb.start(dask.pool())
    dask.client.submit("a")
    until(lambda: ebb.workers(busy=True))

    ebb.policy["name"] = "other"
    ebb.write()
    assert "ebb.yaml:1: name cannot change" in ebb.run("reload", code=2)
    ebb.policy["name"] = "head"
    ebb.policy_file.write_text("name: head\nstate_dir: state\npools:\n")
    assert "pools: {}" in ebb.run("reload", code=2) and not ebb.logged("no longer in the policy")

    ebb.policy["pools"] = {}
    ebb.reload()
    ebb.crash_and_restart(lose_state=False)
    until(lambda: ebb.workers(busy=True))
    dask.client.finish("a")
    assert dask.client.results() == ["a"]
    until(lambda: not ebb.workers(busy=True))
    dask.client.release()
    until(lambda: ebb.logged("has drained"))
    assert not dask.worker_processes()

    database = sqlite3.connect(ebb.state_dir / "ebb.db")
    ((began, ended),) = database.execute("SELECT began, ended FROM workers")
    spans = database.execute("SELECT phase, began, ended FROM spans ORDER BY began").fetchall()
    assert [span[0] for span in spans][0] == "boot" and [span[0] for span in spans][-2:] == ["busy", "idle"]
    assert [span[1] for span in spans] + [ended] == [began] + [span[2] for span in spans]


def test_workers_of_another_owner_are_reported_and_left_alone(ebb, dask):
    ebb.start(dask.pool(min=1))
    until(lambda: ebb.workers(state="ready"))
    ebb.pool["min"], ebb.policy["name"] = 0, "other"
    ebb.crash_and_restart(lose_state=True)
    until(lambda: ebb.logged("under another owner"))
    throughout(2, lambda: len(dask.worker_processes()) == 1)


def test_a_worker_of_the_old_scheduler_is_held_when_the_url_changes(ebb, dask, folder):
    ebb.start(dask.pool(scale_up={"boot_timeout": "1h"}))
    dask.client.submit("a")
    until(lambda: ebb.workers(busy=True))
    (folder / "other").mkdir()
    ebb.pool["probe"]["url"] = type(dask)(folder / "other").url
    ebb.reload()
    until(lambda: "another scheduler" in ebb.explain())
    throughout(2, lambda: dask.worker_processes())
