import contextlib
import socket
import struct
import subprocess
import threading

import pytest
from lab.base import footprint, lines_of, script, throughout, until
from lab.dask import WAYS, Dask, machines

WAIT = "until [[ -e {} ]]; do sleep 0.1; done".format
BOTH = pytest.mark.parametrize("version", ["current", "debian"])


@pytest.mark.parametrize(
    "options",
    [*WAYS.values(), {"version": "debian"}, {"version": "debian", "plugin": True}],
    ids=str,
)
def test_nothing_lands_on_a_machine_that_is_being_stopped(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(machines(dask, folder, before_stop=WAIT("halt"), nanny=True))
    dask.client.finish("first")
    dask.client.submit("first")
    assert dask.client.results() == ["first"]
    dask.client.release()
    (stopping,) = until(lambda: lines_of(folder / "stops"))
    throughout(3, lambda: stopping not in dask.client.workers())
    dask.client.submit("a")
    dask.client.eval("futures.update(value=client.scatter('value', timeout=60))")
    until(lambda: "a" in dask.client.runs())
    (folder / "halt").touch()
    until(lambda: stopping not in ebb.workers())
    dask.client.finish("a")
    assert dask.client.results() == ["a", "value"]
    assert dask.client.runs() == ["a", "first"]


@pytest.mark.parametrize(
    "cause, options",
    [
        ("max_age", {}),
        ("size", {}),
        ("drain", {}),
        ("drain", {"version": "debian"}),
        ("drain", WAYS["plugin only"]),
    ],
    ids=str,
)
def test_a_worker_that_always_has_tasks_is_replaced(ebb, folder, cause, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=1, shapes={"small": {"cores": 2}}))
    dask.client.eval("stream(2000, 0.3)")
    (first,) = until(lambda: ebb.workers(busy=True))
    if cause == "drain":
        ebb.run("drain", "work", first)
    else:
        ebb.pool.update({"max_age": "4s"} if cause == "max_age" else {"shapes": {"small": {"cores": 3}}})
        ebb.reload()
    until(lambda: ebb.workers(busy=True) not in ([], [first]))
    before = len(dask.client.runs())
    runs = until(lambda: len(runs := dask.client.runs()) > before + 6 and runs)
    assert len(set(runs)) == len(runs)


@BOTH
@pytest.mark.parametrize("lose_state", [False, True])
def test_a_drain_outlasts_the_daemon_and_the_last_result_moves(ebb, folder, version, lose_state):
    dask = Dask(folder, version)
    ebb.start(dask.pool(shapes={"small": {"cores": 2}}))
    dask.client.submit("a")
    (leaving,) = until(lambda: ebb.workers(busy=True))
    ebb.run("drain", "work", leaving)
    until(lambda: dask.closed_workers() == [leaving])
    ebb.crash_and_restart(lose_state)
    dask.client.submit("b")
    until(lambda: len(ebb.workers(busy=True)) == 2)
    dask.client.finish("a")
    until(lambda: leaving not in ebb.workers())
    dask.client.finish("b")
    assert dask.client.results() == dask.client.runs() == ["a", "b"]


@pytest.mark.parametrize("secedes", [True, False])
@pytest.mark.parametrize("options", [{}, {"version": "debian"}, WAYS["plugin only"]], ids=str)
def test_a_task_that_waits_for_its_child_is_not_left_waiting_by_a_drain(ebb, folder, options, secedes):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=1, shapes={"small": {"cores": 2}}))
    dask.client.eval(f"futures.update(parent=client.submit(parent, sys.argv[2], 'parent', {secedes}))")
    (only,) = until(lambda: ebb.workers(busy=True))
    ebb.run("drain", "work", only)
    until(dask.closed_workers)
    dask.client.finish("parent", "child")
    assert dask.client.eval("futures['parent'].result(60)") == "child"
    dask.client.release()
    until(lambda: not ebb.workers())
    assert dask.client.runs() == ["child", "parent"]


@pytest.mark.parametrize("options", [{}, {"version": "debian"}, WAYS["plugin only"]], ids=str)
def test_a_closed_worker_finishes_the_tasks_that_it_was_given(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=1, shapes={"small": {"cores": 2}}))
    dask.client.submit("a", "b")
    until(lambda: dask.client.runs() == ["a", "b"])
    (only,) = ebb.workers()
    dask.client.submit("c", workers=only)
    until(lambda: dask.client.eval("sum(map(len, client.processing().values()))") == 3)
    ebb.run("drain", "work", only)
    until(dask.closed_workers)
    dask.client.eval("fire_and_forget(futures.pop('b'))")
    dask.client.submit("new")
    dask.client.finish("b")
    until(lambda: dask.client.runs() == ["a", "b", "c"])
    assert dask.closed_workers() == [only]


