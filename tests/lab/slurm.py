import os
import re
import subprocess

from lab.base import LAB, lines_of, script, until

QUICK = "SchedulerParameters=batch_sched_delay=0,bf_interval=2"


class Slurm:
    """slurm.sh's cluster. A job named N logs each time that it begins, and ends once finish(N) is called."""

    def __init__(self, folder, mode="static", conf=QUICK, host="127.0.0.1", rest=False):
        self.folder, self.dir = folder, folder / "slurm"
        self.lab("up", mode, SLURM_LAB_CONF=conf, SLURM_LAB_HOST=host, SLURM_LAB_REST="6820" if rest else "")
        self.probe = {"type": "slurm"}
        if rest:
            self.probe |= {
                "url": "http://127.0.0.1:6820",
                "token_command": ["scontrol", "token"],
                "user": "root",
            }
        os.environ["SLURM_CONF"] = str(self.dir / "slurm.conf")
        self.job = script(
            folder / "job", f"echo $1 >>{folder}/runs\nuntil [[ -e {folder}/finish-$1 ]]; do sleep 0.1; done"
        )

    def lab(self, verb, *arguments, **environment):
        subprocess.run(
            [LAB / "slurm.sh", verb, self.dir, *arguments], env=os.environ | environment, check=True
        )

    def run(self, *command):
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, check=True
        ).stdout.strip()

    def pool(self, grace="1s", before_start="", after_start="", before_stop="", listed=False, **more):
        machines = self.folder / "machines"
        machines.mkdir(exist_ok=True)
        start = f"set -e\n{before_start}\ntouch {machines}/$1\n{LAB}/slurm.sh node-start {self.dir} $1\n{after_start}"
        stop = f"set -e\n{before_stop}\n{LAB}/slurm.sh node-stop {self.dir} $1\nrm -f {machines}/$1"
        scaler = {
            "type": "command",
            "start": [script(self.folder / "start", start), "{name}"],
            "stop": [script(self.folder / "stop", stop), "{name}"],
        }
        if listed:
            scaler |= {"list": ["ls", str(machines)], "list_every": "1s"}
        return {
            "probe": dict(self.probe),
            "scaler": scaler,
            "max": 10,
            "scale_down": {"grace": grace},
            "shapes": {
                "big": {"nodes": "big-[1-4]", "price": 1},
                "small": {"nodes": "small-[1-16]", "price": 0.08},
            },
            **more,
        }

    def submit(self, name, *options):
        return self.run("sbatch", "--parsable", "--output=/dev/null", *options, self.job, name)

    def finish(self, *names):
        for name in names:
            (self.folder / f"finish-{name}").touch()

    def runs(self):
        return sorted(lines_of(self.folder / "runs"))

    def events(self, kind):
        return sorted(line.split()[2] for line in lines_of(self.dir / "events") if line.split()[1] == kind)

    def started(self):
        return self.events("node-start")

    def running(self):
        """The nodes whose machine exists."""
        return sorted(path.name for path in (self.folder / "machines").iterdir())

    def node(self, name, field="State"):
        found = re.search(
            rf"\b{field}=(.*)" if field in ("Reason", "Extra") else rf"\b{field}=(\S*)",
            self.run("scontrol", "show", "node", name),
        )
        return found[1] if found else ""

    def update(self, node, *settings):
        self.run("scontrol", "update", f"nodename={node}", *settings)

    def until_all_off(self):
        until(lambda: not self.running())
        until(
            lambda: all(
                state.startswith("down+drain")
                for state in self.run("sinfo", "-hNO", "StateComplete:").split()
            )
        )
