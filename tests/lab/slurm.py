import os
import re
import subprocess

from lab.base import EBB, LAB, lines_of, processes, script, until

QUICK = "SchedulerParameters=batch_sched_delay=0,bf_interval=2"


def state_of(directory):
    """For the report of a test that has failed."""
    command = """. ./env; timeout 5 sinfo -hO 'NodeList: ,StateComplete: ,Reason: ,Extra:' | sort -u
        timeout 5 squeue -hO 'JobID: ,State: ,NodeList: ,Reason:' | tail -12
        grep -Ev 'state .*file|weight' log/slurmctld.log | tail -12"""
    return subprocess.run(["bash", "-c", command], cwd=directory, capture_output=True, text=True).stdout


class Slurm:
    """slurm.sh's cluster. A job named N logs each time that it begins, and ends once finish(N) is called."""

    def __init__(self, folder, mode="cloud", conf=QUICK, rest=False, topology=None, **settings):
        """`settings` are slurm.sh's variables, without SLURM_LAB_."""
        self.folder, self.dir = folder, folder / "slurm"
        if topology:
            self.dir.mkdir()
            (self.dir / ".slurm-lab").touch()
            (self.dir / "topology.conf").write_text(topology)
            conf += "\nTopologyPlugin=topology/tree"
        settings = {"conf": conf, "rest": "6820" if rest else "", "ebb": EBB} | settings
        self.lab("up", mode, **{f"SLURM_LAB_{key.upper()}": value for key, value in settings.items()})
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

    def most_at_once(self):
        up, most = set(), 0
        for _, event, node in map(str.split, lines_of(self.dir / "events")):
            up.add(node) if event == "node-start" else up.discard(node)
            most = max(most, len(up))
        return most

    def shut_down_controller(self):
        """Unlike a kill, this saves its state."""
        self.run("scontrol", "shutdown", "slurmctld")
        until(lambda: not any(words[0].endswith("slurmctld") for words in processes().values()))

    def history_of(self, *jobs):
        about = re.compile(rf"(JobId=|[Jj]ob |\[)({'|'.join(jobs)})\b")
        logs = sorted((self.dir / "log").glob("*.log"))
        return "\n".join(f"{log.stem} {line}" for log in logs for line in lines_of(log) if about.search(line))

    def add_to_conf(self, lines):
        with (self.dir / "slurm.conf").open("a") as conf:
            print(lines, file=conf)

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

    def job_field(self, job, field):
        return re.search(rf"\b{field}=(\S*)", self.run("scontrol", "show", "job", job))[1]

    def queue(self, *options, field="%T"):
        return sorted(self.run("squeue", "--noheader", "--array", f"--format={field}", *options).split())

    def hostnames(self, hostlist):
        return sorted(self.run("scontrol", "show", "hostnames", hostlist).split())

    def reserve(self, name, *settings):
        self.run("scontrol", "create", "reservation", f"reservationname={name}", "users=root", *settings)

    def closed(self):
        """The nodes that ebb keeps jobs off."""
        shown = self.run("scontrol", "--oneliner", "show", "reservation")
        lists = re.findall(r"ReservationName=ebb-closed-.*? Nodes=(\S+)", shown)
        return self.hostnames(",".join(lists)) if lists else []

    def are_all_off(self):
        states = [set(state.split("+")) for state in self.run("sinfo", "-hNO", "StateComplete:").split()]
        plain = {"idle", "powered_down", "cloud", "reserved", "planned", "not_responding", "dynamic_norm"}
        return not self.running() and all("powered_down" in state and state <= plain for state in states)

    def until_all_off(self):
        until(self.are_all_off)