@pytest.mark.parametrize("options", [{}, {"version": "debian"}, WAYS["plugin only"]], ids=str)
def test_a_task_that_is_pinned_to_a_closed_worker_runs_before_that_leaves(ebb, folder, options):
    dask = Dask(folder, **options)
    ebb.start(dask.pool(max=2))
    dask.client.submit("a")
    (leaving,) = until(lambda: ebb.workers(busy=True))
    dask.client.submit("pinned", workers=leaving)
    until(lambda: dask.client.eval("sum(map(len, client.processing().values()))") == 2)
    ebb.run("drain", "work", leaving)
    until(dask.closed_workers)
    dask.client.finish("a", "pinned")
    until(lambda: leaving not in ebb.workers())
    assert dask.client.runs() == ["a", "pinned"] == dask.client.results()


@pytest.mark.parametrize("hold", ["pause", "failing list"])
def test_a_hold_leaves_no_worker_half_drained(ebb, dask, folder, hold):
    pool = machines(dask, folder, max=1)
    pool["scaler"] |= {"list": [script(folder / "list", "[[ ! -e fail ]] && ls up")], "list_every": "200ms"}
    ebb.start(pool)
    dask.client.submit("a")
    (leaving,) = until(lambda: ebb.workers(busy=True))
    ebb.run("drain", "work", leaving)
    until(dask.closed_workers)
    ebb.run("pause", "work") if hold == "pause" else (folder / "fail").touch()
    dask.client.submit("b")
    dask.client.finish("a", "b")
    until(lambda: dask.client.runs() == ["a", "b"])
    dask.client.release()
    ebb.run("resume", "work") if hold == "pause" else (folder / "fail").unlink()
    until(lambda: not ebb.workers())


def test_a_nanny_that_cannot_be_reached_holds_up_no_drain(ebb, dask):
    ebb.start(dask.pool(min=1, nanny=True))
    until(lambda: ebb.workers(state="ready"))
    wrong = "lambda dask_scheduler: [setattr(each, 'nanny', 'none://x') for each in dask_scheduler.workers.values()]"
    dask.client.eval(f"client.run_on_scheduler({wrong})")
    ebb.run("drain", "work")
    until(lambda: not ebb.workers())


def test_a_worker_that_is_no_longer_needed_joins_before_it_is_stopped(ebb, dask, folder):
    ebb.start(machines(dask, folder, before_start=WAIT("boot"), before_stop=WAIT("halt")))
    dask.client.submit("withdrawn")
    until(lambda: lines_of(folder / "starts"))
    dask.client.release()
    until(lambda: "leaves once it has joined" in ebb.explain())
    assert not lines_of(folder / "stops")
    (folder / "boot").touch()
    until(lambda: lines_of(folder / "stops"))
    assert ebb.logged("is ready") and not dask.client.workers()


def test_a_retirement_that_a_user_began_is_completed(ebb, dask):
    ebb.start(dask.pool(grace="1h", min=1))
    (first,) = until(lambda: ebb.workers(state="ready"))
    dask.client.eval(f"client.retire_workers(names=[{first!r}], close_workers=False, remove=False) and 1")
    dask.client.submit("a")
    until(lambda: dask.client.runs() and first not in ebb.workers())
    assert ebb.logged("its scheduler is retiring it")


