import json
import os
import shutil
import subprocess
from pathlib import Path

from lab.base import EBB, LAB

PACKAGES = (
    "polkitd,iproute2,python3-distributed,slurmctld,slurmd,slurm-client,slurm-wlm-basic-plugins,munge,"
    "libboost-url1.81.0,libfmt9,libspdlog1.10,libyaml-cpp0.7,libsqlite3-0,libssl3,libcctz2"
)
HOME = Path(os.environ.get("EBB_TOOLS", "/opt/ebb-dev")) / "systemd"


def lab(*arguments, **options):
    verb, *rest = arguments
    return subprocess.run(
        [LAB / "systemd.sh", verb, HOME, *rest], env=os.environ | {"PACKAGES": PACKAGES}, **options
    )


class Machine:
    """A container with a real systemd, into which ebb is installed as `cmake --install` does it."""

    def __init__(self):
        self.share = HOME / "share"
        assert (HOME / "base").exists(), "run ./dev test, which builds the container's root"
        lab("down", check=True)
        shutil.rmtree(self.share, ignore_errors=True)
        lab("up", check=True)
        install = ["cmake", "--install", Path(EBB).parent, "--prefix", "/usr"]
        subprocess.run(
            install, env=os.environ | {"DESTDIR": str(self.share / "root")}, check=True, capture_output=True
        )
        shutil.copytree(LAB, self.share / "lab")
        self.run("cp -r /share/root/usr / && systemd-sysusers && systemctl daemon-reload && mkdir /etc/ebb")

    def run(self, script, check=True):
        done = lab("run", "bash", "-ec", script, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def write(self, path, text):
        (self.share / "file").write_text(text)
        self.run(f"install -D /share/file {path}")

    def workers(self, **wanted):
        (pool,) = json.loads(self.run("ebb status --json"))["pools"]
        return [worker["name"] for worker in pool["workers"] if wanted.items() <= worker.items()]

    def journal(self, match=""):
        return [json.loads(line) for line in self.run(f"journalctl -o json -u ebb {match}").splitlines()]

    def close(self):
        print(self.run("journalctl -n 30 --no-pager; tail -n 8 /var/tmp/lab/log/*.log", check=False))
        lab("down", check=True)


if __name__ == "__main__":
    lab("build", check=True)
