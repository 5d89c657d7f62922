import json
import os
import shutil
import subprocess
from pathlib import Path

from lab.base import EBB, LAB

PACKAGES = (
    "polkitd,iproute2,sudo,rpm,man-db,zsh,bash-completion,sqlite3,python3-distributed,python3-cryptography,python3-pip,"
    "slurmctld,slurmd,slurm-client,slurm-wlm-basic-plugins,munge,libboost-url1.81.0,libfmt9,libspdlog1.10,"
    "libyaml-cpp0.7,libsqlite3-0,libssl3,libcctz2,libmpack0,libpugixml1v5,libprometheus-cpp-core1.0,zlib1g"
)
TOOLS = Path(os.environ.get("EBB_TOOLS", "/opt/ebb-dev"))
HOME = TOOLS / "systemd"


class Machine:
    """A clean container with a real systemd. It has the libraries that ebb needs, but no ebb."""

    def __init__(self, folder, shares_network=False):
        self.environment = os.environ | {"BASE": str(HOME / "base"), "SHARE_NETWORK": "1" * shares_network}
        self.dir, self.share = folder / "machine", folder / "machine/share"
        assert (HOME / "base").exists(), "run ./dev test, which builds the container's root"
        self.lab("up", check=True)
        shutil.copytree(LAB, self.share / "lab")

    def lab(self, verb, *arguments, **options):
        return subprocess.run(
            [LAB / "systemd.sh", verb, self.dir, *arguments], env=self.environment, **options
        )

    def install_build(self):
        install = ["cmake", "--install", Path(EBB).parent, "--prefix", "/usr"]
        subprocess.run(
            install, env=os.environ | {"DESTDIR": str(self.share / "root")}, check=True, capture_output=True
        )
        self.run("cp -r /share/root/usr / && systemd-sysusers && systemctl daemon-reload && mkdir /etc/ebb")

    def run(self, script, check=True):
        done = self.lab("run", "bash", "-ec", f"cd /share; {script}", capture_output=True, text=True)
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
        self.lab("down", check=True)


if __name__ == "__main__":
    subprocess.run([LAB / "systemd.sh", "build", HOME], env=os.environ | {"PACKAGES": PACKAGES}, check=True)