def test_a_site_that_forbids_running_code_on_workers_can_still_drain(ebb, folder, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__BLOCKED_HANDLERS", '["broadcast", "run_function"]')
    dask = Dask(folder)
    ebb.start(dask.pool(max=1, nanny=True, shapes={"small": {"cores": 2}}))
    dask.client.eval("stream(2000, 0.3)")
    (first,) = until(lambda: ebb.workers(busy=True))
    ebb.run("drain", "work", first)
    until(lambda: ebb.workers(busy=True) not in ([], [first]))
    runs = dask.client.runs()
    assert len(set(runs)) == len(runs) and not ebb.logged("cannot")


def test_with_no_way_to_drain_machines_are_held_until_the_port_is_open(ebb, folder):
    dask = Dask(folder, shut=True)
    ebb.start(machines(dask, folder, min=1))
    advice = "so no worker is stopped; open that port to this machine"
    assert advice in ebb.run("check", "--connect")
    until(lambda: ebb.workers(state="ready") and advice in ebb.run("status"))
    ebb.pool["max_age"] = "1s"
    ebb.reload()
    until(lambda: advice in ebb.run("status"))
    dask.client.process.kill()
    throughout(2, lambda: ebb.started() == 1)
    ebb.run("drain", "work")
    throughout(3, lambda: not lines_of(folder / "stops"))
    assert "held, because it cannot be drained" in ebb.explain()
    ebb.pool["probe"]["drain_address"] = dask.address
    ebb.reload()
    until(lambda: not ebb.workers())
    assert "can be drained" in ebb.run("check", "--connect")


def test_with_no_way_to_drain_processes_go_once_no_client_is_there(ebb, folder):
    dask = Dask(folder, shut=True)
    ebb.start(dask.pool())
    dask.client.finish("a")
    dask.client.submit("a")
    assert dask.client.results() == ["a"]
    dask.client.release()
    until(lambda: "only while no client is connected" in ebb.run("status"))
    throughout(3, dask.worker_processes)
    dask.client.process.kill()
    until(lambda: not ebb.workers())


def test_the_port_is_found_beside_the_dashboard_when_workers_dial_another_name(ebb, dask):
    pool = dask.pool()
    pool["probe"]["scheduler"] = "tcp://127.0.0.1:1"
    ebb.policy["pools"]["work"] = pool
    ebb.write()
    assert "can be drained" in ebb.run("check", "--connect")


def test_another_scheduler_on_that_port_is_not_taken_for_this_one(ebb, dask, folder):
    ebb.policy["pools"]["work"] = dask.pool(probe=dask.probe | {"drain_address": Dask(folder).address})
    ebb.write()
    assert "another scheduler answers there" in ebb.run("check", "--connect")


def message(frame):
    return struct.pack("<3Q", 16 + len(frame), 1, len(frame)) + frame


@pytest.mark.parametrize(
    "reply, complaint",
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "not Dask's"),
        (struct.pack("<2Q", 8, 1 << 60), "not Dask's"),
        (message(b"\x91" * 100_000), "nests too deep"),
        (message(b"\xdd\xff\xff\xff\xff" + b"\xc0" * 20_000_000), "too many values"),
        (message(b"\xdb\xff\xff\xff\xff"), "cut short"),
        (message(b"\x80") * 2, "no Dask scheduler"),
        (b"", "no answer within 1s"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_port_that_answers_wrongly_is_named_and_prevents_no_start(ebb, dask, reply, complaint):
    server, kept = socket.create_server(("127.0.0.1", 0)), []

    def serve():
        while True:
            kept.append(server.accept()[0])
            with contextlib.suppress(OSError):
                kept[-1].sendall(reply)

    threading.Thread(target=serve, daemon=True).start()
    probe = dask.probe | {"drain_address": f"127.0.0.1:{server.getsockname()[1]}", "timeout": "1s"}
    ebb.start(dask.pool(min=1, probe=probe))
    until(lambda: ebb.logged(complaint) and ebb.workers(state="ready"))
    assert footprint(ebb.process.pid)[0] < 150


@BOTH
def test_tls_with_the_users_certificate_files(ebb, folder, monkeypatch, version):
    for name in ("dask", "other"):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "True")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", f"{folder}/dask.pem")
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", f"{folder}/dask.pem")
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY", f"{folder}/dask.key")
    dask = Dask(folder, version, protocol="tls")
    ebb.start(dask.pool())
    assert "probe.tls" in ebb.run("check", "--connect")
    ebb.pool["probe"]["tls"] = {"ca_file": "other.pem", "cert_file": "dask.pem", "key_file": "dask.key"}
    ebb.write()
    assert "not trusted" in ebb.run("check", "--connect")
    ebb.pool["probe"]["tls"]["ca_file"] = "dask.pem"
    ebb.reload()
    dask.client.submit("a", "b")
    until(lambda: len(dask.client.runs()) == 2)
    dask.client.finish("a", "b")
    until(lambda: len(ebb.workers()) == 1)
    assert dask.client.results() == dask.client.runs() == ["a", "b"]
