"""Times ebb and its peers side by side: from a submit to the first start requested, or on Kubernetes to 200 pods.

Each trial gets a new scheduler or a cluster with every node off, and submits at a random point of the
autoscaler's cycle. The contenders take turns, so that a change in the machine's load hits all alike.
"""

import argparse
import http.client
import json
import os
import random
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from distributed import SpecCluster  # noqa: E402
from distributed.deploy.spec import ProcessInterface  # noqa: E402
from lab.base import kill_all_but, lines_of, processes, script, until  # noqa: E402
from lab.daemon import Ebb  # noqa: E402
from lab.dask import Dask  # noqa: E402
from lab.kubernetes import HOST, Kubernetes, Namespace  # noqa: E402
from lab.slurm import Slurm  # noqa: E402

PODS = 200

TUNED_ADAPTIVE = {"interval": "100ms", "target_duration": "100ms", "wait_count": 10}
TUNED_SLURM = """SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmctldParameters=power_save_interval=1
ResumeRate=0"""


def stamp_script(folder: Path) -> str:
    return script(folder / "stamp", f"echo $EPOCHREALTIME >>{folder}/stamps")


def first_stamp(folder: Path) -> float:
    return float(until(lambda: lines_of(folder / "stamps"))[0])


def stamping_scaler(folder: Path) -> dict[str, object]:
    return {"type": "command", "start": [stamp_script(folder)], "stop": ["true"], "list": ["true"]}


def submit_to_dask(dask: Dask, folder: Path) -> float:
    time.sleep(1 + random.random())
    submitted = dask.client.submit(*"abcdefgh")
    return first_stamp(folder) - submitted


def dask_ebb(folder: Path) -> float:
    dask = Dask(folder)
    Ebb(folder).start(dask.pool(scaler=stamping_scaler(folder)))
    return submit_to_dask(dask, folder)


def dask_adaptive(options: dict[str, object], folder: Path) -> float:
    dask = Dask(folder)

    class RunningScheduler(ProcessInterface):
        def __init__(self) -> None:
            super().__init__()
            self.address = dask.address

    class Worker(ProcessInterface):
        def __init__(self, scheduler: str, name: str) -> None:
            super().__init__(scheduler, name)

        async def start(self) -> None:
            with (folder / "stamps").open("a") as stamps:
                print(time.time(), file=stamps)
            await super().start()

    with SpecCluster(scheduler={"cls": RunningScheduler}, worker={"cls": Worker, "options": {}}) as cluster:
        cluster.adapt(minimum=0, maximum=8, **options)
        return submit_to_dask(dask, folder)


def submit_to_slurm(slurm: Slurm, folder: Path) -> float:
    # Long enough for power saving to have begun, and for ebb to have parked the nodes.
    time.sleep(3 + 3 * random.random())
    submitted = time.time()
    slurm.submit("a")
    return first_stamp(folder) - submitted


def slurm_ebb(folder: Path) -> float:
    slurm = Slurm(folder, conf="")
    Ebb(folder).start(slurm.pool(scaler=stamping_scaler(folder)))
    return submit_to_slurm(slurm, folder)


def slurm_power_saving(conf: str, folder: Path) -> float:
    return submit_to_slurm(
        Slurm(folder, "powersave", f"ResumeProgram={stamp_script(folder)}\n{conf}"), folder
    )


def run_despite_a_failing_shape(slurm: Slurm) -> float:
    time.sleep(3 + 3 * random.random())
    submitted = time.time()
    slurm.submit("a")
    until(slurm.runs, 120, "the job")
    return (slurm.folder / "runs").stat().st_mtime - submitted


def fall_back_ebb(folder: Path) -> float:
    slurm = Slurm(folder, conf="SchedulerParameters=batch_sched_delay=0")
    Ebb(folder).start(slurm.pool(before_start="[[ $1 == big* ]] || exit 75"))
    return run_despite_a_failing_shape(slurm)


