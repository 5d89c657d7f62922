import json
import shutil
import signal
import subprocess

import yaml

from lab.base import EBB, until


class Ebb:
    """One daemon, with its policy, state and log in a folder."""

    def __init__(self, folder, name="ebb", wrapper=()):
        """`wrapper` is a command that replaces itself with the one after it."""
        self.folder, self.wrapper = folder, wrapper
        self.policy_file = folder / f"{name}.yaml"
        self.state_dir = folder / ("state" if name == "ebb" else f"{name}-state")
        self.log_file = folder / f"{name}.log"
        self.log_file.touch()
        self.policy = {"name": "head", "state_dir": self.state_dir.name, "pools": {}}
        self.process = None

    @property
    def pool(self):
        return self.policy["pools"]["work"]

    def write(self):
        self.policy_file.write_text(yaml.safe_dump(self.policy, sort_keys=False))

    def start(self, pool=None, *flags):
        if pool:
            self.policy["pools"]["work"] = pool
        self.write()
        starts = self.log().count("is watching")
        with self.log_file.open("a") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, EBB, "run", "-c", self.policy_file, *flags], stderr=log
            )
        until(lambda: self.log().count("is watching") > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(10) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def crash_and_restart(self, lose_state):
        self.kill()
        if lose_state:
            shutil.rmtree(self.state_dir)
        self.start()

    def reload(self):
        self.write()
        self.hang_up("reloaded /")

    def hang_up(self, expected):
        before = self.log().count(expected)
        self.process.send_signal(signal.SIGHUP)
        until(lambda: self.log().count(expected) > before)

    def run(self, *arguments, code=0, **options):
        done = subprocess.run(
            [EBB, *arguments, "-c", self.policy_file], capture_output=True, text=True, **options
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    def run_as_nobody(self, *arguments):
        stranger = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        return subprocess.check_output([*stranger, EBB, *arguments, "-c", self.policy_file], text=True)

    def status(self, pool="work"):
        """Waits for it, as a discovered pool appears a moment after the start."""
        pools = lambda: json.loads(self.run("status", "--json"))["pools"]
        return until(lambda: next((each for each in pools() if each["name"] == pool), None))

    def workers(self, pool="work", **wanted):
        return [each["name"] for each in self.status(pool)["workers"] if wanted.items() <= each.items()]

    def drain_any(self, chance, pool="work"):
        """The worker may have gone by the time that ebb is asked."""
        if workers := self.workers(pool):
            subprocess.run(
                [EBB, "drain", pool, chance.choice(workers), "-c", self.policy_file], capture_output=True
            )

    def cost(self, by="pool", *flags):
        return {row["key"]: row for row in json.loads(self.run("cost", "--json", "--by", by, *flags))["rows"]}

    def explain(self, pool="work"):
        return self.run("explain", pool)

    def log(self):
        return self.log_file.read_text()

    def logged(self, text):
        return [line for line in self.log().splitlines() if text in line]

    def started(self):
        """How many workers the log says were started."""
        return sum(int(line.split(": starting ")[1].split()[0]) for line in self.logged(": starting "))
