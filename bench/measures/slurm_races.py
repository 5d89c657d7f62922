import time
from functools import partial
from pathlib import Path

from lab.base import script, until
from lab.daemon import Ebb
from lab.slurm import Slurm

from measures.trials import Race, first_stamp, stamp_script, stamping_scaler

# As docs/slurm.md asks.
FOR_EBB = "SchedulerParameters=batch_sched_delay=0"  # the lab adds the other lines
TUNED = """SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
SlurmctldParameters=power_save_interval=1
ResumeRate=0"""


def submit(slurm: Slurm, delay: float) -> float:
    # Long enough for power saving to have begun, and for ebb to have closed nodes.
    time.sleep(3 + delay)
    submitted = time.time()
    slurm.submit("a")
    return submitted


def to_first_start(slurm: Slurm, phase: float) -> float:
    submitted = submit(slurm, 3 * phase)
    return first_stamp(slurm.folder) - submitted


def to_running(slurm: Slurm, delay: float) -> float:
    submitted = submit(slurm, delay)
    until(slurm.runs, 120, "the job")
    return (slurm.folder / "runs").stat().st_mtime - submitted


def start_by_ebb(folder: Path, phase: float) -> float:
    slurm = Slurm(folder, conf=FOR_EBB)
    Ebb(folder).start(slurm.pool(scaler=stamping_scaler(folder)))
    return to_first_start(slurm, phase)


def start_by_power_saving(conf: str, folder: Path, phase: float) -> float:
    return to_first_start(
        Slurm(folder, "powersave", f"ResumeProgram={stamp_script(folder)}\n{conf}", ebb=""), phase
    )


def run_by_ebb(folder: Path, phase: float, small_fails: bool = False) -> float:
    slurm = Slurm(folder, conf=FOR_EBB)
    Ebb(folder).start(slurm.pool(before_start="[[ $1 == big* ]] || exit 75" if small_fails else ""))
    return to_running(slurm, 3 * phase)


def run_by_default_power_saving(folder: Path, phase: float) -> float:
    """Slurm lets a job go, once its node is up, on a timer of 30 s."""
    return to_running(Slurm(folder, "powersave", "", ebb=""), 30 * phase)


def run_by_best_power_saving(folder: Path, phase: float, small_fails: bool = False) -> float:
    """A prolog that ends once the node is up beats that timer, and a failed start sets its whole shape down."""
    use = f"export SLURM_CONF={folder}/slurm/slurm.conf PATH=/usr/bin:/bin"
    state = "sinfo -hn $SLURM_JOB_NODELIST -o%t"
    wait = f"while {state} | grep -q '[#~]' && ! {state} | grep -q down; do sleep 0.05; done"
    conf = [TUNED, "PrologSlurmctld=" + script(folder / "prolog", f"{use}\n{wait}")]
    if small_fails:
        fail = "scontrol update nodename=small-[1-16] state=down reason=full"
        resume = f'if [[ $1 == small* ]]; then {fail}; else {folder}/slurm/resume "$1"; fi'
        conf.append("ResumeProgram=" + script(folder / "resume", f"{use}\n{resume}"))
        conf.append(f"AuthInfo=socket={folder}/slurm/munge/socket,cred_expire=5")
    return to_running(Slurm(folder, "powersave", "\n".join(conf), ebb=""), 3 * phase)


DEFAULT, TUNED_NAME, BEST = "power saving, default", "power saving, tuned", "power saving, at its best"
FIRST_START = Race(
    "Slurm: sbatch to first start",
    12,
    {
        "ebb": start_by_ebb,
        DEFAULT: partial(start_by_power_saving, ""),
        TUNED_NAME: partial(start_by_power_saving, TUNED),
    },
    {DEFAULT: 2},
)
JOB_RUNNING = Race(
    "Slurm: sbatch to job running",
    5,
    {"ebb": run_by_ebb, DEFAULT: run_by_default_power_saving, BEST: run_by_best_power_saving},
    {DEFAULT: 10},
)
FALL_BACK = Race(
    "Slurm: the same, if a shape fails",
    5,
    {"ebb": partial(run_by_ebb, small_fails=True), BEST: partial(run_by_best_power_saving, small_fails=True)},
    {BEST: 2},
)