def fall_back_power_saving(folder: Path) -> float:
    """At its best: a failed start sets its whole shape down, and a prolog ends as soon as the node is up."""
    use = f"export SLURM_CONF={folder}/slurm/slurm.conf PATH=/usr/bin:/bin"
    fail = "scontrol update nodename=small-[1-16] state=down reason=full"
    resume = script(
        folder / "resume", f'{use}\nif [[ $1 == small* ]]; then {fail}; else {folder}/slurm/resume "$1"; fi'
    )
    prolog = script(
        folder / "prolog",
        f"{use}\nwhile sinfo -hn $SLURM_JOB_NODELIST -o%t | grep -q '[#~]' && ! sinfo -hn $SLURM_JOB_NODELIST -o%t | grep -q down; do sleep 0.05; done",
    )
    conf = f"{TUNED_SLURM}\nResumeProgram={resume}\nPrologSlurmctld={prolog}\nAuthInfo=socket={folder}/slurm/munge/socket,cred_expire=5"
    return run_despite_a_failing_shape(Slurm(folder, "powersave", conf))


def pods_ebb(folder: Path, space: Namespace, spec: dict[str, object]) -> float:
    dask = Dask(folder)
    ebb = Ebb(folder)
    ebb.start(space.pool(dask.url, spec, max=PODS))
    until(lambda: ebb.status()["healthy"])
    return dask.client.submit(*map(str, range(PODS)))


def pods_parallel_client(folder: Path, space: Namespace, spec: dict[str, object]) -> float:
    context = ssl.create_default_context(cafile=space.cluster.authority)
    headers = {
        "Authorization": f"Bearer {(folder / 'token').read_text()}",
        "Content-Type": "application/json",
    }
    body = json.dumps({"metadata": {"generateName": "pod-"}, "spec": spec})

    def create(count: int) -> None:
        connection = http.client.HTTPSConnection(HOST, 6443, context=context)
        for _ in range(count):
            connection.request("POST", f"/api/v1/namespaces/{space.name}/pods", body, headers)
            connection.getresponse().read()

    began = time.time()
    for _ in range(8):
        threading.Thread(target=create, args=(PODS // 8,)).start()
    return began


def time_pods(begin: Callable[[Path, Namespace, dict[str, object]], float], folder: Path) -> float:
    """The pods fit no node, so that starting them does not load the machine."""
    cluster = Kubernetes(folder / "cluster")
    try:
        space = Namespace(cluster, folder, "ebb-workers")
        watch = cluster.command("get", "--raw", f"/api/v1/namespaces/{space.name}/pods?watch=true")
        events = subprocess.Popen(watch, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
        time.sleep(2)  # for the control plane to settle
        began = begin(folder, space, space.worker_spec() | {"nodeSelector": {"no": "such"}})
        added = (line for line in events if line.startswith(b'{"type":"ADDED"'))
        for _ in range(PODS):
            next(added)
        return time.time() - began
    finally:
        cluster.close()


CONTENDERS: dict[str, dict[str, Callable[[Path], float]]] = {
    "Dask": {
        "ebb": dask_ebb,
        "Adaptive, default": partial(dask_adaptive, {}),
        "Adaptive, tuned": partial(dask_adaptive, TUNED_ADAPTIVE),
    },
    "fall-back": {"ebb": fall_back_ebb, "power saving, at its best": fall_back_power_saving},
    "Kubernetes": {
        "ebb": partial(time_pods, pods_ebb),
        "a client with 8 connections": partial(time_pods, pods_parallel_client),
    },
    "Slurm": {
        "ebb": slurm_ebb,
        "power saving, default": partial(slurm_power_saving, ""),
        "power saving, tuned": partial(slurm_power_saving, TUNED_SLURM),
    },
}


def trial(contender: Callable[[Path], float]) -> float:
    before = processes()
    with tempfile.TemporaryDirectory() as folder:
        try:
            return contender(Path(folder))
        finally:
            kill_all_but(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--only", choices=CONTENDERS)
    options = parser.parse_args()
    print(f"Seconds; {options.repeats} trials, {os.cpu_count()} cores.\n")
    print("| scheduler | autoscaler | median | range | times ebb's |\n|---|---|---|---|---|")
    for scheduler, contenders in CONTENDERS.items():
        if options.only not in (None, scheduler):
            continue
        rounds = [[trial(contender) for contender in contenders.values()] for _ in range(options.repeats)]
        times = dict(zip(contenders, zip(*rounds, strict=True), strict=True))
        for name, each in times.items():
            median = statistics.median(each)
            ratio = median / statistics.median(times["ebb"])
            print(
                f"| {scheduler} | {name} | {median:.2f} | {min(each):.2f}-{max(each):.2f} | {ratio:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
