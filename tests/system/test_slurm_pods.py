from lab.base import throughout, until
from lab.kubernetes import HOST, Namespace
from lab.slurm import QUICK, Slurm


def test_slurmd_in_pods(ebb, kubernetes, folder):
    slurm = Slurm(folder, "dynamic", conf=f"{QUICK}\nProctrackType=proctrack/pgid", host=HOST)
    (folder / "job").write_text((folder / "job").read_text().replace("/bin/bash", "/usr/bin/bash"))
    space = Namespace(kubernetes, folder, "ebb-workers")
    conf = "CPUs={cores} RealMemory={memory_mib} Feature={shape}"
    spec = space.pod_spec(
        "/usr/bin/bash",
        "-c",
        f"sleep 2; exec /usr/sbin/slurmd -D -b -Z -f {slurm.dir}/slurm.conf --conf '{conf}'",
    )
    ebb.start(space.pool("", spec, probe={"type": "slurm"}, shapes={"small": {"cores": 1, "memory": "1GiB"}}))
    until(lambda: slurm.run("sinfo", "-hNo%N"))
    slurm.submit("a")
    until(lambda: slurm.runs())
    (pod,) = space.workers()
    space.cluster.kubectl("cordon", "node1")
    until(lambda: ebb.workers(state="draining") and "DRAIN" in slurm.node(pod))
    throughout(2, lambda: not space.evictable(pod))
    slurm.finish("a")
    until(lambda: not space.workers() and "POWERED_DOWN" in slurm.node(pod))
    assert slurm.runs() == ["a"] and ebb.started() == 1
